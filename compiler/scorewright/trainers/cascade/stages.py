"""The boosting loop that all three variants share, and the choice of the list's length."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from scorewright.trainers.cascade.rules import Rows, Rule
from scorewright.trainers.cascade.statistics import Criterion, Record, drawn, lower_bound
from scorewright_runtime.arrays import Floats

Segments: TypeAlias = Literal["exclusive", "intersecting", "intersecting-all"]
Observe: TypeAlias = Literal["training", "reserved"]
Length: TypeAlias = Literal["penalty", "observed", "bound"]

_LEAST_ROWS = 20  # fewer than this start no stage
_RESERVED_SHARE = 1 / 3


@dataclass(frozen=True)
class Settings:
    """The estimator's parameters of the same names, with the penalty as a number."""

    segments: Segments
    criterion: Criterion
    penalty: float
    max_depth: int
    max_stages: int
    observe: Observe
    exclusion: float
    stop_margin: float | None
    length: Length
    simplify: bool
    confidence: float


class Population(NamedTuple):
    """The weights of the rows that a stage is fitted to, and of those that it is observed on."""

    fitting: Floats
    observing: Floats

    def map(self, change: Callable[[Floats], Floats]) -> "Population":
        fitting = change(self.fitting)
        shared = self.observing is self.fitting
        return Population(fitting, fitting if shared else change(self.observing))

    def counts(self, rows: Rows, rules: Sequence[Rule]) -> "Population":
        return self.map(lambda weights: rows.counts(rules, weights))


class Stage(NamedTuple):
    """A stage's model as a list, the segments that it keeps, and their least bound on errors.

    `observe` tells how that model does on the observing rows that some rules take.
    """

    whole: list[Rule]
    kept: list[Rule]
    best_bound: float
    observe: Callable[[list[Rule], Population], Record]


def boost(
    fit_stage: Callable[[Population], Stage],
    rows: Rows,
    weights: Floats,
    settings: Settings,
    random: np.random.RandomState,
) -> list[Rule]:
    """The rules kept by the stages before some stage, then the whole model of that stage."""
    lists, records = zip(*_candidates(fit_stage, rows, weights, settings, random), strict=True)
    costs = [_cost(record, stages, settings) for stages, record in enumerate(records, 1)]
    return lists[np.argmin(costs)]


def _cost(record: Record, stages: int, settings: Settings) -> float:
    if settings.length == "penalty":
        return record.loss(settings.criterion) + settings.penalty * record.rules
    if settings.length == "observed":
        return record.errors
    # A bound that holds for all the lists up to this one shares its risk among them.
    confidence = 1 - (1 - settings.confidence) / stages
    return 1 - float(lower_bound(record.rows - record.errors, record.rows, confidence))


def _candidates(
    fit_stage: Callable[[Population], Stage],
    rows: Rows,
    weights: Floats,
    settings: Settings,
    random: np.random.RandomState,
) -> Iterator[tuple[list[Rule], Record]]:
    remaining = Population(weights, weights)
    if settings.observe == "reserved":
        reserved = drawn(weights, _RESERVED_SHARE, random)
        if reserved.any() and (reserved < weights).any():
            remaining = Population(weights - reserved, reserved)
    # Under uncertain exclusion, some remaining rows never get as far as the stage's rules.
    reaching = remaining
    rules: list[Rule] = []
    record = Record()
    for number in range(settings.max_stages):
        stage = fit_stage(remaining)
        whole, kept = ([Rule(r.tests, number) for r in part] for part in (stage.whole, stage.kept))
        of_whole = stage.observe(whole, reaching)
        yield rules + whole, record + of_whole
        if not kept or not _is_promising(stage, of_whole, settings.stop_margin):
            return
        rules, record = rules + kept, record + stage.observe(kept, reaching)
        reaching = reaching.map(partial(_excluded, rows, kept, 1.0, random))
        if settings.exclusion == 1:
            remaining = reaching
        else:
            remaining = remaining.map(partial(_excluded, rows, kept, settings.exclusion, random))
        if reaching.fitting.sum() < _LEAST_ROWS:
            return


def _is_promising(stage: Stage, record: Record, margin: float | None) -> bool:
    return margin is None or stage.best_bound * record.rows < (1 - margin) * record.errors


def _excluded(
    rows: Rows, rules: list[Rule], chance: float, random: np.random.RandomState, weights: Floats
) -> Floats:
    covered = weights * rows.covered(rules, weights)
    return weights - (covered if chance == 1 else drawn(covered, chance, random))
