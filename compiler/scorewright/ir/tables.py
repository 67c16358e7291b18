"""Derives the tables that explain a model from its program, so that they print what scores.

Facts add counts and the like. One that is absent, or no longer fits its node, leaves blanks.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress, groupby, product, zip_longest
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import astuple, replace

from scorewright.ir.analysis import flattened
from scorewright.ir.bins import (
    bin_labels,
    condition_text,
    information_value,
    interval_text,
    ordinary_codes,
    without_equal_neighbours,
)
from scorewright.ir.converted_tables import conversion_table, divisor_of, forest_tables, line_tables
from scorewright.ir.description import (
    Calibration,
    ColumnCounts,
    Facts,
    Grade,
    Hits,
    PositionFacts,
    Quality,
    ScorecardFacts,
    StoredTable,
    SumFacts,
    TreeNode,
)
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
)
from scorewright.table import columns as formatted
from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.links import Arithmetic, Exp, Logistic, Mean
from scorewright_runtime.ir.nodes import (
    AnyNode,
    Band,
    Bins,
    Condition,
    Cut,
    FirstMatch,
    Lookup,
    Ramp,
    Rank,
    Recode,
    Tree,
    columns_read,
    needed_for,
)
from scorewright_runtime.ir.program import (
    Classification,
    ClassTarget,
    LabelOutput,
    Program,
    Regression,
    Target,
    ValueOutput,
)

_READING_RULES = (
    "The first rule that holds decides. A missing value fails every comparison and every 'in', "
    "and passes every 'not in', unless the test names it; an unseen category passes only 'not in'."
)
_GUARANTEE = (
    " With {:g}% confidence for each rule, its accuracy on new rows from the same "
    "population is at least its guarantee. That comes from the held-out rows alone, which played "
    "no part in making the list, whereas 'accuracy' is on the rows that made it and flatters it."
)
_INTERVAL = " With the same confidence, its rate of {} lies between 'rate from' and 'rate to'."
_NO_GUARANTEE = (
    " No rows were held out, so there is no guarantee, and 'accuracy' flatters the list."
)
_WEIGHTS = {
    "none": "",
    "whole": " A weight of 3 was taken for three independent rows.",
    "fractional": " With fractional weights it is approximate.",
}


def tables_of(program: Program, facts: Facts) -> tuple[Table, ...]:
    """Every table of a model, the main one first."""
    if facts.version_1_tables and not _has_new_cuts(program, facts):
        return *map(_from_version_1, facts.version_1_tables), *_records(facts)
    if facts.conversion is None:
        return *_Explainer(program, facts).tables(), *_records(facts)
    main = tuple(forest_tables(program)) or tuple(_Explainer(program, facts).tables())
    origin = conversion_table(program, facts.conversion, is_calibrated=bool(facts.calibrations))
    return *main, *line_tables(program), origin, *_records(facts)


def _records(facts: Facts) -> Iterator[Table]:
    """What a modeller has added to a fit."""
    if facts.scorecard and facts.scorecard.overrides:
        header = ["column", "bin", *formatted(EXACT, "fitted points", "given points")]
        yield Table("Overrides", header, tuple(map(astuple, facts.scorecard.overrides)))
    if facts.grades:
        yield _grade_table(facts.grades, facts.scorecard)
    if facts.calibrations:
        yield calibration_table(facts.calibrations)


def _grade_table(grades: Sequence[Grade], card: ScorecardFacts | None) -> Table:
    header = ["grade", *formatted(EXACT, "probability from", "probability below")]
    table = Table("Grades", header, tuple(map(astuple, grades)))
    if card is None or card.points is None:
        return table
    edges = [None, *(card.points_at(math.log(g.low / (1 - g.low))) for g in grades[1:]), None]
    lows, highs = (edges[:-1], edges[1:]) if card.favours_positive else (edges[1:], edges[:-1])
    return _extended(table, {("points above", ROUNDED): lows, ("points below", ROUNDED): highs})


def calibration_table(calibrations: Iterable[Calibration]) -> Table:
    header: list[Column] = ["calibrated to", ("rows", COUNT)]
    header += formatted(SHARE, "observed rate", "mean probability before", "after")
    header += [*formatted(ROUNDED, "intercept", "slope"), ("central rate", SHARE)]
    note = "Each calibration, in turn, made the score its intercept plus its slope times the score."
    return Table("Calibrations", header, tuple(map(astuple, calibrations)), note)


def quality_table(measured: Sequence[Quality]) -> Table:
    """Figures of one kind of target. Where all come from the same rows, the title names those."""
    figures = formatted(ROUNDED, *measured[0].figures)
    if len({own.basis for own in measured}) == 1:
        rows = [(own.target, *own.figures.values()) for own in measured]
        return Table(f"Quality, from {measured[0].basis}", ["target", *figures], rows)
    rows = [(own.target, own.basis, *own.figures.values()) for own in measured]
    return Table("Quality", ["target", "from", *figures], rows)


def counted_columns(program: Program, facts: Facts) -> tuple[ColumnCounts, ...]:
    """The program's own bins of each column that has training counts, or a reference table's."""
    if facts.reference_columns:
        read = {column.name for column in program.used_inputs}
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


class _Sums(NamedTuple):
    """An intercept for each value, and by its keys each table: a row a cell, a column a value."""

    intercept: Floats
    tables: dict[tuple[str, ...], Floats]

    def over(self, divisor: float) -> "_Sums":
        tables = {keys: table / divisor for keys, table in self.tables.items()}
        return _Sums(self.intercept / divisor, tables)


class _Term(NamedTuple):
    """One table of a sum, as it is listed. `counts` has no columns where they are unknown."""

    title: str
    sides: list[str]
    labels: list[tuple[str, ...]]
    counts: Floats
    weights: Floats


class _Explainer:
    def __init__(self, program: Program, facts: Facts) -> None:
        self.program, self.facts, self.target = program, facts, _as_listed(program.targets[0])
        self.nodes = {node.name: node for node in program.nodes}
        self.outcomes: dict[str, tuple[str, list[str]]] = {}  # nodes that give a target's class

    def tables(self) -> Iterator[Table]:
        if self.program.sequence:
            yield from self.sequence()
            return
        rules = self.program.output_for("rule")
        if isinstance(rules, LabelOutput) and isinstance(
            node := self.nodes[rules.node], FirstMatch
        ):
            yield from self.decision_list(node)
            return
        sums = self.sums(self.target.link.scores).over(divisor_of(self.program))
        terms = self.terms(sums, self.facts)
        if self.facts.loss or self.is_tariff():
            yield self.amounts(sums.intercept.item(), terms)
            return
        if self.facts.bags and sums.tables:
            yield from self.trees()
            return
        if self.facts.scorecard and self.target.positive is not None:
            yield from self.scorecard(self.facts.scorecard, sums)
        else:
            yield from self.weights(sums, terms)
        yield from self.findings(terms, self.facts)
        if self.facts.references is not None:
            yield self.classification_functions(sums)

    # Any sum of look-ups

    def lookups(self, name: str) -> tuple[float, list[Lookup]]:
        """The constant and the look-ups that a value adds up."""
        constant, terms = flattened(self.program, name)
        return constant, [term for term in terms if isinstance(term, Lookup)]

    def sums(self, values: Sequence[str], fixed: Mapping[str, int] | None = None) -> _Sums:
        """The values as tables, for the rows on which some code nodes are `fixed`."""
        intercept, fixed = np.zeros(len(values)), fixed or {}
        tables: dict[tuple[str, ...], Floats] = {}
        for lane, name in enumerate(values):
            intercept[lane], lookups = self.lookups(name)
            for node in lookups:
                whole = np.reshape(node.table, [self.program.sizes[key] for key in node.keys])
                cells = whole[tuple(fixed.get(key, slice(None)) for key in node.keys)].ravel()
                if not (keys := tuple(key for key in node.keys if key not in fixed)):
                    intercept[lane] += cells[0]
                elif cells.any():
                    tables.setdefault(keys, np.zeros((len(cells), len(values))))[:, lane] += cells
        return _Sums(intercept, tables)

    def side(self, key: str) -> tuple[str, list[str]]:
        """What a code node tells apart, and a label for each of its codes."""
        node = self.nodes[key]
        if key in self.outcomes:
            return self.outcomes[key]
        if isinstance(node, Bins):
            return node.column, self.labels(node)
        if isinstance(node, Band):
            bounds = (-math.inf, *node.edges), (*node.edges, math.inf)
            return node.value, list(map(interval_text, *bounds))
        inner = self.nodes[node.keys[0]] if isinstance(node, Recode) and not node.keys[1:] else None
        if isinstance(node, Recode) and isinstance(inner, Bins):
            return inner.column, self.joined_labels(inner, node)
        return key, [f"cell {code}" for code in range(self.program.sizes[key])]

    def labels(self, bins: Bins) -> list[str]:
        return bin_labels(bins, self.facts.column_settings.get(bins.column, {}).get("specials"))

    def joined_labels(self, bins: Bins, coarse: Recode) -> list[str]:
        labels, ordinary = self.labels(bins), range(bins.size)[ordinary_codes(bins)]
        parts: list[list[str]] = [[] for _ in range(coarse.size)]
        runs = groupby(range(bins.size), lambda code: (coarse.table[code], code in ordinary))
        for (code, is_ordinary), run in runs:
            codes = list(run)
            if is_ordinary and isinstance(bins, Cut):
                edges = (-math.inf, *bins.edges, math.inf)
                parts[code].append(interval_text(edges[codes[0] - 1], edges[codes[-1]]))
            else:
                parts[code] += map(labels.__getitem__, codes)
        return list(map(", ".join, parts))

    def terms(self, sums: _Sums, facts: SumFacts) -> list[_Term]:
        known, terms = {own.keys: own for own in facts.counts}, []
        for keys, weights in sums.tables.items():
            names, labels = zip(*map(self.side, keys), strict=True)
            counts, title = self.counts(keys, facts), keys in known and known[keys].title
            sides = list(names) if keys[1:] else ["label" if keys[0] in self.outcomes else "bin"]
            if not keys[1:] and isinstance(bins := self.nodes[keys[0]], Cut):
                # Another table may need cuts that this one does not.
                coarse, counts, weights = without_equal_neighbours(bins, counts, weights)
                labels = (self.labels(coarse),)
            cells = list(product(*labels))
            terms.append(_Term(title or " & ".join(names), sides, cells, counts, weights))
        return terms

    def counts(self, keys: tuple[str, ...], facts: SumFacts) -> Floats:
        """Each cell's weight by class or, of an amount: its weight, total and exposure."""
        shape = math.prod(map(self.program.sizes.__getitem__, keys)), len(self.target.classes)
        found = (own.cells for own in facts.counts if own.keys == keys)
        if self.facts.loss:
            sums = (
                (c.by_class[0], c.totals, c.exposures or c.by_class[0])
                for c in facts.counts
                if c.keys == keys and c.totals
            )
            shape, found = (shape[0], 3), (np.array(own, dtype=np.float64).T for own in sums)
        return next((cells for cells in found if cells.shape == shape), np.zeros((shape[0], 0)))

    def weights(self, sums: _Sums, terms: Iterable[_Term]) -> Iterator[Table]:
        note = "A score is this intercept plus one weight from each table. A bin not listed adds 0."
        row = tuple(sums.intercept.tolist())
        yield Table("Intercept", _for_each_score("intercept", self.target), (row,), note)
        yield from (_weight_table(term, self.target) for term in terms)
        # A key that joins several others needs a table of its own to be understood.
        keys = {key for own in sums.tables for key in own}
        for node in needed_for(self.program.nodes, keys):
            if isinstance(node, Recode) and node.keys[1:]:
                names, labels = zip(*map(self.side, node.keys), strict=True)
                cells = Table(node.name, names, list(product(*labels)))
                yield _extended(cells, {("cell", COUNT): node.table})

    def findings(self, terms: Iterable[_Term], facts: SumFacts) -> Iterator[Table]:
        if values := [(t.title, information_value(t.counts)) for t in terms if t.counts.any()]:
            yield _ranking("Information value", "table", values)
        if facts.exponents:
            header = ["evidence", *_for_each_score("exponent", self.target)]
            rows: list[tuple[Cell, ...]] = [(name, *own) for name, own in facts.exponents.items()]
            yield Table("Exponents", header, tuple(row for row in rows if len(row) == len(header)))
        if facts.relevance:
            yield _ranking("Relevance", "column", facts.relevance.items())

    def classification_functions(self, sums: _Sums) -> Table:
        """A function for each class, with an indicator for each bin but a column's reference."""
        target, references = self.target, self.facts.references or {}

        def row(column: str, label: str, weights: Floats, first: float) -> tuple[Cell, ...]:
            if target.positive is None:
                return column, label, *weights.tolist()
            score = float(weights[0])
            return column, label, first, first + (score if target.positive else -score), score

        totals = np.array(self.facts.class_weights or [0]) + 1.0
        rows, intercept, first = [], sums.intercept, math.log(max(totals[0], 1) / totals.sum())
        for keys, weights in sums.tables.items():
            reference = references.get(keys[0])
            if keys[1:] or reference is None or (reference.code or 0) >= len(weights):
                continue
            own, base = np.resize(reference.first_class, len(weights)).tolist(), reference.code
            origin, own_origin = (0.0, 0.0) if base is None else (weights[base], own[base])
            intercept, first = intercept + origin, first + own_origin
            (column, labels), counts = self.side(keys[0]), self.counts(keys, self.facts)
            rows += [
                row(column, label, weights[code] - origin, own[code] - own_origin)
                for code, label in enumerate(labels)
                if code != base and (weights[code].any() or counts[code].any())
            ]
        rows.append(row("(intercept)", "", intercept, first))
        names = [*map(str, target.classes), *["score"] * (target.positive is not None)]
        header = ["column", "bin", *formatted(ROUNDED, *names)]
        note = "Each column's reference bin is the one that is not listed."
        if all(reference.code is None for reference in references.values()):
            note = "Every bin has an indicator, whose coefficient is ln P(bin | class)."
        return Table("Classification functions", header, tuple(rows), note)

    # Amounts

    def is_tariff(self) -> bool:
        """Whether the prediction is a product of factors that are all looked up."""
        has_lines = any(isinstance(node, Ramp) for node in self.program.nodes)
        return isinstance(self.program.targets[0].link, Exp) and not has_lines

    def amounts(self, intercept: float, terms: Sequence[_Term]) -> Table:
        link, loss = self.program.targets[0].link, self.facts.loss
        has_exposure = loss is not None and loss.exposure is not None

        def line(title: str, label: str, counts: Floats, weight: float) -> tuple[Cell, ...]:
            rows, total, exposure = counts.tolist() if counts.size else (0, 0, 0)
            mean = total / exposure if exposure and not math.isnan(total) else None
            sizes = map(as_count, (rows, exposure)[: 1 + has_exposure])
            tally = (*sizes, mean) if loss else ()
            return (
                title,
                label,
                *tally,
                math.exp(min(weight, 700)) if isinstance(link, Exp) else weight,
            )

        size = self.facts.total_weight
        exposure = (loss and loss.exposure) or size
        whole = np.array([size, loss.mean * exposure if loss else 0, exposure])
        lines = [line("(base)" if isinstance(link, Exp) else "(intercept)", "", whole, intercept)]
        lines += [
            line(t.title, " & ".join(label), counts, weight)
            for t in terms
            for label, counts, (weight,) in zip(t.labels, t.counts, t.weights.tolist(), strict=True)
        ]
        tally = formatted(COUNT, *("rows", "exposure")[: 1 + has_exposure])
        header = ["column", "bin", *([*tally, ("observed mean", AMOUNT)] if loss else [])]
        what = (
            "the log odds of a row's prediction"
            if isinstance(link, Logistic)
            else "a row's prediction"
        )
        what += ", for one unit of exposure" * has_exposure
        if isinstance(link, Exp):
            note = f"Multiply the base by one factor for each column to get {what}."
            return Table("Tariff", [*header, ("factor", ROUNDED)], lines, note)
        note = f"Add the intercept and one weight for each column to get {what}."
        return Table("Weights", [*header, ("weight", ROUNDED)], lines, note)

    # Scorecards

    def scorecard(self, card: ScorecardFacts, scores: _Sums) -> Iterator[Table]:
        output = self.program.output_for("points")
        sums = self.sums([output.node]) if isinstance(output, ValueOutput) else scores
        noun = "weight" if sums is scores else "points"
        totals = np.array([self.facts.class_weights], dtype=np.float64)
        totals = totals if totals.shape == (1, 2) else totals[:, :0]
        intercept = _Term("(intercept)", [], [()], totals, sums.intercept[None])
        terms = [intercept, *self.terms(sums, self.facts)]
        is_whole = not any((term.weights % 1).any() for term in terms)
        rows = tuple(
            (
                t.title,
                " & ".join(label),
                *_tally(counts, self.target),
                int(w) if is_whole else w,
            )
            for t in terms
            for label, counts, (w,) in zip(t.labels, t.counts, t.weights.tolist(), strict=True)
        )
        header = ["column", "bin", *_tally_columns(self.target)]
        header.append((noun, ROUNDED if sums is scores else EXACT))
        note = f"Add the intercept and one entry for each column to get a row's {noun} exactly."
        yield Table("Scorecard", header, rows, note)
        if sums is not scores and not _are_on_scale(sums, scores, card):
            yield from self.weights(scores, self.terms(scores, self.facts))
        if card.points is None:  # any points are a source's own, and reasons are by log odds
            sums = scores
        is_reversed = sums is scores and not card.favours_positive
        yield from self.reasons(card, sums, -1 if is_reversed else 1)
        yield from self.scale(card)

    def scale(self, card: ScorecardFacts) -> Iterator[Table]:
        deciding = needed_for(self.program.nodes, [self.target.decision])
        bands = [n for n in deciding if isinstance(n, Band) and n.value in self.target.link.scores]
        if card.points is not None and [len(band.edges) for band in bands] == [1]:
            [cutoff] = bands[0].edges
            header = formatted(EXACT, "points", "at odds", "points to double the odds")
            header += formatted(ROUNDED, "cut-off, probability", "cut-off, points")
            at = math.exp(-np.logaddexp(0, -cutoff)), card.points_at(cutoff)
            favoured = self.target.classes[self.target.positive == card.favours_positive]
            note = (
                f"More points mean higher odds of class {favoured!r}, predicted above the cut-off."
            )
            yield Table("Scale", header, [(card.points, card.odds, card.pdo, *at)], note)

    def reasons(self, card: ScorecardFacts, sums: _Sums, sign: int) -> Iterator[Table]:
        output = self.program.output_for("reason_1")
        if not isinstance(output, LabelOutput) or type(rank := self.nodes[output.node]) is not Rank:
            return
        rows = []
        for name, wording in zip(rank.values, output.labels, strict=True):
            if isinstance(loss := self.nodes[name], Lookup) and loss.keys in sums.tables:
                earned, lost = sums.tables[loss.keys], np.array(loss.table)
                [term] = self.terms(sums._replace(tables={loss.keys: earned}), self.facts)
                cells = product(*(self.side(key)[1] for key in loss.keys))
                bins = "; ".join(map(" & ".join, compress(cells, lost > 0)))
                baseline = (lost + sign * earned[:, 0]).item(lost.argmax())
                rows.append((term.title, baseline, wording, bins))
        kind = (
            "mean entry near the cut-off" if card.baseline == "cutoff" else f"{card.baseline} entry"
        )
        note = (
            f"A column's loss is its baseline, here its {kind}, less the row's. "
            "The largest loss comes first, the earlier column on a tie; no loss is no reason."
        )
        header: list[Column] = ["column", ("baseline", ROUNDED), "wording", "given for"]
        yield Table("Reasons", header, tuple(rows), note)

    # Decision lists

    def decision_list(self, node: FirstMatch) -> Iterator[Table]:
        inner = [own for own in self.facts.inner_models if own.rules[0] < node.size]
        yield self.with_hits(
            self.rules(node, {}, {r: own.name for own in inner for r in own.rules})
        )
        for own in inner:
            fixed = self.codes_at(node, own.rules[0])
            terms = self.terms(sums := self.sums(self.target.link.scores, fixed), own)
            tables = [*self.weights(sums, terms), *self.findings(terms, own)]
            match [self.nodes[key] for keys in sums.tables for key in keys]:
                case [FirstMatch() as inner_list]:
                    tables = [self.rules(inner_list, fixed, {})]
                case [Band() as first, *others] if own.converted_from:
                    tables = [self.outline([first, *others], own.converted_from)]
            yield from (replace(t, title=f"{own.name.capitalize()}: {t.title}") for t in tables)

    def outline(self, ends: Iterable[AnyNode], source: str) -> Table:
        """The size of a converted model, whose score no table of weights would explain."""
        nodes = needed_for(self.program.nodes, (node.name for node in ends))
        columns = dict.fromkeys(name for node in nodes for name in columns_read(node))
        row = source, sum(isinstance(node, Tree) for node in nodes), ", ".join(columns)
        return Table("Outline", ["converted from", ("trees", COUNT), "columns"], (row,))

    def codes_at(self, node: FirstMatch, rule: int) -> dict[str, int]:
        """The codes that are known once a rule holds."""
        gates = (n for n in self.nodes.values() if isinstance(n, Recode) and n.keys == (node.name,))
        return {node.name: rule} | {gate.name: gate.table[rule] for gate in gates}

    def rules(self, node: FirstMatch, fixed: dict[str, int], names: Mapping[int, str]) -> Table:
        """The rules. `names` are those of the inner models with which some of them answer."""
        target, edge = self.target, self.decision_edge()
        rows: list[tuple[Cell, ...]] = []
        for rule, tests in enumerate((*node.rules, ())):
            sums = self.sums(target.link.scores, fixed | self.codes_at(node, rule))
            said = " AND ".join(map(self.condition, tests))
            opening = ("IF " if said else "ALWAYS", "ELSE IF " if said else "ELSE")[rule > 0]
            rates = target.link.formula(sums.intercept.tolist(), Arithmetic[float](min, max))
            best = int(np.argmax(rates))
            if edge is not None and target.positive is not None:
                best = target.positive if sums.intercept[0] >= edge else 1 - target.positive
            rate = rates[best if target.positive is None else target.positive]
            answer: tuple[Cell, Cell] = target.classes[best], rate
            if rule in names or sums.tables:
                answer = names.get(rule, "a model"), None
            rows.append((rule + 1, opening + said, *answer))
        of_class = "" if target.positive is None else f" of {target.classes[target.positive]}"
        header: list[Column] = [("rule", COUNT), "condition", "prediction"]
        header.append((f"probability{of_class}", ROUNDED))
        note = _READING_RULES
        if edge is not None and (cutoff := f"{(1 + math.tanh(edge / 2)) / 2:.6g}") != "0.5":
            note += f" The cut-off is {cutoff}: above that probability{of_class}, it is predicted."
        return Table("Rules", header, tuple(rows), note)

    def decision_edge(self) -> float | None:
        """The lowest score at which the positive class is predicted, if there are two classes."""
        node = self.nodes[self.target.decision]
        band = self.nodes[node.keys[0]] if isinstance(node, Recode) else node
        return band.edges[0] if isinstance(band, Band) and len(band.edges) == 1 else None

    def condition(self, test: Condition) -> str:
        if isinstance(bins := self.nodes[test.key], Bins):
            return condition_text(bins, test.meets(bins.size))
        name, labels = self.side(test.key)
        return f"{name} in ({', '.join(labels[code] for code in test.codes)})"

    def with_hits(self, rules: Table) -> Table:
        if (facts := self.facts.rules) is None:
            return rules
        added, note = _hit_columns(facts.training, ""), _NO_GUARANTEE
        if facts.held_out:
            added |= _hit_columns(facts.held_out, "held-out ")
            note = _GUARANTEE.format(100 * facts.confidence)
            if facts.intervals and self.target.positive is not None:
                event, held_out = self.target.classes[self.target.positive], facts.held_out
                added[f"held-out rate of {event}", SHARE] = _shares(held_out.events, held_out.rows)
                added["rate from", SHARE], added["rate to", SHARE] = zip(
                    *facts.intervals, strict=True
                )
                note += _INTERVAL.format(event)
            added["guarantee", ROUNDED] = facts.guarantees
            note += _WEIGHTS[facts.weights]
        return _extended(replace(rules, note=rules.note + note), added)

    # Sequences

    def sequence(self) -> Iterator[Table]:
        intercepts: list[tuple[Cell, ...]] = []
        partly_known: list[tuple[Cell, ...]] = []
        tables, targets = [], self.program.class_targets
        for target, facts in zip_longest(targets, self.facts.positions[: len(targets)]):
            *fewer, sums = self.by_outcomes_known(target, facts)
            intercepts.append(
                (target.name, facts.stumps if facts else None, float(sums.intercept[0]))
            )
            last_known = ["(none)", *(earlier.name for earlier in targets)]
            for name, own in zip(last_known, fewer, strict=False):
                factor = _size(own) / _size(sums) if sums.tables else None
                partly_known.append((target.name, name, factor, float(own.intercept[0])))
            for term in self.terms(sums, facts or SumFacts()):
                titled = term._replace(title=f"{target.name}: {term.title}")
                tables.append(_weight_table(titled, target))
            self.name_outcome(target, facts.label if facts else target.decision)
        note = (
            "A position's score is its intercept plus one weight from each of its tables. "
            "A bin not listed adds 0."
        )
        header: list[Column] = ["target", ("stumps", COUNT), ("intercept", ROUNDED)]
        yield Table("Positions", header, tuple(intercepts), note)
        if partly_known:
            note = "Unless the last outcome is known, use this intercept, and scale the weights."
            header = ["target", "last outcome known", *formatted(ROUNDED, "factor", "intercept")]
            yield Table("With fewer outcomes known", header, tuple(partly_known), note)
        if tried := [own.errors for own in self.facts.positions[: len(targets)] if own.errors]:
            note = "The share of wrong labels at each position, on the folds that chose xi."
            header = [("xi", EXACT), *formatted(ROUNDED, *(t.name for t in targets[: len(tried)]))]
            rows = [(own[0][0], *(error for _, error in own)) for own in zip(*tried, strict=False)]
            yield Table("Error by xi", header, tuple(rows), note)
        yield from tables

    def by_outcomes_known(self, target: ClassTarget, facts: PositionFacts | None) -> list[_Sums]:
        known = self.nodes.get(facts.known) if facts else None
        if not isinstance(known, Recode):
            return [self.sums(target.link.scores)]
        found = []
        for code in sorted(set(known.table)):
            # A pass may have made a table read the node's key in its place.
            folded = {} if known.keys[1:] else {known.keys[0]: known.table.index(code)}
            found.append(self.sums(target.link.scores, {known.name: code} | folded))
        return found

    def name_outcome(self, target: ClassTarget, key: str) -> None:
        labels, node = list(map(str, target.classes)), self.nodes.get(key)
        if self.program.sizes.get(key) == len(labels):
            self.outcomes[key] = target.name, labels
            if isinstance(node, Recode) and not node.keys[1:]:
                self.outcomes[node.keys[0]] = target.name, [labels[code] for code in node.table]

    # Trees of tables

    def trees(self) -> Iterator[Table]:
        """Each tree's outline, followed by the table of each of its nodes."""
        target = self.target
        labels = target.classes if target.positive is None else [target.classes[target.positive]]
        roots = (self.lookups(score)[1] for score in target.link.scores)
        for bag in zip_longest(*roots):
            for root, label in zip(bag, labels, strict=True):
                yield from self.tree(root, str(label)) if root else ()

    def tree(self, root: Lookup, label: str) -> Iterator[Table]:
        def children(node: Lookup | Recode) -> Sequence[str]:
            return node.keys if node.keys[1:] else ()

        found: list[Lookup | Recode] = [root]
        for node in found:
            below = map(self.nodes.__getitem__, reversed(children(node)))
            found += [child for child in below if isinstance(child, Recode) and child not in found]
        leaves = {n.name: self.side(n.keys[0])[0] for n in reversed(found) if not children(n)}
        joins = (node.name for node in reversed(found) if children(node))
        names = leaves | {name: f"join {number}" for number, name in enumerate(joins, 1)}
        nodes = sorted(found, key=lambda node: list(names).index(node.name))
        outline = tuple(
            (
                names[node.name],
                " + ".join(names.get(key) or self.side(key)[0] for key in children(node)),
                len(node.table),
                node.size if isinstance(node, Recode) else None,
            )
            for node in nodes
        )
        facts = self.facts.trees.get(root.name, {})
        note = "A join looks up its children's probability bins. The last node gives the estimate."
        is_listed = facts or len(nodes) == 1
        note += "" if is_listed else " To keep the file small, this tree's tables are not listed."
        header = ["node", "joins", *formatted(COUNT, "cells", "probability bins")]
        yield Table(root.name, header, outline, note)
        for node in nodes if is_listed else ():
            sides: list[Column] = []
            axes: list[Sequence[Cell]] = []
            for key in node.keys:
                name, codes = self.side(key)
                sides.append((f"bin of {names[key]}", COUNT) if key in names else name)
                axes.append(range(len(codes)) if key in names else codes)
            table = Table(f"{root.name}: {names[node.name]}", sides, list(product(*axes)))
            yield _extended(table, self.tree_columns(node, facts.get(node.name), label))

    def tree_columns(
        self, node: Lookup | Recode, facts: TreeNode | None, label: str
    ) -> dict[Column, Sequence[Cell]]:
        facts = facts or TreeNode((), ())
        added: dict[Column, Sequence[Cell]] = {
            ("rows", COUNT): facts.rows,
            (f"rows of {label}", COUNT): facts.events,
            ("estimate", ROUNDED): facts.estimates,
        }
        if isinstance(node, Recode):
            return added | {("probability bin", COUNT): node.table}
        logs = np.array(node.table) * self.facts.bags
        logs = logs.clip(max=0) if self.target.positive is None else -np.logaddexp(0, -logs)
        added["estimate", ROUNDED] = np.exp(logs).round(6).tolist()
        return added | {("weight", ROUNDED): node.table}


