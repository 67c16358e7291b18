"""What changed between two models: in their tables, and in their results on the same rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from scorewright.ir.description import suppressed
from scorewright.ir.model import Model, model_of
from scorewright.ranking import gini_of_auc
from scorewright.segments import approvals
from scorewright.table import (
    AMOUNT,
    COUNT,
    EXACT,
    RATE,
    ROUNDED,
    SHARE,
    TEXT,
    Cell,
    Column,
    Table,
    as_count,
    columns,
    notebook_html,
)
from scorewright.validation import Scored, quality, scored
from scorewright_runtime import InputError
from scorewright_runtime.arrays import Flags
from scorewright_runtime.ir.program import Regression

_Place: TypeAlias = tuple[str, str, str]  # a table's title, a line's texts, a column's heading

_CHANGE = columns(ROUNDED, "old", "new", "change")
# Known by their headings, as a title may be a column's name.
_OF_TRAINING_ROWS = (("table", "information value"), ("column", "relevance"))


@dataclass(frozen=True, repr=False)
class Difference:
    """How a new model differs from an old one. Each attribute is a table, or a tuple of them.

    Attributes
    ----------
    models
        Their hashes, and the columns, outputs and settings that only one has.
    changes
        Each number of the models' tables that is changed, added or removed, but for counts of rows.
    results
        Their mean predictions and, given outcomes, their quality. None without rows.
    swaps
        Who is approved by one and not by the other: at the cut-off, and where the new model
        approves as many as the old. For many classes, whose prediction changes.
    """

    models: Table
    changes: Table
    results: Table | None
    swaps: tuple[Table, ...]

    @property
    def tables(self) -> tuple[Table, ...]:
        return tuple(filter(None, (self.models, self.changes, self.results, *self.swaps)))

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.tables))

    def _repr_html_(self) -> str:
        return notebook_html(self.tables)


def diff(
    old: Any,
    new: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    exposure: Any = None,
    cutoff: float | None = None,
) -> Difference:
    """Compare two models, as the command ``scorewright diff`` does.

    Parameters
    ----------
    old, new : Model or fitted estimator
    X : table, optional
        Rows for both to score.
    y, sample_weight, exposure : column, optional
        Those rows' outcomes and weights; and what an amount `y` is the total over.
    cutoff : float, optional
        Decides who is approved, in place of each model's own prediction: a probability if it is
        between 0 and 1, and otherwise points.
    """
    models = model_of(old), model_of(new)
    if X is None:
        if any(given is not None for given in (y, sample_weight, exposure, cutoff)):
            raise InputError("outcomes, weights and a cut-off need the rows X")
        return difference_of(*models, [], None)
    check_comparable(*models)
    results = [scored(own, X, y, sample_weight, exposure=exposure) for own in models]
    return difference_of(*models, results, cutoff)


def check_comparable(old: Model, new: Model) -> None:
    def outcomes(model: Model) -> list[Any]:
        targets = model.program.targets
        return [None if isinstance(t, Regression) else (t.classes, t.positive) for t in targets]

    if outcomes(old) != outcomes(new):
        raise InputError("to be compared on rows, models need the same classes and positive class")


def difference_of(
    old: Model, new: Model, results: Sequence[Scored], cutoff: float | None
) -> Difference:
    """`results` are both models' on the same rows, or are empty."""
    if results:  # deviances of two losses could not be compared
        results = [results[0], replace(results[1], power=results[0].power)]
    if results and not results[0].weights.any():
        raise InputError("there are no rows to compare the models on")
    return Difference(
        _model_table(old, new),
        _change_table(old, new),
        _result_table(*results) if results else None,
        tuple(_swap_tables((old, new), results, cutoff)) if results else (),
    )


def _model_table(old: Model, new: Model) -> Table:
    def facts(model: Model) -> dict[str, str]:
        program, description = model.program, model.description
        settings = dict(_flat(description.settings))
        for name, text in list(settings.items()):  # a scorecard hands some on to its estimator
            if settings.get(f"estimator.{name}") == text:
                del settings[f"estimator.{name}"]
        return {
            "method": description.method,
            "target": ", ".join(target.name for target in program.targets),
            "training rows": f"{description.total_weight:,.0f}",
            **{f"column {own.name}": "used" for own in program.used_inputs},
            **{f"output {own.name}": "given" for own in program.outputs},
            **{f"setting {name}": text for name, text in settings.items()},
        }

    before, after = facts(old), facts(new)
    lines = [(name, before.get(name, ""), after.get(name, "")) for name in before | after]
    hashes = "SHA-256", old.sha256[:16], new.sha256[:16]
    return Table("Models", ("what", "old", "new"), [hashes, *(x for x in lines if x[1] != x[2])])


