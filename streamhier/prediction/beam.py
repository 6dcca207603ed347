"""The kernels of the beam search.

A path's log-score never rises on the way down. So taking nodes best first, and at most `beam` of them from each depth,
finds just what a level-by-level beam finds, and can stop at the K-th leaf. A document's frontier has a fixed number of
slots for each depth. A document stops when it needs a node that is not in the cache, and goes on later from its slots.
"""

import numpy as np

from streamhier.compiling import allocating_kernel, callee, kernel
from streamhier.features.terms import FEATURE_BITS
from streamhier.lanes import LANES, lowest_bit, matching, prefetch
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

# A document's row of `state`; then how many nodes it has taken from each depth.
WAITING, FOUND, QUOTA, VISITS, TAKEN = range(5)
FINISHED = -1
# What is known of each level of the best path when it is found: see `_witness`.
ANSWER, PREFIX, RIVAL, INSIDE, OUTSIDE, CLUES = range(6)
_EMPTY = np.float32(-np.inf)
_WORST = -1e30
_AHEAD = 128
_FEW_ROWS = 32


@callee
def _add_hits(
    words: np.ndarray, hits: np.ndarray, size: int, values: np.ndarray, first: int, child_mask: int, sums: np.ndarray
) -> None:
    """A hit is the place of eight entries << 24 | a feature's position after `first` << 8 | the entries that match."""
    for index in range(size):
        hit = hits[index]
        value, mask = values[np.uint64(first) + np.uint64(hit >> LANES & 0xFFFF)], hit & 255
        while mask:
            entry = words[np.uint64((hit >> 24) + lowest_bit(mask))]
            mask &= mask - 1
            sums[np.uint64(entry >> CODE_BITS & child_mask)] += value * WEIGHT_OF_CODE[np.uint64(entry & 4095)]


@callee
def _add_block(
    words: np.ndarray,
    at: int,
    features: np.ndarray,
    values: np.ndarray,
    start: int,
    stop: int,
    hits: np.ndarray,
    work: np.ndarray,
) -> None:
    """Put the margins of the block at words[at] in `work`, after the MOST_CHILDREN items that hold its sums."""
    count, child_bits = np.int64(words[at + CHILDREN]), np.uint32(words[at + CHILD_BITS])
    shift, buckets = np.uint32(FEATURE_BITS - words[at + BUCKET_BITS]), np.uint64(at + HEADER + 3 * count)
    body = buckets + np.uint64((1 << words[at + BUCKET_BITS]) + 1)
    tag_shift, child_mask = np.uint32(CODE_BITS + child_bits), np.uint32((1 << child_bits) - 1)
    for child in range(1 << child_bits):
        work[child] = 0
    total = np.float32(0)
    # Each step is a loop of its own without branches that depend on the data, so that its reads of memory overlap.
    for low in range(start, stop, _AHEAD):
        first, last = np.uint64(low), np.uint64(min(stop, low + _AHEAD))
        for k in range(first, last):
            prefetch(words, buckets + np.uint64(features[k] >> shift))
        for k in range(first, last):
            bucket = buckets + np.uint64(features[k] >> shift)
            place, end = np.int64(body) + words[bucket], np.int64(body) + words[bucket + np.uint64(1)]
            prefetch(words, place)
            prefetch(words, place + LANES - 1)
            while place + 2 * LANES < end:  # Only a feature that many children weigh fills further cache lines.
                place += 2 * LANES
                prefetch(words, place + LANES - 1)
        size = np.uint64(0)
        for k in range(first, last):
            bucket = buckets + np.uint64(features[k] >> shift)
            place, end = np.int64(body) + words[bucket], np.int64(body) + words[bucket + np.uint64(1)]
            tag = np.uint32(np.uint32(features[k] << tag_shift) >> tag_shift)
            total += values[k]
            while True:
                mask = matching(words, place, tag_shift, tag) & (1 << min(end - place, LANES)) - 1
                hits[size] = place << 24 | np.int64(k - first) << LANES | mask
                size += np.uint64(mask != 0)
                place += LANES
                if place >= end:
                    break
                if size >= _AHEAD:
                    _add_hits(words, hits, size, values, first, child_mask, work)
                    size = np.uint64(0)
        _add_hits(words, hits, size, values, first, child_mask, work)
    for child in range(count):
        scale = np.uint32(words[at + HEADER + child]).view(np.float32)
        bias = np.uint32(words[at + HEADER + count + child]).view(np.float32)
        slope = np.uint32(words[at + HEADER + 2 * count + child]).view(np.float32)
        work[MOST_CHILDREN + words[at + FIRST] + child] = work[child] * scale + bias + slope * total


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
        margins[child] = score if score > _WORST else _WORST


