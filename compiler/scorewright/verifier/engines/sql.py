"""Runs SQL files in embedded databases. A file may come from anyone, so it can only read rows."""

import glob
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa

from scorewright.verifier.engines.base import Engine, Runner
from scorewright_runtime.arrays import Array
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.program import LabelOutput, Program

if TYPE_CHECKING:
    from scorewright.backends.sql import Header

# Takes a query, the parts of its table's name and that table's rows, and gives the result.
Database: TypeAlias = Callable[[str, Sequence[str], pa.Table], pa.Table]

_DUCKDB_SETTINGS: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "threads": 1,
    "lock_configuration": True,
}
_SQLITE_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)


@dataclass(frozen=True)
class SqlEngine(Engine):
    """Runs the files of one dialect. Without a `database`, it stands for one that is not here."""

    name: str
    dialect: str
    database: Database | None = None
    release: Callable[[], str] = str
    suffix = ".sql"

    def version(self) -> str:
        return self.release()

    def why_unavailable(self) -> str | None:
        if self.database:
            return None
        return f"the file is for {self.name}, and only DuckDB and SQLite are built in"

    def load(self, path: Path, program: Program) -> Runner:
        query, header = _read(path)
        database = self.database
        if database is None or header.dialect != self.dialect:
            raise InputError(f"{self.name} cannot run a file for {header.dialect}")

        def run(rows: pa.Table) -> dict[str, Array]:
            given = _with_kept(rows, header.keep)
            result = database(query, header.table, given)
            for name in set(header.keep) & set(given.column_names[rows.num_columns :]):
                if (
                    name not in result.column_names
                    or result[name].to_pylist() != given[name].to_pylist()
                ):
                    raise InputError(f"the query does not pass column {name!r} through")
            columns = {}
            for output in program.outputs:
                if output.name not in result.column_names:
                    raise InputError(f"the query gives no column {output.name!r}")
                values = result[output.name].to_numpy()
                is_flag = isinstance(output, LabelOutput) and isinstance(output.labels[0], bool)
                if is_flag and self.dialect == "sqlite" and np.isin(values, (0, 1)).all():
                    values = values == 1  # its TRUE and FALSE are these integers
                columns[output.name] = values
            return columns

        return run


def of_its_dialect(path: Path, engines: list[Engine]) -> list[Engine]:
    """Of the engines for the suffix of a file of any format, those that can be meant for it."""
    if path.suffix.lower() != SqlEngine.suffix:
        return engines
    try:
        dialect = _read(path)[1].dialect
    except ValueError:  # the first engine will report that
        return engines[:1]
    meant = [e for e in engines if not isinstance(e, SqlEngine) or e.dialect == dialect]
    return meant or [SqlEngine(dialect, dialect)]


def quoted(*parts: str) -> str:
    """A name as standard SQL spells it."""
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def _read(path: Path) -> tuple[str, "Header"]:
    from scorewright.backends.sql import read_header

    query = path.read_bytes().decode("utf-8-sig")
    return query, read_header(query)


def _with_kept(rows: pa.Table, keep: Sequence[str]) -> pa.Table:
    """Add the columns that the query passes through. A table needs a column in any case."""
    present = {name.encode().lower() for name in rows.column_names}
    for name in keep or ([] if present else ["unused"]):
        if name.encode().lower() not in present:
            rows = rows.append_column(name, pa.array(np.arange(rows.num_rows) + 0.5))
    return rows


def _in_duckdb(query: str, table: Sequence[str], rows: pa.Table) -> pa.Table:
    import duckdb

    with duckdb.connect(config=_DUCKDB_SETTINGS) as connection:
        if [s.type for s in connection.extract_statements(query)] != [duckdb.StatementType.SELECT]:
            raise InputError("the file must hold one SELECT and nothing else")
        if len(table) == 3:
            connection.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {quoted(table[0])}")
        if len(table) > 1:
            connection.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(*table[:-1])}")
        columns = ", ".join(map(quoted, rows.column_names))
        given = f"{table[-1]} as given"
        by_position = rows.rename_columns([f"c{number}" for number in range(rows.num_columns)])
        connection.register(given, by_position)
        connection.execute(f"CREATE TABLE {quoted(*table)} ({columns}) AS FROM {quoted(given)}")
        return connection.sql(query).limit(rows.num_rows + 1).to_arrow_table()


def loaded_by_duckdb(path: Path, options: Mapping[str, Any] | None) -> pa.Table | None:
    """A file as DuckDB's `read_csv` types it with `options` or, without them, `read_parquet`.

    None if DuckDB refuses the file.
    """
    import duckdb

    pattern = glob.escape(str(path.resolve())) + "/**/*.parquet" * path.is_dir()
    with duckdb.connect(config={**_DUCKDB_SETTINGS, "enable_external_access": True}) as connection:
        try:
            if options is None:
                return connection.read_parquet(pattern).to_arrow_table()
            return connection.read_csv(pattern, **options).to_arrow_table()
        except duckdb.Error:
            return None


def _in_sqlite(query: str, table: Sequence[str], rows: pa.Table) -> pa.Table:
    with closing(sqlite3.connect(":memory:")) as connection:
        if len(table) > 1 and table[0].lower() not in ("main", "temp"):
            connection.execute("ATTACH ':memory:' AS ?", table[:1])
        columns, places = ", ".join(map(quoted, rows.column_names)), ["?"] * rows.num_columns
        connection.execute(f"CREATE TABLE {quoted(*table)} ({columns})")
        connection.executemany(
            f"INSERT INTO {quoted(*table)} VALUES ({', '.join(places)})",
            zip(*(column.to_pylist() for column in rows.columns), strict=True),
        )
        connection.set_authorizer(
            lambda action, *_: (
                sqlite3.SQLITE_OK if action in _SQLITE_READING else sqlite3.SQLITE_DENY
            )
        )
        cursor = connection.execute(query)
        fetched = zip(*cursor.fetchmany(rows.num_rows + 1), strict=True)
        return pa.table(dict(zip((name for name, *_ in cursor.description), fetched, strict=False)))


DUCKDB = SqlEngine("DuckDB", "duckdb", _in_duckdb, lambda: metadata.version("duckdb"))
SQLITE = SqlEngine("SQLite", "sqlite", _in_sqlite, lambda: sqlite3.sqlite_version)
