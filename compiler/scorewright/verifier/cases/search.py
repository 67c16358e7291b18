"""Local search that moves rows towards a wanted score, rule or tie.

Every move is a guess: the caller scores the rows to learn what they reach.
"""

import math
from collections.abc import Callable, Sequence
from typing import assert_never

import numpy as np

from scorewright.verifier.cases.probes import ProbedProgram, ProbeRows, Sample
from scorewright_runtime.arrays import Flags, Floats, Integers
from scorewright_runtime.ir.arithmetic import LINK_LIMIT
from scorewright_runtime.ir.links import Exp, Logistic, Mean, Softmax
from scorewright_runtime.ir.nodes import Band, Condition, FirstMatch, Rank, Tree
from scorewright_runtime.ir.program import Program, ValueOutput

# Maps values [node, row, option] and those rows' numbers to distances [row, option]; 0 is a hit.
Distance = Callable[[Floats, Integers], Floats]

_OPTIONS = 8  # probes tried in a column at each step
_PASSES = 2
_COLUMNS_IN_A_HALF = 6
_DRAWS_IN_A_HALF = 2**18  # 2^36 pairs, against the 2^34 or so points of a score's usual range
_SOLUTIONS = 16

_UNCLAMPED = LINK_LIMIT - 1
_UNROUNDED = 12.0  # at higher log odds, a step of 2^-32 can vanish in rounding towards 1


def steer(
    probed: ProbedProgram, rows: ProbeRows, pinned: Flags, names: Sequence[str], distance: Distance
) -> None:
    """Change one unpinned column after another to whatever brings the named values closest."""
    values = probed.values(probed.evaluate(rows), names)
    effects = [probed.effects(name) for name in names]
    columns = sorted(set().union(*effects))
    pinned = np.broadcast_to(pinned, rows.shape)
    away = distance(values[:, :, None], np.arange(rows.shape[1]))[:, 0] > 0
    for column in probed.random.permutation(columns).tolist() * _PASSES:
        moving = np.flatnonzero(away & ~pinned[column])
        if not len(moving) or probed.work_left <= 0:
            continue
        count = probed.probes.counts[column]
        effect = np.array([of_value.get(column, np.zeros(count)) for of_value in effects])
        options = probed.random.integers(count, size=(len(moving), _OPTIONS))
        options[:, 0] = rows[column, moving]
        trials = (values[:, moving] - effect[:, options[:, 0]])[:, :, None] + effect[:, options]
        distances = distance(trials, moving)
        best = np.arange(len(moving)), distances.argmin(axis=1)
        rows[column, moving], values[:, moving] = options[best], trials[:, *best]
        away[moving] = distances[best] > 0
        probed.work_left -= trials.size


def distance_to_band(node: Band, codes: Integers) -> Distance:
    """How far each row's value is from the band with the row's code."""
    edges = np.array([-np.inf, *node.edges, np.inf])
    low, high = edges[codes, None], np.nextafter(edges[codes + 1, None], -np.inf)

    def distance(values: Floats, moving: Integers) -> Floats:
        return np.abs(values[0] - np.clip(values[0], low[moving], high[moving]))

    return distance


def distance_to_place(node: Rank, *contenders: Integers) -> Distance:
    """How far each row's contenders are from the value that now has the node's place."""

    def distance(values: Floats, moving: Integers) -> Floats:
        placed = np.sort(values, axis=0)[-1 - node.place]
        each = np.arange(len(moving))
        return np.sum(
            [np.abs(values[codes[moving], each] - placed) for codes in contenders], axis=0
        )

    return distance


def hit_exactly(
    probed: ProbedProgram, row: ProbeRows, effects: dict[int, Floats], shortfall: float
) -> ProbeRows:
    """Variants of one row whose effects add up to exactly `shortfall` more than they do now.

    This is a meet-in-the-middle search over random changes to two halves of the columns.
    """
    columns = probed.random.permutation(sorted(effects)).tolist()[: 2 * _COLUMNS_IN_A_HALF]
    halves = []
    for half in (columns[0::2], columns[1::2]):
        draws = min(_DRAWS_IN_A_HALF, 4 * math.prod(len(set(effects[c])) for c in half))
        picks, change = {}, np.zeros(draws)
        for column in half:
            _, distinct = np.unique(effects[column], return_index=True)
            picks[column] = distinct[probed.random.integers(len(distinct), size=draws)]
            change += effects[column][picks[column]] - effects[column][row[column]]
        probed.work_left -= draws * len(half)
        halves.append((picks, change))
    (left_picks, left), (right_picks, right) = halves
    met = np.sort(np.concatenate([np.unique(left), np.unique(shortfall - right)]))
    meetings = probed.random.permutation(met[1:][met[1:] == met[:-1]])[:_SOLUTIONS]
    variants = np.repeat(row, len(meetings), axis=1)
    for picks, totals in ((left_picks, left), (right_picks, shortfall - right)):
        chosen = [np.argmax(totals == meeting) for meeting in meetings]
        for column, probes in picks.items():
            variants[column] = probes[chosen]
    return variants


