"""The histogram search against boosting written out plainly, on the raw values."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from scorewright import AdaBoostSeq
from scorewright.trainers.sequence import chain

ROUNDS = 40


def splits(column):
    """Every way for a stump to part the rows."""
    values = sorted(column.dropna().unique())
    if isinstance(values[0], str):
        subsets = (s for size in range(1, len(values)) for s in combinations(values, size))
        return [column.isin(subset).to_numpy() for subset in subsets]
    below = [(column <= value).to_numpy() for value in values]
    return below + [side | column.isna().to_numpy() for side in below]


def plain_boosting(x, y, weights, xi=1.0, margins=0.0):
    """Each round's alpha times h for every row. Labels are -1 and 1."""
    candidates = np.array([side for name in x for side in splits(x[name])] + [np.ones(len(y))])
    candidates = np.vstack([2 * candidates - 1, 1 - 2 * candidates])
    is_wrong, votes = (candidates != y).astype(float), []
    for _ in range(ROUNDS):
        weights = weights / weights.sum()
        errors = (is_wrong * weights).sum(axis=1)
        h, error = candidates[errors.argmin()], errors.min()
        alpha = np.log((1 - error) / error) / 2
        weights = weights * np.exp(-xi * alpha * y * h - (1 - xi) * alpha * margins)
        votes.append(alpha * h)
    return np.array(votes)


@pytest.fixture
def fitted_votes(monkeypatch):
    """For each position fitted, what every stump gives every training row."""
    positions, boost = [], chain.boost

    def recording(rows, *arguments):
        boosted = boost(rows, *arguments)
        positions.append(np.array([votes[rows.codes[j]] for j, votes in boosted.stumps]))
        return boosted

    monkeypatch.setattr(chain, "boost", recording)
    return positions


def sample(seed, rows=500):
    """Fewer values than bins, so that binning loses nothing, and weights that allow no tie."""
    random = np.random.default_rng(seed)
    numbers, category = random.integers(30, size=(rows, 10)), random.integers(5, size=rows)
    x = pd.DataFrame(numbers, dtype=float).add_prefix("x").assign(job=np.take([*"abcde"], category))
    x.loc[random.random(rows) < 0.2, "x1"] = np.nan
    score = (numbers - 15) @ random.normal(size=(10, 3)) / 20 + (category % 2 * 2 - 1)[:, None]
    y = np.where(score > random.logistic(size=(rows, 3)) + random.normal(size=(rows, 1)), 1, -1)
    return x, y, random.uniform(0.5, 2, rows)


@pytest.mark.parametrize("seed", range(3))
def test_without_chain_and_sequence_loss_it_is_discrete_adaboost(seed, fitted_votes):
    x, y, weights = sample(seed)
    model = AdaBoostSeq(stumps="discrete", rounds=ROUNDS, min_gain=0, xi=1, chain=None)
    predicted = model.fit(x, y, weights).predict(x)
    for position in range(3):
        votes = plain_boosting(x, y[:, position], weights)
        np.testing.assert_allclose(fitted_votes[position], votes, rtol=1e-9)
        assert (predicted[:, position] == np.sign(votes.sum(axis=0))).all()


@pytest.mark.parametrize("earlier", ["predicted", "observed"])
def test_the_published_update_on_ragged_sequences(earlier, fitted_votes):
    x, y, weights = sample(3)
    ends = [500, 400, 300]
    model = AdaBoostSeq(stumps="discrete", rounds=ROUNDS, min_gain=0, xi=0.6, chain=earlier)
    model.fit(x, np.where(np.arange(500)[:, None] < ends, y, np.nan), weights)
    margins = []
    for position, end in enumerate(ends):
        x, labels = x[:end], y[:end, position]
        mean_margin = np.mean([margin[:end] for margin in margins], axis=0) if margins else 0.0
        votes = plain_boosting(x, labels, weights[:end], 0.6, mean_margin)
        np.testing.assert_allclose(fitted_votes[position], votes, rtol=1e-9)
        margins.append(labels * votes.sum(axis=0) / np.abs(votes[:, 0]).sum())
        passed_on = labels if earlier == "observed" else np.sign(votes.sum(axis=0))
        x = x.assign(**{f"y{position}": passed_on})
