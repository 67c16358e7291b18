"""Makes a program of a source model's terms, and bounds how far their results can differ."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from scorewright.importers.columns import BinnedColumns, inputs_of
from scorewright.importers.features import Feature
from scorewright.importers.terms import LineTerm, SourceModel, TableTerm, unsupported
from scorewright.importers.trees import TreeWriter
from scorewright.ir.builder import Outcome, ProgramBuilder
from scorewright.ir.description import Conversion
from scorewright.ir.passes import simplify
from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.arithmetic import GRID_STEP, MAX_MAGNITUDE, on_grid
from scorewright_runtime.ir.links import Mean, Softmax
from scorewright_runtime.ir.nodes import MAX_TABLE_CELLS, Ramp, Rank
from scorewright_runtime.ir.program import Classification, Program, Regression, Target, ValueOutput

_LINK_ERROR = 1e-11  # above that of any of the program's links
_MAX_RAMP_END = 1e300
_LINEAR_SIZE = 2.0**5  # of a linear amount's largest weight, which leaves its ramps room to rise


class _Weights(NamedTuple):
    """A row for each cell of the keys, and a column for each score from `first_score` on."""

    name: str
    keys: tuple[str, ...]
    table: Floats
    first_score: int = 0


def assemble(
    model: SourceModel, names: Sequence[str], outcome: Outcome
) -> tuple[Program, Conversion]:
    """The program that reads the raw columns `names`, and how close it is to the source."""
    edges = _edges_of(model)
    builder = ProgramBuilder(inputs_of(names, [*model.features, *edges]))
    columns = BinnedColumns(builder, edges, in_order=bool(model.trees))
    ramps = [line for line in model.lines if line.feature.rising and line.coefficients.any()]
    # Only the mean link can divide, so any other's divisor goes into the weights.
    divisor = model.divisor if model.link == "identity" else 1
    intercepts, tables = _weights_of(model, builder, columns)
    size = _largest_score(intercepts, tables) * divisor / model.divisor
    if not np.isfinite(size + sum(line.coefficients.sum() for line in ramps)):
        raise unsupported("a model with a weight that is not a finite number")
    scale = _scale(size, ramps) if model.link == "identity" and not model.classes else 1.0
    if size / scale >= MAX_MAGNITUDE * 0.75:
        raise unsupported(f"a model whose score can reach {size:.3g}")
    if not outcome.positive and model.link != "logit":
        raise unsupported(f"a {model.name} so that its first class is the positive one")
    unit = scale * model.divisor / divisor * (1 if outcome.positive else -1)
    # The largest value of each ramp, which share what the tables leave of the exact range.
    room = min((MAX_MAGNITUDE - size / scale) / max(len(ramps), 1), MAX_MAGNITUDE / 2) * 0.99

    suffixes = [f" for {label}" for label in outcome.classes] if len(intercepts) > 1 else [""]
    terms: list[list[str]] = [[] for _ in suffixes]
    for name, keys, table, first in tables:
        for score, weights in enumerate(table.T / unit, first):
            terms[score].append(builder.lookup(f"weight of {name}{suffixes[score]}", keys, weights))
    for feature, coefficients in ramps:
        for score in np.flatnonzero(coefficients).tolist():
            name = f"line of {feature.column}{suffixes[score]}"
            terms[score].append(builder.add(_ramp(name, feature, coefficients[score] / unit, room)))
    parts = zip(suffixes, terms, intercepts / unit, strict=True)
    scores = [builder.sum(f"score{suffix}", own, intercept) for suffix, own, intercept in parts]
    further = [_points(model, builder, columns)] if model.points else []
    targets = [_target(model, builder, outcome, scores, divisor / scale)]
    # No other spellings are added: a text that the source has not seen must stay unseen.
    program = simplify(Program.of(builder.inputs, builder.nodes, targets, further))

    offsets = (abs(node.origin / node.run) for node in builder.nodes if isinstance(node, Ramp))
    reach = size / scale + room * len(ramps) + sum(offsets)
    error = _score_error(model, max(map(len, terms)), reach)
    return program, _conversion(model, error * scale / divisor)


def _edges_of(model: SourceModel) -> dict[Feature, set[float]]:
    edges: defaultdict[Feature, set[float]] = defaultdict(set)
    for tree in model.trees:
        for split, _, _ in tree.branches.values():
            edges[split.feature].update(split.edges)
    tabled = [feature for term in (*model.tables, *model.points) for feature in term.features]
    tabled += [line.feature for line in model.lines if not line.feature.rising]
    return {feature: set() for feature in tabled} | edges


def _weights_of(
    model: SourceModel, builder: ProgramBuilder, columns: BinnedColumns
) -> tuple[Floats, list[_Weights]]:
    """The intercepts, and a table for each term but the ramps. Trees are added to the builder."""
    intercepts, writer = model.intercepts.astype(np.float64), TreeWriter(columns)
    tables = [_table(term, columns) for term in model.tables]
    for feature, coefficients in model.lines:
        if not feature.rising:
            values = np.nan_to_num(columns.values(feature).astype(np.float64))
            keys = (columns.key(feature.column),)
            tables.append(_Weights(feature.column, keys, np.outer(values, coefficients)))
    read = [{branch.split.feature.column for branch in t.branches.values()} for t in model.trees]
    is_additive = all(len(own) <= 1 for own in read)
    for number, (tree, own) in enumerate(zip(model.trees, read, strict=True), 1):
        first = tree.first_score
        if not own:
            intercepts[first : first + tree.weights.shape[1]] += tree.weights[0]
        elif is_additive:
            [column] = own
            tables.append(_Weights(column, (columns.key(column),), writer.table(tree), first))
        else:
            node, weights = writer.node(f"tree {number}", tree)
            tables.append(_Weights(node.name, (builder.add(node),), weights, first))
    return intercepts, _merged(tables)


def _table(term: TableTerm, columns: BinnedColumns) -> _Weights:
    names = [feature.column for feature in term.features]
    positions = [columns.values(feature).astype(np.int64) for feature in term.features]
    if (cells := math.prod(map(len, positions))) > MAX_TABLE_CELLS:
        raise unsupported(f"the interaction of {' and '.join(names)}, which has {cells:,} cells")
    table = term.weights[np.ix_(*positions)].reshape(cells, -1)
    return _Weights(" & ".join(names), tuple(columns.key(name) for name in names), table)


def _merged(tables: Iterable[_Weights]) -> list[_Weights]:
    """Tables with the same keys are added up before they are rounded."""
    merged: dict[object, _Weights] = {}
    for new in tables:
        old = merged.get(place := (new.keys, new.first_score))
        merged[place] = old._replace(table=old.table + new.table) if old else new
    return list(merged.values())


def _largest_score(intercepts: Floats, tables: Iterable[_Weights]) -> float:
    """A bound on the magnitude of any score, without its ramps."""
    sizes = np.abs(intercepts)
    for _, _, table, first in tables:
        sizes[first : first + table.shape[1]] += np.abs(table).max(axis=0)
    return float(sizes.max())


def _scale(size: float, ramps: Sequence[LineTerm]) -> float:
    """The power of two by which an amount's weights are divided, so that they suit the grid."""
    size = max([size, *(abs(line.coefficients.item()) for line in ramps)])
    largest = _LINEAR_SIZE if ramps else MAX_MAGNITUDE / 2
    if size == 0 or 1 <= size <= largest:
        return 1.0
    exponent = math.frexp(size / min(largest, max(size, _LINEAR_SIZE)))[1]
    return 2.0 ** min(max(exponent, -64), 64)


