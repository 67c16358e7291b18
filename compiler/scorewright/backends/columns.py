"""What exported files, and the engines that run them, take and give in a program's columns."""

from scorewright_runtime.ir.program import Input, Label, LabelOutput, Output, Program


def type_of(output: Output) -> type[Label]:
    """The type of every cell of an output."""
    return type(output.labels[0]) if isinstance(output, LabelOutput) else float


def takes_booleans(program: Program, column: Input) -> bool:
    """Whether a string column knows the text "true" or "false", which a boolean then stands for."""
    known = {*program.categories.get(column.name, ()), *dict(column.spellings)}
    return not known.isdisjoint(("true", "false"))
