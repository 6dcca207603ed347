"""The kernels of the beam search.

A path's log-score never rises on the way down. So taking nodes best first, and at most `beam` of them from each depth,
finds just what a level-by-level beam finds, and can stop at the K-th leaf. A document's frontier has a fixed number of
slots for each depth. A document stops when it needs a node that is not in the cache, and goes on later from its slots.
Of nodes with the same score the lowest-numbered counts as the best, so that no answer depends on the number of slots.

The second stage's bonuses can make a score rise a little. The search then finds the best leaf nearly always.
"""

from typing import NamedTuple

import numpy as np

from streamhier.classifier.blocks import (
    BUCKET_BITS,
    CHILD_BITS,
    CHILDREN,
    CODE_BITS,
    FIRST,
    HEADER,
    LINK,
    MOST_CHILDREN,
    WEIGHT_OF_CODE,
)
from streamhier.classifier.learning.panel import HINGE, SOFTMAX
from streamhier.core.kernels.compiling import callee, kernel
from streamhier.core.kernels.lanes import LANES, matching, permute, prefetch, spread, store
from streamhier.corpus.features.terms import FEATURE_BITS

# A document's row of `Frontier.state`: the node that it waits for, the leaves found, the nodes that it may take from
# each depth, and the nodes scored; then how many it has taken from each depth.
WAITING, FOUND, QUOTA, VISITS, TAKEN = range(5)
FINISHED = -1
EMPTY = np.float32(-np.inf)
WORST = -1e30
_WHOLE = np.float32(1)
_AHEAD = 128  # features
_RUNS, _AT_ONCE = 384, 8  # runs of eight entries: those that may wait, and those listed without a branch
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_SET_BITS = np.argsort(1 - _BITS, axis=1, kind="stable").astype(np.uint32).ravel()  # for each mask, those first
_BIT_COUNTS = _BITS.sum(1, np.uint8)
_FEW_ROWS = 32
_LINE = 16  # the 32-bit items in a line of the processor's cache


class Documents(NamedTuple):
    offsets: np.ndarray
    features: np.ndarray
    values: np.ndarray


class CachedTree(NamedTuple):
    """The routing tree, and those of its weights that are in memory. See `BlockCache` for the last four."""

    first_child: np.ndarray
    classes: np.ndarray
    bounds: np.ndarray
    ready: np.ndarray
    places: np.ndarray
    data: np.ndarray


class Frontier(NamedTuple):
    """Where the search of each document stands."""

    state: np.ndarray  # int32, (documents, TAKEN + depths)
    nodes: np.ndarray  # int32, (documents, slots): a node that has been taken is stored as its complement
    scores: np.ndarray  # float32, (documents, slots): log-scores; EMPTY for a free slot
    slot_starts: np.ndarray  # depth d has the slots from slot_starts[d] to slot_starts[d + 1]
    tops: np.ndarray  # float32, (documents, depths): the best score at each depth that has not been taken
    leaves: np.ndarray  # int32, (documents, K): as they were found, and then -1
    leaf_scores: np.ndarray  # float32, (documents, K)
    bonuses: np.ndarray  # float32, by routing node: what its log-score includes of the second stage; EMPTY bars it
    last_step: np.float32  # by which the log-score of the step to a leaf is multiplied


class Scratch(NamedTuple):
    """The working arrays of one thread."""

    margins: np.ndarray  # float32: of a node's children
    sums: np.ndarray  # float32: for a block's children
    runs: np.ndarray  # int64: see `_add_runs`
    ends: np.ndarray  # int64: of each feature's bucket
    hits: np.ndarray  # uint32: the entries that match
    factors: np.ndarray  # float32: the value of each hit's feature

    @classmethod
    def of(cls, widest: int) -> "Scratch":
        hits = LANES * (_RUNS + _AT_ONCE)
        sizes = widest, MOST_CHILDREN, _RUNS + _AT_ONCE, _AHEAD, hits, hits
        return cls(*map(np.empty, sizes, (np.float32, np.float32, np.int64, np.int64, np.uint32, np.float32)))


