"""From a sum of tables to a scorecard's program."""

from collections.abc import Iterator, Sequence
from typing import Any

from scorewright.cards.characteristics import Characteristic, reason_outputs
from scorewright.cards.design import Design
from scorewright.cards.grades import grade_band, master_scale
from scorewright.ir.builder import Outcome, ProgramBuilder
from scorewright.ir.description import Override, ScorecardFacts
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.arithmetic import on_grid
from scorewright_runtime.ir.program import Classification, LabelOutput, Output, ValueOutput


class Card:
    """Tables whose `entries` are rounded points or, without a scale, log odds.

    `intercept` is in log odds of the positive class. A table whose entries are all 0 is dropped.
    """

    def __init__(self, design: Design, intercept: float, tables: Sequence[Characteristic]) -> None:
        self.design, self.base, scale = design, intercept, design.scale
        self._overrides: list[Override] = []
        entries = [on_grid(table.weights) for table in tables]
        if scale:
            entries = [scale.rounded(table.weights / scale.step) for table in tables]
            # The intercept makes up for the rounding, so that the mean score stays.
            errors = (t.weights - own * scale.step for t, own in zip(tables, entries, strict=True))
            self.base = scale.points_at(intercept + sum(map(Characteristic.mean, tables, errors)))
        for table, own in zip(tables, entries, strict=True):
            self._override(table, own)
        self.entries = [(t, own) for t, own in zip(tables, entries, strict=True) if own.any()]

    @property
    def facts(self) -> dict[str, Any]:
        """What the card adds to a `Description`."""
        design = self.design
        points = design.scale.points if design.scale else None
        scale = points, float(design.odds), float(design.pdo)
        card = ScorecardFacts(*scale, design.baseline, design.direction > 0, tuple(self._overrides))
        return {"scorecard": card, "grades": master_scale(design.grades) if design.grades else ()}

    def target(self, builder: ProgramBuilder, outcome: Outcome) -> Classification:
        """Add the score that the entries stand for, to a builder that holds their keys."""
        scale = self.design.scale
        step, intercept = (scale.step, scale.score_at(self.base)) if scale else (1.0, self.base)
        terms = [builder.lookup(f"weight of {t.title}", t.keys, e * step) for t, e in self.entries]
        score = builder.sum("score", terms, intercept)
        return builder.target(outcome, [score], self.design.cutoff_score)

    def outputs(
        self, builder: ProgramBuilder, score: str, near_cutoff: Floats | None = None
    ) -> list[Output]:
        """Add the points, the grade of `score`, the reasons and the contributions.

        The baseline "cutoff" needs each table's mean entry among the rows `near_cutoff`.
        """
        design, scale = self.design, self.design.scale
        noun = "points" if scale else "contribution"
        parts = {
            f"{noun}_{table.title}": builder.lookup(f"{noun} of {table.title}", table.keys, own)
            for table, own in self.entries
        }
        outputs: list[Output] = []
        if scale:
            outputs.append(ValueOutput("points", builder.sum("points", parts.values(), self.base)))
        if design.grades:
            grades = master_scale(design.grades)
            band = builder.add(grade_band("grade", score, grades))
            outputs.append(LabelOutput("grade", band, tuple(grade.name for grade in grades)))
        if design.reasons:
            outputs += reason_outputs(builder, list(self._losses(near_cutoff)), design.reasons)
        if design.contributions:
            outputs += map(ValueOutput, parts, parts.values())
        return outputs

    def _losses(self, near_cutoff: Floats | None) -> Iterator[tuple[Characteristic, Floats]]:
        """How far each entry falls short of its table's baseline."""
        design = self.design
        better = 1.0 if design.scale else design.direction
        for number, (table, entries) in enumerate(self.entries):
            if near_cutoff is not None:
                baseline = better * near_cutoff[number]
            elif design.baseline == "best":
                baseline = (better * entries)[table.rows > 0].max()
            else:
                baseline = better * table.mean(entries)
            yield table, on_grid(baseline) - better * entries

    def _override(self, table: Characteristic, entries: Floats) -> None:
        """Put the modeller's own points in `entries`, and note what they replace."""
        scale = self.design.scale
        for label, given in table.points.items():
            if scale is None:
                raise InputError(f"column {table.title!r} has `points`, but the model has none")
            if given % scale.unit:
                raise InputError(
                    f"the `points` of column {table.title!r} must be multiples of {scale.unit:g}"
                )
            cell = table.cell(label)
            self._overrides.append(Override(table.title, label, float(entries[cell]), given))
            entries[cell] = given
