"""What a validator must know first. A departure is a finding if it is both large and not chance."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import logit, ndtri

from scorewright.ir.bins import counted_labels, ordinary_codes
from scorewright.ir.description import Quality
from scorewright.ir.model import Model
from scorewright.monitoring import FEW_ROWS, MAJOR, MAX_BINS_UNJOINED, MODERATE, NO_COUNTS, Drift
from scorewright.ranking import CONFIDENCE, gini_of_auc, variances_of
from scorewright.report.columns import effects_of
from scorewright.report.events import Event, Grade
from scorewright.segments import Breakdown, favours_positive
from scorewright.table import Table
from scorewright.trainers.newton import fit_logistic
from scorewright.validation import Forecast
from scorewright_runtime.ir import nodes

Status: TypeAlias = Literal["fail", "warning", "not measured", "note", "pass"]

_ORDER: tuple[Status, ...] = ("fail", "warning", "not measured", "note", "pass")
_GINI_LOSS = 0.1, 0.2  # the share of the development Gini that is lost: a warning, and a failure
_MEAN_RATIO = 1.1, 1.5
_MAX_SLOPE = 1.25  # and its inverse
_SIGNIFICANCE = 0.01
_JEFFREYS_P = 0.05, 0.01
_MIN_BIN_ROWS, _MIN_RANKED_ROWS = 50, 100
_MIN_MISSING_GAIN = 0.1  # in log odds
_MIN_APPROVAL_RATIO = 0.8
_MAX_LISTED = 5
_RIDGE = np.array([1e-6, 1e-6])  # keeps a slope finite where the score separates the classes


@dataclass(frozen=True)
class Finding:
    """One test's `status`: "pass", "warning", "fail" or "not measured". A fact is a "note"."""

    topic: str
    status: Status
    text: str


def findings_table(findings: Iterable[Finding]) -> Table:
    lines = [(own.status, own.topic, own.text) for own in findings]
    return Table("Findings", ("result", "test", "finding"), lines)


def worst_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda own: _ORDER.index(own.status)))


def discrimination(
    measured: Sequence[Quality], stored: Sequence[Quality], events: Sequence[Event], rows: int
) -> Iterator[Finding]:
    """Each target's Gini against 0, and against the first that the model keeps from other rows."""
    intervals = {e.target: e.auc_interval for e in events} if len(events) <= len(measured) else {}
    found = {}
    for own in measured:
        before = next((q for q in stored if q.target == own.target and q != own), None)
        found[own.target] = _discrimination(own, before, intervals.get(own.target), rows)
    return _summarised("Discrimination", found)


def _discrimination(
    now: Quality, before: Quality | None, interval: tuple[float, float] | None, rows: int
) -> tuple[Status, str]:
    if (gini := _gini(now)) is None:
        return "not measured", "All of these rows have the same outcome."
    text = f"The Gini is {gini:.3f}"
    if interval:
        low, high = map(gini_of_auc, interval)
        text += f" ({CONFIDENCE:.0%} interval {low:.3f} to {high:.3f})"
    else:
        low, high = gini, gini if rows >= FEW_ROWS else 1.0
    if gini < 0:
        return "fail", f"{text}: the model ranks these rows backwards."
    if low <= 0:
        return "fail", f"{text}: the model cannot be told from chance."
    if before is None or (then := _gini(before)) is None or then <= 0:
        return "pass", f"{text}."
    text += f", against {then:.3f} in development"
    if high < then and (lost := 1 - gini / then) >= _GINI_LOSS[0]:
        return "fail" if lost >= _GINI_LOSS[1] else "warning", f"{text}: {lost:.0%} of it is lost."
    return "pass", f"{text}."


def _gini(quality: Quality) -> float | None:
    return quality.gini if quality.auc is None else gini_of_auc(quality.auc)


def calibration(forecasts: Sequence[Forecast]) -> Iterator[Finding]:
    found = {own.name: _calibration(own) for own in forecasts if len(own.rows)}
    return _summarised("Calibration", found)


def _calibration(forecast: Forecast) -> tuple[Status, str]:
    status, means = _level(forecast)
    text = f"The mean {'prediction' if forecast.number is None else 'probability'} is {means}."
    if (fitted := _slope(forecast)) is None:
        return status, text
    slope, error = fitted
    text += f" The slope is {slope:.2f}"
    if 1 / _MAX_SLOPE <= slope <= _MAX_SLOPE or abs(slope - 1) <= _max_z() * error:
        return status, f"{text}."
    fault = "run the wrong way" if slope < 0 else f"are too {'extreme' if slope < 1 else 'timid'}"
    return "warning" if status == "pass" else status, f"{text}: the probabilities {fault}."


def _max_z(tests: int = 1) -> float:
    """How many standard errors chance can give, on either side, in any of so many tests."""
    return float(-ndtri(_SIGNIFICANCE / 2 / tests))


