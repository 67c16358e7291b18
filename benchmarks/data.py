"""Generated tables, and the public data sets."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.model_selection import StratifiedKFold

PUBLIC_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def numeric_table(rows: int, columns: int = 20, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Correlated numbers, some skewed, and a class that bends with them and has an interaction."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns)) + 0.5 * random.normal(size=(rows, 1))
    score = _bent(x) @ (1.5 * (-0.85) ** np.arange(columns)) + 0.4 * x[:, 0] * x[:, 1] - 1.5
    x[:, 3::4] = np.exp(x[:, 3::4])
    return x, (random.logistic(size=rows) < score).astype(np.int64)


def repayments(rows: int, positions: int = 10, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Accounts whose habit of paying persists, and whose reasons to pay drift month by month."""
    x, _ = numeric_table(rows, seed=seed)
    random, effects, columns = np.random.default_rng([seed, 1]), _bent(x), x.shape[1]
    effects = (effects - effects.mean(axis=0)) / effects.std(axis=0)
    weights, habit = 0.8 * (-0.8) ** np.arange(columns), 0.7 * random.normal(size=rows)
    paid = [np.zeros(rows)]
    for _ in range(positions):
        score = effects @ weights + 0.3 * x[:, 0] * x[:, 1] + habit + 2 * paid[-1] - 1.8
        paid.append(random.logistic(size=rows) < score)
        weights = weights + 0.08 * random.normal(size=columns)
    return x, np.array(paid[1:], dtype=np.int64).T


def customers(rows: int, columns: int, strings: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Categories, then amounts, counts and ratios; and five months' outcomes, which persist.

    A column of strings has 3 to 100 categories of uneven sizes. The weights of the columns fall
    off slowly, and every third column is noise. `seed` draws the rows, not the population.
    """
    population, random = np.random.default_rng(columns), np.random.default_rng(seed)
    wealth, score, table = random.normal(size=rows), np.full(rows, -1.3), {}
    for number, rank in enumerate(population.permutation(columns)):
        latent = 0.9 * random.normal(size=rows) + 0.4 * wealth
        bend, turn = population.uniform(0.3, 1.5), population.uniform(0, 2 * np.pi)
        score += (rank % 3 < 2) * 1.6 / (1 + rank) ** 0.7 * np.sin(bend * latent + turn)
        if number < strings:
            edges = np.sort(population.normal(size=round(2 * 50 ** population.random())))
            categories = pa.array(
                [f"level {code:02} of {number}" for code in range(len(edges) + 1)]
            )
            table[f"x{number}"] = categories.take(np.searchsorted(edges, latent)).to_pandas()
        else:
            scale, digits = [(2_000, 2), (3, 0), (0.2, 4)][number % 3]
            table[f"x{number}"] = (scale * np.exp(0.7 * latent)).round(digits)
    months = [random.logistic(size=rows) < score]
    for _ in range(4):
        months.append(random.logistic(size=rows) < 0.7 * score + 2 * months[-1] - 1)
    return pd.DataFrame(table), np.array(months, dtype=np.int64).T


def public_names(task: str) -> list[str]:
    """The public data sets of one task. There are none where their folder is absent."""
    return [name for name, entry in _public_index().items() if entry["task"] == task]


def public_table(name: str) -> tuple[pd.DataFrame, pd.Series | pd.DataFrame]:
    entry = _public_index()[name]
    table = pd.read_csv(PUBLIC_DATA / entry["file"], keep_default_na=False, na_values=[""])
    target = entry.get("target") or entry["targets"]
    return table.drop(columns=target).drop(columns=entry.get("ignore", [])), table[target]


def folds(count: int = 5) -> StratifiedKFold:
    return StratifiedKFold(count, shuffle=True, random_state=0)


def string_columns(table: pd.DataFrame | np.ndarray) -> list[str]:
    return [] if isinstance(table, np.ndarray) else list(table.select_dtypes(exclude="number"))


def _public_index() -> dict[str, dict]:
    index = PUBLIC_DATA / "index.json"
    return json.loads(index.read_text(encoding="utf-8")) if index.exists() else {}


def _bent(x: np.ndarray) -> np.ndarray:
    return np.where(np.arange(x.shape[1]) % 3 == 2, np.cos(x), np.tanh(x))