@callee
def _worst_slot(scores: np.ndarray, start: int, stop: int) -> int:
    worst = start
    for slot in range(start, stop):
        if scores[slot] < scores[worst]:
            worst = slot
    return worst


@callee
def _rerank(leaves: np.ndarray, scores: np.ndarray, bonuses: np.ndarray, count: int) -> None:
    """Sort the first `count` leaves by log-score plus bonus, keeping all the scores falling and negative."""
    most = bonuses[0]
    for rank in range(count):
        most = max(most, bonuses[rank])
    for rank in range(count):
        leaf, score, place = leaves[rank], scores[rank] + min(bonuses[rank] - most, np.float32(0)), rank
        while place and scores[place - 1] < score:
            leaves[place], scores[place] = leaves[place - 1], scores[place - 1]
            place -= 1
        leaves[place], scores[place] = leaf, score
    for rank in range(count, len(leaves)):
        scores[rank] = min(scores[rank], scores[rank - 1])


@callee
def _witness(
    leaf: int,
    score: float,
    nodes: np.ndarray,
    scores: np.ndarray,
    first_child: np.ndarray,
    classes: np.ndarray,
    parents: np.ndarray,
    levels: np.ndarray,
    lineage: np.ndarray,
    clues: np.ndarray,
) -> None:
    """For each taxonomy level of the answer: its log-score; that of the path down to the level; the best of the
    frontier outside the level's subtree; and Σ exp(log-score - the answer's) over the frontier inside and outside."""
    node = classes[leaf]
    length = levels[node]
    for level in range(length, 0, -1):
        lineage[level] = node
        node = parents[node]
        clues[level - 1, ANSWER], clues[level - 1, PREFIX], clues[level - 1, RIVAL] = score, score, _WORST
        clues[level - 1, INSIDE], clues[level - 1, OUTSIDE] = 0, 0
    parent = fork = -1  # Neighbouring slots are often siblings, which leave the answer's path at the same node.
    for slot in range(len(nodes)):
        if scores[slot] == _EMPTY:
            continue
        taken = nodes[slot] < 0
        other = ~nodes[slot] if taken else nodes[slot]
        own = classes[other]
        if own == classes[leaf] and first_child[other] == first_child[other + 1]:
            continue  # The answer itself, by this route or another.
        on_path = own == 0 or (levels[own] <= length and lineage[levels[own]] == own)
        if taken:
            for level in range(levels[own] if on_path else 0):
                clues[level, PREFIX] = max(clues[level, PREFIX], scores[slot])
            continue
        if not on_path and parents[own] != parent:
            parent = fork = parents[own]
            while levels[fork] > length or (fork and lineage[levels[fork]] != fork):
                fork = parents[fork]
        shared = min(levels[own if on_path else fork], length - 1)  # The last level is the class, not its subtree.
        clues[shared, OUTSIDE] += np.exp(np.float32(min(scores[slot] - score, 20.0)))
        clues[shared, RIVAL] = max(clues[shared, RIVAL], scores[slot])
    # What leaves the path at one level is inside all those above it, and outside all those below.
    clues[length - 1, INSIDE] = 1
    for level in range(length - 1, 0, -1):
        clues[level - 1, INSIDE] = clues[level, INSIDE] + clues[level, OUTSIDE]
    for level in range(1, length):
        clues[level, OUTSIDE] += clues[level - 1, OUTSIDE]
        clues[level, RIVAL] = max(clues[level, RIVAL], clues[level - 1, RIVAL])


