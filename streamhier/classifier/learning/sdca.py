"""The L2-loss SVM by stochastic dual coordinate ascent: SGD in its dual form.

For each child, one against its siblings, with y = ±1:

    primal   P(w) = ½‖w‖² + C Σ max(0, 1 - y w·x)²
    dual     D(α) = Σ α - ½‖w‖² - Σ α² / 4C,   w = Σ α y x,   α ≥ 0

A step takes one document and maximises D over its α, in closed form. P - D is a sum over the documents, which a pass
adds up as it meets them; a panel stops when that is a small share of D for every child.

With many documents for each feature the gap closes slowly, long after accuracy has stopped rising, because whole steps
keep the weights jittering. So a node of millions of documents gets a few passes, the last of them with shorter steps.

At the optimum α = 2C max(0, 1 - y w·x). So duals are not stored: to adjust stored weights to fresh documents, the
replayed old ones get their α back from their margins, and hold the weights in place wherever they are affected. The
stored weights are thinned and rounded, so that is a guess, which `_lower_aims` keeps within bounds. Documents that
are not replayed hold nothing in place. Where C is too large for the labels' noise, whole steps would fit every fresh
label, the wrong ones too, at their expense. So unless C was chosen to suit the data, an update takes shorter steps.

A corrected document counts twice: once to undo what its old label taught, and once to teach the new one.
"""

import numpy as np

from streamhier.classifier.learning.examples import Examples, SolverState
from streamhier.classifier.learning.panel import Panel
from streamhier.classifier.settings import Settings
from streamhier.core.kernels.compiling import allocating_kernel, callee, kernel
from streamhier.core.kernels.lanes import LANES, above, larger, load, prefetch, spread, store

WARM_EPOCHS = 2  # for weights that are adjusted, which start near their optimum
_CAUTIOUS_STEPS = (0.5, 0.3)
_EPOCHS_A_CALL = 32  # keeps a kernel call well under a second
_DUAL, _GAP = range(2)
_MOST_DUALS = 4  # times the objective: at the optimum, the duals of all the documents add up to twice it
_AIMING_STEPS, _LEAST_AIM = 4, 0.25  # see `_lower_aims`
MOST_VISITS = 5_000_000  # of documents, by the passes over a node together; but it always gets the closing passes
_CLOSING_STEPS = (0.5, 0.25, 0.1)
_LOOSER_IN_PARTS = 1.5  # Adding the parts up evens out some of the jitter.


