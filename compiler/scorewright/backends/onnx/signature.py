"""The names and shapes of a graph's inputs and outputs, for its writer and its readers alike."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from scorewright_runtime.ir.nodes import Namespace
from scorewright_runtime.ir.program import (
    ColumnKind,
    Input,
    LabelOutput,
    Output,
    Program,
)

Layout: TypeAlias = Literal["columns", "matrix"]
OutputLayout: TypeAlias = Literal["grouped", "columns"]


class Feed(NamedTuple):
    """A graph input: one column as a vector, or a matrix of rows by `columns`."""

    name: str
    kind: ColumnKind
    columns: tuple[str, ...]


class Result(NamedTuple):
    """A graph output: one of the program's outputs as a vector, or rows by `outputs`."""

    name: str
    outputs: Sequence[Output]
    is_matrix: bool

    @property
    def width(self) -> int | None:
        return len(self.outputs) if self.is_matrix else None


def feeds(program: Program, layout: Layout) -> list[Feed]:
    # A program that reads nothing still needs one input, to know the number of rows.
    readable = [column for column in program.inputs if column.kind != "other"]
    used = program.used_inputs or readable[:1] or [Input("rows", "number")]
    if layout == "columns":
        return [Feed(column.name, column.kind, (column.name,)) for column in used]
    kinds = sorted({column.kind for column in used})
    return [
        Feed(
            f"{kind}s",
            kind,
            tuple(c.name for c in program.inputs or used if c.kind == kind or len(kinds) == 1),
        )
        for kind in kinds
    ]


def results(program: Program, layout: Layout, outputs: OutputLayout = "grouped") -> list[Result]:
    fed = [feed.name for feed in feeds(program, layout)]
    free = Namespace(fed + program.input_names).claim
    if outputs == "columns":
        return [Result(free(output.name), [output], False) for output in program.outputs]
    labels = [output for output in program.target_outputs if output.role == "prediction"]
    probabilities = [output for output in program.target_outputs if output.role == "probability"]
    if len({type(o.labels[0]) for o in labels if isinstance(o, LabelOutput)}) <= 1:
        found = [Result(free("prediction"), labels, program.sequence)]
    else:  # a tensor has one type, and labels keep theirs
        found = [Result(free(output.name), [output], False) for output in labels]
    if probabilities:
        found.append(Result(free("probabilities"), probabilities, True))
    others = (output for output in program.outputs if output not in (*labels, *probabilities))
    return found + [Result(free(output.name), [output], False) for output in others]
