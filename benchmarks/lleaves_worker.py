"""Times lleaves, which needs an older llvmlite than numba does and so an environment of its own.

The arguments are a saved stack of matrices, then LightGBM's model files. It prints a matrix's cost.
"""

import sys
from functools import partial

import lleaves
import numpy as np

from benchmarks.timing import THREADS, cost


def score(models: list, tables: list[np.ndarray], threads: int) -> list:
    return [model.predict(table, n_jobs=threads) for table in tables for model in models]


def main(tables_file: str, *model_files: str) -> None:
    tables, models = list(np.load(tables_file)), list(map(lleaves.Model, model_files))
    for model, file in zip(models, model_files, strict=True):
        model.compile(cache=f"{file}.compiled")
    spent = min(cost(partial(score, models, tables, threads)) for threads in {1, THREADS})
    print(spent.seconds / len(tables), spent.megabytes)


if __name__ == "__main__":
    main(*sys.argv[1:])
