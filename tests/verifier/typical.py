"""Seeded programs of the shapes that the trainers make, at any size."""

import numpy as np
from msgspec.structs import astuple

from scorewright.backends.onnx import export_onnx
from scorewright_runtime.ir.arithmetic import on_grid
from scorewright_runtime.ir.links import Logistic, Softmax
from scorewright_runtime.ir.nodes import (
    Band,
    Condition,
    Cut,
    FirstMatch,
    Lookup,
    Match,
    Rank,
    Recode,
    Sum,
)
from scorewright_runtime.ir.program import (
    Classification,
    Input,
    LabelOutput,
    Program,
    SequencePosition,
)


class Draft:
    """A program in the making, which starts with one node of bins for each column."""

    def __init__(self, numbers, strings=0, bins=8, spread=0.4, seed=0):
        self.random, self.spread = np.random.default_rng(seed), spread
        self.inputs, self.nodes = [], {}
        for number in range(numbers):
            edges = self.random.choice(np.arange(-2000, 2000), bins - 1, replace=False) / 1000
            self.inputs.append(Input(f"x{number}", "number"))
            self.add(Cut, f"x{number}", tuple(sorted(edges.tolist())))
        for number in range(strings):
            groups = tuple((f"s{number} level {level}",) for level in range(bins))
            self.inputs.append(Input(f"s{number}", "string"))
            self.add(Match, f"s{number}", groups)
        self.bins = list(self.nodes)

    def add(self, kind, *fields):
        name = f"n{len(self.nodes)}"
        self.nodes[name] = kind(name, *fields)
        return name

    def cells(self, keys):
        return int(np.prod([self.nodes[key].size for key in keys]))

    def lookup(self, *keys):
        weights = on_grid(self.random.normal(0, self.spread, self.cells(keys)))
        return self.add(Lookup, keys, tuple(weights.tolist()))

    def recode(self, keys, size):
        table = self.random.integers(size, size=self.cells(keys))
        return self.add(Recode, tuple(keys), tuple(table.tolist()), size)

    def total(self, keys):
        return self.add(Sum, tuple(map(self.lookup, keys)), 0.25)

    def target(self, scores, name="y"):
        many = len(scores) > 1
        decision = self.add(Rank, tuple(scores)) if many else self.add(Band, scores[0], (0.0,))
        link = Softmax(tuple(scores)) if scores[1:] else Logistic(scores[0])
        return Classification(name, tuple(range(link.size)), decision, link)

    def program(self, *targets, extras=()):
        nodes = tuple(self.nodes.values())
        if targets[1:]:
            targets = [SequencePosition(*astuple(target)) for target in targets]
        return Program.of(self.inputs, nodes, targets, extras)


def additive(numbers=20, classes=2, **options):
    draft = Draft(numbers, **options)
    scores = [draft.total(draft.bins) for _ in range(1 if classes == 2 else classes)]
    return draft.program(draft.target(scores))


def resampling(numbers=20, bags=10, **options):
    draft = Draft(numbers, **options)
    votes = []
    for _ in range(bags):
        layer = [draft.recode([key], 5) for key in draft.random.permutation(draft.bins).tolist()]
        for arity in (3, 2, 2, 2):
            if len(layer) > 2:
                layer = [draft.recode(layer[i : i + arity], 5) for i in range(0, len(layer), arity)]
        votes.append(draft.lookup(*layer))
    return draft.program(draft.target([draft.add(Sum, tuple(votes))]))


def decision_list(numbers=20, rules=20, segment_models=False, **options):
    draft = Draft(numbers, **options)

    def condition(key):
        size = draft.nodes[key].size
        split = int(draft.random.integers(2, size))
        side = range(1, split) if draft.random.random() < 0.5 else range(split, size)
        return Condition(key, (0, *side) if draft.random.random() < 0.5 else tuple(side))

    keys = (draft.random.choice(draft.bins, 3, replace=False).tolist() for _ in range(rules))
    rule = draft.add(FirstMatch, tuple(tuple(map(condition, three)) for three in keys))
    extras = (LabelOutput("rule", rule, tuple(range(1, rules + 2))),)
    if segment_models:
        score = draft.add(Sum, tuple(draft.lookup(rule, key) for key in draft.bins))
        return draft.program(draft.target([score]), extras=extras)
    target = Classification("y", (0, 1), draft.recode([rule], 2), Logistic(draft.lookup(rule)))
    return draft.program(target, extras=extras)


def sequence(numbers=20, positions=10, **options):
    draft = Draft(numbers, **options)
    targets = []
    for position in range(positions):
        score = draft.total([*draft.bins, *(target.decision for target in targets)])
        targets.append(draft.target([score], f"y{position}"))
    return draft.program(*targets)


TYPICAL = {
    "additive": lambda: additive(5, strings=2, bins=32),
    "many classes": lambda: additive(4, strings=1, classes=5, spread=12),
    "resampling": lambda: resampling(9, bags=2, bins=5),
    "decision list": lambda: decision_list(8, strings=1),
    "segment models": lambda: decision_list(5, rules=4, segment_models=True, bins=4),
    "sequence": lambda: sequence(4, positions=3, spread=8, bins=5),
}
FORMS = {"columns": {}, "matrix": {"inputs": "matrix"}, "float32": {"float32": True}}


def write_onnx(model, path, **options):
    path.write_bytes(export_onnx(model, **options).SerializeToString())
    return path


def graphs_of(exported):
    """The file's graph, and the body of its loop."""
    loops = [node for node in exported.graph.node if node.op_type == "Loop"]
    return [exported.graph, *(loop.attribute[0].g for loop in loops)]


def nodes_of(exported):
    return [node for graph in graphs_of(exported) for node in graph.node]
