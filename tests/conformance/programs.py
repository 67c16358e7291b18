"""Hypothesis strategies for valid programs, and for rows that land on their edges.

Hypothesis picks a program's outline. Its many small details come from a generator that Hypothesis
seeds, since drawing each one would keep programs tiny.
"""

import math
import sys
from random import Random

import pyarrow as pa
from hypothesis import strategies as st
from msgspec.structs import astuple

from scorewright.ir.spellings import with_spellings
from scorewright_runtime.ir.links import Exp, Logistic, Mean, Softmax
from scorewright_runtime.ir.nodes import (
    Band,
    Condition,
    Cut,
    FirstMatch,
    Lookup,
    Match,
    Ramp,
    Rank,
    Recode,
    Sum,
    Tree,
)
from scorewright_runtime.ir.program import (
    Classification,
    Input,
    LabelOutput,
    Program,
    Regression,
    SequencePosition,
    ValueOutput,
)

STEP = 2.0**-32
NAMES = (
    *("a.b", "a_b", "a b", "年齢", "select", "label", "score", "prediction", "Score_", "rule"),
    *("probabilities", "probability_1", "x'\"", "<&>", " lead", "1", "leaf", "back\\"),
)
STRINGS = (
    *("a b", "x,y", '5"', "O'B", "<&>", "end\\", " lead", "trail ", " ", "None", "nan", "NA"),
    *("NaN", "null", "007", "7", "1.0", "true", "a", "A", "é", "e\u0301", "年齢", "🙂", "%_"),
    *("tab\t", "two\nlines", "cr\r", "=1+1", "]]>", "--"),
)
NUMBERS = (
    *(0.1, 16777216.5, 9.16499996, -999.0, 0.0, 1.0, -1.0, 2.0, 0.5, 1e-300, 5e-324, -5e-324),
    *(math.nextafter(0.1, 1), 2.0**53, 1e22, 1e23, -1e308, 1e308),
)
WEIGHTS = (0.0, 0.0, 0.0, STEP, -STEP, 1.0, -1.0, 0.5, 20.0, -20.0, 40.0, -40.0, 800.0, -800.0)
LABELS = {
    "bool": (False, True),
    "int": (0, 1, 2, 3, -1, 7, 10, 2**31 - 1, -(2**31)),
    "wide int": (0, 1, 2**31, 2**53 + 1, 2**63 - 1, -(2**63), 5, 6, 10**10),
    "float": (0.0, 1.0, 0.1, -2.5, 1e-7, 1e22, 3.0, 16777216.5, 1 / 3),
    "str": STRINGS,
}
SHAPES = ("additive", "list", "list with models", "graph", "sequence", "forest")


@st.composite
def programs(draw, shapes=SHAPES, classes=(2, 2, 2, 3, 4, 5, 6, 7, 8, 9)):
    shape = draw(st.sampled_from(shapes))
    count = 2 if shape == "sequence" else draw(st.sampled_from(classes))
    builder = _Builder(Random(draw(st.integers(0, 2**32))))
    labels = draw(st.sampled_from([kind for kind in LABELS if len(LABELS[kind]) >= count]))
    columns = draw(st.sampled_from((3, 1, 2, 4, 6, 0)))
    return builder.program(shape, columns, count, LABELS[labels], extras=draw(st.booleans()))


def hard_programs():
    """Programs that every run includes, whatever Hypothesis draws."""
    # The seeds are such that these reach every case in test_programs.py.
    outlines = [
        ("list", 3, 2, "int", 67),
        ("additive", 2, 2, "bool", 2),
        ("sequence", 2, 2, "int", 0),
        ("additive", 0, 2, "str", 91),
        ("list with models", 2, 3, "wide int", 0),
        ("graph", 3, 4, "float", 0),
        *(("forest", 3, 2 + seed % 2, "str", seed) for seed in range(8)),
        *(("additive", 2, count, "str", count) for count in range(5, 10)),
    ]
    return [
        _Builder(Random(seed)).program(shape, columns, count, LABELS[labels], extras=True)
        for shape, columns, count, labels, seed in outlines
    ]


def rows_for(program, count=70):
    """Rows on and beside the program's cuts and levels. The first has nothing but gaps."""
    random = Random(0)
    table = pa.table({"": [None] * count})
    for column in program.used_inputs:
        bins = [node for node in program.nodes if getattr(node, "column", None) == column.name]
        marks = [mark for node in bins for mark in _marks(node)]
        if column.kind == "string":
            cells, kind = (
                [
                    *marks,
                    *marks,
                    "",
                    None,
                    *column.missing[:2],
                    *dict(column.spellings),
                    *random.sample(STRINGS, 3),
                ],
                pa.string(),
            )
        else:
            beside = [math.nextafter(x, end) for x in marks for end in (-math.inf, math.inf)]
            extremes = [-math.inf, math.inf, sys.float_info.max, 0.0, -0.0, math.nan, None]
            cells, kind = [*marks, *beside, *extremes], pa.float64()
        chosen = [None, *random.choices(cells, k=count - 1)]
        table = table.append_column(column.name, pa.array(chosen, kind))
    return table.remove_column(0)