def _as_listed(target: Target) -> ClassTarget:
    """An amount's tables are listed like those of one class, which all rows have."""
    if not isinstance(target, Regression):
        return target
    return Classification(target.name, (target.name,), "", Mean(target.link.scores))


def _weight_table(term: _Term, target: ClassTarget) -> Table:
    """Cells that hold no rows and add nothing are not listed."""
    is_counted = bool(term.counts.size)
    rows = tuple(
        (*label, *(_tally(counts, target) if is_counted else ()), *weights)
        for label, counts, weights in zip(
            term.labels, term.counts, term.weights.tolist(), strict=True
        )
        if counts.any() or any(weights)
    )
    tally = _tally_columns(target) if is_counted else []
    return Table(term.title, [*term.sides, *tally, *_for_each_score("weight", target)], rows)


def _tally_columns(target: ClassTarget) -> list[Column]:
    rate = [] if target.positive is None else [f"rate of {target.classes[target.positive]}"]
    return [("rows", COUNT), *formatted(RATE, *rate)]


def _tally(counts: Floats, target: ClassTarget) -> tuple[Cell, ...]:
    total = float(counts.sum())
    rows = as_count(total) if counts.size else None
    if target.positive is None:
        return (rows,)
    return rows, float(counts[target.positive]) / total if total else None


