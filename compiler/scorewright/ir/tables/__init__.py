"""Derives the tables that explain a model from its program, so that they print what scores.

Facts add counts and the like. One that is absent, or no longer fits its node, leaves blanks.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import astuple

from scorewright.ir.analysis import divisor_of
from scorewright.ir.description import (
    Calibration,
    ColumnCounts,
    Facts,
    Grade,
    Quality,
    ScorecardFacts,
    StoredTable,
)
from scorewright.ir.tables.cards import (
    amount_table,
    classification_functions,
    is_tariff,
    scorecard_tables,
)
from scorewright.ir.tables.converted import conversion_table, forest_tables, line_tables
from scorewright.ir.tables.rules import decision_list_tables
from scorewright.ir.tables.sequences import sequence_tables
from scorewright.ir.tables.sums import Explainer, extended
from scorewright.ir.tables.trees import tree_tables
from scorewright.table import COUNT, EXACT, ROUNDED, SHARE, TEXT, Column, Table, columns
from scorewright_runtime.ir.nodes import Bins, Cut, FirstMatch
from scorewright_runtime.ir.program import LabelOutput, Program


def tables_of(program: Program, facts: Facts) -> tuple[Table, ...]:
    """Every table of a model, the main one first."""
    if facts.version_1_tables and not _has_new_cuts(program, facts):
        return *map(_from_version_1, facts.version_1_tables), *_records(facts)
    if facts.conversion is None:
        return *_main_tables(program, facts), *_records(facts)
    main = tuple(forest_tables(program)) or tuple(_main_tables(program, facts))
    origin = conversion_table(program, facts.conversion, is_calibrated=bool(facts.calibrations))
    return *main, *line_tables(program), origin, *_records(facts)


def _main_tables(program: Program, facts: Facts) -> Iterator[Table]:
    """The tables of the score, in the layout that suits the kind of model."""
    explainer, output = Explainer(program, facts), program.output_for("rule")
    if program.sequence:
        yield from sequence_tables(explainer)
        return
    if isinstance(output, LabelOutput) and isinstance(
        node := explainer.nodes[output.node], FirstMatch
    ):
        yield from decision_list_tables(explainer, node)
        return
    sums = explainer.sums(explainer.target.link.scores).over(divisor_of(program))
    if facts.loss or is_tariff(program):
        yield amount_table(explainer, sums)
        return
    if facts.bags and sums.tables:
        yield from tree_tables(explainer)
        return
    terms = explainer.terms(sums, facts)
    if facts.scorecard and explainer.target.positive is not None:
        yield from scorecard_tables(explainer, facts.scorecard, sums)
    else:
        yield from explainer.weights(sums, terms)
    yield from explainer.findings(terms, facts)
    if facts.references is not None:
        yield classification_functions(explainer, sums)


def _records(facts: Facts) -> Iterator[Table]:
    """What a modeller has added to a fit."""
    if facts.scorecard and facts.scorecard.overrides:
        header = ["column", "bin", *columns(EXACT, "fitted points", "given points")]
        yield Table("Overrides", header, tuple(map(astuple, facts.scorecard.overrides)))
    if facts.grades:
        yield master_scale_table(facts.grades, facts.scorecard)
    if facts.calibrations:
        yield calibration_table(facts.calibrations)


def master_scale_table(grades: Sequence[Grade], card: ScorecardFacts | None) -> Table:
    header = ["grade", *columns(EXACT, "probability from", "probability below")]
    table = Table("Grades", header, tuple(map(astuple, grades)))
    if card is None or card.points is None:
        return table
    edges = [None, *(card.points_at(math.log(g.low / (1 - g.low))) for g in grades[1:]), None]
    lows, highs = (edges[:-1], edges[1:]) if card.favours_positive else (edges[1:], edges[:-1])
    return extended(table, {("points above", ROUNDED): lows, ("points below", ROUNDED): highs})


def calibration_table(calibrations: Iterable[Calibration]) -> Table:
    header: list[Column] = ["calibrated to", ("rows", COUNT)]
    header += columns(SHARE, "observed rate", "mean probability before", "after")
    header += [*columns(ROUNDED, "intercept", "slope"), ("central rate", SHARE)]
    note = "Each calibration, in turn, made the score its intercept plus its slope times the score."
    return Table("Calibrations", header, tuple(map(astuple, calibrations)), note)


def quality_table(measured: Sequence[Quality]) -> Table:
    """Figures of one kind of target. Where all come from the same rows, the title names those."""
    figures = columns(ROUNDED, *measured[0].figures)
    if len({own.basis for own in measured}) == 1:
        rows = [(own.target, *own.figures.values()) for own in measured]
        return Table(f"Quality, from {measured[0].basis}", ["target", *figures], rows)
    rows = [(own.target, own.basis, *own.figures.values()) for own in measured]
    return Table("Quality", ["target", "from", *figures], rows)


def left_out_table(reasons: Mapping[str, str], title: str = "Left out") -> Table:
    return Table(title, ("column", "because it"), tuple(reasons.items()))


def counted_columns(program: Program, facts: Facts) -> tuple[ColumnCounts, ...]:
    """The program's own bins of each column that has training counts, or a reference table's."""
    if facts.reference_columns:
        read = program.used_names
        return tuple(own for own in facts.reference_columns if own.bins.column in read)
    if facts.version_1_columns and not _has_new_cuts(program, facts):
        return facts.version_1_columns
    counts = {own.keys: own.cells.tolist() for own in facts.counts}
    stored = {own.bins.column: own.counts for own in facts.version_1_columns}
    return tuple(
        ColumnCounts(node, tuple(map(tuple, cells)), facts.column_settings.get(node.column, {}))
        for node in program.nodes
        if isinstance(node, Bins)
        and len(cells := counts.get((node.name,), stored.get(node.column, ()))) == node.size
    )


def _has_new_cuts(program: Program, facts: Facts) -> bool:
    """Whether a version-1 program was edited, so that its stored tables are out of date."""
    stored = {c.bins.column: c.bins.edges for c in facts.version_1_columns if type(c.bins) is Cut}
    return any(
        len(node.edges) == len(stored[node.column]) and node.edges != stored[node.column]
        for node in program.nodes
        if isinstance(node, Cut) and node.column in stored
    )


def _from_version_1(stored: StoredTable) -> Table:
    """Such a table declares no formats. Its numbers are rounded, but for a scorecard's points."""
    declared: list[Column] = []
    for j, name in enumerate(stored.header):
        is_text = any(isinstance(row[j], str | bool) for row in stored.rows)
        declared.append((name, TEXT if is_text else EXACT if name == "points" else ROUNDED))
    return Table(stored.title, declared, stored.rows, stored.note)
