"""Newton's method for the small convex fits: the second stage and the calibration.

SciPy has one, but importing scipy.optimize takes about half a second, which every update would pay for a fit that takes
a few hundredths.
"""

from collections.abc import Callable

import numpy as np

_MOST_STEPS = 50  # It takes about five.
_NEGLIGIBLE = 1e-3  # of a log-likelihood


def minimise(
    loss: Callable[[np.ndarray], float],
    derivatives: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    start: np.ndarray,
    signs: np.ndarray | None = None,
) -> tuple[np.ndarray, float]:
    """The weights with the least loss, and that loss. `derivatives` gives its gradient and its Hessian.

    signs: 1 or -1 for a weight that must keep that sign, and 0 for a free one.
    """
    signs = np.zeros(len(start)) if signs is None else signs
    weights, least = start.copy(), loss(start)
    for _ in range(_MOST_STEPS):
        gradient, hessian = derivatives(weights)
        step = _step(-gradient, hessian, np.where(weights == 0, signs, 0))
        if -step @ gradient < _NEGLIGIBLE:
            break
        # The share of the step that each weight can take before it reaches zero.
        room = np.where((weights + step) * signs < 0, -weights / np.where(step, step, 1), np.inf)
        size = min(1.0, room.min())
        while (reached := loss(moved := np.where(room <= size, 0, weights + size * step))) > least:
            size /= 2
        weights, least = moved, reached
    return weights, least


def _step(descent: np.ndarray, hessian: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """`bounds` has the sign of each weight that is at zero. Those that would cross it are held there."""
    held = (bounds != 0) & (descent * bounds <= 0)
    while True:
        step = np.zeros(len(descent))
        step[~held] = np.linalg.solve(hessian[~held][:, ~held], descent[~held])
        if not (crossing := step * bounds < 0).any():
            return step
        held |= crossing