@callee
def _add_runs(
    data: np.ndarray, count: int, features: np.ndarray, values: np.ndarray, child_bits: int, scratch: Scratch
) -> None:
    """Add to `sums` the weights that match in so many runs, each the place of eight entries << 8 | a position in
    `features`. No branch depends on the data: which entries match cannot be predicted."""
    _, sums, runs, ends, hits, factors = scratch
    tag_shift, child_mask, size = np.uint32(CODE_BITS + child_bits), np.uint32((1 << child_bits) - 1), 0
    for index in range(np.uint64(count)):
        prefetch(data, (runs[index] >> 8) + LANES - 1)
    for index in range(np.uint64(count)):
        place, k = runs[index] >> 8, np.uint64(runs[index] & 255)
        tag = np.uint32(np.uint32(features[k] << tag_shift) >> tag_shift)
        mask = matching(data, place, tag_shift, tag) & (1 << min(ends[k] - place, LANES)) - 1
        permute(data, place, _SET_BITS, LANES * mask, hits, size)
        store(factors, size, spread(values[k]))
        size += _BIT_COUNTS[np.uint64(mask)]
    for index in range(np.uint64(size)):
        entry = hits[index]
        sums[np.uint64(entry >> CODE_BITS & child_mask)] += factors[index] * WEIGHT_OF_CODE[np.uint64(entry & 4095)]


@callee
def _fetch_buckets(data: np.ndarray, at: int, features: np.ndarray) -> None:
    shift, buckets = np.uint32(FEATURE_BITS - data[at + BUCKET_BITS]), np.uint64(at + HEADER + 3 * data[at + CHILDREN])
    for k in range(np.uint64(min(len(features), _AHEAD))):
        prefetch(data, buckets + np.uint64(features[k] >> shift))


@callee
def _fetch_row(row: int, later: int, documents: Documents, frontier: Frontier) -> None:
    """Start fetching one document's features and slots, and what says where those of a later one are."""
    prefetch(documents.offsets, later)
    for end in range(2):
        prefetch(frontier.state, (later + end) * frontier.state.shape[1] - end)
        prefetch(frontier.tops, (later + end) * frontier.tops.shape[1] - end)
    for at in range(
        documents.offsets[row], min(documents.offsets[row + 1], documents.offsets[row] + 2 * _AHEAD), _LINE
    ):
        prefetch(documents.features, at)
        prefetch(documents.values, at)
    for at in range(row * frontier.nodes.shape[1], (row + 1) * frontier.nodes.shape[1], _LINE):
        prefetch(frontier.nodes, at)
        prefetch(frontier.scores, at)


@callee
def _add_block(data: np.ndarray, at: int, documents: Documents, row: int, scratch: Scratch, into: int) -> None:
    """Put a document's margins for the block at data[at] in scratch.margins[into:]."""
    margins, sums, runs, ends, _, _ = scratch
    count, child_bits = np.int64(data[at + CHILDREN]), np.int64(data[at + CHILD_BITS])
    shift, buckets = np.uint32(FEATURE_BITS - data[at + BUCKET_BITS]), np.uint64(at + HEADER + 3 * count)
    body = np.int64(buckets) + (1 << data[at + BUCKET_BITS]) + 1
    for child in range(1 << child_bits):
        sums[child] = 0
    total, stop = np.float32(0), documents.offsets[row + 1]
    # Each step is a loop of its own, so that its reads of memory overlap.
    for low in range(documents.offsets[row], stop, _AHEAD):
        features, values = documents.features[low : min(stop, low + _AHEAD)], documents.values[low:]
        _fetch_buckets(data, at, features)
        size = 0
        for k in range(np.uint64(len(features))):
            bucket = buckets + np.uint64(features[k] >> shift)
            place, end = body + data[bucket], body + data[bucket + np.uint64(1)]
            ends[k] = end
            total += values[k]
            prefetch(data, place)
            prefetch(data, min(place + _LINE, end))
            prefetch(data, end)
            while True:
                for step in range(_AT_ONCE):
                    runs[np.uint64(size + step)] = (place << 8 | np.int64(k)) + (LANES * step << 8)
                size += min(end - place + LANES - 1 >> 3, _AT_ONCE)
                if size >= _RUNS:
                    _add_runs(data, size, features, values, child_bits, scratch)
                    size = 0
                place += LANES * _AT_ONCE
                if place >= end:
                    break
        _add_runs(data, size, features, values, child_bits, scratch)
    for child in range(count):
        scale = np.uint32(data[at + HEADER + child]).view(np.float32)
        bias = np.uint32(data[at + HEADER + count + child]).view(np.float32)
        slope = np.uint32(data[at + HEADER + 2 * count + child]).view(np.float32)
        margins[into + child] = sums[child] * scale + bias + slope * total


