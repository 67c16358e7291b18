"""Scoring against what bounds it: memory, a second core, a compiler, start-up and file formats."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from lightgbm import LGBMClassifier
from lxml.builder import E
from lxml.etree import tostring
from sklearn.metrics import log_loss

from benchmarks.additive import binned_regression
from benchmarks.data import numeric_table
from benchmarks.interfaces import PEER_SCRIPT
from benchmarks.scale import run, scorewright
from benchmarks.timing import THREADS, Comparison, compare, seconds
from scorewright import AdjustedProbability, to_pmml
from scorewright.verifier.engines import JPMML
from scorewright_runtime import Model
from scorewright_runtime.nodes import Cut, Lookup

SAMPLE = Path(__file__).resolve().parents[1] / "examples" / "loans.csv"
LLEAVES_SCRIPT = """
import sys, timeit, lleaves, numpy as np
model, x = lleaves.Model(model_file=sys.argv[1]), np.load(sys.argv[2])
model.compile()
print(min(timeit.repeat(lambda: model.predict(x, n_jobs=int(sys.argv[3])), number=1, repeat=5)))
"""
POLARS_SCRIPT = (
    "import sys, polars as pl; x = pl.read_csv(sys.argv[1])[:, :4];"
    "x.select(pl.nth(0) > 0, pl.nth(1, 2, 3) / 7).write_csv(sys.argv[2])"
)


def comparisons() -> Iterator[Comparison]:
    x, y = numeric_table(100_000)
    model, coarse = (AdjustedProbability(max_bins=bins).fit(x, y).model_ for bins in (32, 8))
    rows, labels = numeric_table(1_000_000, seed=1)
    on_one = partial(model.score, rows, threads=1)
    job = "score 1,000,000 rows by 20"
    yield compare(f"{job}, two threads", "one thread", partial(on_one, threads=2), on_one, 1.7)
    coarsely = partial(coarse.score, rows, threads=1)
    yield compare(f"{job} in 8 bins, one thread", "reading them", coarsely, rows.max, 1 / 8)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # lleaves needs an older llvmlite than numba does, and so an environment of its own.
        if python := os.environ.get("LLEAVES_PYTHON"):
            stumps = _stumps_as_good_as(model, x, y, rows[:100_000], labels[:100_000])
            stumps.booster_.save_model(folder / "stumps.txt")
            np.save(folder / "rows.npy", rows)
            command = [python, "-c", LLEAVES_SCRIPT, "stumps.txt", "rows.npy", str(THREADS)]
            theirs = float(subprocess.check_output(command, cwd=folder))
            peer = f"lleaves, {stumps.n_estimators} stumps"
            yield Comparison(job, peer, seconds(partial(model.score, rows)), theirs, 2)
        yield from on_the_command_line(model, x, y, folder)
    if not JPMML.why_unavailable():
        yield in_jpmml(model, rows[:20_000])


def _stumps_as_good_as(model: Model, x, y, new_x, new_y) -> LGBMClassifier:
    """The fewest stumps whose held-out log loss is within 0.5% of the model's."""
    ours = log_loss(new_y, model.score(new_x)["probability_1"])
    for count in range(50, 1_001, 50):
        stumps = LGBMClassifier(num_leaves=2, n_estimators=count, learning_rate=0.7, verbose=-1)
        if log_loss(new_y, stumps.fit(x, y).predict_proba(new_x)) <= 1.005 * ours:
            break
    return stumps


def on_the_command_line(model: Model, x, y, folder: Path) -> Iterator[Comparison]:
    saved, peer, data, out = (folder / name for name in ("m.json", "m.pickle", "x.csv", "y.csv"))
    names = [column.name for column in model.program.inputs]
    frame = pl.DataFrame(x, names).to_pandas()
    model.save(saved)
    peer.write_bytes(pickle.dumps(binned_regression(model, frame).fit(frame, y)))
    ours = partial(scorewright, "score", saved, data, "--out", out)
    frame[:1_000].to_csv(data, index=False)
    script = partial(run, sys.executable, "-c", PEER_SCRIPT, peer, data, out)
    yield compare("command line: score 1,000 rows", "pipeline script", ours, script, 1.5)
    pl.DataFrame(numeric_table(5_000_000)[0].round(4), names).write_csv(data)
    copy = partial(run, sys.executable, "-c", POLARS_SCRIPT, data, out)
    yield compare("command line: CSV to CSV, 5,000,000 rows", "polars alone", ours, copy, 1 / 1.5)

    cache = f"NUMBA_CACHE_DIR={folder / 'cache'}"
    build = ("env", cache, sys.executable, "-m", "scorewright", "build", SAMPLE, "--target=outcome")
    first, warm = (run(*build, "--out", folder / "out")[0] for _ in range(2))
    yield Comparison(
        "command line: the first build of the sample", "a later one", first, warm, 1 / 5
    )


def in_jpmml(model: Model, x: np.ndarray) -> Comparison:
    from jpmml_evaluator import PythonEvaluatorUtil, make_evaluator

    def job(document: bytes):
        evaluator = make_evaluator(document)
        backend, names = evaluator.backend, [column.name for column in model.program.inputs]
        rows = backend.dumps({"columns": names, "data": x.T.tolist()})
        call = (PythonEvaluatorUtil.JAVA_CLASS_NAME, "evaluateAll", evaluator.javaEvaluator, rows)
        evaluate = partial(backend.staticInvoke, *call, None, 1)
        for _ in range(5):  # lets the JVM compile it
            evaluate()
        return evaluate

    jobs = job(to_pmml(model).encode()), job(_plain_scorecard(model))
    return compare(f"JPMML: {len(x):,} rows by 20", "a points-only Scorecard", *jobs, 1 / 1.5)


def _plain_scorecard(model: Model) -> bytes:
    nodes, names = model.program.nodes, [column.name for column in model.program.inputs]
    tables = {node.keys[0]: node.table for node in nodes if isinstance(node, Lookup)}

    def characteristic(cut: Cut):
        tests = [E.SimplePredicate(field=cut.column, operator="isMissing")]
        tests += [
            E.SimplePredicate(field=cut.column, operator="lessThan", value=str(e))
            for e in cut.edges
        ]
        entries = zip([*tests, E("True")], tables[cut.name], strict=True)
        return E.Characteristic(*(E.Attribute(test, partialScore=str(w)) for test, w in entries))

    fields = (
        E.DataField(name=name, optype="continuous", dataType="double") for name in [*names, "y"]
    )
    card = E.Scorecard(
        E.MiningSchema(
            E.MiningField(name="y", usageType="target"), *(E.MiningField(name=n) for n in names)
        ),
        E.Characteristics(*(characteristic(node) for node in nodes if isinstance(node, Cut))),
        functionName="regression",
        useReasonCodes="false",
    )
    version = {"xmlns": "http://www.dmg.org/PMML-4_4", "version": "4.4"}
    return tostring(E.PMML(E.Header(), E.DataDictionary(*fields), card, **version))
