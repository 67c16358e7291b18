"""The points form: one plain Scorecard, with partial scores in points and its own reason codes.

An engine lists the characteristics that fall short of their baselines, the furthest first. Engines
differ on equal shortfalls and on those of zero, so each baseline is lowered by its own fraction of
the grid's step. No two shortfalls are then equal, and one of zero is negative and never listed.
"""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import product
from typing import NamedTuple

import numpy as np

from scorewright.backends.pmml.document import Document, beyond_4_0, output_field
from scorewright.backends.pmml.markup import Element, element
from scorewright.backends.pmml.predicates import in_turn
from scorewright.backends.pmml.scorecard import column_of, constant_characteristic, flattened
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.arithmetic import GRID_STEP
from scorewright_runtime.ir.nodes import AnyNode, Lookup, Namespace, Rank, Recode, Sum, needed_for
from scorewright_runtime.ir.program import Label, LabelOutput, ValueOutput

_NO_REASON = ""


class _Reason(NamedTuple):
    """What a column falls short of, and the wording for each of its bins."""

    baseline: float
    wordings: Sequence[Label]


def points_model(document: Document) -> Element:
    if document.version == "4.0":
        raise beyond_4_0("a Scorecard")
    total = document.program.output_for("points")
    if not isinstance(total, ValueOutput):
        raise _refusal("a model without points")
    card = _Card(document, total.node)
    places = [output for output in document.outputs if isinstance(output, LabelOutput)]
    reasons = card.reasons(places) if places else {}
    outputs = [output_field(total, "predictedValue")]
    for rank, output in enumerate(places, 1):
        outputs.append(output_field(output, "reasonCode"))
        outputs[-1].set("rank", str(rank))
    return element(
        "Scorecard",
        document.schema_for_number("points"),
        element("Output", *outputs),
        element("Characteristics", *card.characteristics(reasons)),
        functionName="regression",
        initialScore=card.initial,
        useReasonCodes=bool(reasons),
        reasonCodeAlgorithm="pointsBelow" if reasons else None,
        baselineMethod="other" if reasons else None,
    )


