"""AdaBoostSeq against chains of boosted stumps, and the published experiment on its weight."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import KFold
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier

import scorewright
from benchmarks.data import numeric_table, public_index, public_table
from benchmarks.timing import THREADS, Comparison, compare, onnx_session, seconds
from scorewright import AdaBoostSeq
from scorewright.trainers.sequence.estimator import XI_GRID
from scorewright_runtime.description import Table

PUBLISHED_ROWS = 4_019
PUBLISHED_ERRORS = {1.0: 0.1011, 0.6: 0.0762}
ROUNDS = 50  # scikit-learn's default
SCORED_ROWS = 20_000

Sequences = tuple[np.ndarray, np.ndarray]
published = partial(AdaBoostSeq, stumps="discrete", rounds=ROUNDS, min_gain=0)


def repayments(rows: int, positions: int = 10, seed: int = 0, columns: int = 20) -> Sequences:
    """Accounts whose habit of paying persists, and whose reasons to pay drift month by month."""
    x, _ = numeric_table(rows, columns, seed)
    random = np.random.default_rng([seed, 1])
    effects = np.where(np.arange(columns) % 3 == 2, np.cos(x), np.tanh(x))
    effects = (effects - effects.mean(axis=0)) / effects.std(axis=0)
    weights, habit = 0.8 * (-0.8) ** np.arange(columns), 0.7 * random.normal(size=rows)
    paid = [np.zeros(rows)]
    for _ in range(positions):
        score = effects @ weights + 0.3 * x[:, 0] * x[:, 1] + habit + 2 * paid[-1] - 1.8
        paid.append(random.logistic(size=rows) < score)
        weights = weights + 0.08 * random.normal(size=columns)
    return x, np.array(paid[1:], dtype=np.int64).T


def comparisons() -> Iterator[Comparison]:
    """Ten positions of 20 columns. Every side runs the same number of rounds, but the defaults."""
    for rows in (PUBLISHED_ROWS, 100_000):
        yield from fitting(*repayments(rows))
    yield from scoring(*repayments(PUBLISHED_ROWS), repayments(SCORED_ROWS, seed=1)[0])


def fitting(x: np.ndarray, y: np.ndarray) -> Iterator[Comparison]:
    stumps = LGBMClassifier(num_leaves=2, n_estimators=ROUNDS, n_jobs=THREADS, verbose=-1)
    peers = [("LightGBM chain of stumps", stumps, 2)]
    if len(x) == PUBLISHED_ROWS:  # it would take minutes on more
        peers.append(
            ("scikit-learn chain of AdaBoost", AdaBoostClassifier(n_estimators=ROUNDS), 30)
        )
    ours = {
        f"{ROUNDS} discrete stumps": published(),
        f"{ROUNDS} real stumps": AdaBoostSeq(rounds=ROUNDS, min_gain=0),
    }
    times = {name: seconds(partial(model.fit, x, y)) for name, model in ours.items()}
    defaults = seconds(partial(AdaBoostSeq().fit, x, y))
    for peer, model, goal in peers:
        theirs = seconds(partial(ClassifierChain(model).fit, x, y))
        for name, time in times.items():
            yield Comparison(f"fit {name}, {len(x):,} rows", peer, time, theirs, goal)
        yield Comparison(f"fit with defaults, {len(x):,} rows", peer, defaults, theirs)


def scoring(x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> Iterator[Comparison]:
    from skl2onnx import to_onnx

    ours = published().fit(x, y)
    chain = ClassifierChain(AdaBoostClassifier(n_estimators=ROUNDS)).fit(x, y)
    yield compare(
        f"score {len(rows):,} rows",
        "scikit-learn chain of AdaBoost",
        partial(ours.predict_proba, rows),
        partial(chain.predict_proba, rows),
        50,
    )
    # Each peer is handed its earlier labels ready made, so joining the ten costs it nothing.
    extended = np.hstack([rows, chain.predict(rows)]).astype(np.float32)
    peers = []
    for model in chain.estimators_:
        own = np.ascontiguousarray(extended[:, : model.n_features_in_])
        peers.append((onnx_session(to_onnx(model, own[:1], options={"zipmap": False})), own))
    session = onnx_session(scorewright.to_onnx(ours, inputs="matrix"))
    name = session.get_inputs()[0].name
    for count in (len(rows), 1):
        yield compare(
            f"onnxruntime, {count:,} row(s)",
            "ten skl2onnx graphs",
            partial(session.run, None, {name: rows[:count]}),
            lambda count=count: [peer.run(None, {"X": own[:count]}) for peer, own in peers],
            5,
        )


def tables() -> Iterator[Table]:
    """The share of wrong labels over all positions, by ten-fold cross-validation."""
    sets = {"generated": repayments(PUBLISHED_ROWS)}
    if "taiwan_sequence" in public_index():
        x, y = (part.to_numpy() for part in public_table("taiwan_sequence"))
        sample = np.random.default_rng(0).choice(len(x), PUBLISHED_ROWS, replace=False)
        sets |= {"taiwan_sequence, 4,019 rows": (x[sample], y[sample]), "taiwan_sequence": (x, y)}
    yield weight_table(sets)
    yield floor_table(sets)


def weight_table(sets: dict[str, Sequences]) -> Table:
    rows = tuple(
        (xi, PUBLISHED_ERRORS.get(xi), *(error(published(xi=xi), *data) for data in sets.values()))
        for xi in XI_GRID
    )
    note = f"{ROUNDS} discrete stumps for each position. The published figures are on other data."
    return Table("Error by sequence-loss weight", ("xi", "published", *sets), rows, note)


def floor_table(sets: dict[str, Sequences]) -> Table:
    lightgbm = LGBMClassifier(n_jobs=THREADS, verbose=-1)
    models: dict[str, Callable[..., float]] = {
        "AdaBoostSeq": partial(error, AdaBoostSeq()),
        "AdaBoostSeq, chain=None": partial(error, AdaBoostSeq(chain=None)),
        "AdaBoostSeq, chain='observed'": partial(error, AdaBoostSeq(chain="observed")),
        "AdaBoostSeq, earlier outcomes known": partial(error, AdaBoostSeq(known_outcomes=True)),
        "AdaBoost for each position": partial(error, MultiOutputClassifier(AdaBoostClassifier())),
        "LightGBM for each position": partial(error, MultiOutputClassifier(lightgbm)),
    }
    rows = tuple((name, *(of(*data) for data in sets.values())) for name, of in models.items())
    return Table("Error with defaults", ("model", *sets), rows)


def error(model, x: np.ndarray, y: np.ndarray) -> float:
    wrong = 0
    for train, test in KFold(10, shuffle=True, random_state=0).split(x):
        model.fit(x[train], y[train])
        rows = x[test]
        if getattr(model, "known_outcomes", False):
            names = [column.name for column in model.model_.program.inputs]
            rows = dict(zip(names, [*x[test].T, *y[test, :-1].T], strict=True))
        wrong += (model.predict(rows) != y[test]).sum()
    return round(float(wrong / y.size), 4)
