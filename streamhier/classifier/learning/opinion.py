"""Learning the second opinion by SGD, with a sampled softmax.

    minimise  Σ_documents  -log softmax(scores of its class and of some others)[its class]

Some of the others are classes that were lately mistaken for this one, and the rest are random. Each step drops some of
the document's features, so that no few of them can decide. The rate falls evenly to nothing.
"""

from dataclasses import dataclass

import numpy as np

from streamhier.classifier.learning.panel import zero_rows
from streamhier.classifier.opinion import DIMENSIONS, FeatureRows, Opinion
from streamhier.core.kernels.compiling import callee, kernel
from streamhier.core.kernels.lanes import LANES, load, prefetch, spread, store
from streamhier.core.options.resources import MB
from streamhier.core.runtime.workers import checkpoint
from streamhier.corpus.features.vocabulary import Vocabulary
from streamhier.corpus.records import RECORDS, SIZE, RecordFilter
from streamhier.corpus.shards import ShardSet
from streamhier_store.writer import Outbox

_PASSES, _RATE = 6, 0.5
_FIRST_VALUES = 0.02  # The features' vectors start at random, within this either way.
_CONFUSED, _OTHERS = 16, 64  # classes that a document's own is set against
_DROPPED_ONE_IN = 4
_MAKE_UP = _DROPPED_ONE_IN / (_DROPPED_ONE_IN - 1)  # The features that are kept count this much more.
_MOST_FEATURES = 1 << 16  # the commonest. More gain nothing, and a row then fits in two bytes.
_CHUNK_INTS = 1 << 20
_WORKING_BYTES = 25 * MB  # a chunk, as it is read and as it is weighed
_KEPT_BYTES, _TERM_BYTES = 64 * MB, 6  # of the chunks that stay in memory between passes
_SMALLEST_STEP = 1e-3  # of a class's probability. Most are under this, and are passed over.