def _flat(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, str(value)


def _change_table(old: Model, new: Model) -> Table:
    lines: list[tuple[Cell, ...]] = []
    if old.program == new.program:
        note = "The two programs are the same, so they give the same results."
    elif lines := _changes(old, new):
        note = "Counts and rates of training rows are not compared."
    else:
        note = "The programs differ in something that no table shows. Compare them on rows."
    return Table("Changes in the tables", ["table", "line", "figure", "is", *_CHANGE], lines, note)


def _changes(old: Model, new: Model) -> list[tuple[Cell, ...]]:
    before, after = (_figures(own.description.tables) for own in (old, new))
    # A removed line stays beside the lines that took its place.
    order = {part: n for n, part in enumerate(dict.fromkeys(map(_part, after | before)))}
    lines: list[tuple[Cell, ...]] = []
    for place in sorted(before | after, key=lambda place: order[_part(place)]):
        was, now = before.get(place), after.get(place)
        if place not in before or place not in after:
            lines.append((*place, "removed" if place in before else "added", was, now, None))
        elif was != now:
            lines.append((*place, "changed", *_change(was, now)))
    return lines


def _change(was: float | None, now: float | None) -> tuple[Cell, Cell, Cell]:
    return was, now, None if was is None or now is None else now - was


def _part(place: _Place) -> tuple[str, str]:
    title, line, _ = place
    return title, line.partition(": ")[0] if ": " in line else ""


def _figures(tables: Iterable[Table]) -> dict[_Place, float | None]:
    """Every number that is no count or rate of rows. A line that has none is there as None."""
    figures: dict[_Place, float | None] = {}
    for table in (own for own in tables if own.header not in _OF_TRAINING_ROWS):
        kinds, seen = table.formats, Counter[str]()
        # A count that opens a line is its number, as a rule's is.
        names = [j for j, kind in enumerate(kinds) if kind is TEXT or (kind is COUNT and not j)]
        numbers = [j for j, kind in enumerate(kinds) if kind in (EXACT, ROUNDED, SHARE)]
        for row in table.rows:
            line = ": ".join(str(row[j]) for j in names if row[j] not in (None, ""))
            seen[line] += 1
            line += f" ({seen[line]})" if seen[line] > 1 else ""
            cells = {table.header[j]: row[j] for j in numbers if row[j] is not None} or {"": None}
            for heading, cell in cells.items():
                figures[table.title, line, heading] = None if isinstance(cell, str) else cell
    return figures


def _result_table(*both: Scored) -> Table:
    def figures(results: Scored) -> dict[str, float | None]:
        measured, found = quality(results), dict[str, float | None]()
        for own in measured:
            prefix = f"{own.target}: " if measured[1:] else ""
            found |= {prefix + name: figure for name, figure in own.figures.items()}
            found |= {} if own.auc is None else {f"{prefix}Gini": gini_of_auc(own.auc)}
        noun = "prediction" if results.is_amount else "probability"
        counted = results.weights * (results.labelled * results.exposures if measured else 1)
        for name, values in ("points", results.points), (noun, results.predictions):
            if values is not None:
                found[f"mean {name}"] = float(np.average(values, weights=counted))
        if measured and results.predictions is not None:
            found["mean outcome"] = next(results.forecasts()).means[1]
        return found

    before, after = map(figures, both)
    lines = [(name, *_change(before.get(name), after.get(name))) for name in before | after]
    rows = np.count_nonzero(both[0].labelled) or np.count_nonzero(both[0].weights)
    return Table(f"Results on {rows:,} rows", ["figure", *_CHANGE], lines)


def _swap_tables(
    models: Sequence[Model], results: Sequence[Scored], cutoff: float | None
) -> Iterator[Table]:
    old, new = results
    before, after = (approvals(*pair, cutoff) for pair in zip(models, results, strict=True))
    was, now = old.predictions, new.predictions
    if was is None or now is None:
        names = ([o.name for o in r.program.outputs if o.role == "prediction"] for r in (old, new))
        differs = np.any([old.outputs[a] != new.outputs[b] for a, b in zip(*names, strict=True)], 0)
        yield _sets("Predictions", {"are the same": ~differs, "differ": differs}, old, "")
        return
    if before is None or after is None:
        moves = now - was
        is_far = np.abs(moves) > 0.1 * np.abs(was)
        sets = {
            "fall by over 10%": is_far & (moves < 0),
            "stay within 10%": ~is_far,
            "rise by over 10%": is_far & (moves > 0),
        }
        yield _sets("Predictions", sets, old, "")
        return
    note = f"A row is approved {before.rule}."
    yield _sets("Swap set", _swaps(before.approved, after.approved), old, note)
    if before.approved.any() and not before.approved.all():
        risks, ranks = np.unique(after.risks, return_inverse=True)
        taken = np.bincount(ranks, old.weights).cumsum()
        last = np.abs(taken - old.weights[before.approved].sum()).argmin()
        note = f"The new model is cut off at a probability of about {abs(risks[last]):.4g}."
        title = "Swap set at the old approval rate"
        yield _sets(title, _swaps(before.approved, ranks <= last), old, note)


def _swaps(before: Flags, after: Flags) -> dict[str, Flags]:
    return {
        "approved by both": before & after,
        "swapped in: approved only by the new": ~before & after,
        "swapped out: approved only by the old": before & ~after,
        "declined by both": ~before & ~after,
        "all that the old approves": before,
        "all that the new approves": after,
    }


def _sets(title: str, sets: dict[str, Flags], results: Scored, note: str) -> Table:
    """Each set's rows and, of a model with one prediction and rows with outcomes, their mean."""
    total = float(results.weights.sum())
    sizes = [float(results.weights[chosen].sum()) for chosen in sets.values()]
    cells: dict[Column, Sequence[Cell]] = {
        "set": list(sets),
        ("rows", COUNT): list(map(as_count, sizes)),
        ("share", SHARE): [size / total for size in sizes],
    }
    if results.predictions is not None and results.labelled.any():
        [forecast] = results.forecasts()
        parts = list(map(forecast.among, sets.values()))
        if results.is_amount:
            hidden = suppressed(np.array([part.row_weights.sum() for part in parts]))
            means = [None if h else part.means[1] for part, h in zip(parts, hidden, strict=True)]
            cells["mean outcome", AMOUNT] = means
        else:
            cells[f"rate of {forecast.label}", RATE] = [part.means[1] for part in parts]
    return Table(title, list(cells), list(zip(*cells.values(), strict=True)), note)