@callee
def _add_group(tree: CachedTree, group: int, base: int, documents: Documents, row: int, scratch: Scratch) -> int:
    """The same for a group of cached blocks, whose children are numbered from `base`. Returns their link."""
    link = 0
    for block in range(tree.bounds[group], tree.bounds[group + 1]):
        at = tree.places[block]
        _add_block(tree.data, at, documents, row, scratch, np.int64(tree.data[at + FIRST]) - base)
        link = int(np.int64(tree.data[at + LINK]))
    return link


@callee
def _to_log_scores(margins: np.ndarray, link: int) -> None:
    shift = 0.0
    if link == SOFTMAX:
        top, total = margins[0], 0.0
        for margin in margins:
            top = max(top, margin)
        for margin in margins:
            total += np.exp(np.float64(margin) - top)
        shift = top + np.log(total)
    for child in range(len(margins)):
        margin = np.float64(margins[child])
        if link == HINGE:
            # The last term breaks ties among margins above 1 in favour of the greatest.
            score: float = -((1 - margin) ** 3) - 1e-4 if margin < 1 else -1e-4 / margin
        elif link == SOFTMAX:
            score = min(margin - shift, 0.0)
        else:
            score = min(margin, 0.0) - np.log1p(np.exp(-abs(margin)))
        margins[child] = score if score > WORST else WORST


@callee
def _worst_slot(nodes: np.ndarray, scores: np.ndarray, start: int, stop: int) -> int:
    worst, least, last = start, scores[start], max(nodes[start], ~nodes[start])
    for slot in range(np.uint64(start + 1), np.uint64(stop if least > EMPTY else 0)):
        score, node = scores[slot], max(nodes[slot], ~nodes[slot])
        if (score < least) | (score == least) & (node > last):
            worst, least, last = int(np.int64(slot)), score, node
    return worst


@callee
def _best_slot(nodes: np.ndarray, scores: np.ndarray, start: int, stop: int, top: float) -> tuple[int, np.float32]:
    """Of the slots that have not been taken: the best, whose score is `top`, and the best score of the others."""
    best, first, equal, rest = start, 1 << 31, 0, EMPTY
    for slot in range(np.uint64(start), np.uint64(stop)):
        score = scores[slot] if nodes[slot] >= 0 else EMPTY
        equal += score == top
        rest = max(rest, score if score < top else EMPTY)
        if (score == top) & (nodes[slot] < first):
            best, first = int(np.int64(slot)), nodes[slot]
    return best, np.float32(top if equal > 1 else rest)


