"""Real PostgreSQL, MariaDB and Spark, started for the tests, and engines that run SQL on them.

None can be reached from another machine: the servers have only a Unix socket, Spark only loopback.
"""

import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pytest

from scorewright.verifier.engines.sql import SqlEngine, quoted
from tests.support import require, require_extra


@pytest.fixture(scope="session")
def postgres():
    """A connection to a new server."""
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    require_extra("psycopg")
    require(initdb, "PostgreSQL is not installed")
    import psycopg

    owner = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    with TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, owner)

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=owner, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=tests", "--auth=trust", "--encoding=UTF8", "--locale=C", "-N")
        options = f"-c listen_addresses= -c fsync=off -k {folder}"
        run("pg_ctl", "--log=log", "--options", options, "start")
        try:
            with psycopg.connect(host=folder, user="tests", dbname="postgres") as connection:
                connection.autocommit = True
                yield connection
        finally:
            run("pg_ctl", "--mode=immediate", "stop")


@pytest.fixture(scope="session")
def mariadb():
    """A connection to a new server. To test MySQL instead, set MYSQLD to its program."""
    mysqld = os.environ.get("MYSQLD")
    program = mysqld or shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    require_extra("pymysql")
    require(program, "MariaDB is not installed")
    import pymysql

    with TemporaryDirectory() as folder:
        socket, data = Path(folder, "socket"), Path(folder, "data")
        data.mkdir()
        command = [program, "--no-defaults", f"--datadir={data}", f"--log-error={folder}/log"]
        command += ["--user=root"] * (os.geteuid() == 0)
        if mysqld:
            subprocess.run([*command, "--initialize-insecure"], check=True)
            command.append("--mysqlx=OFF")
        command += ["--skip-networking", "--skip-grant-tables", f"--socket={socket}"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
            try:
                while not socket.exists():
                    assert server.poll() is None, Path(folder, "log").read_text()
                    time.sleep(0.05)
                with pymysql.connect(unix_socket=str(socket), user="root") as connection:
                    connection.query("CREATE DATABASE tests CHARACTER SET utf8mb4")
                    connection.select_db("tests")
                    yield connection
            finally:
                server.kill()


@pytest.fixture(scope="session")
def spark():
    """A session in local mode."""
    require_extra("pyspark")
    require(shutil.which("java"), "Java is not installed")
    with TemporaryDirectory() as folder:
        # Tests run each plan once, so the JVM's optimising compiler would only take a core.
        session = local_spark(folder, java_options="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        yield session
        session.stop()


def local_spark(folder, cores=2, java_options=""):
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.master": f"local[{cores}]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": java_options,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.sql.shuffle.partitions": cores,
        "spark.sql.warehouse.dir": folder,
    }
    return SparkSession.builder.config(map=settings).getOrCreate()


def postgres_engine(connection):
    version = str(connection.info.server_version)
    return SqlEngine("PostgreSQL", "postgres", partial(_in_postgres, connection), lambda: version)


def spark_engine(session):
    return SqlEngine("Spark", "spark", partial(_in_spark, session), lambda: session.version)


def _in_postgres(connection, query, table, rows):
    columns = (
        f"{quoted(field.name)} {'text' if field.type == pa.string() else 'float8'}"
        for field in rows.schema
    )
    with connection.transaction(force_rollback=True), connection.cursor(binary=True) as cursor:
        if len(table) > 1:
            cursor.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(table[-2])}")
        cursor.execute(f"CREATE TABLE {quoted(*table)} ({', '.join(columns)})")
        with cursor.copy(f"COPY {quoted(*table)} FROM STDIN") as copy:
            for row in rows.to_pylist():
                copy.write_row(list(row.values()))
        fetched = zip(*cursor.execute(query).fetchall(), strict=True)
        return pa.table(dict(zip((c.name for c in cursor.description), fetched, strict=True)))


def _in_spark(session, query, table, rows):
    [view] = table
    # Over a plain local table the optimiser would work out the result itself, and run no plan.
    frame = session.createDataFrame(rows).coalesce(1)
    frame.createOrReplaceTempView("`" + view.replace("`", "``") + "`")
    return session.sql(query).toArrow()
