"""Recalibrates a model to later rows, by rewriting its score. Bins and reasons stay."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace
from scipy.optimize import brentq
from scipy.special import expit, logit

from scorewright.cards import Scale
from scorewright.cards.events import require_intended_event
from scorewright.ir.analysis import flattened, logistic_target
from scorewright.ir.description import Calibration, Counts, Quality
from scorewright.ir.model import Description, Model, model_of
from scorewright.table import as_count
from scorewright.trainers.baselines import score_baseline
from scorewright.trainers.binning.statistics import class_counts
from scorewright.trainers.newton import fit_logistic
from scorewright.trainers.sketches import NumberSketch
from scorewright.validation import TargetResults, scored
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.arithmetic import MAX_MAGNITUDE, on_grid
from scorewright_runtime.ir.nodes import (
    AnyNode,
    Lookup,
    Namespace,
    Ramp,
    Sum,
    needed_for,
    operands,
    renamed,
)
from scorewright_runtime.ir.program import Program, ValueOutput
from scorewright_runtime.kernel.evaluator import bin_codes

_MAX_SLOPE = 20.0
_SLOPE_STEP = 1 / 64
_RIDGE = np.array([1e-9, 1e-6])  # settles the slope at 1 where all rows have one score


def calibrate(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    slope: bool = False,
    central_rate: float | None = None,
    name: str = "the given rows",
) -> Model:
    """A copy of a model whose probabilities fit some labelled rows.

    A scorecard keeps its scale, so its points change with its probabilities. The cut-off and
    the grades keep their probabilities. Drift is from then on measured from these rows.

    Parameters
    ----------
    model : Model or fitted estimator
        Any model of two classes with one logistic score.
    X, y, sample_weight
        The rows, their classes and their weights. Rows without a class are passed over.
    slope : bool
        Also fit a factor for the score. By default only the intercept changes.
    central_rate : float, optional
        Make this the rows' mean probability of the positive class, and not their observed rate.
    name : str
        What the model's record of the calibration calls the rows.
    """
    model = model_of(model).upgraded()
    _, link = logistic_target(model.program, "calibration")
    if central_rate is not None:
        if not 0 < central_rate < 1:
            raise InputError(f"central_rate must be between 0 and 1, not {central_rate!r}")
        require_intended_event(model, "a central rate")
    [rows] = scored(model, X, y, sample_weight).by_target()
    is_event, weights = rows.truth == link.positive, rows.weights
    if len(np.unique(is_event)) < (2 if slope or central_rate is None else 1):
        raise InputError("calibration needs labelled rows of both classes")

    def scores(program: Program) -> Floats:
        return Model(program).scorer.link_scores(X)[0][rows.rows]

    def mean_probability(log_odds: Floats) -> float:
        return float(np.average(expit(log_odds), weights=weights))

    before, observed = scores(model.program), float(np.average(is_event, weights=weights))
    factor = _slope(before, is_event * weights, weights) if slope else 1.0
    if scale := _scale(model):
        # Rounded again, the points would give other reasons. With such a factor they are exact.
        factor = max(round(factor / _SLOPE_STEP), 1) * _SLOPE_STEP
    sloped, rate = factor * before, central_rate or observed
    bounds = logit(rate) - sloped.max() - 1, logit(rate) - sloped.min() + 1
    shift = brentq(lambda shift: mean_probability(sloped + shift) - rate, *bounds)
    program = _rewritten(model.program, scale, factor, shift)
    after = scores(program)
    record = Calibration(
        name,
        as_count(float(weights.sum())),
        observed,
        mean_probability(before),
        mean_probability(after),
        float(np.average(after - sloped, weights=weights)),
        factor,
        central_rate,
    )
    facts = model.description
    facts = replace(
        facts,
        calibrations=(*facts.calibrations, record),
        # The ranking stays, and the other figures were those of the old probabilities.
        quality=tuple(Quality(own.target, own.basis, own.auc) for own in facts.quality),
        rules=None,  # a rule may now predict the other class, to which no guarantee applies
        exponents={} if slope else facts.exponents,
    )
    return Model(program, _with_baselines(Model(program, facts), X, rows))


def _slope(scores: Floats, events: Floats, weights: Floats) -> float:
    design = np.column_stack([np.ones(len(scores)), scores])
    fit = fit_logistic(design, events, weights, _RIDGE, centre=np.array([0.0, 1.0]))
    slope = float(fit.coefficients[1])
    if not 0 < slope < _MAX_SLOPE:
        fault = "does not rank these rows" if slope <= 0 else "parts these rows' classes too well"
        raise InputError(f"the score {fault} to be given a slope, which would be {slope:.3g}")
    return slope


def _scale(model: Model) -> Scale | None:
    card, output = model.description.scorecard, model.program.output_for("points")
    if card is None or card.points is None or not isinstance(output, ValueOutput):
        return None
    base, terms = flattened(model.program, output.node)
    entries = np.concatenate([[base], *(term.table for term in terms if isinstance(term, Lookup))])
    return Scale(card.points, card.odds, card.pdo, not (entries % 1).any(), card.favours_positive)


def _rewritten(program: Program, scale: Scale | None, slope: float, shift: float) -> Program:
    """The program whose score is `slope * score + shift`, as nearly as its points allow."""
    constant, terms = flattened(program, program.targets[0].link.scores[0])
    constant, changed = slope * constant + shift, dict[str, AnyNode]()
    if scale and isinstance(points := program.output_for("points"), ValueOutput):
        base, parts = scale.points_at(constant), flattened(program, points.node)[1]
        changed = {part.name: _sloped(slope, part, len(parts)) for part in parts}
        changed[points.node] = Sum(points.node, tuple(part.name for part in parts), base)
        constant = scale.score_at(base)
    if scale or not program.output_for("points"):  # points on a scale that is not known stay
        changed |= {table.name: _sloped(slope, table, 1) for table in _explanations(program)}
    return _with_score(program, constant, [_sloped(slope, t, len(terms)) for t in terms], changed)


def _explanations(program: Program) -> list[Lookup]:
    """Contributions and the reasons' losses, which one factor leaves in the same order."""
    nodes, outputs = {node.name: node for node in program.nodes}, program.outputs
    names = [name for o in outputs if o.role.startswith("contribution_") for name in operands(o)]
    if first_reason := program.output_for("reason_1"):
        names += operands(nodes[operands(first_reason)[0]])
    return [node for name in names if isinstance(node := nodes[name], Lookup)]