def fit(
    examples: Examples,
    panels: list[Panel],
    settings: Settings,
    seed: int,
    kept: SolverState,
    *,
    cautious: bool,
    parts: int = 1,
) -> None:
    """`cautious`: stored weights are adjusted by short steps. The examples are one of so many `parts` of a node."""
    warm = panels[0].warm
    epochs, tolerance = (
        (WARM_EPOCHS, 0.0) if warm else (settings.epochs, settings.tolerance * min(parts, _LOOSER_IN_PARTS))
    )
    affordable = max(len(_CLOSING_STEPS), MOST_VISITS // max(parts * examples.documents, 1))
    shares = dict(enumerate(_CAUTIOUS_STEPS)) if warm and cautious else {}  # of a whole step, by pass
    if tolerance and len(examples) > 1 and affordable < epochs:
        epochs, shares = affordable, dict(enumerate(_CLOSING_STEPS, affordable - len(_CLOSING_STEPS)))
    sums = {panel.first: np.zeros((2, panel.width)) for panel in panels}
    aims = {panel.first: np.ones(panel.width, np.float32) for panel in panels}

    def sweep(active: list[Panel], index: int, shuffle: int, passes: int, whole: bool) -> None:
        chunk = examples[index]
        for panel in active:
            duals = kept.take((panel.first, index), chunk.documents * panel.width)
            place = panel.weights, panel.first, panel.count, aims[panel.first], duals, sums[panel.first]
            share = shares.get(panel.epochs, 1.0)
            done = _sweep(*chunk, *place, settings.C, share, shuffle, passes, tolerance if whole else -1.0)
            if whole:
                panel.epochs += done
            kept.put((panel.first, index), duals)

    for index in range(len(examples) if warm else 0):
        sweep(panels, index, 0, 0, whole=False)
    if warm:
        for panel in panels:
            _lower_aims(panel, aims[panel.first], settings.C, len(examples), kept)
    active, whole = panels, len(examples) == 1
    while active:
        epoch = active[0].epochs
        for panel in active:
            sums[panel.first][_GAP] = 0
        for index, shuffle in examples.order(seed, epoch):
            sweep(active, index, shuffle, min(_EPOCHS_A_CALL, epochs - epoch) if whole and not shares else 1, whole)
        for panel in active:
            panel.epochs += not whole
            panel.objectives = sums[panel.first][_DUAL, : panel.count]
        active = [p for p in active if p.epochs < epochs and not _converged(sums[p.first], p.count, tolerance)]


def _lower_aims(panel: Panel, aims: np.ndarray, cost: float, chunks: int, kept: SolverState) -> None:
    """Lower a child's aim until the old documents' duals are no more than the last full fit can have had.

    On long documents, dropping many small weights shrinks every margin at once. If fresh documents still aimed at 1,
    the weights would fill with noise to tell them from the old ones. If all did, the margins would grow back, and the
    scores, which were calibrated on the shrunken ones, would be too high.

    Lowering the aim by δ / 2C takes δ from each dual. Newton's method finds δ, from below.
    """
    keys, most = [(panel.first, index) for index in range(chunks)], _MOST_DUALS * panel.objectives

    def duals_of(key: tuple[int, int]) -> np.ndarray:
        return kept.take(key, 0).reshape(-1, panel.width)[:, : panel.count]

    for _ in range(_AIMING_STEPS):
        totals = sum(duals_of(key).sum(0, float) for key in keys)
        if (totals <= most).all():
            return
        positive = sum(np.count_nonzero(duals_of(key), axis=0) for key in keys)
        lower = np.clip((totals - most) / np.maximum(positive, 1) / (2 * cost), 0, aims[: panel.count] - _LEAST_AIM)
        aims[: panel.count] -= lower
        for key in keys:
            duals = kept.take(key, 0)
            own = duals.reshape(-1, panel.width)[:, : panel.count]
            np.maximum(own - (2 * cost * lower).astype(np.float32), 0, out=own)
            kept.put(key, duals)


@kernel
def _converged(sums: np.ndarray, count: int, tolerance: float) -> bool:
    for lane in range(count):  # noqa: SIM110
        if sums[_GAP, lane] > tolerance * sums[_DUAL, lane]:
            return False
    return True


@callee
def _find_margins(
    features: np.ndarray, values: np.ndarray, start: int, stop: int, weights: np.ndarray, margins: np.ndarray
) -> None:
    """margins = Σ_k values[k] weights[features[k]], for a panel of 8 or 16."""
    low = high = spread(0)
    if weights.shape[1] == LANES:
        for k in range(np.uint64(start), np.uint64(stop - 1), np.uint64(2)):
            low = low + spread(values[k]) * load(weights, features[k] * LANES)
            high = high + spread(values[k + np.uint64(1)]) * load(weights, features[k + np.uint64(1)] * LANES)
        if (stop - start) & 1:
            low = low + spread(values[stop - 1]) * load(weights, features[stop - 1] * LANES)
        store(margins, 0, low + high)
        return
    for k in range(np.uint64(start), np.uint64(stop)):
        value, row = spread(values[k]), features[k] * 2 * LANES
        low = low + value * load(weights, row)
        high = high + value * load(weights, row + LANES)
    store(margins, 0, low)
    store(margins, LANES, high)


@allocating_kernel
def _sweep(
    offsets: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    squares: np.ndarray,
    target_offsets: np.ndarray,
    targets: np.ndarray,
    fresh: np.ndarray,
    weights: np.ndarray,
    first: int,
    count: int,
    aims: np.ndarray,
    duals: np.ndarray,
    sums: np.ndarray,
    cost: float,
    share: float,
    seed: int,
    passes: int,
    tolerance: float,
) -> int:
    """Shuffled passes over a chunk; returns how many. With no passes, set the old documents' duals instead.

    weights: (features, 8 or 16). aims: by lane, the margin that stands for the 1 in the loss.
    duals: (documents × width). sums: (2, width), D and the gap. A tolerance that is not negative says that the chunk
    is the whole node, so the gap is that of the last pass and ends the passes. Each step is this `share` of the best.
    """
    documents, width = len(squares), weights.shape[1]
    order = np.empty(documents + 2, np.int32)
    for place in range(documents + 2):
        order[place] = min(place, documents - 1)
    lanes = np.zeros(5 * width, np.float32)
    signs, live, dual, gap = width, 2 * width, 3 * width, 4 * width  # after the margins
    for lane in range(count):
        lanes[live + lane] = 1
    zero, one, half, usual = spread(0), spread(1), spread(0.5), 0.5 / cost
    state = np.uint64(seed)
    for done in range(max(passes, 1) if documents else 0):
        for place in range(documents - 1, 0, -1):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = (state >> np.uint64(32)) * np.uint64(place + 1) >> np.uint64(32)
            order[place], order[other] = order[other], order[place]
        for place in range(documents):
            row, soon, later = order[place], order[place + 1], order[place + 2]
            prefetch(offsets, later)
            prefetch(target_offsets, later)
            prefetch(duals, soon * width)
            prefetch(squares, soon)
            prefetch(targets, target_offsets[soon])
            for k in range(offsets[soon], min(offsets[soon + 1], offsets[soon] + 128), 16):
                prefetch(features, k)
                prefetch(values, k)
            start, stop = offsets[row], offsets[row + 1]
            for lane in range(0, width, LANES):
                store(lanes, signs + lane, zero - one)
            for k in range(target_offsets[row], target_offsets[row + 1]):
                if first <= targets[k] < first + count:
                    lanes[signs + targets[k] - first] = 1
            _find_margins(features, values, start, stop, weights, lanes)
            damping = spread(usual / 2 if fresh[row] == 2 else usual)
            curvature = spread(squares[row]) + damping
            for lane in range(0, width, LANES):
                sign, before = load(lanes, signs + lane), load(duals, row * width + lane)
                slack = (load(aims, lane) - sign * load(lanes, lane)) * load(lanes, live + lane)
                loss = larger(slack, zero)
                if passes == 0:
                    store(duals, row * width + lane, zero if fresh[row] else loss / damping)
                    continue
                slope = slack - damping * before
                after = larger(before + spread(share) * slope / curvature, zero)
                step = after - before
                apart = spread(cost) * loss * loss + before * (half * damping * before - slack)
                store(lanes, gap + lane, load(lanes, gap + lane) + apart)
                if above(step * step, zero):
                    store(duals, row * width + lane, after)
                    store(lanes, dual + lane, load(lanes, dual + lane) + step * (slope - half * step * curvature))
                    step = step * sign
                    for k in range(np.uint64(start), np.uint64(stop)):
                        at = features[k] * width + lane
                        store(weights, at, load(weights, at) + spread(values[k]) * step)
        for lane in range(width):
            sums[_DUAL, lane] += lanes[dual + lane]
            sums[_GAP, lane] = lanes[gap + lane] + (0 if tolerance >= 0 else sums[_GAP, lane])
            lanes[dual + lane] = lanes[gap + lane] = 0
        if tolerance >= 0 and _converged(sums, count, tolerance):
            return done + 1
    return passes
