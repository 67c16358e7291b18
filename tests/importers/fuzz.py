"""Damages the files of LightGBM, XGBoost and a converted model. Each must load or be refused.

A longer run, under a cap on memory and time: python -m tests.importers.fuzz 100000
"""

import random
import re
import resource
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa

from scorewright import convert
from scorewright.ir.model import Model
from scorewright_runtime.errors import ScorewrightError
from tests.conformance.checks import run_reference
from tests.samples import same_bits
from tests.support import ROOT

_TOKEN = re.compile(rb'-?\d[\d.]*(?:[eE][-+]?\d+)?|"[^"]*"|[A-Za-z_]+')
_ODD_TOKENS = [
    *b"0 1 -1 2 3 -2 255 65536 16777215 2147483647 -2147483648 99999999999999999999 0.5".split(),
    *b'1e308 -1e308 1e-320 1e39 inf nan NaN Infinity null true [] {} "" "0" "999999999"'.split(),
    b"",
]
_CELLS = {"number": [None, -9.0, 0.0, 0.5, 40.0, 3e4], "string": [None, *"ab", "rent", "car", ""]}


def fuzz(runs, seed):
    """How many files were valid and refused, by reader, and the most CPU seconds that one took."""
    chance, outcomes, slowest = random.Random(seed), Counter(), 0.0
    lightgbm, xgboost = (ROOT / "examples" / name for name in ("lightgbm.txt", "xgboost.json"))
    readers = [
        ("LightGBM", lightgbm.read_bytes(), convert),
        ("XGBoost", xgboost.read_bytes(), convert),
        ("model", convert(lightgbm).to_json(), Model.read),
    ]
    with TemporaryDirectory() as folder:
        path = Path(folder, "damaged")
        for run in range(runs):
            name, original, read = readers[run % len(readers)]
            path.write_bytes(_damaged(original, chance))
            start = time.process_time()
            outcomes[name, _outcome(read, path)] += 1
            slowest = max(slowest, time.process_time() - start)
    return outcomes, slowest


def _outcome(read, path):
    try:
        model = read(path)
    except ScorewrightError as error:
        message = str(error)
    else:
        program = Model.from_json(model.to_json()).program
        rows = pa.table({c.name: _CELLS.get(c.kind, _CELLS["number"]) for c in program.inputs})
        assert same_bits(model.score(rows), run_reference(program, rows))
        assert model.description.tables
        return "valid"
    assert path.name in message
    assert "\n" not in message
    return "refused"


def _damaged(contents, chance):
    if chance.random() < 0.2:
        start = chance.randrange(len(contents))
        end = start + chance.choice([0, 1, 3, 200, len(contents)])
        return contents[:start] + chance.randbytes(chance.randrange(3)) + contents[end:]
    for _ in range(chance.randint(1, 2)):
        tokens = list(_TOKEN.finditer(contents))
        # The settings are at the two ends, and the trees would crowd them out.
        at = chance.choice([chance.randrange(len(tokens)), chance.randrange(-40, 40)])
        new = chance.choice(
            [chance.choice(_ODD_TOKENS), chance.choice(tokens)[0], tokens[at - 1][0]]
        )
        contents = contents[: tokens[at].start()] + new + contents[tokens[at].end() :]
    return contents


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    resource.setrlimit(resource.RLIMIT_CPU, (1_800, 1_800))
    print(*fuzz(int(sys.argv[1]), seed=1))
