"""Generated tables, and the public data sets."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

PUBLIC_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def numeric_table(rows: int, columns: int = 20, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Correlated numbers, some skewed, and a class that bends with them and has an interaction."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns)) + 0.5 * random.normal(size=(rows, 1))
    effects = np.where(np.arange(columns) % 3 == 2, np.cos(x), np.tanh(x))
    score = effects @ (1.5 * (-0.85) ** np.arange(columns)) + 0.4 * x[:, 0] * x[:, 1] - 1.5
    x[:, 3::4] = np.exp(x[:, 3::4])
    return x, (random.logistic(size=rows) < score).astype(np.int64)


def public_index() -> dict[str, dict]:
    """Each public data set's file, task and target. Empty where the folder is absent."""
    index = PUBLIC_DATA / "index.json"
    return json.loads(index.read_text(encoding="utf-8")) if index.exists() else {}


def public_table(name: str) -> tuple[pd.DataFrame, pd.Series | pd.DataFrame]:
    entry = public_index()[name]
    table = pd.read_csv(PUBLIC_DATA / entry["file"], keep_default_na=False, na_values=[""])
    target = entry.get("target") or entry["targets"]
    return table.drop(columns=target).drop(columns=entry.get("ignore", [])), table[target]
