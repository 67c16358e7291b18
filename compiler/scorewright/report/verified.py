"""What a verification found, as the report's tables."""

from collections.abc import Iterator

from scorewright.ir.description import Cell, Table
from scorewright.verifier import Verification


def verification_tables(verification: Verification) -> Iterator[Table]:
    runs: list[tuple[Cell, ...]] = []
    remarks: list[tuple[Cell, ...]] = []
    for file in verification.files:
        for run in file.engines:
            names = file.file, run.title
            counts = run.edge_rows, run.data_rows, run.rows_differed
            runs.append((*names, run.status, *(counts if run.status != "not run" else [None] * 3)))
        remarks += [(remark,) for remark in file.remarks]
    header = ("file", "engine", "result", "edge rows", "data rows", "rows that differed")
    yield Table("Engines", header, tuple(runs))
    yield Table("Remarks", ("remark",), tuple(remarks))
    files = tuple(
        (file.file, file.sha256, file.coverage.cells.reached, file.coverage.cells.total)
        for file in verification.files
    )
    note = "Edge rows are generated from the model: they hold every cut and every level."
    yield Table("Files", ("file", "SHA-256", "table cells reached", "out of"), files, note)
