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

from scorewright.backends.columns import type_of
from scorewright.verifier.engines.base import Engine, Runner
from scorewright_runtime.arrays import Array
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.program import Program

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
_WITHOUT_BOOLEANS = ("sqlite", "mysql", "mariadb")  # their TRUE and FALSE are 1 and 0
_DIALECT_OF_DRIVER = {
    **{name: name for name in ("duckdb", "sqlite", "mariadb", "mysql", "snowflake", "bigquery")},
    "psycopg": "postgres",
    "pg8000": "postgres",
    "databricks": "spark",
    "mssql": "sqlserver",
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
        return (
            f"the file is for {self.name}, and only DuckDB and SQLite are built in; "
            "export it with --self-test, and run that in the database"
        )

    def load(self, path: Path, program: Program) -> Runner:
        from scorewright.backends.sql import plain_query

        text, header = _read(path)
        query, database = plain_query(text), self.database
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
            return _outputs(result, program, self.dialect)

        return run


class Connection(Engine):
    """A user's database, through DB-API. Rows go in as constants, so nothing is read or created."""

    name, suffix = "the connection", ".sql"
    slow = runs_code = True

    def __init__(self, connection: Any) -> None:
        if not hasattr(connection, "cursor"):
            raise InputError(f"expected a DB-API connection, not a {type(connection).__name__}")
        self._connection = connection

    @property
    def dialect(self) -> str:
        """The dialect that the connection's driver is for."""
        driver = type(self._connection).__module__
        found = [dialect for word, dialect in _DIALECT_OF_DRIVER.items() if word in driver.lower()]
        if not found:
            raise InputError(f"give the dialect of this connection, as {driver} does not show it")
        if found[0] == "mysql" and "MariaDB" in self._fetch("SELECT VERSION()")[0][0]:
            return "mariadb"
        return found[0]

    def version(self) -> str:
        return ""

    def load(self, path: Path, program: Program) -> Runner:
        from scorewright.backends.sql import queries_over

        dialect = _read(path)[1].dialect

        def run(rows: pa.Table) -> dict[str, Array]:
            queries = queries_over(program, rows, dialect)
            fetched = sorted(tuple(row) for query in queries for row in self._fetch(query))
            _, *columns = zip(*fetched, strict=True)
            names = [output.name for output in program.outputs]
            return _outputs(pa.table(columns, names), program, dialect)

        return run

    def _fetch(self, query: str) -> list[Any]:
        with closing(self._connection.cursor()) as cursor:
            cursor.execute(query)
            return cursor.fetchall()


def _outputs(result: pa.Table, program: Program, dialect: str) -> dict[str, Array]:
    columns = {}
    for output in program.outputs:
        if output.name not in result.column_names:
            raise InputError(f"the query gives no column {output.name!r}")
        values = result[output.name].to_numpy()
        if (
            type_of(output) is bool
            and dialect in _WITHOUT_BOOLEANS
            and np.isin(values, (0, 1)).all()
        ):
            values = values == 1
        columns[output.name] = values
    return columns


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
