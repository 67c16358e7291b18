"""The table of back ends. Each writes a program in one format, and knows no method.

Importing this loads no numeric library, so that the command line can list the options.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from scorewright.backends.provenance import Provenance
    from scorewright_runtime import Model


class Option(NamedTuple):
    """An export option: its keyword in Python, and its flag on the command line."""

    name: str
    flag: str
    default: bool | str | tuple[()]
    help: str
    choices: tuple[str, ...] = ()
    metavar: str | None = None


@dataclass(frozen=True)
class Backend:
    """An output format, and the names of the engines that verify it.

    Its `package` has `export(model, **options)` and `read_provenance(contents)`.
    """

    title: str
    suffix: str
    package: str
    options: tuple[Option, ...]
    engines: tuple[str, ...]
    language: str = ""  # of source code

    def export(self, model: "Model", options: Mapping[str, Any] | None = None) -> bytes:
        """The contents of the file. The same model and options give the same bytes."""
        defaults = {option.name: option.default for option in self.options}
        # The suffix alone says the language, whatever a file's own header may claim.
        language = {"language": self.language} if self.language else {}
        return self._module().export(model, **{**defaults, **(options or {}), **language})

    def read_provenance(self, contents: bytes) -> "Provenance":
        """What a file says of its origin. Raises `ValueError` if it is not of this format."""
        return self._module().read_provenance(contents)

    def _module(self) -> Any:
        return import_module(f"{__name__}.{self.package}")


ONNX = Backend(
    "ONNX",
    ".onnx",
    "onnx",
    (
        Option(
            "inputs", "--inputs", "columns", "a vector a column, or a matrix", ("columns", "matrix")
        ),
        Option(
            "outputs",
            "--outputs",
            "grouped",
            "the probabilities as a matrix, or a vector for each output",
            ("grouped", "columns"),
        ),
        Option("float32", "--float32", False, "take numbers as float32"),
    ),
    ("onnxruntime", "onnxruntime, optimiser off"),
)
PMML = Backend(
    "PMML",
    ".pmml",
    "pmml",
    (
        Option("version", "--pmml-version", "4.4", "the version", ("4.0", "4.2", "4.4")),
        Option(
            "form",
            "--pmml-form",
            "auto",
            "the model element; auto is tree for a decision list, else regression",
            ("auto", "regression", "scorecard", "tree", "ruleset", "points"),
        ),
    ),
    ("JPMML-Evaluator", "pypmml"),
)
SQL = Backend(
    "SQL",
    ".sql",
    "sql",
    (
        Option(
            "dialect",
            "--dialect",
            "duckdb",
            "the database",
            (
                *("duckdb", "postgres", "sqlite", "spark", "databricks", "mysql", "mariadb"),
                *("snowflake", "bigquery", "sqlserver"),
            ),
        ),
        Option("table", "--table", "rows", "the table or view to score", metavar="NAME"),
        Option("keep", "--keep", (), "pass a column through; repeatable", metavar="COL"),
        Option("view", "--view", "", "write CREATE VIEW, under this name", metavar="NAME"),
        Option("dbt", "--dbt", False, "write a dbt model, which reads ref() of the table"),
    ),
    ("DuckDB", "SQLite"),
)
_NAME = Option("name", "--name", "", "the class, or the prefix of C's names", metavar="NAME")
BACKENDS = (
    ONNX,
    PMML,
    SQL,
    Backend("Python", ".py", "source", (), ("Python",), "python"),
    Backend("JavaScript", ".mjs", "source", (), ("Node",), "javascript"),
    Backend("JavaScript", ".js", "source", (), ("Node, CommonJS",), "commonjs"),
    Backend("C", ".c", "source", (_NAME,), ("gcc -O2", "clang -O2"), "c"),
    Backend("Java", ".java", "source", (_NAME,), ("Java",), "java"),
)
SUFFIXES = ", ".join(backend.suffix for backend in BACKENDS)


def backend_for(path: str | os.PathLike[str]) -> Backend:
    """The back end whose suffix the file's name has."""
    for backend in BACKENDS:
        if Path(path).suffix.lower() == backend.suffix:
            return backend
    from scorewright_runtime import InputError

    raise InputError(f"{path} is of no known format: its name must end in one of {SUFFIXES}")
