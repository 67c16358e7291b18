"""Moves rows towards a wanted score, rule or tie. Every move is a guess that is then scored."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from scorewright.verifier.edges.probes import Rows
from scorewright.verifier.edges.space import Space
from scorewright_runtime.arrays import Flags, Floats, Integers
from scorewright_runtime.nodes import Band, Condition, FirstMatch, Rank

# Takes values by rows by options, and those rows' numbers; gives rows by options, 0 at the goal.
Distance = Callable[[Floats, Integers], Floats]

_OPTIONS = 8  # probes tried in a column at each step
_PASSES = 2
_COLUMNS_IN_A_HALF = 6
_DRAWS_IN_A_HALF = 2**18  # 2^36 pairs, against the 2^34 or so points of a score's usual range
_SOLUTIONS = 16


def steer(
    space: Space, rows: Rows, pinned: Flags, names: Sequence[str], distance: Distance
) -> None:
    """Change one unpinned column after another to whatever brings the named values closest."""
    values = space.values(space.evaluate(rows), names)
    effects = [space.effects(name) for name in names]
    columns = sorted(set().union(*effects))
    pinned = np.broadcast_to(pinned, rows.shape)
    away = distance(values[:, :, None], np.arange(rows.shape[1]))[:, 0] > 0
    for column in space.random.permutation(columns).tolist() * _PASSES:
        moving = np.flatnonzero(away & ~pinned[column])
        if not len(moving) or space.work_left <= 0:
            continue
        count = space.probes.counts[column]
        effect = np.array([of_value.get(column, np.zeros(count)) for of_value in effects])
        options = space.random.integers(count, size=(len(moving), _OPTIONS))
        options[:, 0] = rows[column, moving]
        trials = (values[:, moving] - effect[:, options[:, 0]])[:, :, None] + effect[:, options]
        distances = distance(trials, moving)
        best = np.arange(len(moving)), distances.argmin(axis=1)
        rows[column, moving], values[:, moving] = options[best], trials[:, *best]
        away[moving] = distances[best] > 0
        space.work_left -= trials.size


def steer_to_codes(
    space: Space, rows: Rows, pinned: Flags, node: Band | Rank, codes: Integers
) -> None:
    if isinstance(node, Rank):
        steer(space, rows, pinned, node.values, distance_to_place(node, codes))
        return
    edges = np.array([-np.inf, *node.edges, np.inf])
    low, high = edges[codes, None], np.nextafter(edges[codes + 1, None], -np.inf)

    def distance(values: Floats, moving: Integers) -> Floats:
        return np.abs(values[0] - np.clip(values[0], low[moving], high[moving]))

    steer(space, rows, pinned, [node.value], distance)


def distance_to_place(node: Rank, *contenders: Integers) -> Distance:
    """How far each row's contenders are from the value that now has the node's place."""

    def distance(values: Floats, moving: Integers) -> Floats:
        placed = np.sort(values, axis=0)[-1 - node.place]
        each = np.arange(len(moving))
        return np.sum(
            [np.abs(values[codes[moving], each] - placed) for codes in contenders], axis=0
        )

    return distance


def hit_exactly(space: Space, row: Rows, effects: dict[int, Floats], shortfall: float) -> Rows:
    """Variants of one row whose effects add up to exactly `shortfall` more than they do now.

    Random changes to two halves of the columns are listed, and met in the middle.
    """
    columns = space.random.permutation(sorted(effects)).tolist()[: 2 * _COLUMNS_IN_A_HALF]
    halves = []
    for half in (columns[0::2], columns[1::2]):
        draws = min(_DRAWS_IN_A_HALF, 4 * math.prod(len(set(effects[c])) for c in half))
        picks, change = {}, np.zeros(draws)
        for column in half:
            _, distinct = np.unique(effects[column], return_index=True)
            picks[column] = distinct[space.random.integers(len(distinct), size=draws)]
            change += effects[column][picks[column]] - effects[column][row[column]]
        space.work_left -= draws * len(half)
        halves.append((picks, change))
    (left_picks, left), (right_picks, right) = halves
    met = np.sort(np.concatenate([np.unique(left), np.unique(shortfall - right)]))
    meetings = space.random.permutation(met[1:][met[1:] == met[:-1]])[:_SOLUTIONS]
    variants = np.repeat(row, len(meetings), axis=1)
    for picks, totals in ((left_picks, left), (right_picks, shortfall - right)):
        chosen = [np.argmax(totals == meeting) for meeting in meetings]
        for column, probes in picks.items():
            variants[column] = probes[chosen]
    return variants


def fire_rules(space: Space, rows: Rows, pinned: Flags, node: FirstMatch, wanted: Integers) -> None:
    """Make each row meet its wanted rule, and fail a random condition of every earlier one."""
    rules = [[as_choice(space, condition) for condition in rule] for rule in node.rules]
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
        for position in space.random.permutation(len(rule)):
            subject, meets = rule[position]
            can_fail = (allowed[subject][later] & ~meets).any(axis=1)
            allowed[subject][later[can_fail]] &= ~meets
            later = later[~can_fail]
    before = rows.copy()
    for subject, options in sorted(allowed.items(), key=lambda item: isinstance(item[0], int)):
        chosen = (options * space.random.random(options.shape, dtype=np.float32)).argmax(axis=1)
        if isinstance(subject, int):
            rows[subject] = chosen
        else:
            space.copy_witnesses(rows, subject, chosen)
    np.copyto(rows, before, where=pinned)


def as_choice(space: Space, condition: Condition) -> tuple[int | str, Flags]:
    """A column and the probes that meet the condition, or else its key and the codes that do."""
    meets = condition.meets(space.sizes[condition.key])
    column = space.only_column(condition.key)
    if column is None:
        return condition.key, meets
    return column, meets[space.codes(space.sweep, condition.key)[: space.probes.counts[column]]]