def _for_each_score(noun: str, target: ClassTarget) -> list[Column]:
    if len(target.link.scores) == 1:
        return [(noun, ROUNDED)]
    return [(f"{noun} for {label}", ROUNDED) for label in target.classes]


def _ranking(title: str, noun: str, values: Iterable[tuple[str, float]]) -> Table:
    ranked = tuple(sorted(values, key=lambda row: -row[1]))
    return Table(title, [noun, (title.lower(), ROUNDED)], ranked)


def _hit_columns(hits: Hits, prefix: str) -> dict[Column, Sequence[Cell]]:
    accuracy = _shares(hits.right, hits.rows)
    return {(f"{prefix}rows", COUNT): hits.rows, (f"{prefix}accuracy", ROUNDED): accuracy}


def _shares(parts: Sequence[float], totals: Sequence[float]) -> list[float | None]:
    return [part / total if total else None for part, total in zip(parts, totals, strict=False)]


def _extended(table: Table, added: Mapping[Column, Sequence[Cell]]) -> Table:
    """The table with more columns. One of another length is left blank."""
    size = len(table.rows)
    cells: list[Any] = [own if len(own) == size else [None] * size for own in added.values()]
    rows = tuple((*row, *more) for row, *more in zip(table.rows, *cells, strict=True))
    return replace(table, columns=[*table.columns, *added], rows=rows)


def _size(sums: _Sums) -> float:
    return float(sum(np.abs(table).sum() for table in sums.tables.values()))


def _are_on_scale(points: _Sums, scores: _Sums, card: ScorecardFacts) -> bool:
    """Whether the points tell the weights too. After an edit of either, they may not."""
    step = math.log(2) / card.pdo * (-1 if card.favours_positive else 1)
    at_zero = card.points_at(0) * step
    pairs = [(points.intercept, scores.intercept - at_zero)] + [
        (points.tables.get(keys, np.zeros(1)), scores.tables.get(keys, np.zeros(1)))
        for keys in points.tables | scores.tables
    ]
    return all(np.allclose(-step * own, weights, rtol=0, atol=1e-6) for own, weights in pairs)
