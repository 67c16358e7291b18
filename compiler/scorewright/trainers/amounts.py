"""Training rows whose target is an amount, checked and put in the form that binning reads."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import column_or_1d

from scorewright.ir.builder import Outcome
from scorewright.trainers.data import TrainingSet, require_target
from scorewright_runtime.arrays import Array, Flags, Floats
from scorewright_runtime.errors import CellError, InputError
from scorewright_runtime.frames import Frame

_MAX_AMOUNT = 1e100  # its square is finite


def amount_outcome(name: str) -> Outcome:
    """To binning, an amount is a share of the way from its lowest value to its highest."""
    return Outcome(name, ("lowest", "highest"))


class Amounts(NamedTuple):
    """Each row's target, and the exposure over which it arose."""

    totals: Floats
    exposures: Floats


def checked_amounts(y: Any, exposure: Any, loss: str, name: str, exposure_name: str) -> Amounts:
    """Refuse, by its row, a target or exposure that the loss cannot have."""
    require_target(y)
    totals = _numbers(y, name)
    exposures = np.ones(len(totals)) if exposure is None else _numbers(exposure, exposure_name)
    if len(exposures) != len(totals):
        raise InputError(f"there are {len(totals)} targets but {len(exposures)} exposures")
    _refuse(exposures < 0, exposures, exposure_name, "is below 0")
    _refuse((exposures == 0) & (totals != 0), totals, name, "arose from an exposure of 0")
    if loss == "gamma":
        fault = "is not above 0, as the loss 'gamma' needs; 'tweedie' allows 0"
        _refuse((totals <= 0) & (exposures > 0), totals, name, fault)
    elif loss != "squared":
        _refuse(totals < 0, totals, name, f"is below 0, which the loss {loss!r} does not allow")
    if loss == "fraction":
        limit = "1" if exposure is None else "its exposure"
        _refuse(totals > exposures, totals, name, f"is above {limit}, so it is no fraction")
    return Amounts(totals, exposures)


def _numbers(values: Any, name: str) -> Floats:
    if type(values).__name__ not in ("Series", "ChunkedArray"):
        values = column_or_1d(np.asarray(values), input_name=name, warn=True)
    numbers = np.asarray(Frame({name: values}).numbers(name), dtype=np.float64)
    if (is_missing := np.isnan(numbers)).any():
        raise CellError(
            name, int(is_missing.argmax()), "the amount is missing (empty, None or NaN)"
        )
    _refuse(np.abs(numbers) > _MAX_AMOUNT, numbers, name, "is infinite or too large")
    return numbers


def _refuse(is_bad: Flags, values: Floats, name: str, fault: str) -> None:
    if is_bad.any():
        row = int(is_bad.argmax())
        raise CellError(name, row, f"{values[row]:g} {fault}")


@dataclass(frozen=True)
class Moments:
    """Of the target for one unit of exposure. Those of batches add up.

    `rows` is their total weight, and `squares` is about the mean.
    """

    rows: float = 0.0
    exposure: float = 0.0
    mean: float = 0.0
    squares: float = 0.0
    lowest: float = np.inf
    highest: float = -np.inf

    @classmethod
    def of(cls, amounts: Amounts, weights: Floats) -> Self:
        is_counted = weights * amounts.exposures > 0
        if not is_counted.any():
            return cls()
        totals, exposures, weights = (values[is_counted] for values in (*amounts, weights))
        rates, sizes = totals / exposures, weights * exposures
        mean = float((sizes * rates).sum() / sizes.sum())
        squares = (sizes * (rates - mean) ** 2).sum()
        return cls(weights.sum(), sizes.sum(), mean, squares, rates.min(), rates.max())

    def __add__(self, other: "Moments") -> "Moments":
        exposure, apart = self.exposure + other.exposure, other.mean - self.mean
        share = other.exposure / exposure if exposure else 0.0
        return Moments(
            self.rows + other.rows,
            exposure,
            self.mean + share * apart,
            self.squares + other.squares + apart**2 * share * self.exposure,
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
        )

    @property
    def varies(self) -> bool:
        return self.lowest < self.mean < self.highest and self.squares > 0

    @property
    def deviation(self) -> float:
        """The standard deviation or, of a constant target, some other size above 0."""
        if not self.varies:
            return abs(self.mean) or 1.0
        return float(np.sqrt(self.squares / self.exposure))

    @property
    def trials(self) -> float:
        """How many yes-or-no trials would tell as much of the mean as one unit of exposure does."""
        if not self.varies:
            return self.rows / self.exposure
        return (self.mean - self.lowest) * (self.highest - self.mean) / self.squares * self.rows

    def shares(self, rates: Any) -> Any:
        """How far the rates lie from the lowest toward the highest, from 0 to 1."""
        return (rates - self.lowest) / (self.highest - self.lowest or 1.0)

    @property
    def class_weights(self) -> Floats:
        share = self.shares(self.mean)
        return self.trials * self.exposure * np.array([1 - share, share])


@dataclass(frozen=True)
class AmountSet(TrainingSet):
    """Rows with `amounts`. The `moments` are of all batches.

    A loss reads the target for one unit of exposure, less `origin` and divided by `unit`.
    """

    amounts: Amounts
    moments: Moments
    origin: float
    unit: float

    @classmethod
    def of(
        cls, data: TrainingSet, amounts: Amounts, moments: Moments, origin: float, unit: float
    ) -> Self:
        """`amounts` are those of the whole table."""
        data = data.reweighted(data.weights * (amounts.exposures[data.rows] > 0))
        own = Amounts(*(values[data.rows] for values in amounts))
        given = {field.name: getattr(data, field.name) for field in fields(TrainingSet)}
        return cls(**given, amounts=own, moments=moments, origin=origin, unit=unit)

    def counts(self, codes: Array, size: int) -> Floats:
        """The failures and successes of trials that have each bin's mean and precision.

        Every test and merge of two classes' bins then serves amounts too.
        """
        return np.column_stack([np.bincount(codes, own, size) for own in self._trials])

    def responses(self) -> tuple[Array, Floats]:
        totals, exposures = self.amounts
        usual = self.moments.exposure / self.moments.rows
        return (totals / exposures - self.origin) / self.unit, self.weights * exposures / usual

    @cached_property
    def _trials(self) -> tuple[Floats, Floats]:
        totals, exposures = self.amounts
        shares = self.moments.shares(totals / exposures)
        trials = self.moments.trials * self.weights * exposures
        return trials * (1 - shares), trials * shares
