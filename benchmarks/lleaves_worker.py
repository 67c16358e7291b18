"""Times lleaves, which needs an older llvmlite than numba does and so an environment of its own.

The arguments are a saved matrix, then LightGBM's model files. It prints the cost of scoring.
"""

import sys
from functools import partial

import lleaves
import numpy as np

from benchmarks.timing import THREADS, cost


def score(models: list, matrix: np.ndarray, threads: int) -> list:
    return [model.predict(matrix, n_jobs=threads) for model in models]


def main(matrix_file: str, *model_files: str) -> None:
    matrix, models = np.load(matrix_file), list(map(lleaves.Model, model_files))
    for model, file in zip(models, model_files, strict=True):
        model.compile(cache=f"{file}.compiled")
    print(*min(cost(partial(score, models, matrix, threads)) for threads in {1, THREADS}))


if __name__ == "__main__":
    main(*sys.argv[1:])