def fire_rules(
    probed: ProbedProgram, rows: ProbeRows, pinned: Flags, node: FirstMatch, wanted: Integers
) -> None:
    """Make each row meet its wanted rule, and fail a random condition of every earlier one."""
    rules = [[as_choice(probed, condition) for condition in rule] for rule in node.rules]
    # What each row may still take: probes of a column, or codes of a node that reads several.
    allowed: dict[int | str, Flags] = {}
    for subject, meets in (choice for rule in rules for choice in rule):
        if subject not in allowed:
            allowed[subject] = np.ones((len(wanted), len(meets)), dtype=np.bool_)
            if isinstance(subject, int):
                current = rows[subject, :, None] == np.arange(len(meets))
                allowed[subject] = current | ~pinned[subject, :, None]
    for number, rule in enumerate(rules):
        for subject, meets in rule:
            allowed[subject][wanted == number] &= meets
    for number, rule in enumerate(rules):
        later = np.flatnonzero(wanted > number)
        for subject, meets in rule:
            later = later[(allowed[subject][later] & meets).any(axis=1)]
        for position in probed.random.permutation(len(rule)):
            subject, meets = rule[position]
            can_fail = (allowed[subject][later] & ~meets).any(axis=1)
            allowed[subject][later[can_fail]] &= ~meets
            later = later[~can_fail]
    before = rows.copy()
    for subject, options in sorted(allowed.items(), key=lambda item: isinstance(item[0], int)):
        chosen = (options * probed.random.random(options.shape, dtype=np.float32)).argmax(axis=1)
        if isinstance(subject, int):
            rows[subject] = chosen
        else:
            probed.copy_witnesses(rows, subject, chosen)
    np.copyto(rows, before, where=pinned)


def as_choice(probed: ProbedProgram, condition: Condition) -> tuple[int | str, Flags]:
    """The condition's only column and the probes that meet it, or else its key and the codes."""
    meets = condition.meets(probed.sizes[condition.key])
    column = probed.only_column(condition.key)
    if column is None:
        return condition.key, meets
    return column, meets[probed.codes_by_probe(condition.key)]


def reach_leaves(
    probed: ProbedProgram, rows: ProbeRows, pinned: Flags, tree: Tree, wanted: Integers
) -> None:
    """Lead each row to its wanted leaf, with values next to the cuts on its path."""
    allowed: dict[int, Flags] = {}  # for each key, the codes that each row may still take
    for split, (first, middle, end) in enumerate(tree.spans()):
        key = tree.split_keys[split]
        left = tree.goes_left(split, probed.sizes[tree.keys[key]])
        if key not in allowed:
            allowed[key] = np.ones((len(wanted), len(left)), dtype=np.bool_)
        passing = np.flatnonzero((first <= wanted) & (wanted < end))
        allowed[key][passing] &= left == (wanted[passing, None] < middle)
    before, random = rows.copy(), probed.random
    for key, codes in allowed.items():
        name, narrowed = tree.keys[key], np.flatnonzero(~codes.all(axis=1))
        column = probed.only_column(name)
        options = codes[narrowed]
        if column is not None:
            options = options[:, probed.codes_by_probe(name)]
        is_beside_a_cut = ~(np.roll(options, 1, axis=1) & np.roll(options, -1, axis=1))
        merits = options * (random.random(options.shape, dtype=np.float32) + is_beside_a_cut)
        if column is None:
            moved = rows[:, narrowed]
            probed.copy_witnesses(moved, name, merits.argmax(axis=1))
            rows[:, narrowed] = moved
        else:
            rows[column, narrowed] = merits.argmax(axis=1)
    np.copyto(rows, before, where=pinned)


class Visibility:
    """Tells in which rows a change of one grid step in a score would change an output.

    The `shown` values are outputs themselves. The `hidden` scores reach the outputs only through
    a link, which is flat at its ends.
    """

    def __init__(self, program: Program, probed: ProbedProgram) -> None:
        self._probed = probed
        self._link = program.targets[0].link
        self.hidden = [score for target in program.targets for score in target.link.scores]
        self.shown = [output.node for output in program.outputs if isinstance(output, ValueOutput)]
        if isinstance(self._link, Mean) or set(self.hidden) <= set(self.shown):
            self.hidden, self.shown = [], [*self.shown, *self.hidden]

    def visible(self, sample: Sample) -> Flags:
        """For each hidden score (axis 0) and row (axis 1), whether the score is visible."""
        return self._excess(self._probed.values(sample, self.hidden)) == 0

    def reveal(self, rows: ProbeRows, pinned: Flags, wanted: Flags) -> None:
        """Change unpinned columns to make each score visible where `wanted[score, row]`."""
        wanted = np.broadcast_to(wanted, (len(self.hidden), rows.shape[1]))

        def distance(scores: Floats, moving: Integers) -> Floats:
            return (self._excess(scores) * wanted[:, moving, None]).sum(axis=0)

        steer(self._probed, rows, pinned, self.hidden, distance)

    def _excess(self, scores: Floats) -> Floats:
        match self._link:
            case Logistic():
                return np.abs(scores - np.clip(scores, -_UNCLAMPED, _UNROUNDED))
            case Mean():
                return np.zeros_like(scores)
            case Exp():
                return np.abs(scores - np.clip(scores, -_UNCLAMPED, _UNCLAMPED))
            case Softmax():
                # The largest score shows in the probability of the second largest.
                second, largest = np.partition(scores, -2, axis=0)[-2:]
                return np.maximum(largest - np.minimum(scores, second) - _UNCLAMPED, 0)
            case _:
                assert_never(self._link)