@dataclass(frozen=True, eq=False)
class OpinionTask:
    """Learns from the records that pass the filter, whose census is given."""

    shard_set: ShardSet
    record_filter: RecordFilter
    census: np.ndarray
    vocabulary: Vocabulary
    texts: int  # on which the idf was counted
    seed: int
    outbox: Outbox

    @property
    def memory(self) -> int:
        rows = min(self.vocabulary.size, _MOST_FEATURES) + np.count_nonzero(self.census[:, RECORDS])
        kept = min(_KEPT_BYTES, _TERM_BYTES * int(self.census[:, SIZE].sum()))
        return int(_WORKING_BYTES + kept + 5 * DIMENSIONS * rows)

    def __call__(self) -> Opinion:
        rows, random = FeatureRows.of(self._features()), np.random.RandomState(self.seed % (1 << 32))
        classes = np.flatnonzero(self.census[:, RECORDS])
        vectors, class_vectors = zero_rows(len(rows.features), DIMENSIONS), zero_rows(len(classes), DIMENSIONS)
        _fill_at_random(vectors.ravel(), _FIRST_VALUES, self.seed % (1 << 62))
        confused = random.randint(len(classes), size=(len(classes), _CONFUSED)).astype(np.int32)
        seams = np.unique([shard.low for shard in self.shard_set.shards])
        chunks = self.record_filter.parts(-(-int(self.census[:, SIZE].sum()) // _CHUNK_INTS), seams)
        rates = np.linspace(_RATE, 0, _PASSES * len(chunks) + 1)
        order = np.concatenate([random.permutation(len(chunks)) for _ in range(_PASSES)])
        kept: dict[int, tuple[np.ndarray, ...]] = {}
        for step, number in enumerate(order.tolist()):
            checkpoint()
            chunk = kept.get(number) or self._chunk(chunks[number], rows, classes)
            if sum(array.nbytes for one in (chunk, *kept.values()) for array in one) <= _KEPT_BYTES:
                kept[number] = chunk
            shuffled, longest = random.permutation(len(chunk[-1])), np.diff(chunk[0]).max(initial=0)
            room = np.empty(_SCRATCH, np.float32), np.empty(1 + _OTHERS, np.int32), np.empty(longest, np.uint32)
            model, seed = (vectors, class_vectors, confused), random.randint(1 << 31)
            _sweep(*chunk, shuffled, *model, *room, rates[step], rates[step + 1], seed)
        return Opinion(self.outbox.write("opinion", Opinion.arrays_of(rows.features, vectors, classes, class_vectors)))

    def _features(self) -> np.ndarray:
        """The commonest, and none of a single document, which would only learn that one by heart."""
        idf = self.vocabulary.weighting.without_singletons(self.texts).idf
        known = np.flatnonzero(idf)
        return np.sort(known[np.argsort(idf[known], kind="stable")[:_MOST_FEATURES]]).astype(np.uint32)

    def _chunk(self, chosen: RecordFilter, rows: FeatureRows, classes: np.ndarray) -> tuple[np.ndarray, ...]:
        """The offsets, rows and values of its records' features that have a vector; and each one's class."""
        records = self.shard_set.read(classes, chosen)
        offsets, features, values, *_ = records.weighed(self.vocabulary.weighting)
        places = rows.find(features[: offsets[-1]])
        known = np.flatnonzero(places >= 0)
        labels = classes.searchsorted(records.classes)
        return known.searchsorted(offsets), places[known].astype(np.uint16), values[known], labels


# The parts of the scratch array: the document's sum, the gradient at that, a row of lanes, and each class's score.
_SUM, _GRADIENT, _PRODUCT, _SCORES = 0, DIMENSIONS, 2 * DIMENSIONS, 2 * DIMENSIONS + LANES
_SCRATCH = _SCORES + 1 + _OTHERS


@callee
def _next(state: np.uint64) -> np.uint64:
    return np.uint64(state) * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@callee
def _add(target: np.ndarray, at: int, factor: float, source: np.ndarray, start: int) -> None:
    """Of two vectors."""
    for lane in range(0, DIMENSIONS, LANES):
        store(target, at + lane, load(target, at + lane) + spread(factor) * load(source, start + lane))


@callee
def _score(class_vectors: np.ndarray, class_: int, scratch: np.ndarray) -> float:
    total = spread(0)
    for lane in range(0, DIMENSIONS, LANES):
        total = total + load(class_vectors, class_ * DIMENSIONS + lane) * load(scratch, _SUM + lane)
    store(scratch, _PRODUCT, total)
    score = np.float32(0)
    for lane in range(LANES):
        score += scratch[_PRODUCT + lane]
    return float(score)


@callee
def _add_up(
    rows: np.ndarray, values: np.ndarray, places: np.ndarray, count: int, vectors: np.ndarray, scratch: np.ndarray
) -> None:
    """The sum of the features at the first `count` places, and a gradient of zero."""
    for at in range(count):
        for line in range(0, DIMENSIONS, 16):
            prefetch(vectors, np.int64(rows[places[at]]) * DIMENSIONS + line)
    for lane in range(0, DIMENSIONS, 4 * LANES):
        first = second = third = fourth = spread(0)
        for at in range(count):
            value, start = spread(values[places[at]]), np.int64(rows[places[at]]) * DIMENSIONS + lane
            first = first + value * load(vectors, start)
            second = second + value * load(vectors, start + LANES)
            third = third + value * load(vectors, start + 2 * LANES)
            fourth = fourth + value * load(vectors, start + 3 * LANES)
        store(scratch, _SUM + lane, spread(_MAKE_UP) * first)
        store(scratch, _SUM + lane + LANES, spread(_MAKE_UP) * second)
        store(scratch, _SUM + lane + 2 * LANES, spread(_MAKE_UP) * third)
        store(scratch, _SUM + lane + 3 * LANES, spread(_MAKE_UP) * fourth)
    for lane in range(0, DIMENSIONS, LANES):
        store(scratch, _GRADIENT + lane, spread(0))


@kernel
def _fill_at_random(values: np.ndarray, most: float, seed: int) -> None:
    state = np.uint64(seed)
    for at in range(len(values)):
        state = _next(state)
        values[at] = most * (np.int64(state >> np.uint64(40)) / (1 << 23) - 1)


@kernel
def _sweep(
    offsets: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
    order: np.ndarray,
    vectors: np.ndarray,
    class_vectors: np.ndarray,
    confused: np.ndarray,
    scratch: np.ndarray,
    sampled: np.ndarray,
    places: np.ndarray,
    first_rate: float,
    last_rate: float,
    seed: int,
) -> None:
    """A step for each document in `order`. confused: (classes, _CONFUSED). places: room for the longest document."""
    state = np.uint64(seed)
    for place in range(len(order)):
        document, rate = order[place], first_rate + (last_rate - first_rate) * place / len(order)
        label, kept = labels[document], 0
        for k in range(offsets[document], offsets[document + 1]):
            state = _next(state)
            places[kept] = k
            kept += state >> np.uint64(32) >= np.uint64((1 << 32) // _DROPPED_ONE_IN)
        _add_up(rows, values, places, kept, vectors, scratch)

        sampled[0], count, best = label, 1, 0
        scratch[_SCORES] = _score(class_vectors, label, scratch)
        for other in range(_OTHERS):
            state = _next(state)
            drawn = np.int64((state >> np.uint64(32)) * np.uint64(len(confused)) >> np.uint64(32))
            sampled[count] = confused[label, other] if other < _CONFUSED else drawn
            if sampled[count] != label:
                scratch[_SCORES + count] = _score(class_vectors, sampled[count], scratch)
                best = count if not best or scratch[_SCORES + count] > scratch[_SCORES + best] else best
                count += 1
        is_known = not best
        for other in range(_CONFUSED):
            is_known |= confused[label, other] == sampled[best]
        if not is_known:
            confused[label, np.int64(state >> np.uint64(20)) % _CONFUSED] = sampled[best]

        top, total = max(scratch[_SCORES], scratch[_SCORES + best]), 0.0
        for at in range(_SCORES, _SCORES + count):
            scratch[at] = np.exp(scratch[at] - top) if scratch[at] > top - 12 else 0.0
            total += scratch[at]
        for at in range(count):
            error = (at == 0) - scratch[_SCORES + at] / total
            if abs(error) > _SMALLEST_STEP:
                _add(scratch, _GRADIENT, rate * error, class_vectors, sampled[at] * DIMENSIONS)
                _add(class_vectors, sampled[at] * DIMENSIONS, rate * error, scratch, _SUM)
        if 1 - scratch[_SCORES] / total > _SMALLEST_STEP:
            for at in range(kept):
                k = places[at]
                _add(vectors, np.int64(rows[k]) * DIMENSIONS, _MAKE_UP * values[k], scratch, _GRADIENT)
