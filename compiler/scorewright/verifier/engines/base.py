"""What the verifier needs of an engine that runs exported files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from scorewright_runtime.arrays import Array
from scorewright_runtime.ir.program import Program

# In: a column for each of `program.used_inputs`, in that order, in any type that a user's table
# may have: numbers can be text, and categories booleans. With no column, `num_rows` still holds.
# Out: a column for each name in `program.outputs`, labels in their own type, values as float64.
# It leaves out an output only if the format cannot hold it, and raises if a file lacks another.
Runner: TypeAlias = Callable[[pa.Table], Mapping[str, Array]]


class Engine(ABC):
    """A real consumer of one file format. It imports its library only when it loads a file."""

    name: str
    suffix: str  # how the names of its files end
    slow = False  # whether a sample of a large table is in order
    lenient = False  # whether it takes text that is no number for a missing value
    runs_code = False  # whether a file could do harm in it, and so must be the model's very export

    def why_unavailable(self) -> str | None:
        """One line that says what this machine lacks and how to get it, or None if nothing."""
        return None

    def warm_up(self) -> None:  # noqa: B027
        """Begin any slow start-up in the background, if the engine is available."""

    @abstractmethod
    def version(self) -> str:
        """The installed release. Asked only of an engine that is available."""

    @abstractmethod
    def load(self, path: Path, program: Program) -> Runner:
        """Load a file that was exported from `program`.

        Any exception from here or from the runner means that the file failed in this engine.
        """
