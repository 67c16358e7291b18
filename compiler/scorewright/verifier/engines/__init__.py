"""The built-in engines, by the names under which the table of back ends lists them."""

from scorewright.verifier.engines.base import Engine, Runner
from scorewright.verifier.engines.java import JPMML, PYPMML
from scorewright.verifier.engines.onnx import OnnxRuntime
from scorewright.verifier.engines.source import SOURCE_ENGINES
from scorewright.verifier.engines.sql import DUCKDB, SQLITE

ENGINES: dict[str, Engine] = {
    engine.name: engine
    for engine in (
        OnnxRuntime(True),
        OnnxRuntime(False),
        JPMML,
        PYPMML,
        DUCKDB,
        SQLITE,
        *SOURCE_ENGINES,
    )
}

__all__ = ["ENGINES", "Engine", "Runner"]
