"""The versions of PMML that can be written, and what the oldest cannot hold."""

from typing import Literal, TypeAlias

from scorewright_runtime.errors import InputError
from scorewright_runtime.program import Program

Version: TypeAlias = Literal["4.0", "4.2", "4.4"]


def dropped_outputs(program: Program, version: str) -> tuple[str, ...]:
    """The names of the outputs that a file of this version leaves out.

    PMML 4.0 has no computed outputs, so it keeps only the label and the probabilities.
    """
    if version != "4.0":
        return ()
    if program.sequence:
        raise beyond_4_0("a sequence of targets")
    kept = 1 + len(program.targets[0].classes)
    return tuple(output.name for output in program.outputs[kept:])


def beyond_4_0(what: str) -> InputError:
    return InputError(f"PMML 4.0 cannot hold {what}; use version 4.2 or 4.4")