class _Card:
    """A program's points, as a table for the bins of each column."""

    def __init__(self, document: Document, total: str) -> None:
        self._document = document
        self._columns: dict[str, str] = {}
        self._points: dict[str, Floats] = {}
        self.initial, terms = flattened(document, total)
        for bins, cells in map(self._by_bins, terms):
            self._points[bins] = self._points.get(bins, 0.0) + cells

    def reasons(self, places: Sequence[LabelOutput]) -> dict[str, _Reason]:
        """The reason of each column's bins, in the order that breaks ties."""
        ranks = [self._rank_behind(output) for output in places]
        values = ranks[0].values
        if [(r.values, r.place) for r in ranks] != [(values, place) for place in range(len(ranks))]:
            raise _refusal("reasons that are not the first places of one ranking")
        losses: dict[str, dict[int, tuple[float, Label]]] = {}
        for position, value in enumerate(values):
            node, at = self._document.nodes[value], {rank.name: position for rank in ranks}
            # Zeros that win every tie keep a column that lost nothing from being a reason.
            if position < len(places):
                if node != Sum(value, ()) or self._wording(places, at) != _NO_REASON:
                    raise _refusal("a reason for a column that lost no points")
                continue
            bins, cells = self._by_bins(node)
            own, codes = losses.setdefault(bins, {}), np.flatnonzero(cells > 0).tolist()
            if bins != next(reversed(losses)) or not own.keys().isdisjoint(codes):
                raise _refusal(f"two reasons at once for column {self._columns[bins]!r}")
            own |= {code: (cells[code], self._wording(places, at | {bins: code})) for code in codes}
            self._points.setdefault(bins, np.zeros(len(cells)))
        reasons = {bins: self._reason(bins, own) for bins, own in losses.items() if own}
        self._require_own_wordings(reasons)
        # Every characteristic needs a code of its own, even one that never falls short.
        unused = Namespace(str(text) for reason in reasons.values() for text in reason.wordings)
        return reasons | {
            bins: _Reason(float(points.min()), [unused.claim(self._columns[bins])])
            for bins, points in self._points.items()
            if bins not in reasons
        }

    def _reason(self, bins: str, losses: Mapping[int, tuple[float, Label]]) -> _Reason:
        """From the loss and the wording of each bin that has a loss."""
        points, first = self._points[bins], min(losses)
        baseline = float(points[first] + losses[first][0])
        every = [losses.get(code, (0.0, losses[first][1])) for code in range(len(points))]
        if np.maximum(baseline - points, 0).tolist() != [loss for loss, _ in every]:
            column = self._columns[bins]
            raise _refusal(f"the losses of column {column!r}, which have no one baseline")
        return _Reason(baseline, [wording for _, wording in every])

    def characteristics(self, reasons: Mapping[str, _Reason]) -> Iterator[Element]:
        names, offset = Namespace(), GRID_STEP / 2 ** (len(reasons) + 1).bit_length()
        order = {bins: number for number, bins in enumerate(reasons, 1)}
        for bins, points in self._points.items():
            codes, tests = zip(*in_turn(self._document, bins), strict=True)
            attributes = [
                element("Attribute", test, partialScore=float(points[code]))
                for code, test in zip(codes, tests, strict=True)
            ]
            made = element("Characteristic", *attributes, name=names.claim(self._columns[bins]))
            if reasons:
                baseline, wordings = reasons[bins]
                made.set("baselineScore", repr(_lowered(baseline, order[bins] * offset, points)))
                if len(set(wordings)) == 1:
                    made.set("reasonCode", str(wordings[0]))
                else:
                    for attribute, code in zip(attributes, codes, strict=True):
                        attribute.set("reasonCode", str(wordings[code]))
            yield made
        # This one has the least shortfall, and so ends every list of reasons: pypmml fills the
        # places that are left with the last code.
        if reasons or not self._points:
            last = {"reasonCode": _NO_REASON, "baselineScore": offset} if reasons else {}
            yield constant_characteristic(name=names.claim("no_reason"), **last)

    def _by_bins(self, table: AnyNode) -> tuple[str, Floats]:
        """The node that bins a table's column, and the table's cell for each of its codes."""
        if not isinstance(table, Lookup) or (column := column_of(self._document, table)) is None:
            raise _refusal(f"{table.name!r}, which is not a table of one column")
        bins, codes = self._document.traced(table.keys[0])
        self._columns[bins.name] = column
        return bins.name, np.array(table.table)[codes]

    def _rank_behind(self, output: LabelOutput) -> Rank:
        nodes = needed_for(self._document.program.nodes, [output.node])
        ranks = [node for node in nodes if isinstance(node, Rank)]
        if len(ranks) != 1 or not isinstance(output.labels[0], str):
            raise _refusal(f"the output {output.name!r}, which is no place in a ranking")
        return ranks[0]

    def _wording(self, places: Sequence[LabelOutput], known: Mapping[str, int]) -> Label:
        labels = {out.labels[code] for out in places for code in self._codes(out.node, known)}
        if len(labels) > 1:
            raise _refusal(f"the wording {max(labels)!r}, which more than its own column decides")
        return labels.pop()

    def _codes(self, name: str, known: Mapping[str, int]) -> set[int]:
        """The codes that a node can give where some others give `known` ones."""
        node, sizes = self._document.nodes[name], self._document.program.sizes
        if name in known:
            return {known[name]}
        if not isinstance(node, Recode):
            return set(range(sizes[name]))
        table = np.reshape(node.table, [sizes[key] for key in node.keys])
        return {int(table[at]) for at in product(*(self._codes(key, known) for key in node.keys))}

    def _require_own_wordings(self, reasons: Mapping[str, _Reason]) -> None:
        # An engine adds up the shortfalls of equal codes, even those that are negative.
        owners: dict[Label, str] = {}
        for bins, reason in reasons.items():
            for wording in reason.wordings:
                if owners.setdefault(wording, bins) != bins or wording == _NO_REASON:
                    raise _refusal(f"the reason {wording!r} for more than one column")


def _lowered(baseline: float, offset: float, points: Floats) -> float:
    """A baseline less its offset, from which an engine subtracts any of the points exactly."""
    lowered = baseline - offset
    for cell in (0.0, *points.tolist()):
        if Fraction(lowered - cell) != Fraction(baseline) - Fraction(offset) - Fraction(cell):
            raise _refusal("reasons beside points this large: their ties cannot be broken")
    return lowered


def _refusal(what: str) -> InputError:
    return InputError(f"the points form cannot hold {what}; use the regression form")