def _level(forecast: Forecast, tests: int = 1) -> tuple[Status, str]:
    """Tests the mean prediction against the mean outcome."""
    *_, actual, predicted, weights = forecast
    expected, observed = (own or 0.0 for own in forecast.means)
    variances = variances_of(forecast.row_weights) * (weights / forecast.row_weights) ** 2
    variance = (variances * (actual - predicted) ** 2).sum()
    if forecast.number is None:
        text = f"{expected:,.6g} against {observed:,.6g} observed"
        scale = np.average(np.abs(actual), weights=weights)
        pairs = [(scale, scale + (expected - observed) * (1 if observed >= 0 else -1))]
    else:
        text = f"{expected:.2%} against {observed:.2%} observed"
        # With few events or none, the residuals alone understate what chance can do.
        variance = max(variance, (variances * predicted * (1 - predicted)).sum())
        pairs = [(observed, expected), (1 - observed, 1 - expected)]
    is_off = [any(max(pair) > limit * min(pair) for pair in pairs) for limit in _MEAN_RATIO]
    if not is_off[0]:
        return "pass", text
    if abs(expected - observed) * weights.sum() <= _max_z(tests) * np.sqrt(variance):
        return "pass", f"{text}, which chance can explain"
    return "fail" if is_off[1] else "warning", text


def _slope(forecast: Forecast) -> tuple[float, float] | None:
    """The slope of the outcome's log odds on the model's, and its standard error."""
    *_, actual, predicted, weights = forecast
    if forecast.number is None or not (np.ptp(actual) and np.ptp(predicted)):
        return None
    odds = logit(predicted.clip(1e-6, 1 - 1e-6))
    design = np.column_stack([np.ones(len(odds)), odds - odds.mean()])
    fit = fit_logistic(design, weights * actual, weights, _RIDGE, tolerance=1e-6)
    inflation = variances_of(weights).sum() / weights.sum()
    return float(fit.coefficients[1]), float(np.sqrt(fit.covariance[1, 1] * inflation))


def stability(moved: Drift | None, model: Model) -> Iterator[Finding]:
    if moved is None:
        yield Finding("Stability", "not measured", "There are no rows but the model's own.")
        return
    if not (measured := (*moved.outputs, *moved.columns)):
        yield Finding("Stability", "not measured", NO_COUNTS)
        return
    ranked = sorted(measured, key=lambda own: -own.index)
    if not (shifted := [f"{own.name} (PSI {own.index:.2f})" for own in ranked if own.is_shifted]):
        text = f"The largest PSI is {ranked[0].index:.3f}, of {ranked[0].name}."
        yield Finding("Stability", "pass", text)
        return
    is_few = moved.rows < FEW_ROWS
    is_major = any(own.index >= MAJOR for own in moved.outputs) and not is_few
    since = "calibration" if model.description.calibrations else "training"
    text = f"Shifted since {since}: {_listed(shifted)}."
    text += f" With only {moved.rows} rows, that may be chance." if is_few else ""
    yield Finding("Stability", "fail" if is_major else "warning", text)


def thin_bins(model: Model) -> Iterator[Finding]:
    """Bins of an additive model whose weight rests on few rows, or on one class."""
    thin: list[tuple[float, str]] = []
    effects = list(effects_of(model))
    for column, effect in effects:
        values, intervals = effect.values.copy(), ordinary_codes(column.bins)
        if (
            isinstance(column.bins, nodes.Cut)
            and len(values[intervals]) > MAX_BINS_UNJOINED
            and not model.description.scorecard
        ):
            values[intervals] = 0  # the steps of a smooth curve rest on their neighbours too
        parts = counted_labels(column), column.rows, column.counts, values
        for label, rows, counts, value in zip(*parts, strict=True):
            is_pure = len(counts) == 2 and not all(counts) and not model.is_amount
            if rows and value and (rows < _MIN_BIN_ROWS or is_pure):
                facts = "1 row" if rows == 1 else f"{rows:,.0f} rows{', of one class' * is_pure}"
                thin.append((rows, f"{column.bins.column} {label[:40]} ({facts})"))
    if thin:
        listed = _listed([text for _, text in sorted(thin)])
        yield Finding("Thin bins", "warning", f"Little evidence stands behind {listed}.")
    elif effects:
        text = f"No weight rests on under {_MIN_BIN_ROWS} training rows"
        text += "." if model.is_amount else ", or on one class."
        yield Finding("Thin bins", "pass", text)


