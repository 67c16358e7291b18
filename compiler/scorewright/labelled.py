"""Reads labelled rows and sorts their columns by role: all rows, or a sample of a large file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from scorewright import batches
from scorewright.io import (
    Columns,
    Data,
    FileOptions,
    ScoringFile,
    TrainingFile,
    Weighting,
    has_column,
    naming_the_row,
    read_amounts,
    read_labels,
)
from scorewright.ir.model import Model
from scorewright.segments import as_dates
from scorewright.trainers import REGRESSION
from scorewright.validation import Scored, amounts_of, scored, survey_weights
from scorewright_runtime import InputError
from scorewright_runtime.arrays import Flags, Floats
from scorewright_runtime.errors import CellError
from scorewright_runtime.ir.program import ColumnKind, Label, Regression

MAX_CELLS_IN_MEMORY = 50_000_000
MAX_SAMPLE_CELLS = 4_000_000
_SHARE_OUT_OF_TIME = 0.2


@dataclass(frozen=True)
class DataOptions:
    """The training table, the roles of its columns, and how its rows are split."""

    table: Data
    targets: Sequence[str]
    positive: Label | None
    ignore: Sequence[str]
    kinds: Mapping[str, ColumnKind]
    weighting: Weighting
    group: str | None
    folds: int
    seed: int
    date: str | None = None
    validate_from: str | None = None

    def __post_init__(self) -> None:
        if not self.targets:
            raise InputError("no target is given")
        if self.folds < 0 or self.folds == 1:
            raise InputError("--folds must be 0, or 2 or more")
        if self.validate_from is not None and self.date is None:
            raise InputError("--validate-from needs --date")


@dataclass(frozen=True)
class LargeFile:
    """Training rows that `read` yields anew on each call. `cells` is the size of them all."""

    read: Callable[[], Iterator[pl.DataFrame]]
    cells: int
    target: str
    weighting: Weighting

    def sample(self) -> pl.DataFrame:
        return pl.concat(
            (batch.filter(chosen) for batch, chosen in self._marked()), how="vertical_relaxed"
        )

    def fit(self, estimator: Any, *, without_sample: bool = False) -> Any:
        def others() -> Iterator[pl.DataFrame]:
            return (batch.filter(~chosen) for batch, chosen in self._marked())

        tables = others if without_sample else self.read
        weight, exposure = self.weighting.weight, self.weighting.exposure
        return batches.fit(estimator, tables, self.target, weight=weight, exposure=exposure)

    def _marked(self) -> Iterator[tuple[pl.DataFrame, Flags]]:
        random = np.random.default_rng(0)
        for batch in self.read():
            yield batch, random.random(len(batch)) < MAX_SAMPLE_CELLS / self.cells


@dataclass(frozen=True)
class LabelledRows:
    """A file's columns by their role. A sequence's `outcome` has a column for each position."""

    features: pl.DataFrame | pa.Table
    outcome: pl.Series | pl.DataFrame
    weights: Floats | None
    groups: pl.Series | None = None
    sample_of: LargeFile | None = None  # where these are not all of the file's rows
    file: TrainingFile | None = None
    dates: pl.Series | None = None
    exposure: pl.Series | None = None

    @property
    def to_fit(self) -> tuple[pl.DataFrame | pa.Table, pl.Series | pl.DataFrame, Floats | None]:
        return self.features, self.outcome, self.weights

    def fit(self, estimator: Any) -> Any:
        """Fit to these rows, or to the whole file that they are a sample of."""
        if self.sample_of:
            return self.sample_of.fit(estimator)
        further = {} if self.exposure is None else {"exposure": self.exposure}
        return estimator.fit(*self.to_fit, **further)

    def scored_by(self, model: Model, basis: str = "the given rows") -> Scored:
        return scored(model, *self.to_fit, basis, exposure=self.exposure)

    @contextmanager
    def naming_the_file(self) -> Iterator[None]:
        """Make an error of a fit to these rows say where in their file it lies."""
        assert self.file is not None
        path = self.file.source.path
        try:
            yield
        except CellError as error:
            # In a batch, a row's number is not its number in the file.
            at = "" if self.sample_of else f", row {self.file.row_in_file(error.row)}"
            raise InputError(f"{path}, column {error.column!r}{at}: {error.complaint}") from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def label(self, text: Label | None) -> Label | None:
        """The class that the user means by `text`."""
        if text is None:
            return None
        outcome = self.outcome if isinstance(self.outcome, pl.Series) else self.outcome.to_series()
        classes = outcome.drop_nulls().unique().sort().to_list()
        if text in classes:
            return classes[classes.index(text)]
        if len(alike := [label for label in classes if _spells(str(text), label)]) == 1:
            return alike[0]
        listed = ", ".join(map(repr, classes[:10]))
        raise InputError(f"--positive {text!r} is not a class of {outcome.name!r}: {listed}")


def read_training_rows(
    data: DataOptions,
    reading: FileOptions,
    method: str,
    kinds: Mapping[str, ColumnKind],
    *,
    may_stream: bool = False,
) -> LabelledRows:
    """Read the rows that `method` is to fit. `--kind` overrules `kinds`."""
    targets, weight, is_sequence = data.targets, data.weighting.weight, method == "sequence"
    exposure, is_amount = data.weighting.exposure, method == REGRESSION
    if exposure and not is_amount:
        raise InputError("--exposure needs --loss")
    if is_amount and data.positive is not None:
        raise InputError("--positive names a class, and --loss fits an amount")
    amounts = filter(None, [*targets, exposure]) if is_amount else ()
    numbers: dict[str, ColumnKind] = dict.fromkeys(amounts, "number")
    roles = [*targets, *filter(None, (weight, exposure, data.group, data.date))]
    if len(set(roles)) < len(roles):
        raise InputError(
            "a column can be only one of a target, the weight, the exposure, the group and the date"
        )
    if len(targets) > 1 and not is_sequence:
        raise InputError("several targets need --method sequence")
    filled = roles[len(targets) :] if is_sequence else roles  # a sequence may end early
    columns = Columns(roles, filled, weight, data.ignore, {**kinds, **data.kinds, **numbers})
    file, sample_of = TrainingFile(data.table, reading, columns), None
    # A target that is declared as text holds classes, however many or rare they are.
    declared = [pl.col(t).cast(pl.Categorical) for t in targets if columns.kinds.get(t) == "string"]
    needs_all_rows = data.weighting.survey or data.group or data.date or not may_stream
    if file.cells > MAX_CELLS_IN_MEMORY and not needs_all_rows:
        sample_of = LargeFile(
            lambda: (batch.with_columns(declared) for batch in file.batches()),
            file.cells,
            targets[0],
            data.weighting,
        )
    table = sample_of.sample() if sample_of else file.whole().with_columns(declared)
    if table.width == len(roles):
        raise InputError(f"{file.source.path} has no column to predict from")
    features = table.drop(pl.selectors.by_name(roles))
    if isinstance(given := data.table, pa.Table):  # polars has no categories that are numbers
        read = {given.column_names[at] for at in file.source.find(list(columns.kinds))}
        features = pa.table(
            {c.name: c.to_arrow() if c.name in read else given[c.name] for c in features}
        )
    weights = table[weight].cast(pl.Float64).to_numpy() if weight else None
    return LabelledRows(
        features,
        table[list(targets)] if is_sequence else table[targets[0]],
        _as_frequencies(weights, data.weighting),
        table[data.group] if data.group else None,
        sample_of,
        file,
        _dates(table[data.date], file) if data.date else None,
        table[exposure] if exposure else None,
    )


def _dates(cells: pl.Series, file: TrainingFile) -> pl.Series:
    if (dates := as_dates(cells)) is None:
        complaint = "must hold dates of one form, such as 2024-12-31"
        raise InputError(f"{file.source.path}: column {cells.name!r} {complaint}")
    return dates


def split_by_date(rows: LabelledRows, start: str | None) -> tuple[LabelledRows, LabelledRows]:
    """The rows to fit, in which the later ones weigh nothing; and those from `start` on.

    Without a `start`, those are the latest whole months that hold a fifth of the rows.
    """
    dates = rows.dates
    assert dates is not None
    if start is None:
        first = dates.sort().dt.month_start()[int(len(dates) * (1 - _SHARE_OUT_OF_TIME))]
    elif (given := as_dates(pl.Series("--validate-from", [start]))) is not None:
        first = given[0]
    else:
        raise InputError(f"--validate-from takes a date such as 2024-07-01, not {start!r}")
    is_later = (dates >= first).to_numpy()
    if is_later.all() or not is_later.any():
        span = f"column {dates.name!r} runs from {dates.min()!s} to {dates.max()!s}"
        raise InputError(f"{span}, so a split at {first} leaves no rows on one side")
    weights = np.ones(len(dates)) if rows.weights is None else rows.weights
    later = LabelledRows(
        rows.features.filter(is_later),
        rows.outcome.filter(is_later),
        None if rows.weights is None else weights[is_later],
        dates=dates.filter(is_later),
        exposure=None if rows.exposure is None else rows.exposure.filter(is_later),
    )
    return replace(rows, weights=weights * ~is_later), later


def read_test_rows(
    path: Data,
    model: Model,
    reading: FileOptions,
    weighting: Weighting,
    *,
    needs_labels: bool = True,
) -> LabelledRows:
    """Read rows for a model that exists, whose kinds and classes rule.

    Unless it `needs_labels`, a file without the target gives rows whose outcomes are unknown.
    """
    program, loss = model.program, model.description.loss
    reading = replace(reading, program=program)
    targets = program.targets
    has_labels = needs_labels or all(has_column(path, own.name, reading) for own in targets)
    labels = [
        read_amounts(path, target.name, reading)
        if isinstance(target, Regression)
        else read_labels(path, target.name, target.classes, reading)
        for target in (targets if has_labels else ())
    ]
    inputs, *_, weights = ScoringFile(path, program, reading, weight=weighting.weight).whole()
    outcome: Any = None if not labels else pl.DataFrame(labels) if program.sequence else labels[0]
    rows = LabelledRows(inputs, outcome, _as_frequencies(weights, weighting))
    if labels and (exposure := weighting.exposure or (loss and loss.exposure_column)):
        rows = replace(rows, exposure=read_amounts(path, exposure, reading))
    if labels and model.is_amount:
        with naming_the_row(path, reading):
            amounts_of(model, outcome, rows.exposure)
    return rows


def _as_frequencies(weights: Floats | None, weighting: Weighting) -> Floats | None:
    return survey_weights(weights) if weighting.survey else weights


def _spells(text: str, label: Label) -> bool:
    with suppress(ValueError):
        if not isinstance(label, str):
            return float(text) == label
    return text.strip().casefold() == str(label).strip().casefold()
