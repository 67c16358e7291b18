"""Where one grid step in a score still changes an output, if only probabilities are output."""

import numpy as np

from scorewright.verifier.edges.probes import Rows
from scorewright.verifier.edges.space import Sample, Space
from scorewright.verifier.edges.steering import steer
from scorewright_runtime.arithmetic import LINK_LIMIT
from scorewright_runtime.arrays import Flags, Floats, Integers
from scorewright_runtime.program import Program, ValueOutput

_UNCLAMPED = LINK_LIMIT - 1
_UNROUNDED = 12.0  # at higher log odds, a step of 2^-32 can vanish in rounding towards 1


class Visibility:
    """The `hidden` scores reach the outputs only through a link, which is flat at its ends."""

    def __init__(self, program: Program, space: Space) -> None:
        self._space = space
        self._is_softmax = len(program.targets[0].link.scores) > 1
        scores = [score for target in program.targets for score in target.link.scores]
        self.hidden = scores if self._is_softmax or program.sequence else []
        self.shown = [output.node for output in program.outputs if isinstance(output, ValueOutput)]

    def visible(self, sample: Sample) -> Flags:
        """Hidden scores by rows."""
        return self._excess(self._space.values(sample, self.hidden)) == 0

    def reveal(self, rows: Rows, pinned: Flags, wanted: Flags) -> None:
        """Steer rows to where their `wanted` scores, given as scores by rows, are visible."""
        wanted = np.broadcast_to(wanted, (len(self.hidden), rows.shape[1]))

        def distance(scores: Floats, moving: Integers) -> Floats:
            return (self._excess(scores) * wanted[:, moving, None]).sum(axis=0)

        steer(self._space, rows, pinned, self.hidden, distance)

    def _excess(self, scores: Floats) -> Floats:
        if not self._is_softmax:
            return np.abs(scores - np.clip(scores, -_UNCLAMPED, _UNROUNDED))
        # The largest score shows in the probability of the second largest.
        second, largest = np.partition(scores, -2, axis=0)[-2:]
        return np.maximum(largest - np.minimum(scores, second) - _UNCLAMPED, 0)
