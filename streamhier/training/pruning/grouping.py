"""Grouping the children of a very wide node by similarity: balanced spherical 2-means on their centroids.

A centroid is cut to its strongest terms. Each is 32 bits: a slot, which is the feature's low bits, and a signed weight.
Sums of weights are whole numbers, so they do not depend on the order in which members come and go.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from streamhier.core.kernels.compiling import kernel
from streamhier.core.kernels.lanes import prefetch
from streamhier.core.runtime.workers import Workers, checkpoint
from streamhier.corpus.features.vocabulary import Vocabulary
from streamhier.corpus.records import KEYS, RecordFilter
from streamhier.corpus.shards import ShardSet
from streamhier.taxonomy.routing import Routing

GROUP_SIZE = 64  # at most
_CENTROID_TERMS = 10_000_000  # of all the children together
_ROUNDS = 8
_WEIGHT_BITS = 12
_SLOTS = 1 << (32 - _WEIGHT_BITS)
_ZERO = 1 << (_WEIGHT_BITS - 1)  # the code of a weight of 0
_UNIT = _ZERO - 1  # the length of a centroid
_STEPS = 4096  # of strength, by which terms are ranked
_TASKS_A_LEVEL = 16
_AHEAD = np.uint64(24)  # terms, for prefetching; the array has so many to spare


@dataclass(frozen=True)
class Grouper:
    shard_set: ShardSet
    vocabulary: Vocabulary
    class_sizes: np.ndarray  # in 32-bit integers
    held_out: int  # Keys under this play no part, so that the groups tell nothing about held-out documents.

    def groups(self, routing: Routing, node: int, workers: Workers) -> np.ndarray:
        """A number for each of the node's children. Numbers that share their high bits are of similar groups."""
        members = [routing.classes_of(child) for child in routing.children(node)]
        sizes = routing.totals(self.class_sizes)[routing.children(node)]
        at_once = workers.sizes.shard
        cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // at_once) | (sizes[:-1] > at_once)) + 1
        terms = int(np.clip(_CENTROID_TERMS // len(members), 8, 400))
        parts = [
            (members[part[0] : part[-1] + 1], terms, 2 * at_once) for part in np.split(np.arange(len(members)), cuts)
        ]
        found, offsets, size = np.empty(len(members) * terms + int(_AHEAD), np.uint32), [np.zeros(1, np.int64)], 0
        for more, ends in workers.map(self._centroids, parts):
            found[size : size + len(more)] = more
            offsets.append(size + ends)
            size += len(more)
        return _bisected(found, np.concatenate(offsets), workers)

    def _centroids(self, part: tuple[list[np.ndarray], int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Their terms, and where each one's end."""
        members, most, most_read = part
        classes = np.concatenate(members)
        share = min(1.0, most_read / self.class_sizes[classes].sum())
        found = self.shard_set.read(
            classes, RecordFilter(0, self.held_out, replay_low=self.held_out, replay_width=int(share * KEYS))
        )
        owners = np.zeros(len(self.class_sizes), np.int32)
        owners[classes] = np.repeat(np.arange(len(members)), [len(member) for member in members])
        found = found.subset(np.argsort(owners[found.classes], kind="stable"))
        offsets, features, values, *_ = found.weighed(self.vocabulary.weighting)
        bounds = offsets[np.searchsorted(owners[found.classes], np.arange(len(members) + 1))]
        ends, room = np.empty(len(members), np.int64), (np.zeros(_SLOTS, np.float32), np.empty(_STEPS + 1, np.int64))
        _sum_and_cut(bounds, features, values, most, *room, ends)
        return features[: ends[-1]].copy(), ends


@kernel
def _sum_and_cut(
    bounds: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    most: int,
    sums: np.ndarray,
    counts: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Centroid i is the sum of the features and values from bounds[i] to bounds[i + 1]. Its terms overwrite the
    features, up to ends[i]. `sums` (zeros, by slot) and `counts` are room to work in."""
    size = 0
    for row in range(len(ends)):
        for k in range(bounds[row], bounds[row + 1]):
            sums[features[k] & (_SLOTS - 1)] += values[k]
        start = stop = size
        largest = 1e-12
        for k in range(bounds[row], bounds[row + 1]):
            slot = features[k] & (_SLOTS - 1)
            if sums[slot]:
                features[stop], values[stop], sums[slot] = slot, sums[slot], 0
                largest, stop = max(largest, abs(values[stop])), stop + 1
        for step in range(len(counts)):
            counts[step] = 0
        for k in range(start, stop):
            counts[int(abs(values[k]) / largest * _STEPS)] += 1
        weakest, left, square = _STEPS, most, 1e-24
        while weakest and counts[weakest] < left:
            weakest, left = weakest - 1, left - counts[weakest]
        for k in range(start, stop):
            step = int(abs(values[k]) / largest * _STEPS)
            if step > weakest or (step == weakest and left):
                features[size], values[size], left = features[k], values[k], left - (step == weakest)
                square, size = square + values[size] ** 2, size + 1
        for k in range(start, size):
            features[k] = features[k] << _WEIGHT_BITS | int(values[k] / np.sqrt(square) * _UNIT + _ZERO + 0.5)
        ends[row] = size


def _bisected(terms: np.ndarray, offsets: np.ndarray, workers: Workers) -> np.ndarray:
    parts, groups = [np.arange(len(offsets) - 1)], np.zeros(len(offsets) - 1, np.int32)
    while len(parts[0]) > GROUP_SIZE:
        step = -(-len(parts) // _TASKS_A_LEVEL)
        tasks = [parts[at : at + step] for at in range(0, len(parts), step)]
        parts = [half for halves in workers.map(partial(_halved, terms, offsets), tasks, here=True) for half in halves]
    for number, part in enumerate(parts):
        groups[part] = number
    return groups


def _halved(terms: np.ndarray, offsets: np.ndarray, parts: list[np.ndarray]) -> list[np.ndarray]:
    """Two halves for each part, the larger first."""
    centres, halves = np.zeros((_SLOTS, 2), np.int32), []
    for members in parts:
        checkpoint()
        count, squares = len(members), np.zeros(2)
        order, sides = np.random.RandomState([members[0], count]).permutation(count), np.full(count, -1)
        for _ in range(_ROUNDS):
            wanted, leaning = np.zeros(count, np.int64), np.empty(count)
            wanted[order[(count + 1) // 2 :]] = 1
            if np.array_equal(wanted, sides):
                break
            _move(terms, offsets, members, sides, wanted, centres, squares)
            _lean(terms, offsets, members, sides, centres, squares, leaning)
            order = np.argsort(-leaning, kind="stable")
        _move(terms, offsets, members, sides, np.full(count, -1), centres, squares)
        halves += [members[np.sort(half)] for half in np.split(order, [(count + 1) // 2])]
    return halves


@kernel
def _move(
    terms: np.ndarray,
    offsets: np.ndarray,
    members: np.ndarray,
    sides: np.ndarray,
    wanted: np.ndarray,
    centres: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Put each member on its wanted side, -1 being neither. centres: (slots, 2); `squares` are their ‖·‖²."""
    for at in range(len(members)):
        for side, sign in ((sides[at], -1), (wanted[at], 1)):
            if side < 0 or sides[at] == wanted[at]:
                continue
            change = 0
            for k in range(np.uint64(offsets[members[at]]), np.uint64(offsets[members[at] + 1])):
                prefetch(centres, 2 * (terms[k + _AHEAD] >> _WEIGHT_BITS))
                slot, weight = terms[k] >> _WEIGHT_BITS, sign * (np.int64(terms[k] & (2 * _ZERO - 1)) - _ZERO)
                change += weight * (2 * centres[slot, side] + weight)
                centres[slot, side] += weight
            squares[side] += change
        sides[at] = wanted[at]


@kernel
def _lean(
    terms: np.ndarray,
    offsets: np.ndarray,
    members: np.ndarray,
    sides: np.ndarray,
    centres: np.ndarray,
    squares: np.ndarray,
    leaning: np.ndarray,
) -> None:
    """How much nearer each member is to the first centre than to the second.

    Its pull towards its own side is left out, since among sparse rows that would outweigh all the others.
    """
    for at in range(len(members)):
        first = second = own = np.int64(0)
        for k in range(np.uint64(offsets[members[at]]), np.uint64(offsets[members[at] + 1])):
            prefetch(centres, 2 * (terms[k + _AHEAD] >> _WEIGHT_BITS))
            slot, weight = terms[k] >> _WEIGHT_BITS, np.int64(terms[k] & (2 * _ZERO - 1)) - _ZERO
            first, second, own = first + weight * centres[slot, 0], second + weight * centres[slot, 1], own + weight**2
        first, second = first - (own if sides[at] == 0 else 0), second - (own if sides[at] == 1 else 0)
        leaning[at] = first / np.sqrt(max(squares[0], 1.0)) - second / np.sqrt(max(squares[1], 1.0))
