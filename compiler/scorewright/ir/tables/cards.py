"""Lists a whole sum in one table: a scorecard, a tariff, or classification functions."""

import math
from collections.abc import Iterator
from itertools import compress, product

import numpy as np

from scorewright.ir.description import MIN_ROWS_FOR_A_MEAN, ScorecardFacts
from scorewright.ir.tables.sums import Explainer, Sums, Term, tally, tally_columns
from scorewright.table import AMOUNT, COUNT, EXACT, ROUNDED, Cell, Column, Table, as_count, columns
from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.links import Exp, Logistic
from scorewright_runtime.ir.nodes import Band, Lookup, Ramp, Rank, needed_for
from scorewright_runtime.ir.program import LabelOutput, Program, ValueOutput


def scorecard_tables(explainer: Explainer, card: ScorecardFacts, scores: Sums) -> Iterator[Table]:
    output = explainer.program.output_for("points")
    sums = explainer.sums([output.node]) if isinstance(output, ValueOutput) else scores
    noun = "weight" if sums is scores else "points"
    totals = np.array([explainer.facts.class_weights], dtype=np.float64)
    totals = totals if totals.shape == (1, 2) else totals[:, :0]
    intercept = Term("(intercept)", [], [()], totals, sums.intercept[None])
    terms = [intercept, *explainer.terms(sums, explainer.facts)]
    is_whole = not any((term.weights % 1).any() for term in terms)
    rows = tuple(
        (t.title, " & ".join(label), *tally(counts, explainer.target), int(w) if is_whole else w)
        for t in terms
        for label, counts, (w,) in t.lines()
    )
    header = ["column", "bin", *tally_columns(explainer.target)]
    header.append((noun, ROUNDED if sums is scores else EXACT))
    note = f"Add the intercept and one entry for each column to get a row's {noun} exactly."
    yield Table("Scorecard", header, rows, note)
    if sums is not scores and not _are_on_scale(sums, scores, card):
        yield from explainer.weights(scores, explainer.terms(scores, explainer.facts))
    if card.points is None:  # any points are a source's own, and reasons are by log odds
        sums = scores
    is_reversed = sums is scores and not card.favours_positive
    yield from _reasons(explainer, card, sums, -1 if is_reversed else 1)
    yield from _scale(explainer, card)


def _scale(explainer: Explainer, card: ScorecardFacts) -> Iterator[Table]:
    deciding = needed_for(explainer.program.nodes, [explainer.target.decision])
    bands = [n for n in deciding if isinstance(n, Band) and n.value in explainer.target.link.scores]
    if card.points is not None and [len(band.edges) for band in bands] == [1]:
        [cutoff] = bands[0].edges
        header = columns(EXACT, "points", "at odds", "points to double the odds")
        header += columns(ROUNDED, "cut-off, probability", "cut-off, points")
        at = math.exp(-np.logaddexp(0, -cutoff)), card.points_at(cutoff)
        favoured = explainer.target.classes[explainer.target.positive == card.favours_positive]
        note = f"More points mean higher odds of class {favoured!r}, predicted above the cut-off."
        yield Table("Scale", header, [(card.points, card.odds, card.pdo, *at)], note)


def _reasons(explainer: Explainer, card: ScorecardFacts, sums: Sums, sign: int) -> Iterator[Table]:
    output = explainer.program.output_for("reason_1")
    if (
        not isinstance(output, LabelOutput)
        or type(rank := explainer.nodes[output.node]) is not Rank
    ):
        return
    rows = []
    for name, wording in zip(rank.values, output.labels, strict=True):
        if isinstance(loss := explainer.nodes[name], Lookup) and loss.keys in sums.tables:
            earned, lost = sums.tables[loss.keys], np.array(loss.table)
            [term] = explainer.terms(sums._replace(tables={loss.keys: earned}), explainer.facts)
            cells = product(*(explainer.side(key)[1] for key in loss.keys))
            bins = "; ".join(map(" & ".join, compress(cells, lost > 0)))
            baseline = (lost + sign * earned[:, 0]).item(lost.argmax())
            rows.append((term.title, baseline, wording, bins))
    kind = "mean entry near the cut-off" if card.baseline == "cutoff" else f"{card.baseline} entry"
    note = (
        f"A column's loss is its baseline, here its {kind}, less the row's. "
        "The largest loss comes first, the earlier column on a tie; no loss is no reason."
    )
    header: list[Column] = ["column", ("baseline", ROUNDED), "wording", "given for"]
    yield Table("Reasons", header, tuple(rows), note)


