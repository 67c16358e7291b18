"""Export and verification for Python callers, who may hold an estimator or a model."""

import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

from scorewright.backends import backend_for
from scorewright.ir.model import Model
from scorewright_runtime import InputError
from scorewright_runtime import Model as RuntimeModel

if TYPE_CHECKING:
    import onnx

    from scorewright.backends.onnx.signature import Layout, OutputLayout
    from scorewright.backends.pmml import Form
    from scorewright.backends.pmml.document import Version
    from scorewright.backends.source.languages import LanguageName
    from scorewright.backends.sql.dialects import Dialect
    from scorewright.verifier import Verification

_File: TypeAlias = str | os.PathLike[str]

# Each back end is imported when it is used, as its libraries take long to load.


def to_onnx(
    model: Any,
    *,
    inputs: "Layout" = "columns",
    outputs: "OutputLayout" = "grouped",
    float32: bool = False,
) -> "onnx.ModelProto":
    """Compile a model to ONNX.

    Parameters
    ----------
    model : estimator or Model
        A model, or a fitted estimator: one of scorewright's, or any that `convert` takes.
    inputs : {"columns", "matrix"}, default "columns"
        Whether the graph takes a vector for each column, or the columns together as a matrix.
    outputs : {"grouped", "columns"}, default "grouped"
        Whether the probabilities are one matrix, or each output is a vector under the name that
        it has in every other format.
    float32 : bool, default False
        Whether it takes numbers as float32. It then scores as the model does on those values.

    Returns
    -------
    onnx.ModelProto
        Save it with ``onnx.save``.
    """
    from scorewright.backends.onnx import export_onnx

    return export_onnx(_model_of(model), inputs=inputs, outputs=outputs, float32=float32)


def to_pmml(model: Any, version: "Version" = "4.4", *, form: "Form" = "auto") -> str:
    """Compile a model to PMML.

    Parameters
    ----------
    model : estimator or Model
        A model, or a fitted estimator: one of scorewright's, or any that `convert` takes.
    version : {"4.4", "4.2", "4.0"}, default "4.4"
        The version of PMML. An older one may not hold every output.
    form : {"auto", "regression", "scorecard", "tree", "ruleset", "points"}, default "auto"
        The model element. "auto" is "tree" for a decision list, and otherwise "regression".
        "points" is one plain Scorecard, which gives only the points and the reasons.

    Returns
    -------
    str
        The document. Save it as UTF-8.
    """
    from scorewright.backends.pmml import export_pmml

    return export_pmml(_model_of(model), version=version, form=form)


def to_sql(
    model: Any,
    dialect: "Dialect" = "duckdb",
    table: str = "rows",
    *,
    keep: Sequence[str] = (),
    view: str = "",
    dbt: bool = False,
    self_test: bool = False,
) -> str:
    """Compile a model to one SQL query.

    Parameters
    ----------
    model : estimator or Model
        A model, or a fitted estimator: one of scorewright's, or any that `convert` takes.
    dialect : str, default "duckdb"
        The database: "duckdb", "postgres", "sqlite", "spark", "mysql", "mariadb", "snowflake",
        "bigquery" or "sqlserver".
    table : str, default "rows"
        The table or view to score.
    keep : sequence of str, optional
        Columns to pass through, such as an identifier.
    view : str, optional
        The name of a view. The statement is then the CREATE VIEW that makes it.
    dbt : bool, default False
        Whether to write a dbt model, which reads ``ref(table)``.
    self_test : bool, default False
        Whether to write a query that holds the test cases instead of reading a table. It returns
        the rows that the database gets wrong.

    Returns
    -------
    str
        A SELECT that gives the kept columns and the model's outputs.
    """
    from scorewright.backends.sql import export_self_test, export_sql

    model = _model_of(model)
    if not self_test:
        return export_sql(model, dialect=dialect, table=table, keep=keep, view=view, dbt=dbt)
    if table != "rows" or keep or view or dbt:
        raise InputError("a self-test reads no table, so it takes no option but the dialect")
    from scorewright.verifier import generate_cases

    return export_self_test(model, generate_cases(model.program).table, dialect)


