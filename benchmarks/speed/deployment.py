"""Source files beside m2cgen's and TL2cgen's, their compilers' times, and PMML's points form.

Times are CPU times. C scores distinct rows, one a call, so that no branch is learnt by heart.
"""

import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import lightgbm
import m2cgen
import numpy as np
import pandas as pd
import tl2cgen
import treelite

import scorewright
from benchmarks.data import numeric_table
from benchmarks.engines import Jpmml
from benchmarks.plain_scorecard import plain_scorecard
from benchmarks.results import Comparison, Results, against_goals, duration
from scorewright import Scorecard, to_code, to_pmml

SHAPES = ((100, 31), (500, 63))  # trees and leaves
COLUMNS, ROWS = 20, 5_000

_TIMER = """
#include <stdio.h>
#include <time.h>
static double rows[%(rows)d][%(columns)d];
int main(void) {
    volatile double sink; double best = 1e9;
    if (!fread(rows, sizeof rows, 1, stdin)) return 1;
    for (int turn = 0; turn < 9; turn++) {
        clock_t start = clock();
        for (int i = 0; i < %(rows)d; i++) { double *x = rows[i]; %(call)s }
        double taken = (double)(clock() - start) / CLOCKS_PER_SEC;
        if (taken < best) best = taken;
    }
    printf("%%g", best / %(rows)d);
}
"""
_TL2CGEN_CALL = f"""union Entry row[{COLUMNS}]; double out = 0;
    for (int j = 0; j < {COLUMNS}; j++) row[j].fvalue = x[j];
    predict(row, 0, &out); sink = out;"""


def results() -> Iterator[Results]:
    x, y = numeric_table(50_000, COLUMNS)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield against_goals("Source code: one row", _one_row(x, y, folder))
        yield Results("Source code: start-up", ("job", "time", "goal"), _start_up(x, y, folder))
        yield against_goals("The points form: one row", _points(x, y))


def _boosted(x, y, trees: int, leaves: int):
    return lightgbm.LGBMClassifier(n_estimators=trees, num_leaves=leaves, verbose=-1).fit(x, y)


def _one_row(x, y, folder: Path) -> Iterator[Comparison]:
    rows = numeric_table(ROWS, COLUMNS, seed=1)[0]
    sys.setrecursionlimit(10_000)  # for m2cgen
    for trees, leaves in SHAPES:
        source, shape = _boosted(x, y, trees, leaves), f"{trees} trees of {leaves} leaves"
        model = scorewright.convert(source)
        names = model.program.input_names
        cells = ", ".join(f"x[{names.index(c.name)}]" for c in model.program.used_inputs)
        call = f"model_inputs row = {{{cells}}}; model_outputs out; model_score(&row, &out);"
        ours = _in_c(to_code(model, "c"), f"{call} sink = out.probability_1;", rows, folder)
        call = "double out[2]; score(x, out); sink = out[1];"
        theirs = _in_c(m2cgen.export_to_c(source), call, rows, folder)
        yield Comparison(f"C, {shape}", "m2cgen", ours, theirs, 2)
        tl2cgen.generate_c_code(treelite.frontend.from_lightgbm(source.booster_), folder, {})
        theirs = _in_c((folder / "main.c").read_text(), _TL2CGEN_CALL, rows, folder)
        yield Comparison(f"C, {shape}", "TL2cgen", ours, theirs, 2)
        lists = rows[:1000].tolist()
        ours = _in_python(to_code(model), [dict(zip(names, row, strict=True)) for row in lists])
        theirs = _in_python(m2cgen.export_to_python(source), lists)
        yield Comparison(f"Python, {shape}", "m2cgen", ours, theirs, 2)


def _in_c(code: str, call: str, rows: np.ndarray, folder: Path) -> float:
    (folder / "timed.c").write_text(
        code + _TIMER % {"rows": ROWS, "columns": COLUMNS, "call": call}
    )
    subprocess.run(["gcc", "-O2", "timed.c", "-o", "timed", "-lm"], cwd=folder, check=True)
    return float(subprocess.check_output(folder / "timed", input=rows.tobytes()))


def _in_python(code: str, rows: list) -> float:
    module: dict = {}
    exec(code, module)
    return _least_time(lambda: list(map(module["score"], rows))) / len(rows)


def _least_time(job: Callable[[], object], turns: int = 7) -> float:
    def timed() -> float:
        start = time.thread_time()
        job()
        return time.thread_time() - start

    return min(timed() for _ in range(turns))


def _start_up(x, y, folder: Path) -> Iterator[tuple[str, str, str]]:
    def process_time(*command: str) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])

    (folder / "card.py").write_text(to_code(Scorecard(reasons=4).fit(x, y)))
    taken = min(process_time(sys.executable, "-S", "card.py") for _ in range(5))
    yield "Python starts, and self-tests a scorecard", duration(taken), "50 ms"
    model = scorewright.convert(_boosted(x, y, 1000, 63))
    for language, file, command in (
        ("python", "model.py", [sys.executable]),
        ("javascript", "model.mjs", ["node"]),
        ("java", "Model.java", ["java"]),
        ("c", "model.c", ["gcc", "-O2", "-c"]),
        ("c", "model.c", ["clang", "-O2", "-c"]),
    ):
        (folder / file).write_text(to_code(model, language))
        job = f"{Path(command[0]).name} compiles 1,000 trees of 63 leaves"
        yield job, duration(process_time(*command, file)), "60 s"


def _points(x, y) -> Iterator[Comparison]:
    cards = {reasons: Scorecard(reasons=reasons).fit(x, y).model_ for reasons in (0, 4)}
    frame = pd.DataFrame(x[:ROWS], columns=cards[0].program.input_names)
    plain = Jpmml(plain_scorecard(cards[0]), frame).job(frame)
    for reasons, model in cards.items():
        jobs = Jpmml(to_pmml(model, form="points"), frame).job(frame), plain
        turns = [[_least_time(job, 1) / ROWS for job in jobs] for _ in range(12)]
        ours, theirs = map(min, zip(*turns, strict=True))
        job, goal = f"JPMML, {reasons} reasons", None if reasons else 1
        yield Comparison(job, "a plain Scorecard without reasons", ours, theirs, goal)