def _are_on_scale(points: Sums, scores: Sums, card: ScorecardFacts) -> bool:
    """Whether the points tell the weights too. After an edit of either, they may not."""
    step = math.log(2) / card.pdo * (-1 if card.favours_positive else 1)
    at_zero = card.points_at(0) * step
    pairs = [(points.intercept, scores.intercept - at_zero)] + [
        (points.tables.get(keys, np.zeros(1)), scores.tables.get(keys, np.zeros(1)))
        for keys in points.tables | scores.tables
    ]
    return all(np.allclose(-step * own, weights, rtol=0, atol=1e-6) for own, weights in pairs)


def is_tariff(program: Program) -> bool:
    """Whether the prediction is a product of factors that are all looked up."""
    has_lines = any(isinstance(node, Ramp) for node in program.nodes)
    return isinstance(program.targets[0].link, Exp) and not has_lines


def amount_table(explainer: Explainer, sums: Sums) -> Table:
    """Each bin's factor or weight and, if the model was fitted here, its rows and their mean."""
    facts, link = explainer.facts, explainer.program.targets[0].link
    loss, is_product = facts.loss, isinstance(link, Exp)
    has_exposure = loss is not None and loss.exposure is not None
    sizes = ["rows", "exposure"] if has_exposure else ["rows"]

    def observed(counts: Floats) -> tuple[Cell, ...]:
        if loss is None:
            return ()
        rows, total, exposure = counts.tolist() if counts.size else (0, 0, 0)
        is_shown = rows >= MIN_ROWS_FOR_A_MEAN and exposure and not math.isnan(total)
        return *map(
            as_count, [rows, exposure][: len(sizes)]
        ), total / exposure if is_shown else None

    exposure = (loss and loss.exposure) or facts.total_weight
    overall = np.array([[facts.total_weight, loss.mean * exposure if loss else 0, exposure]])
    base = Term("(base)" if is_product else "(intercept)", [], [()], overall, sums.intercept[None])
    lines = [
        (
            term.title,
            " & ".join(label),
            *observed(counts),
            _factor(weight) if is_product else weight,
        )
        for term in (base, *explainer.terms(sums, facts))
        for label, counts, (weight,) in term.lines()
    ]
    header: list[Column] = ["column", "bin"]
    if loss:
        header += [*columns(COUNT, *sizes), ("observed mean", AMOUNT)]
    what = "a row's prediction" + ", for one unit of exposure" * has_exposure
    if is_product:
        note = f"Multiply the base by one factor for each column to get {what}."
        return Table("Tariff", [*header, ("factor", ROUNDED)], lines, note)
    what = f"the log odds of {what}" if isinstance(link, Logistic) else what
    note = f"Add the intercept and one weight for each column to get {what}."
    return Table("Weights", [*header, ("weight", ROUNDED)], lines, note)


def _factor(weight: float) -> float:
    return math.exp(min(weight, 700))  # a larger power overflows


def classification_functions(explainer: Explainer, sums: Sums) -> Table:
    """A function for each class, with an indicator for each bin but a column's reference."""
    target, references = explainer.target, explainer.facts.references or {}

    def row(column: str, label: str, weights: Floats, first: float) -> tuple[Cell, ...]:
        if target.positive is None:
            return column, label, *weights.tolist()
        score = float(weights[0])
        return column, label, first, first + (score if target.positive else -score), score

    totals = np.array(explainer.facts.class_weights or [0]) + 1.0
    rows, intercept, first = [], sums.intercept, math.log(max(totals[0], 1) / totals.sum())
    for keys, weights in sums.tables.items():
        reference = references.get(keys[0])
        if keys[1:] or reference is None or (reference.code or 0) >= len(weights):
            continue
        own, base = np.resize(reference.first_class, len(weights)).tolist(), reference.code
        origin, own_origin = (0.0, 0.0) if base is None else (weights[base], own[base])
        intercept, first = intercept + origin, first + own_origin
        (column, labels), counts = explainer.side(keys[0]), explainer.counts(keys, explainer.facts)
        rows += [
            row(column, label, weights[code] - origin, own[code] - own_origin)
            for code, label in enumerate(labels)
            if code != base and (weights[code].any() or counts[code].any())
        ]
    rows.append(row("(intercept)", "", intercept, first))
    names = [*map(str, target.classes), *["score"] * (target.positive is not None)]
    header = ["column", "bin", *columns(ROUNDED, *names)]
    note = "Each column's reference bin is the one that is not listed."
    if all(reference.code is None for reference in references.values()):
        note = "Every bin has an indicator, whose coefficient is ln P(bin | class)."
    return Table("Classification functions", header, tuple(rows), note)
