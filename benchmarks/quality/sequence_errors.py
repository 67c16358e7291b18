"""AdaBoostSeq's share of wrong labels: the published experiment on its weight, and defaults."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.model_selection import KFold
from sklearn.multioutput import MultiOutputClassifier

from benchmarks import peers
from benchmarks.data import public_names, public_table, repayments
from benchmarks.results import Results
from scorewright import AdaBoostSeq
from scorewright.trainers.sequence import XI_GRID

PUBLISHED_ROWS = 4_019
PUBLISHED_ERRORS = {1.0: 0.1011, 0.6: 0.0762}  # on other data
ROUNDS = 50  # scikit-learn's default

Sequences = tuple[np.ndarray, np.ndarray]
published = partial(AdaBoostSeq, stumps="discrete", rounds=ROUNDS, min_gain=0)


def results() -> Iterator[Results]:
    sets = {"generated": repayments(PUBLISHED_ROWS)}
    if "taiwan_sequence" in public_names("sequence"):
        x, y = (part.to_numpy() for part in public_table("taiwan_sequence"))
        sample = np.random.default_rng(0).choice(len(x), PUBLISHED_ROWS, replace=False)
        sets |= {"taiwan_sequence, 4,019 rows": (x[sample], y[sample]), "taiwan_sequence": (x, y)}
    yield weight_table(sets)
    yield from (position_table(name, *data) for name, data in sets.items())
    yield floor_table(sets)


def weight_table(sets: dict[str, Sequences]) -> Results:
    rows = tuple(
        (xi, PUBLISHED_ERRORS.get(xi), *(error(published(xi=xi), *data) for data in sets.values()))
        for xi in XI_GRID
    )
    return Results("Error by sequence-loss weight", ("xi", "published", *sets), rows)


def position_table(name: str, x: np.ndarray, y: np.ndarray) -> Results:
    rows = tuple((xi, *map("{:.4f}".format, errors(published(xi=xi), x, y))) for xi in XI_GRID)
    positions = (f"position {number + 1}" for number in range(y.shape[1]))
    return Results(f"Error at each position: {name}", ("xi", *positions), rows)


def floor_table(sets: dict[str, Sequences]) -> Results:
    models: dict[str, Callable[..., str]] = {
        "AdaBoostSeq": partial(error, AdaBoostSeq()),
        "AdaBoostSeq, chain=None": partial(error, AdaBoostSeq(chain=None)),
        "AdaBoostSeq, chain='observed'": partial(error, AdaBoostSeq(chain="observed")),
        "AdaBoostSeq, earlier outcomes known": partial(error, AdaBoostSeq(known_outcomes=True)),
        "AdaBoost for each position": partial(error, MultiOutputClassifier(AdaBoostClassifier())),
        "LightGBM for each position": partial(error, MultiOutputClassifier(peers.lightgbm())),
    }
    rows = tuple((name, *(of(*data) for data in sets.values())) for name, of in models.items())
    return Results("Error with defaults", ("model", *sets), rows)


def error(model, x: np.ndarray, y: np.ndarray) -> str:
    return f"{errors(model, x, y).mean():.4f}"


def errors(model, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The share of wrong labels at each position, by ten-fold cross-validation."""
    wrong = np.zeros(y.shape[1])
    for train, test in KFold(10, shuffle=True, random_state=0).split(x):
        model.fit(x[train], y[train])
        rows = x[test]
        if getattr(model, "known_outcomes", False):
            names = model.model_.program.input_names
            rows = dict(zip(names, [*x[test].T, *y[test, :-1].T], strict=True))
        wrong += (model.predict(rows) != y[test]).sum(axis=0)
    return wrong / len(y)