def missing_values(model: Model) -> Iterator[Finding]:
    """Columns in which leaving the cell empty does better than the average answer."""
    card, gains = model.description.scorecard, []
    if model.is_amount or not (effects := list(effects_of(model))):
        return
    is_points, is_wanted = effects[0][1].noun == "points", favours_positive(model)
    for column, effect in effects:
        gain = effect.above_mean[nodes.MISSING] * (1 if is_points or is_wanted else -1)
        if gain >= _MIN_MISSING_GAIN * (card.pdo / np.log(2) if is_points and card else 1):
            rows = column.rows[nodes.MISSING]
            size = f"{gain:.0f} points" if is_points else f"{gain:.2f} in log odds"
            seen = f"{rows:,.0f} training rows" if rows else "never missing in training"
            gains.append((-gain, f"{column.bins.column} ({size}; {seen})"))
    does = "earns more points" if is_points else "gives better odds"
    if gains:
        listed = _listed([text for _, text in sorted(gains)])
        text = f"A missing value {does} than the average row has in {listed}."
        yield Finding("Missing values", "warning", text)
    else:
        yield Finding("Missing values", "pass", f"None {does} than the average row has.")


def adjustments(model: Model) -> Iterator[Finding]:
    """What was done to the model after its fit."""
    card = model.description.scorecard
    if card and card.overrides:
        listed = _listed(
            [f"{o.column} {o.bin} ({o.fitted:g} to {o.given:g})" for o in card.overrides]
        )
        yield Finding("Overrides", "note", f"Points were set by hand for {listed}.")
    for own in model.description.calibrations[-_MAX_LISTED:]:
        text = f"On {own.basis}, the mean probability went from {own.before:.2%} to {own.after:.2%}"
        slope = "" if own.slope == 1 else f", with a slope of {own.slope:.2f}"
        yield Finding("Recalibration", "note", f"{text}{slope}.")


def grade_tests(grades: Sequence[Grade]) -> Iterator[Finding]:
    if not (tested := [own for own in grades if own.p_value is not None]):
        return
    low = [(p, own.name) for own in tested if (p := own.p_value or 0) < _JEFFREYS_P[0]]
    if not low:
        yield Finding("Grades", "pass", f"All {len(tested)} grades pass the Jeffreys test.")
        return
    # Among many grades, one at 1% is no rare chance.
    status: Status = "fail" if min(low)[0] < _JEFFREYS_P[1] / len(tested) else "warning"
    listed = _listed([f"{name} (p {'< 0.001' if p < 1e-3 else f'= {p:.3f}'})" for p, name in low])
    yield Finding("Grades", status, f"By the Jeffreys test, the risk is understated in {listed}.")


def group_tests(groups: Breakdown) -> Iterator[Finding]:
    faults, segments = [], groups.segments
    backwards = [
        own.name for own in segments if (own.gini or 0) < 0 and own.rows >= _MIN_RANKED_ROWS
    ]
    if backwards:
        faults.append(f"The Gini is negative in {_listed(backwards)}.")
    levels = {own.name: _level(own.forecast, len(segments)) for own in segments if own.forecast}
    if off := [name for name, (status, _) in levels.items() if status != "pass"]:
        faults.append(f"The mean prediction is off in {_listed(off)}.")
    months = [own for own in segments if groups.is_by_month and own.is_named]
    for last in (own for own in months[-1:] if own.rows >= FEW_ROWS):
        moves = ("the score", last.score_psi), (last.most_moved, last.column_psi)
        if shifted := [f"{name} (PSI {psi:.2f})" for name, psi in moves if (psi or 0) >= MODERATE]:
            faults.append(f"Shifted in {last.name}: {_listed(shifted)}.")
    low = [
        f"{own.name} ({ratio:.2f})"
        for own, ratio in zip(segments, groups.approval_ratios, strict=True)
        if ratio is not None and ratio < _MIN_APPROVAL_RATIO and own.is_named
    ]
    if low and not groups.is_by_month:
        faults.append(f"The approval rate is under four fifths of the highest in {_listed(low)}.")
    text = " ".join(faults) or f"None of {len(segments)} groups stands out."
    yield Finding(f"By {groups.column}", "warning" if faults else "pass", text)


def _summarised(topic: str, found: dict[str, tuple[Status, str]]) -> Iterator[Finding]:
    """The one finding or, of many classes or positions, the worst few."""
    if len(found) == 1:
        yield Finding(topic, *next(iter(found.values())))
        return
    named = worst_first(
        Finding(topic, own, f"{name}: {text}") for name, (own, text) in found.items()
    )
    faults = [own for own in named if own.status != "pass"]
    yield from faults[:_MAX_LISTED] or [Finding(topic, "pass", f"All {len(found)} outcomes pass.")]
    if others := faults[_MAX_LISTED:]:
        yield Finding(topic, others[0].status, f"{len(others)} more outcomes do not pass.")


def _listed(texts: Sequence[str]) -> str:
    others = f" and {len(texts) - _MAX_LISTED:,} more" if texts[_MAX_LISTED:] else ""
    return ", ".join(texts[:_MAX_LISTED]) + others
