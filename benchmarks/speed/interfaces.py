"""Every method through every interface, on four shapes of table, beside its fastest peer."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import polars as pl

from benchmarks import engines, peers
from benchmarks.data import customers
from benchmarks.plain_scorecard import plain_scorecard
from benchmarks.results import Results
from benchmarks.speed.lineup import Lineup, Peer, Sample, TreePeer
from benchmarks.timing import Cost, Job, command_cost, cost
from scorewright import to_pmml, to_sql
from scorewright.methods import ESTIMATOR_NAMES, estimator_class
from scorewright.trainers.additive import AdditiveClassifier
from scorewright.verifier.engines import JPMML

SHAPES = {  # the columns, and how many of them hold strings
    "Narrow, numbers": (20, 0),
    "Narrow, mostly strings": (20, 16),
    "Wide, numbers": (500, 0),
    "Wide, mostly strings": (500, 400),
}
ROWS = (1, 1_000, 1_000_000)
FITTED_ROWS = 20_000
MAX_CELLS = int(float(os.environ.get("MAX_CELLS", 5e6)))  # a wide table gets fewer rows
_SHARE_FOR_JPMML = 1 / 50  # of those cells: it is that much slower, and works row by row


class Race(NamedTuple):
    """What a job costs us, and each peer."""

    ours: Cost
    theirs: Mapping[str, Cost]

    def cells(self) -> tuple:
        """Our cost; then the fastest peer, its cost and its time over ours, if there is a peer."""
        if not self.theirs:
            return *_rounded(self.ours), None, None, None, None
        name, fastest = min(self.theirs.items(), key=lambda peer: peer[1])
        ratio = round(fastest.seconds / self.ours.seconds, 3)
        return *_rounded(self.ours), name, *_rounded(fastest), ratio


def results() -> Iterator[Results]:
    header = ("table", "job", "rows", "method", "seconds", "megabytes")
    header += ("peer", "peer_seconds", "peer_megabytes", "ratio")
    with TemporaryDirectory() as folder:
        found = ((t, *line) for t, shape in SHAPES.items() for line in lines(*shape, Path(folder)))
        yield Results("Every method through every interface", header, found)


def lines(columns: int, strings: int, folder: Path) -> Iterator[tuple]:
    @cache
    def sample(rows: int, seed: int = 2) -> Sample:
        return Sample(*customers(rows, columns, strings, seed))

    fitted_rows = FITTED_ROWS if columns < 100 else FITTED_ROWS // 2
    races = Races(Lineup(sample(fitted_rows, seed=0), sample(fitted_rows, seed=1)), folder)
    sizes = [min(rows, MAX_CELLS // columns) for rows in ROWS]
    jobs = {
        "fit": (races.fit, sizes[1:]),
        "estimator": (races.estimator, sizes),
        "runtime": (races.runtime, sizes),
        "score_row": (races.score_row, sizes[:1]),
        "command line": (races.command_line, sizes),
        "onnxruntime": (races.onnxruntime, sizes),
        "DuckDB": (races.duckdb, sizes),
    }
    if not JPMML.why_unavailable():
        most = max(round(sizes[-1] * _SHARE_FOR_JPMML), ROWS[1])
        jobs["JPMML"] = races.jpmml, sorted({min(rows, most) for rows in sizes})
    for job, (race, own_sizes) in jobs.items():
        for rows, method in product(own_sizes, ESTIMATOR_NAMES):
            yield job, rows, method, *race(method, sample(rows)).cells()


class Races:
    """A race for each interface. What several races share is made, or timed, only once."""

    def __init__(self, lineup: Lineup, folder: Path) -> None:
        self._lineup, self._folder = lineup, folder
        self._known: dict[tuple, object] = {}

    def fit(self, method: str, sample: Sample) -> Race:
        estimator, given = estimator_class(method)(), (sample.table, sample.outcome(method))
        ours = cost(partial(estimator.fit, *given))
        rivals = self._lineup.peers_at_fitting(estimator, sample)
        return Race(
            ours, self._in_turn(rivals, ("fit", sample), lambda p: partial(p.refit, *given))
        )

    def estimator(self, method: str, sample: Sample) -> Race:
        ours = partial(self._lineup.ours[method].predict_proba, sample.table)
        return Race(cost(ours), self._in_python(method, sample))

    def runtime(self, method: str, sample: Sample) -> Race:
        ours = partial(self._lineup.ours[method].model_.score, sample.table)
        return Race(cost(ours), self._in_python(method, sample))

    def score_row(self, method: str, sample: Sample) -> Race:
        row = sample.frame.iloc[0].to_dict()
        ours = partial(self._lineup.ours[method].model_.score_row, row)
        return Race(cost(ours), self._in_python(method, sample, row))

    def command_line(self, method: str, sample: Sample) -> Race:
        rows = len(sample.frame)
        data, saved, out = (self._folder / name for name in (f"{rows}.csv", "m.json", "out.csv"))
        self._once(("csv", sample), lambda: pl.from_pandas(sample.frame).write_csv(data))
        self._lineup.ours[method].model_.save(saved)
        runs = 1 if rows > 1_000 else 2
        theirs = {
            f"{peer.name} script": self._once(
                ("script", peer, sample),
                partial(engines.script_cost, peer.pipeline, data, out, runs),
            )
            for peer in self._lineup.peers[method]
            if peer.pipeline
        }
        return Race(command_cost("score", saved, data, "--out", out, runs=runs), theirs)

    def onnxruntime(self, method: str, sample: Sample) -> Race:
        def of_peer(peer: Peer) -> Job | None:
            return peer.pipeline and engines.PeerGraph(peer.pipeline, sample.table).job(
                sample.table
            )

        model = self._lineup.ours[method].model_
        graphs = (engines.OwnGraph(model, layout) for layout in ("columns", "matrix"))
        ours = min(cost(graph.job(sample.table)) for graph in graphs)
        return Race(
            ours, self._in_turn(self._lineup.peers[method], ("onnxruntime", sample), of_peer)
        )

    def duckdb(self, method: str, sample: Sample) -> Race:
        query = self._once(("sql", method), partial(to_sql, self._lineup.ours[method]))
        return Race(cost(engines.duckdb_job(query, sample.frame)), {})

    def jpmml(self, method: str, sample: Sample) -> Race:
        def of_document(write: Callable[..., str]) -> Cost:
            load = partial(engines.Jpmml, write(estimator.model_), self._lineup.training.frame)
            return cost(self._once((write, method), load).job(sample.frame))

        estimator = self._lineup.ours[method]
        is_additive = isinstance(estimator, AdditiveClassifier)
        theirs = {"points only": of_document(plain_scorecard)} if is_additive else {}
        return Race(of_document(to_pmml), theirs)

    def _in_python(self, method: str, sample: Sample, row: dict | None = None) -> dict[str, Cost]:
        rivals, key = self._lineup.peers[method], (sample, row is None)
        theirs = self._in_turn(rivals, key, lambda peer: peer.scoring(sample.table, row))
        for peer in rivals if engines.LLEAVES_PYTHON else ():
            if isinstance(peer, TreePeer) and (boosters := peers.boosters_of(peer.fitted)):
                coding = peer.coding(sample.table, row)
                compiled = partial(engines.lleaves_cost, boosters, [coding()], self._folder)
                parts = (
                    self._once(("coding", peer, *key), partial(cost, coding)),
                    self._once(("lleaves", peer, sample), compiled),
                )
                theirs[f"lleaves of {peer.name}"] = Cost(*map(sum, zip(*parts, strict=True)))
        return theirs

    def _in_turn(self, rivals: Sequence[Peer], key: tuple, job_of: Callable) -> dict[str, Cost]:
        """Each peer's cost. One that falls well behind an earlier one is given up."""
        costs: dict[str, Cost] = {}
        for peer in rivals:
            if (*key, peer) not in self._known and (job := job_of(peer)):
                patience = 1 + 1.2 * min(costs.values()).seconds if costs else 0
                # onnxruntime crashes if it is interrupted while it copies strings.
                if spent := cost(job, patience, interrupt="onnxruntime" not in key):
                    self._known[*key, peer] = spent
            if (*key, peer) in self._known:
                costs[peer.name] = self._known[*key, peer]
        return costs

    def _once(self, key: tuple, make: Callable):
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]


def _rounded(spent: Cost) -> tuple[float, int]:
    return float(f"{spent.seconds:.3g}"), round(spent.megabytes)
