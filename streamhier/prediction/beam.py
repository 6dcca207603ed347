"""The kernels of the beam search.

A path's log-score never rises on the way down. So taking nodes best first, and at most `beam` of them from each depth,
finds just what a level-by-level beam finds, and can stop at the K-th leaf. A document's frontier has a fixed number of
slots for each depth. A document stops when it needs a node that is not in the cache, and goes on later from its slots.

The second stage's bonuses can make a score rise a little. The search then finds the best leaf nearly always.
"""

from typing import NamedTuple

import numpy as np

from streamhier.features.terms import FEATURE_BITS
from streamhier.kernels.compiling import allocating_kernel, callee, kernel
from streamhier.kernels.lanes import LANES, lowest_bit, matching, prefetch
from streamhier.learning.blocks import (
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
from streamhier.learning.panel import HINGE, SOFTMAX

# A document's row of `Frontier.state`: the node that it waits for, the leaves found, the nodes that it may take from
# each depth, and the nodes scored; then how many it has taken from each depth.
WAITING, FOUND, QUOTA, VISITS, TAKEN = range(5)
FINISHED = -1
EMPTY = np.float32(-np.inf)
WORST = -1e30
_WHOLE = np.float32(1)
_AHEAD = 128
_FEW_ROWS = 32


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
    leaves: np.ndarray  # int32, (documents, K): as they were found, and then -1
    leaf_scores: np.ndarray  # float32, (documents, K)
    bonuses: np.ndarray  # float32, by routing node: what its log-score includes of the second stage; EMPTY bars it
    last_step: np.float32  # by which the log-score of the step to a leaf is multiplied


@callee
def _add_hits(
    data: np.ndarray, hits: np.ndarray, size: int, values: np.ndarray, first: int, child_mask: int, sums: np.ndarray
) -> None:
    """A hit is the place of eight entries << 24 | a feature's position after `first` << 8 | the entries that match."""
    for index in range(size):
        hit = hits[index]
        value, mask = values[np.uint64(first) + np.uint64(hit >> LANES & 0xFFFF)], hit & 255
        while mask:
            entry = data[np.uint64((hit >> 24) + lowest_bit(mask))]
            mask &= mask - 1
            sums[np.uint64(entry >> CODE_BITS & child_mask)] += value * WEIGHT_OF_CODE[np.uint64(entry & 4095)]


@callee
def _add_block(
    data: np.ndarray,
    at: int,
    features: np.ndarray,
    values: np.ndarray,
    start: int,
    stop: int,
    hits: np.ndarray,
    work: np.ndarray,
    into: int,
) -> None:
    """Put the margins of the block at data[at] in work[into:]. The first MOST_CHILDREN items hold its sums."""
    count, child_bits = np.int64(data[at + CHILDREN]), np.uint32(data[at + CHILD_BITS])
    shift, buckets = np.uint32(FEATURE_BITS - data[at + BUCKET_BITS]), np.uint64(at + HEADER + 3 * count)
    body = buckets + np.uint64((1 << data[at + BUCKET_BITS]) + 1)
    tag_shift, child_mask = np.uint32(CODE_BITS + child_bits), np.uint32((1 << child_bits) - 1)
    for child in range(1 << child_bits):
        work[child] = 0
    total = np.float32(0)
    # Each step is a loop of its own without branches that depend on the data, so that its reads of memory overlap.
    for low in range(start, stop, _AHEAD):
        first, last = np.uint64(low), np.uint64(min(stop, low + _AHEAD))
        for k in range(first, last):
            prefetch(data, buckets + np.uint64(features[k] >> shift))
        for k in range(first, last):
            bucket = buckets + np.uint64(features[k] >> shift)
            place, end = np.int64(body) + data[bucket], np.int64(body) + data[bucket + np.uint64(1)]
            prefetch(data, place)
            prefetch(data, place + LANES - 1)
            while place + 2 * LANES < end:  # Only a feature that many children weigh fills further cache lines.
                place += 2 * LANES
                prefetch(data, place + LANES - 1)
        size = np.uint64(0)
        for k in range(first, last):
            bucket = buckets + np.uint64(features[k] >> shift)
            place, end = np.int64(body) + data[bucket], np.int64(body) + data[bucket + np.uint64(1)]
            tag = np.uint32(np.uint32(features[k] << tag_shift) >> tag_shift)
            total += values[k]
            while True:
                mask = matching(data, place, tag_shift, tag) & (1 << min(end - place, LANES)) - 1
                hits[size] = place << 24 | np.int64(k - first) << LANES | mask
                size += np.uint64(mask != 0)
                place += LANES
                if place >= end:
                    break
                if size >= _AHEAD:
                    _add_hits(data, hits, size, values, first, child_mask, work)
                    size = np.uint64(0)
        _add_hits(data, hits, size, values, first, child_mask, work)
    for child in range(count):
        scale = np.uint32(data[at + HEADER + child]).view(np.float32)
        bias = np.uint32(data[at + HEADER + count + child]).view(np.float32)
        slope = np.uint32(data[at + HEADER + 2 * count + child]).view(np.float32)
        work[into + child] = work[child] * scale + bias + slope * total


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
def _worst_slot(scores: np.ndarray, start: int, stop: int) -> int:
    worst = start
    for slot in range(start, stop):
        if scores[slot] < scores[worst]:
            worst = slot
    return worst


def scratch(widest: int) -> tuple[np.ndarray, np.ndarray]:
    """The working arrays of `advance`, for one thread."""
    return np.empty(MOST_CHILDREN + widest, np.float32), np.empty(2 * _AHEAD + 1, np.int64)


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
    work: np.ndarray,
    hits: np.ndarray,
) -> None:
    """Search on until each of `rows` has `wanted` leaves, or waits for a node that is not cached.

    Many rows go one node at a time: sorted by node between calls, they find its weights in the processor's cache.

    given: (len(rows), children), the margins of the one node that all these rows wait for, with its `link`; or empty.
    The beam widens to `paths_a_leaf` times the leaves found. The last two are `scratch`.
    """
    offsets, features, values = documents
    first_child, classes, bounds, ready, places, data = tree
    state, slot_nodes, slot_scores, slot_starts, leaves, leaf_scores, bonuses, last_step = frontier
    depths = len(slot_starts) - 1
    for index in range(len(rows)):
        row, has_margins, moved = rows[index], len(given) > 0, False
        nodes, scores = slot_nodes[row], slot_scores[row]
        while state[row, WAITING] != FINISHED:
            best, depth, top = -1, 0, EMPTY
            quota = max(state[row, QUOTA], paths_a_leaf * state[row, FOUND])
            for level in range(depths if state[row, FOUND] < wanted else 0):
                if state[row, TAKEN + level] < quota:
                    for slot in range(slot_starts[level], slot_starts[level + 1]):
                        if nodes[slot] >= 0 and scores[slot] > top:
                            best, depth, top = slot, level, scores[slot]
            if best < 0 and state[row, QUOTA] < wanted:  # A narrow beam has its answer; go on for the alternatives.
                state[row, QUOTA] = wanted
                continue
            if best < 0:
                state[row, WAITING] = FINISHED
                break
            node = nodes[best]
            first, width = first_child[node], first_child[node + 1] - first_child[node]
            if width and not has_margins and (moved or not ready[2 * node]):
                state[row, WAITING] = node
                break
            nodes[best] = ~node
            state[row, TAKEN + depth] += 1
            if width == 0:
                found, new = state[row, FOUND], True
                for earlier in range(found):
                    new &= classes[leaves[row, earlier]] != classes[node]
                if new:
                    leaves[row, found], leaf_scores[row, found], state[row, FOUND] = node, top, found + 1
                continue
            margins, kind = work[MOST_CHILDREN : MOST_CHILDREN + width], link
            if has_margins:
                for child in range(width):
                    margins[child] = given[index, child]
                has_margins = False
            else:
                for block in range(bounds[2 * node], bounds[2 * node + 1]):
                    at = places[block]
                    into = MOST_CHILDREN + np.int64(data[at + FIRST])
                    _add_block(data, at, features, values, offsets[row], offsets[row + 1], hits, work, into)
                kind = data[places[bounds[2 * node]] + LINK]
            _to_log_scores(margins, kind)
            state[row, VISITS] += 1
            moved = len(rows) > _FEW_ROWS
            slot = _worst_slot(scores, slot_starts[depth + 1], slot_starts[depth + 2])
            for child in range(first, first + width):
                step = margins[child - first] * (last_step if first_child[child] == first_child[child + 1] else _WHOLE)
                score = np.float32(max(top + step + (bonuses[child] - bonuses[node]), WORST))
                if score > scores[slot] and bonuses[child] > EMPTY:
                    nodes[slot], scores[slot] = child, score
                    slot = _worst_slot(scores, slot_starts[depth + 1], slot_starts[depth + 2])


@allocating_kernel
def add_margins(block: np.ndarray, rows: np.ndarray, documents: Documents, out: np.ndarray, column: int) -> None:
    """out[i, column + c] = the margin of the block's child c for document rows[i]."""
    offsets, features, values = documents
    work, hits = np.empty(2 * MOST_CHILDREN, np.float32), np.empty(2 * _AHEAD + 1, np.int64)
    for index in range(len(rows)):
        row = rows[index]
        _add_block(block, 0, features, values, offsets[row], offsets[row + 1], hits, work, MOST_CHILDREN)
        for child in range(block[CHILDREN]):
            out[index, column + child] = work[MOST_CHILDREN + child]


@kernel
def to_log_scores(margins: np.ndarray, link: int) -> None:
    """margins: (documents, children)."""
    for row in range(len(margins)):
        _to_log_scores(margins[row], link)
