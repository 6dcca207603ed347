"""Classic primal SGD with AdaGrad steps, for the SVM and for logistic regression.

    minimise  ½‖W‖² + C Σ loss(W x, y)

The loss is the squared hinge or the logistic loss of each child against its siblings, or the softmax loss of all. A
feature's share of the regulariser is spread over the documents that have it, so a step touches only their rows. There
is no state for each document; to adjust stored weights, the sums of squared gradients are estimated from the replay.
"""

import numpy as np

from streamhier.classifier.learning.examples import Examples
from streamhier.classifier.learning.panel import HINGE, SOFTMAX, Panel, zero_rows
from streamhier.classifier.settings import Settings
from streamhier.core.kernels.compiling import allocating_kernel, callee, kernel
from streamhier.core.kernels.lanes import LANES, load, root, spread, store

WARM_EPOCHS = 5  # for weights that are adjusted: half of a fresh fit
_RATE = 0.3  # for documents of unit length
_LEARN, _MEASURE, _RECALL = range(3)


def fit(examples: Examples, panels: list[Panel], settings: Settings, seed: int, replayed: float) -> None:
    """`replayed` is the share of the node's old documents that are among the examples."""
    shares = np.zeros(examples.numbering.size, np.float32)
    for index in range(len(examples)):
        chunk = examples[index]
        _count(chunk.offsets, chunk.features, chunk.fresh, 1 / replayed, shares)
    np.reciprocal(np.maximum(shares, 1, out=shares), out=shares)
    # A rare feature's first step is then about the one that would be best for its document alone.
    curvature = 1 + settings.C * (2 if panels[0].link == HINGE else 0.25)
    squares = {panel.first: zero_rows(*panel.weights.shape) for panel in panels}
    for square in squares.values():
        square += (_RATE * curvature) ** 2
    losses = {panel.first: np.zeros(panel.width) for panel in panels}

    def sweep(epoch: int, mode: int, weight: float = 1.0) -> None:
        for index, shuffle in examples.order(seed, epoch):
            chunk = examples[index]
            for panel in panels:
                place = panel.weights, squares[panel.first], shares, panel.first, panel.count, losses[panel.first]
                _sweep(*chunk[:3], *chunk[4:], *place, panel.link, settings.C, shuffle, mode, weight)

    epochs = WARM_EPOCHS if panels[0].warm else settings.epochs
    if panels[0].warm:
        sweep(0, _RECALL, settings.epochs / replayed)
    for epoch in range(epochs):
        sweep(epoch, _LEARN)
    if not panels[0].warm:
        sweep(0, _MEASURE)
    for panel in panels:
        regulariser = 0.5 * np.einsum("fc,fc->c", panel.weights, panel.weights)
        panel.objectives, panel.epochs = (regulariser + settings.C * losses[panel.first])[: panel.count], epochs


@kernel
def _count(offsets: np.ndarray, features: np.ndarray, fresh: np.ndarray, old: float, counts: np.ndarray) -> None:
    for row in range(len(fresh)):
        for k in range(offsets[row], offsets[row + 1]):
            counts[features[k]] += 1 if fresh[row] else old


@callee
def _to_slopes(margins: np.ndarray, wanted: np.ndarray, count: int, link: int, losses: np.ndarray, add: bool) -> None:
    """Replace each margin by the slope of the loss; wanted[c] is 1 for the document's children, otherwise 0."""
    top = total = 0.0
    if link == SOFTMAX:
        top = margins[0]
        for child in range(count):
            top = max(top, margins[child])
        for child in range(count):
            total += np.exp(margins[child] - top)
    for child in range(count):
        sign = 2 * wanted[child] - 1
        margin, loss = sign * margins[child], 0.0
        if link == HINGE:
            slack = max(0.0, 1 - margin)
            loss, margins[child] = slack * slack, -2 * sign * slack
        elif link == SOFTMAX:
            loss = wanted[child] * (top + np.log(total) - margins[child]) if add else 0.0
            margins[child] = np.exp(margins[child] - top) / total - wanted[child]
        else:
            loss = max(-margin, 0) + np.log1p(np.exp(-abs(margin))) if add else 0.0
            margins[child] = -sign / (1 + np.exp(min(margin, 60.0)))
        if add:
            losses[child] += loss


@allocating_kernel
def _sweep(
    offsets: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    target_offsets: np.ndarray,
    targets: np.ndarray,
    fresh: np.ndarray,
    weights: np.ndarray,
    squares: np.ndarray,
    shares: np.ndarray,
    first: int,
    count: int,
    losses: np.ndarray,
    link: int,
    cost: float,
    seed: int,
    mode: int,
    weight: float,
) -> None:
    """One shuffled pass. _LEARN steps; _MEASURE adds to `losses`; _RECALL adds `weight` × the old documents' squared
    gradients to `squares`. weights, squares: (features, a multiple of 8)."""
    documents, width = len(fresh), weights.shape[1]
    order, state = np.empty(documents, np.int32), np.uint64(seed)
    for place in range(documents):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = (state >> np.uint64(32)) * np.uint64(place + 1) >> np.uint64(32)
        order[place] = order[other]
        order[other] = place
    slopes, wanted, rate = np.zeros(width, np.float32), np.zeros(width, np.float32), spread(_RATE)
    for row in order:
        if mode == _RECALL and fresh[row]:
            continue
        start, stop = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        for lane in range(0, width, LANES):
            margins = spread(0)
            store(wanted, lane, margins)
            for k in range(start, stop):
                margins = margins + spread(values[k]) * load(weights, features[k] * width + lane)
            store(slopes, lane, margins)
        for k in range(target_offsets[row], target_offsets[row + 1]):
            if first <= targets[k] < first + count:
                wanted[targets[k] - first] = 1
        _to_slopes(slopes, wanted, count, link, losses, mode == _MEASURE)
        if mode == _MEASURE:
            continue
        for k in range(start, stop):
            value, share = spread(cost * values[k]), spread(shares[features[k]])
            for lane in range(0, width, LANES):
                at = features[k] * width + lane
                gradient = value * load(slopes, lane) + share * load(weights, at)
                square = load(squares, at) + spread(weight) * gradient * gradient
                store(squares, at, square)
                if mode == _LEARN:
                    store(weights, at, load(weights, at) - rate * gradient / root(square))