def _sloped(slope: float, term: Lookup | Ramp, terms: int) -> Lookup | Ramp:
    if isinstance(term, Lookup):
        return replace(term, table=tuple(on_grid(slope * np.array(term.table)).tolist()))
    # A steeper line is cut off sooner, far beyond any real score, so that its sum stays exact.
    reach = abs(term.run / slope) * MAX_MAGNITUDE / (2 * terms + 1) if slope > 1 else np.inf
    low, high = np.clip([term.low, term.high], term.origin - reach, term.origin + reach).tolist()
    missing = float(on_grid(term.missing * slope))
    return replace(term, low=low, high=high, run=term.run / slope, missing=missing)


def _with_score(
    program: Program,
    constant: float,
    terms: Iterable[Lookup | Ramp],
    changed: Mapping[str, AnyNode],
) -> Program:
    """The program with a new sum under its score's name, so that bands of the score follow it."""
    target, link = logistic_target(program, "calibration")
    free = Namespace(node.name for node in program.nodes).claim
    copies = {free(f"calibrated {term.name}"): term for term in terms}  # others may read the old
    nodes: list[AnyNode] = []
    for node in program.nodes:
        if node.name == link.score:
            nodes += [replace(term, name=name) for name, term in copies.items()]
            node = Sum(node.name, tuple(copies), float(on_grid(constant)))
        nodes.append(changed.get(node.name, node))
    program = replace(program, nodes=tuple(nodes))
    if all(node.name != link.score for node in needed_for(nodes, [target.decision])):
        raise InputError("calibration needs a model that decides by a cut-off on its score")
    nodes = needed_for(program.nodes, program.roots)
    taken = {node.name for node in nodes}
    vacant = {term.name: name for name, term in copies.items() if term.name not in taken}
    old_names = {name: old for old, name in vacant.items()}
    return replace(program, nodes=tuple(renamed(node, old_names) for node in nodes))


def _with_baselines(model: Model, X: Any, rows: TargetResults) -> Description:
    """The model's facts, with the counts of `rows` as those from which drift is measured."""
    program, frame = model.program, Frame.for_program(model.program, X)
    name = program.outputs[1 + (rows.target.positive or 0)].name
    probabilities = model.scorer.score_coded(X)[name][rows.rows]
    counts = []
    for bins in (column.bins for column in model.description.columns):
        codes = bin_codes(bins, frame, column=program.input_named[bins.column])[rows.rows]
        cells = class_counts(codes, bins.size, rows.truth, 2, rows.weights)
        counts.append(Counts.of((bins.name,), cells))
    baseline = score_baseline(name, NumberSketch.of(probabilities, rows.weights))
    return replace(model.description, outputs=(baseline,), calibration_counts=tuple(counts))
