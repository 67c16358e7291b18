"""The parameters of the refit, and the penalty on them."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array, kron

from scorewright.trainers.apm.rows import Rows
from scorewright.trainers.apm.terms import Term
from scorewright_runtime.arrays import Floats

_INTERVAL_RIDGE = 0.05


class Corrections:
    """A parameter for each adjustable weight, after the constants if those are free.

    Along a chain, a parameter is the step up from the cell before, so that a lower bound on
    it keeps the weights in order.
    """

    def __init__(self, terms: Sequence[Term], rows: Rows, has_constants: bool) -> None:
        placed = list(zip(terms, rows.starts, strict=False))
        self._chains = [start + term.chain for term, start in placed if len(term.chain) > 1]
        free = np.flatnonzero(np.concatenate([[False], *(term.adjustable for term in terms)]))
        self._cells = np.append(0, free) if has_constants else free
        weights = eye_array(rows.cells, format="csc")
        if self._chains:
            links = [chain[np.array(np.tril_indices(len(chain), -1))] for chain in self._chains]
            later, earlier = np.hstack(links)
            weights = weights + csr_array((np.ones(len(later)), (later, earlier)), weights.shape)
        diagonal, to_next = smoothness(terms, rows)
        bands = diags_array([to_next[:-1], diagonal, to_next[:-1]], offsets=(-1, 0, 1))
        lanes = eye_array(rows.width)
        self.design = kron(weights[:, self._cells], lanes, "csr")
        self.roughness = kron(weights[:, free].T @ bands @ weights[:, free], lanes, "csr")

    def lower(self, tables: Floats) -> Floats | None:
        """The least that each parameter may be when the corrections are added to `tables`."""
        if not self._chains:
            return None
        bounds = np.full(len(tables), -np.inf)
        for chain in self._chains:
            bounds[chain[1:]] = -np.diff(tables[chain])
        return bounds[self._cells]


def smoothness(terms: Sequence[Term], rows: Rows) -> tuple[Floats, Floats]:
    """0.05 sum(w^2) + L/4 sum(step^2) over each run of L ordered cells; sum(w^2) elsewhere.

    That is a tridiagonal matrix: each cell's own entry, and the one that joins it to the next.
    """
    diagonal, to_next = np.ones(rows.cells), np.zeros(rows.cells)
    for term, start in zip(terms, rows.starts, strict=False):
        if ordered := term.ordered:
            low, high, stiffness = start + ordered.start, start + ordered.stop, len(ordered) / 4
            diagonal[low:high] = _INTERVAL_RIDGE
            diagonal[low : high - 1] += stiffness
            diagonal[low + 1 : high] += stiffness
            to_next[low : high - 1] = -stiffness
    return diagonal, to_next