def _ramp(name: str, feature: Feature, coefficient: float, room: float) -> Ramp:
    if feature.line is None:
        what = f"a linear model of column {feature.column!r}"
        raise unsupported(f"{what}, after a transform that clips it or replaces a number")
    origin, run = float(feature.line[0]), float(feature.line[1]) / float(coefficient)
    reach = min(room * abs(run), _MAX_RAMP_END)
    missing = np.nan_to_num(feature.values(np.array([np.nan]))).item() * coefficient
    if abs(missing) > room:
        raise unsupported(f"the value that fills column {feature.column!r}, which is too large")
    ends = origin - reach, origin + reach
    return Ramp(name, feature.column, *ends, origin, run, float(on_grid(missing)))


def _points(model: SourceModel, builder: ProgramBuilder, columns: BinnedColumns) -> ValueOutput:
    tables = _merged(_table(term, columns) for term in model.points)
    terms = [builder.lookup(f"points of {name}", keys, table) for name, keys, table, _ in tables]
    return ValueOutput("points", builder.sum("points", terms, model.base_points))


def _target(
    model: SourceModel,
    builder: ProgramBuilder,
    outcome: Outcome,
    scores: Sequence[str],
    divisor: float,
) -> Target:
    name, mean = outcome.name, Mean(tuple(scores), divisor)
    if model.link == "softmax" or (model.classes and model.link == "identity"):
        link = mean if model.link == "identity" else Softmax(tuple(scores))
        decision = builder.add(Rank("decision", tuple(scores)))
        return Classification(name, outcome.classes, decision, link)
    if model.classes:
        towards_first = -GRID_STEP if outcome.positive else GRID_STEP
        return builder.target(outcome, scores, towards_first if model.second_on_tie else 0.0)
    if model.link == "identity":
        return Regression(name, mean)
    return builder.regression(name, model.link, scores[0])


def _score_error(model: SourceModel, terms: int, reach: float) -> float:
    """Our rounding of a score's `terms` to the grid, plus the source's of sums up to `reach`."""
    trees = math.ceil(len(model.trees) / len(model.intercepts))
    additions = max(len(model.lines) + len(model.tables) + trees, terms)
    return (terms + 1) * GRID_STEP / 2 + (additions + 8) * model.precision * reach


def _conversion(model: SourceModel, score_bound: float) -> Conversion:
    own_errors = _LINK_ERROR + (len(model.intercepts) + 4) * model.precision
    bound = {
        "identity": score_bound,
        "log": math.expm1(min(score_bound, 1.0)) + own_errors,
        "logit": score_bound / 4 + own_errors,
        "softmax": score_bound / 2 + own_errors,
    }[model.link]
    points_bound = (len(model.points) + 1) * GRID_STEP if model.points else 0.0
    return Conversion(model.name, score_bound, bound, model.link == "log", points_bound)
