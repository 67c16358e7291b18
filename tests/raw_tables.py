"""Scores a file with a model's exports, each on the table as the user's own tool loads it."""

import csv

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa

from scorewright import to_onnx, to_pmml, to_sql
from scorewright.verifier.engines.java import JPMML
from scorewright.verifier.engines.sql import quoted
from tests.cli.running import run
from tests.support import require


def first_probability(model):
    return f"probability_{model.program.targets[0].classes[0]}"


def by_the_command(model_file, path, model):
    result = run("score", model_file, path)
    assert result.status == 0, result.err
    return (
        pl.read_csv(result.out.encode(), infer_schema=False)[first_probability(model)]
        .cast(float)
        .to_list()
    )


def in_duckdb(model, path):
    reader = "read_parquet" if path.suffix == ".parquet" else "read_csv"
    with duckdb.connect() as database:
        database.execute(f"CREATE VIEW rows AS FROM {reader}('{path}')")
        return database.sql(to_sql(model)).pl()[first_probability(model)].to_list()


def in_onnxruntime(model, path):
    session = onnxruntime.InferenceSession(to_onnx(model).SerializeToString())
    frame = pd.read_csv(path)
    feeds = {
        feed.name: frame[feed.name].to_numpy(object if "string" in feed.type else np.float64)
        for feed in session.get_inputs()
    }
    return session.run(["probabilities"], feeds)[0][:, 0].tolist()


def in_jpmml(model, path, rows=None):
    require(JPMML.why_unavailable() is None, JPMML.why_unavailable())
    (pmml := path.with_suffix(".pmml")).write_text(to_pmml(model), encoding="utf-8")
    with path.open(newline="", encoding="utf-8") as file:
        records = list(csv.DictReader(file))[:rows]
    # An empty cell is null, as the manual asks. Every other cell is fed as its text.
    cells = pa.Table.from_pylist([{k: v or None for k, v in own.items()} for own in records])
    used = [column.name for column in model.program.used_inputs]
    return JPMML.load(pmml, model.program)(cells.select(used))[first_probability(model)].tolist()


def in_postgres(connection, model, path, types):
    """`types` has the type of each column of the file, into which COPY loads it."""
    columns = ", ".join(f"{quoted(name)} {kind}" for name, kind in types.items())
    with connection.transaction(force_rollback=True), connection.cursor(binary=True) as cursor:
        cursor.execute(f"CREATE TABLE rows ({columns})")
        with cursor.copy("COPY rows FROM STDIN (FORMAT csv, HEADER)") as copy:
            copy.write(path.read_bytes())
        query = f"SELECT {quoted(first_probability(model))} FROM ({to_sql(model, 'postgres')}) AS q"
        return [value for (value,) in cursor.execute(query)]