def scratch(widest: int, levels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The working arrays of `advance`, for one thread."""
    work = np.empty(MOST_CHILDREN + 2 * widest, np.float32)
    return work, np.empty(2 * _AHEAD + 1, np.int64), np.empty(levels + 1, np.int64)


@kernel
def advance(
    rows: np.ndarray,
    given: np.ndarray,
    link: int,
    offsets: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    state: np.ndarray,
    slot_nodes: np.ndarray,
    slot_scores: np.ndarray,
    slot_bonuses: np.ndarray,
    leaves: np.ndarray,
    leaf_scores: np.ndarray,
    leaf_bonuses: np.ndarray,
    clues: np.ndarray,
    slot_starts: np.ndarray,
    first_child: np.ndarray,
    classes: np.ndarray,
    first_block: np.ndarray,
    parents: np.ndarray,
    levels: np.ndarray,
    words: np.ndarray,
    places: np.ndarray,
    ready: np.ndarray,
    reranked: int,
    work: np.ndarray,
    hits: np.ndarray,
    lineage: np.ndarray,
) -> None:
    """Take each of `rows` as far as the cache allows, leaving the node that it waits for in its state.

    Many rows go one node at a time: sorted by node between calls, they find its weights in the processor's cache.

    given: (len(rows), 2 × children), the margins and bonuses of the one node that all these rows wait for, with its
    `link`; or empty. A bonus comes from a leaf's centroid, and reorders the first `reranked` leaves that are found.
    slot_nodes, slot_scores: (documents, slots); a node that has been taken is stored as its complement.
    leaves, leaf_scores: (documents, K). clues: (documents, taxonomy levels, CLUES). The last three are `scratch`.
    """
    depths, wanted = len(slot_starts) - 1, leaves.shape[1]
    for index in range(len(rows)):
        row, has_margins, moved = rows[index], len(given) > 0, False
        nodes, scores, bonuses = slot_nodes[row], slot_scores[row], slot_bonuses[row]
        while state[row, WAITING] != FINISHED:
            best, depth, top = -1, 0, _EMPTY
            for level in range(depths):
                if state[row, TAKEN + level] < state[row, QUOTA]:
                    for slot in range(slot_starts[level], slot_starts[level + 1]):
                        if nodes[slot] >= 0 and scores[slot] > top:
                            best, depth, top = slot, level, scores[slot]
            if best < 0 and state[row, QUOTA] < wanted:  # A narrow beam has its answer; go on for the alternatives.
                state[row, QUOTA] = wanted
                continue
            if best < 0 or state[row, FOUND] == wanted:
                if reranked:
                    count = min(reranked, state[row, FOUND])
                    ranked, ranks = leaves[row], leaf_scores[row]
                    _rerank(ranked, ranks, leaf_bonuses[row], count)
                    _witness(
                        ranked[0],
                        ranks[0],
                        ranked[:count],
                        ranks[:count],
                        first_child,
                        classes,
                        parents,
                        levels,
                        lineage,
                        clues[row],
                    )
                state[row, WAITING] = FINISHED
                break
            node = nodes[best]
            first, width = first_child[node], first_child[node + 1] - first_child[node]
            if width and not has_margins and (moved or not ready[node]):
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
                    leaf_bonuses[row, found] = bonuses[best]
                if found == 0 and not reranked:
                    _witness(node, top, nodes, scores, first_child, classes, parents, levels, lineage, clues[row])
                continue
            margins, kind = work[MOST_CHILDREN : MOST_CHILDREN + 2 * width], link
            for child in range(2 * width):
                margins[child] = given[index, child] if has_margins else 0
            if has_margins:
                has_margins = False
            else:
                for block in range(first_block[node], first_block[node + 1]):
                    _add_block(words, places[block], features, values, offsets[row], offsets[row + 1], hits, work)
                kind = words[places[first_block[node]] + LINK]
            _to_log_scores(margins[:width], kind)
            state[row, VISITS] += 1
            moved = len(rows) > _FEW_ROWS
            slot = _worst_slot(scores, slot_starts[depth + 1], slot_starts[depth + 2])
            for child in range(width):
                score = np.float32(max(top + margins[child], _WORST))
                if score > scores[slot]:
                    nodes[slot], scores[slot], bonuses[slot] = first + child, score, margins[width + child]
                    slot = _worst_slot(scores, slot_starts[depth + 1], slot_starts[depth + 2])


@allocating_kernel
def add_margins(
    block: np.ndarray, rows: np.ndarray, offsets: np.ndarray, features: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """out[i, c] = the margin of child c for document rows[i], for the block's children."""
    work, first = np.empty(MOST_CHILDREN + out.shape[1], np.float32), np.int64(block[FIRST])
    hits = np.empty(2 * _AHEAD + 1, np.int64)
    for index in range(len(rows)):
        _add_block(block, 0, features, values, offsets[rows[index]], offsets[rows[index] + 1], hits, work)
        for child in range(first, first + block[CHILDREN]):
            out[index, child] = work[MOST_CHILDREN + child]
