"""Small files and programs for the tests of the readers."""

import polars as pl
import xlsxwriter

from scorewright.io import Columns, FileOptions, ScoringFile, TrainingFile
from scorewright_runtime.ir.links import Logistic
from scorewright_runtime.ir.nodes import Band, Cut, Match, Sum
from scorewright_runtime.ir.program import (
    Classification,
    Input,
    Program,
)

NUMBER = None


def read_training_table(path, **columns):
    return TrainingFile(path, FileOptions(), Columns(**columns)).whole()


def read_scoring_batches(*arguments, **options):
    return ScoringFile(*arguments, **options).batches()


def program_reading(columns):
    """A program that reads each column as a `NUMBER`, or as a string with the listed categories."""
    inputs = [
        Input(name, "string" if categories else "number") for name, categories in columns.items()
    ]
    bins = [
        Match(f"bins {name}", name, (tuple(categories),))
        if categories
        else Cut(f"bins {name}", name, ())
        for name, categories in columns.items()
    ]
    nodes = (*bins, Sum("score", ()), Band("decision", "score", (0.0,)))
    return Program.of(
        tuple(inputs), nodes, (Classification("y", (0, 1), "decision", Logistic("score")),)
    )


def save(folder, contents, name="rows.csv"):
    path = folder / name
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return path


def save_column(folder, cells, separator=";"):
    """A file with `cells` in column x, beside a column y of zeros."""
    quoted = (f'"{cell}"' if separator in cell else cell for cell in cells)
    return save(folder, f"x{separator}y\n" + "".join(f"{cell}{separator}0\n" for cell in quoted))


def trained(path, **options):
    return TrainingFile(path, FileOptions(**options), Columns(required=["y"])).whole()


def scored(path, columns, **options):
    batches = read_scoring_batches(path, program_reading(columns), FileOptions(**options))
    return pl.concat(batch.inputs for batch in batches).fill_nan(None)


def workbook(folder, **sheets):
    with xlsxwriter.Workbook(folder / "rows.xlsx", {"default_date_format": "d/m/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, cells in enumerate(rows):
                sheet.write_row(number, 0, cells)
    return folder / "rows.xlsx"
