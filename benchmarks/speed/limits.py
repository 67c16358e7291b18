"""Scoring against what bounds it: memory, a second core, a compiler, start-up and file formats."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

from benchmarks import engines, peers
from benchmarks.data import numeric_table
from benchmarks.plain_scorecard import plain_scorecard
from benchmarks.results import Comparison, Results, against_goals, compare, in_turns
from benchmarks.timing import command_cost, cost, process_cost
from scorewright import AdjustedProbability, to_pmml
from scorewright.verifier.engines import JPMML
from scorewright_runtime import Model

SAMPLE = Path(__file__).resolve().parents[2] / "examples" / "loans.csv"
POLARS_SCRIPT = (
    "import sys, polars as pl; x = pl.read_csv(sys.argv[1])[:, :4];"
    "x.select(pl.nth(0) > 0, pl.nth(1, 2, 3) / 7).write_csv(sys.argv[2])"
)


def results() -> Iterator[Results]:
    with TemporaryDirectory() as folder:
        yield against_goals("Limits of scoring", comparisons(Path(folder)))


def comparisons(folder: Path) -> Iterator[Comparison]:
    x, y = numeric_table(100_000)
    fine, coarse = (AdjustedProbability(max_bins=bins).fit(x, y) for bins in (32, 8))
    model, (rows, labels) = fine.model_, numeric_table(1_000_000, seed=1)
    job, on_one = "score 1,000,000 rows", partial(model.score, rows, threads=1)
    yield compare(f"{job} on two threads", "one thread", partial(on_one, threads=2), on_one, 1.7)
    coarsely = partial(coarse.model_.score, rows, threads=1)
    yield compare(f"{job} in 8 bins, on one thread", "reading them", coarsely, rows.max, 1 / 8)
    if engines.LLEAVES_PYTHON:
        test = rows[:100_000], labels[:100_000]
        stumps = peers.stumps_as_good_as(fine.predict_proba(test[0]), (x, y), test).fit(x, y)
        ours = partial(cost, partial(model.score, rows))
        theirs = partial(engines.lleaves_cost, [stumps.booster_], [rows], folder)
        yield in_turns(job, f"lleaves of {stumps.n_estimators} stumps", ours, theirs, 2)
    frame = pd.DataFrame(x, columns=model.program.input_names)
    yield from on_the_command_line(model, frame, y, folder)
    if not JPMML.why_unavailable():
        documents = to_pmml(model), plain_scorecard(model)
        jobs = (engines.Jpmml(document, frame).job(frame[:20_000]) for document in documents)
        yield compare("score 20,000 rows in JPMML", "a points-only Scorecard", *jobs, 1 / 1.5)


def on_the_command_line(
    model: Model, frame: pd.DataFrame, y: np.ndarray, folder: Path
) -> Iterator[Comparison]:
    saved, data, out = (folder / name for name in ("model.json", "rows.csv", "scores.csv"))
    model.save(saved)
    score = partial(command_cost, "score", saved, data, "--out", out, runs=2)
    frame[:1_000].to_csv(data, index=False)
    script = partial(engines.script_cost, peers.binned(model, frame).fit(frame, y), data, out, 2)
    yield in_turns("command line: score 1,000 rows", "pipeline script", score, script, 1.5)

    pl.DataFrame(numeric_table(5_000_000)[0].round(4), list(frame)).write_csv(data)
    copying = partial(process_cost, sys.executable, "-c", POLARS_SCRIPT, data, out, runs=2)
    job = "command line: CSV to CSV, 5,000,000 rows"
    yield in_turns(job, "polars alone", score, copying, 1 / 1.5)

    command = "env", f"NUMBA_CACHE_DIR={folder / 'cache'}", sys.executable, "-m", "scorewright"
    build = partial(process_cost, *command, "build", SAMPLE, "--target=outcome", "--out", folder)
    job = "command line: the first build of the sample"
    yield Comparison(job, "a later one", build().seconds, build().seconds, 1 / 5)
