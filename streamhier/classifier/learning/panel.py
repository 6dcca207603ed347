"""A panel: a few of a node's children, whose weights share a row for each feature and are learned together."""

from dataclasses import dataclass, field

import numpy as np

from streamhier.core.kernels.lanes import LANES

# How a child's margin s becomes a log-score: -max(0, 1 - s)³, log-softmax over the siblings, or log-sigmoid.
HINGE, SOFTMAX, SIGMOID = range(3)
_CACHE_LINE = 64


@dataclass
class Panel:
    first: int  # among the node's children
    count: int
    weights: np.ndarray  # float32, (features, count rounded up to whole lanes); row 0 is the bias
    link: int
    warm: bool = False  # the weights are those of an earlier fit, to be adjusted to the fresh documents
    objectives: np.ndarray = field(init=False)
    slopes: np.ndarray = field(init=False)  # what each unit of a document's values adds to the margin
    epochs: int = 0

    def __post_init__(self) -> None:
        self.objectives, self.slopes = np.zeros(self.count), np.zeros(self.count, np.float32)

    @property
    def width(self) -> int:
        return int(self.weights.shape[1])


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


def zero_rows(rows: int, width: int) -> np.ndarray:
    """Aligned, so that a row of 16 is one cache line and not two."""
    room = np.zeros(rows * width + _CACHE_LINE // 4, np.float32)
    start = -room.__array_interface__["data"][0] % _CACHE_LINE // 4
    return room[start : start + rows * width].reshape(rows, width)
