"""The engines that verify a file by default."""

from scorewright.verifier.engines.base import Engine, Runner
from scorewright.verifier.engines.java import JPMML, PYPMML
from scorewright.verifier.engines.onnx import OnnxRuntime
from scorewright.verifier.engines.sql import DUCKDB, SQLITE

ENGINES: tuple[Engine, ...] = (
    OnnxRuntime(optimised=True),
    OnnxRuntime(optimised=False),
    JPMML,
    PYPMML,
    DUCKDB,
    SQLITE,
)

__all__ = ["ENGINES", "Engine", "Runner"]