def _marks(node):
    if isinstance(node, Ramp):
        return (node.low, node.high, node.origin, node.run / 3, 5e-324, 1.5 * STEP * node.run)
    if isinstance(node, Cut):
        return (*node.edges, *node.specials)
    return [level for group in node.groups for level in group]


class _Builder:
    def __init__(self, random):
        self.random = random
        self.nodes = []
        self.sizes = {}
        self.magnitudes = {}
        # Scores from a few round weights tie, and land on 0 and on the link's limits.
        self.round_weights = random.random() < 0.5

    def program(self, shape, columns, count, labels, extras):
        random = self.random
        names = random.sample(NAMES, columns + 1)
        inputs = [Input(name, random.choice(("number", "number", "string"))) for name in names[1:]]
        bins = [self.bins(column) for column in inputs for _ in range(random.choice((1, 1, 2)))]
        inputs.insert(
            random.randint(0, columns), Input(names[0], random.choice(("other", "number")))
        )
        keys, further = [(key,) for key in bins], {}
        if shape.startswith("list"):
            rule = self.first_match(bins)
            further["rule"] = (rule, tuple(range(1, self.sizes[rule] + 1)))
            keys = [(rule,), *((rule, key) for key in bins[:2] if shape == "list with models")]
        elif shape == "graph":
            self.grow(random.randint(3, 14))
        elif shape == "forest":
            return self.forest(inputs, tuple(random.sample(labels, count)), extras)
        targets = []
        for name in random.sample(NAMES, random.randint(1, 4) if shape == "sequence" else 1):
            classes = tuple(random.sample(labels, count))
            targets.append(self.target(name, classes, keys, free=shape == "graph"))
            keys = [*keys, (targets[-1].decision,)]
        if shape == "sequence":
            targets = [SequencePosition(*astuple(target)) for target in targets]
        if extras:
            further |= self.extras()
        outputs = tuple(
            (LabelOutput if rest[1:] else ValueOutput)(name, *rest)
            for name, rest in further.items()
        )
        return Program.of(tuple(inputs), tuple(self.nodes), tuple(targets), outputs)

    def forest(self, inputs, classes, extras):
        """Trees and ramps, under any link, on columns that have other spellings."""
        random, leaves = self.random, (1, 2, 5, 31, 31, 256, 257, 600)
        trees = [self.tree(random.choice(leaves)) for _ in range(random.choice((1, 2, 6)))]
        numbers = [column.name for column in inputs if column.kind == "number"]
        ramps = [self.ramp(name) for name in numbers if random.random() < 0.5]
        is_amount = random.random() < 0.5
        scores = tuple(
            self.sum([*ramps, *(self.lookup((tree,)) for tree in trees)])
            for _ in range(1 if is_amount else len(classes))
        )
        mean = Mean(scores, random.choice((1.0, 3.0, 2.0**-10)))
        if is_amount:
            target = Regression("y", random.choice((mean, Exp(*scores), Logistic(*scores))))
        else:
            link = random.choice((mean, Softmax(scores)))
            target = Classification("y", classes, self.add(Rank, scores), link)
        further = self.extras().items() if extras else ()
        outputs = [(LabelOutput if rest[1:] else ValueOutput)(n, *rest) for n, rest in further]
        return with_spellings(Program.of(inputs, self.nodes, [target], outputs))

    def tree(self, leaves):
        random = self.random
        if not self.sizes:
            self.rank()
        keys, splits, sets, waiting = tuple(self.sizes), [], [], [leaves]
        while waiting:
            if (count := waiting.pop()) > 1:
                key, left = (
                    random.randrange(len(keys)),
                    random.choice((1, random.randrange(1, count))),
                )
                test = random.randrange(size := self.sizes[keys[key]])
                if random.random() < 0.2:
                    sets.append(tuple(code for code in range(1, size) if random.random() < 0.4))
                    test = -len(sets)
                splits.append((key, test, random.random() < 0.5, left))
                waiting += count - left, left
        return self.add(Tree, keys, *(list(zip(*splits, strict=True)) or [()] * 4), tuple(sets))

    def ramp(self, column):
        random = self.random
        run = random.choice((1.0, -3.0, 0.1, 1 + 2.0**-40, 1e300))
        origin = random.choice((0.0, 0.1, 1e-60))
        ends = origin - abs(run) * 7, origin + abs(run) * 900
        name = self.add(Ramp, column, *ends, origin, run, self.weight())
        self.magnitudes[name] = 1000
        return name

    def target(self, name, classes, keys, free):
        random, count = self.random, len(classes)
        scores = []
        for _ in range(1 if count == 2 else count):
            terms = self.some_values(3) if free else [self.lookup(key) for key in keys]
            scores.append(self.sum(terms))
        link = Logistic(scores[0], random.randint(0, 1)) if count == 2 else Softmax(tuple(scores))
        if free and random.random() < 0.3:
            decision = self.recode(self.some_keys(), count)
        elif count > 2:
            decision = self.add(Rank, link.scores)
        else:
            even_odds = STEP if link.positive else 0.0
            cut_off = even_odds if random.random() < 0.7 else self.weight()
            decision = self.add(Band, scores[0], (cut_off,))
            if not link.positive:
                decision = self.add(Recode, (decision,), (1, 0), 2)
        return Classification(name, classes, decision, link)

    def extras(self):
        """Points, reasons that may be blank, and any one code under labels of any type."""
        random = self.random
        extras = {"points": (self.sum(self.some_values(4)),)}
        values = tuple(self.some_values(random.choice((3, 12))))
        reasons = tuple(random.choices(("", "", *STRINGS), k=len(values)))
        for place in range(min(4, len(values))):
            extras[f"reason_{place + 1}"] = (self.add(Rank, values, place), reasons)
        code = random.choice(list(self.sizes))
        labels = random.choices(random.choice(list(LABELS.values())), k=self.sizes[code])
        return extras | {random.choice(NAMES): (code, tuple(labels))}

    def grow(self, count):
        """Add nodes of every kind, each over any of the earlier ones."""
        random = self.random
        steps = (
            lambda: self.lookup(self.some_keys()),
            lambda: self.recode(self.some_keys(), random.randint(1, 6)),
            lambda: self.sum(self.some_values(4)),
            lambda: self.first_match(list(self.sizes)),
            self.band,
            self.rank,
        )
        for _ in range(count):
            random.choice(steps)()

    def bins(self, column):
        random = self.random
        if column.kind == "string" or random.random() < 0.2:
            pool = STRINGS if column.kind == "string" else NUMBERS
            levels = random.sample(pool, random.choice((0, 1, 3, 6, len(pool))))
            groups = random.randint(min(1, len(levels)), len(levels))
            return self.add(
                Match, column.name, tuple(tuple(levels[i::groups]) for i in range(groups))
            )
        count = random.choice((0, 1, 1, 2, 3, 3, 5, 8, 17, 130))
        edges = {
            random.choice(NUMBERS) if count < 9 and random.random() < 0.6 else random.gauss(0, 100)
            for _ in range(count)
        }
        specials = random.sample(NUMBERS, random.choice((0, 0, 1, 3)))
        return self.add(Cut, column.name, tuple(sorted(edges)), tuple(specials))

    def first_match(self, keys):
        random = self.random
        count = random.choice((0, 1, 3, 5, 8, 70, 130))
        # The rules of a long list are narrow, or its end would never be reached.
        tests, share = ((3, 4), 0.3) if count > 8 else ((0, *(1, 2, 3) * 5), 0.5)

        def condition(key):
            return Condition(
                key, tuple(c for c in range(self.sizes[key]) if random.random() < share)
            )

        rules = (random.choices(keys, k=random.choice(tests)) if keys else () for _ in range(count))
        return self.add(FirstMatch, tuple(tuple(map(condition, rule)) for rule in rules))

    def band(self):
        edges = {self.weight() + self.random.choice((0.0, 0.1)) for _ in range(4)}
        kept = sorted(edges)[: self.random.randint(0, 4)]
        return self.add(Band, self.some_values(1)[0], tuple(kept))

    def rank(self):
        values = self.some_values(6)
        return self.add(Rank, tuple(values), self.random.randrange(len(values)))

    def recode(self, keys, size):
        table = self.random.choices(range(size), k=self.cells(keys))
        return self.add(Recode, keys, tuple(table), size)

    def lookup(self, keys):
        keys = keys if self.cells(keys) <= 1000 else keys[:1]
        table = tuple(self.weight() for _ in range(self.cells(keys)))
        name = self.add(Lookup, keys, table)
        self.magnitudes[name] = max(map(abs, table))
        return name

    def sum(self, terms):
        constant = self.random.choice((0.0, self.weight()))
        name = self.add(Sum, tuple(terms), constant)
        self.magnitudes[name] = abs(constant) + sum(self.magnitudes[term] for term in terms)
        return name

    def some_keys(self):
        if not self.sizes:
            self.rank()
        keys = tuple(self.random.choices(list(self.sizes), k=self.random.choice((1, 1, 2, 3))))
        return keys if self.cells(keys) <= 1000 else keys[:1]

    def some_values(self, most):
        """From 1 to `most` values, which may repeat, and are small enough to be added."""
        small = [name for name, magnitude in self.magnitudes.items() if magnitude < 2**16]
        recent = small[-8:] or [self.sum(())]
        return self.random.choices(recent, k=self.random.randint(1, most))

    def cells(self, keys):
        return math.prod(self.sizes[key] for key in keys)

    def weight(self):
        if self.round_weights:
            return self.random.choice(WEIGHTS)
        return self.random.randint(-(2**33), 2**33) * STEP

    def add(self, kind, *fields):
        # A node may be named like a column or an output, or in a way that XML cannot hold.
        taken = {node.name for node in self.nodes}
        name = self.random.choice((*NAMES, "", "\0"))
        node = kind(f"{kind.__name__} {len(self.nodes)}" if name in taken else name, *fields)
        self.nodes.append(node)
        if kind not in (Lookup, Sum, Ramp):
            self.sizes[node.name] = node.size
        return node.name