def to_code(model: Any, language: "LanguageName" = "python", *, name: str = "") -> str:
    """Compile a model to one source file that has no dependency.

    Parameters
    ----------
    model : estimator or Model
        A model, or a fitted estimator: one of scorewright's, or any that `convert` takes.
    language : {"python", "javascript", "commonjs", "c", "java"}, default "python"
        "javascript" is an ES module. "commonjs" is for ``require`` or a script element.
    name : str, optional
        In Java the class, perhaps with its package; "Model" by default. In C the prefix of the
        public names; "model" by default.

    Returns
    -------
    str
        The file, in ASCII.
    """
    from scorewright.backends.source import export_source

    return export_source(_model_of(model), language, name)


def verify(
    model: Any,
    *files: _File | Sequence[_File],
    data: Any = None,
    sample: int | None = None,
    source: Any = None,
    connection: Any = None,
    dialect: "Dialect | None" = None,
    **options: Any,
) -> "Verification":
    """Run exported files in every installed engine, and compare their bits with the model's.

    Parameters
    ----------
    model : estimator or Model
        A model, or a fitted estimator: one of scorewright's, or any that `convert` takes.
    *files : path
        Files that were exported from it. Without any, its default ONNX and PMML are run.
    data : path or table, optional
        Rows to compare beside the generated test cases. Of a file, each engine is fed the cells
        as they are written, as by ``scorewright verify --data``.
    sample : int, optional
        The most rows of `data` that a slow engine gets. By default it gets all.
    source : estimator or path, optional
        What `model` was converted from. Its own results are compared too, as they are where it is
        given as `model`.
    connection : DB-API connection, optional
        A database in which to run the SQL files or, without any file, the model's SQL. The rows
        are sent as constants in queries: no table is read or created.
    dialect : str, optional
        That of `connection`, where there is no file and its driver does not show it.
    **options
        How to read the file `data`, as for `read_table`.

    Returns
    -------
    Verification
        Its `passed` is true only if every file was run and no bit differed.
    """
    from scorewright.importers import converted, oracle_for
    from scorewright.io import FileOptions, read_as_written
    from scorewright.verifier import UserRows, verify_files
    from scorewright.verifier.engines import ENGINES
    from scorewright.verifier.engines.sql import Connection

    reading, rows = FileOptions.of(**options), None
    if source is not None or not isinstance(getattr(model, "model_", model), RuntimeModel):
        rows = read_as_written(data, reading) if isinstance(data, str | os.PathLike) else data
    model, oracle = converted(model, rows)
    if source is not None:
        oracle = oracle_for(model, source, rows)
    paths = _paths(files)
    if isinstance(data, str | os.PathLike):
        data = UserRows.read(model.program, data, reading)
    elif options:
        raise InputError(f"{min(options)} applies only where data is a file's path")
    if dialect and (files or connection is None):
        raise InputError("dialect applies only to a connection without files")
    database = None if connection is None else Connection(connection)
    engines = None
    if database:
        engines = [database, *(e for e in ENGINES.values() if e.suffix != database.suffix)]
    with TemporaryDirectory() as folder:
        if not files:
            exports: dict[str, Any] = {"model.onnx": {}, "model.pmml": {}}
            if database:
                exports = {"model.sql": {"dialect": dialect or database.dialect}}
            paths = [Path(folder, name) for name in exports]
            for path in paths:
                path.write_bytes(backend_for(path).export(model, exports[path.name]))
        return verify_files(model, paths, data, sample=sample, engines=engines, source=oracle)


def _paths(files: Sequence[Any]) -> list[Path]:
    """Files that were given one by one, or in lists."""
    paths = [
        path for file in files for path in (file if isinstance(file, list | tuple) else [file])
    ]
    if others := [path for path in paths if not isinstance(path, str | os.PathLike)]:
        given = type(others[0]).__name__
        raise InputError(f"expected a file's path, not a {given}; rows are given as data=")
    return list(map(Path, paths))


def _model_of(source: Any) -> Model:
    if isinstance(source, Model):
        return source
    from scorewright.importers import converted

    return converted(source).model