@kernel
def advance(
    rows: np.ndarray,
    given: np.ndarray,
    link: int,
    documents: Documents,
    tree: CachedTree,
    frontier: Frontier,
    wanted: int,
    paths_a_leaf: int,
    scratch: Scratch,
) -> None:
    """Search on until each of `rows` has `wanted` leaves, or waits for a node that is not cached.

    Many rows go one node at a time: sorted by node between calls, they find its weights in the processor's cache.

    given: (len(rows), children), the margins of the one node that all these rows wait for, with its `link`; or empty.
    The beam widens to `paths_a_leaf` times the leaves found.
    """
    first_child, classes, ready = tree.first_child, tree.classes, tree.ready
    state, slot_nodes, slot_scores, slot_starts, tops, leaves, leaf_scores, bonuses, last_step = frontier
    depths, last = len(slot_starts) - 1, len(rows) - 1
    for index in range(len(rows)):
        row, has_margins, moved = rows[index], len(given) > 0, False
        nodes, scores = slot_nodes[row], slot_scores[row]
        # Most of the time would go in waiting for memory, so the next rows' is asked for early.
        _fetch_row(rows[min(index + 2, last)], rows[min(index + 3, last)], documents, frontier)
        while state[row, WAITING] != FINISHED:
            depth, top = -1, EMPTY
            quota = max(state[row, QUOTA], paths_a_leaf * state[row, FOUND])
            for level in range(depths if state[row, FOUND] < wanted else 0):
                if (state[row, TAKEN + level] < quota) & (tops[row, level] > top):
                    depth, top = level, tops[row, level]
            if depth < 0 and state[row, QUOTA] < wanted:  # A narrow beam has its answer; go on for the alternatives.
                state[row, QUOTA] = wanted
                continue
            if depth < 0:
                state[row, WAITING] = FINISHED
                break
            best, rest = _best_slot(nodes, scores, slot_starts[depth], slot_starts[depth + 1], top)
            node = nodes[best]
            first, width = first_child[node], first_child[node + 1] - first_child[node]
            if width and not has_margins and (moved or not ready[2 * node]):
                state[row, WAITING] = node
                break
            nodes[best], tops[row, depth] = ~node, rest
            state[row, TAKEN + depth] += 1
            if width == 0:
                found, new = state[row, FOUND], True
                for earlier in range(found):
                    new &= classes[leaves[row, earlier]] != classes[node]
                if new:
                    leaves[row, found], leaf_scores[row, found], state[row, FOUND] = node, top, found + 1
                continue
            margins = scratch.margins[:width]
            if has_margins:
                for child in range(width):
                    margins[child] = given[index, child]
            kind = link if has_margins else _add_group(tree, 2 * node, 0, documents, row, scratch)
            has_margins, following = False, rows[min(index + 1, last)]
            awaited = max(state[following, WAITING], 0)
            if ready[2 * awaited] and first_child[awaited] < first_child[awaited + 1]:
                features = documents.features[documents.offsets[following] : documents.offsets[following + 1]]
                _fetch_buckets(tree.data, tree.places[tree.bounds[2 * awaited]], features)
            _to_log_scores(margins, kind)
            state[row, VISITS] += 1
            moved = len(rows) > _FEW_ROWS
            start, stop = slot_starts[depth + 1], slot_starts[depth + 2]
            slot = _worst_slot(nodes, scores, start, stop)
            for child in range(first, first + width):
                step = margins[child - first] * (last_step if first_child[child] == first_child[child + 1] else _WHOLE)
                score = np.float32(max(top + step + (bonuses[child] - bonuses[node]), WORST))
                if score < scores[slot] or bonuses[child] == EMPTY:
                    continue
                if score > scores[slot] or child < nodes[slot]:
                    nodes[slot], scores[slot], tops[row, depth + 1] = child, score, max(tops[row, depth + 1], score)
                    slot = _worst_slot(nodes, scores, start, stop)


@kernel
def at_parents(
    rows: np.ndarray,
    leaves: np.ndarray,
    parents: np.ndarray,
    centroids: int,
    documents: Documents,
    tree: CachedTree,
    scratch: Scratch,
    out: np.ndarray,
) -> None:
    """out[i] = the product of document rows[i] with the centroid of leaves[i], a child of parents[i]; or if
    `centroids` is 0, the log-score of that step.

    The blocks are cached. Neighbours with the same row and parent share the work.
    """
    for index in range(len(rows)):
        row, node = rows[index], parents[index]
        first, width = tree.first_child[node], tree.first_child[node + 1] - tree.first_child[node]
        if index == 0 or row != rows[index - 1] or node != parents[index - 1]:
            for child in range(width):
                scratch.margins[child] = 0
            link = _add_group(tree, 2 * node + centroids, width * centroids, documents, row, scratch)
            if not centroids:
                _to_log_scores(scratch.margins[:width], link)
        out[index] = scratch.margins[leaves[index] - first]


def add_margins(block: np.ndarray, rows: np.ndarray, documents: Documents, out: np.ndarray, column: int) -> None:
    """out[i, column + c] = the margin of the block's child c for document rows[i]."""
    _add_margins(block, rows, documents, out, column, Scratch.of(MOST_CHILDREN))


@kernel
def _add_margins(
    block: np.ndarray, rows: np.ndarray, documents: Documents, out: np.ndarray, column: int, scratch: Scratch
) -> None:
    for index in range(len(rows)):
        _add_block(block, 0, documents, rows[index], scratch, 0)
        for child in range(block[CHILDREN]):
            out[index, column + child] = scratch.margins[child]


@kernel
def to_log_scores(margins: np.ndarray, link: int) -> None:
    """margins: (documents, children)."""
    for row in range(len(margins)):
        _to_log_scores(margins[row], link)
