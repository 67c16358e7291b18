"""Mutates a model file at random. Whatever still loads must score as the reference does.

A longer run: python -m tests.runtime.fuzz 100000
"""

import json
import random
import resource
import sys
from collections import Counter

import pyarrow as pa

from scorewright.ir.description import Counts
from scorewright.ir.model import Description
from scorewright_runtime import Model, ModelError
from scorewright_runtime.ir.links import Logistic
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
    ValueOutput,
)
from tests.conformance.checks import run_reference
from tests.samples import same_bits

_CUT = Cut("cut", "n", (0.0, 1.5), (-9.0,))
SEED_MODEL = Model(
    Program.of(
        (Input("n", "number"), Input("s", "string"), Input("c", "number"), Input("d", "other")),
        (
            _CUT,
            Match("match", "s", (("a",), ("b", "c"))),
            Match("coded", "c", ((1.0,),)),
            Recode("joint", ("match", "coded"), (0, 1, 2) * 4, 3),
            FirstMatch("rule", ((Condition("cut", (1, 2)), Condition("joint", (0, 2))),)),
            Lookup("weight", ("cut",), (0.0, -1.5, 0.25, 2.0, 3.0)),
            Lookup("other", ("rule", "joint"), (0.5, -0.5, 1.0, 0.0, 2.0, -3.0)),
            Sum("score", ("weight", "other"), 0.125),
            Rank("top", ("weight", "other"), 1),
            Band("decision", "score", (0.5,)),
        ),
        (Classification("y", ("no", "yes"), "decision", Logistic("score")),),
        (LabelOutput("least", "top", (1, 2)), ValueOutput("part", "weight")),
    ),
    Description(
        "by hand",
        counts=(Counts((_CUT.name,), ((1, 2.5, 0, 1, 1),) * 2),),
    ),
)
_CELLS = {"number": [None, -9.0, 0.0, 1.0, 2.0, float("inf")], "string": [None, *"abcz", ""]}
_ODD_VALUES = [
    0,
    1,
    -1,
    2,
    3,
    65_536,
    2**63,
    -(2**70),
    0.5,
    -0.0,
    1e308,
    "",
    "\0",
    None,
    True,
    [],
    {},
]


def fuzz(runs, seed):
    chance, outcomes, original = random.Random(seed), Counter(), SEED_MODEL.to_json()
    for _ in range(runs):
        mutate = _with_other_bytes if chance.random() < 0.25 else _with_other_parts
        try:
            model = Model.from_json(mutate(original, chance))
        except ModelError:
            outcomes["refused"] += 1
            continue
        rows = pa.table(
            {c.name: _CELLS.get(c.kind, _CELLS["number"]) for c in model.program.inputs}
        )
        assert same_bits(model.score(rows), run_reference(model.program, rows))
        outcomes["valid"] += 1
    return outcomes


def _with_other_bytes(contents, chance):
    start = chance.randrange(len(contents))
    return (
        contents[:start]
        + chance.randbytes(chance.randrange(3))
        + contents[start + chance.randrange(4) :]
    )


def _with_other_parts(contents, chance):
    tree = json.loads(contents)
    for _ in range(chance.randint(1, 2)):
        places = list(_places(tree))
        (parent, key), (donor, donor_key) = chance.choice(places), chance.choice(places)
        alike = [p[k] for p, k in places if type(p[k]) is type(parent[key])]
        kind = chance.random()
        if kind < 0.15:
            del parent[key]
        elif kind < 0.25 and isinstance(parent, list):
            parent.append(json.loads(json.dumps(parent[key])))
        else:
            choices = alike if kind < 0.7 else [donor[donor_key], *_ODD_VALUES]
            parent[key] = json.loads(json.dumps(chance.choice(choices)))
    return json.dumps(tree).encode()


def _places(tree):
    if isinstance(tree, dict | list):
        for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from _places(tree[key])


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    resource.setrlimit(resource.RLIMIT_CPU, (600, 600))
    print(dict(fuzz(int(sys.argv[1]), seed=1)))
