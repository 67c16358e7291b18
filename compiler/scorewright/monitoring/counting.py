"""Puts new rows into the bins whose training counts a model keeps."""

from collections.abc import Iterable, Iterator

from scorewright.binning.bins import bin_labels
from scorewright_runtime.arrays import Codes
from scorewright_runtime.columns import Frame
from scorewright_runtime.description import ColumnCounts
from scorewright_runtime.evaluator import Evaluator
from scorewright_runtime.nodes import Bins
from scorewright_runtime.program import Input


class Binner:
    """Bins by the scoring kernel, so that a row is counted where it is scored."""

    def __init__(self, columns: Iterable[ColumnCounts], inputs: Iterable[Input] = ()) -> None:
        known = {column.name: column for column in inputs}
        self._evaluators = [
            _evaluator(known.get(own.bins.column, Input(own.bins.column, "number")), own.bins)
            for own in columns
        ]

    def codes(self, frame: Frame) -> Iterator[Codes]:
        """One column's codes at a time, as all of a wide table's would fill the memory."""
        return (evaluator.run(frame)[0][0] for evaluator in self._evaluators)


def labels_of(column: ColumnCounts) -> list[str]:
    return bin_labels(column.bins, column.settings.get("specials"))


def _evaluator(column: Input, bins: Bins) -> Evaluator:
    return Evaluator([column], [bins], codes=[bins.name])
