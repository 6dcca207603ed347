"""Grouping the children of a very wide node by similarity: balanced spherical 2-means on their centroids."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from streamhier.corpus.records import KEYS, RecordFilter
from streamhier.corpus.shards import SHARD_INTS, ShardSet
from streamhier.features.terms import FEATURES
from streamhier.features.vocabulary import Vocabulary
from streamhier.taxonomy.routing import Routing
from streamhier.workers import Workers, checkpoint

GROUP_SIZE = 64  # at most
_CENTROID_TERMS = 2_000_000  # of all the children together
_ROUNDS = 8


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
        cuts = np.flatnonzero(np.diff(np.cumsum(sizes) // SHARD_INTS) | (sizes[:-1] > SHARD_INTS)) + 1
        terms = int(np.clip(_CENTROID_TERMS // len(members), 8, 400))
        parts = [(members[part[0] : part[-1] + 1], terms) for part in np.split(np.arange(len(members)), cuts)]
        return _bisected(sparse.vstack(list(workers.map(self._centroids, parts)), "csr"))

    def _centroids(self, part: tuple[list[np.ndarray], int]) -> sparse.csr_array:
        """Of unit length, each cut to its strongest terms."""
        members, terms = part
        classes = np.concatenate(members)
        share = min(1.0, 2 * SHARD_INTS / self.class_sizes[classes].sum())
        found = self.shard_set.read(
            classes, RecordFilter(0, self.held_out, replay_low=self.held_out, replay_width=int(share * KEYS))
        )
        offsets, features, values, _ = found.weighed(self.vocabulary.weighting)
        owners = np.zeros(len(self.class_sizes), np.int32)
        owners[classes] = np.repeat(np.arange(len(members)), [len(member) for member in members])
        count = len(found.starts)
        belonging = sparse.csr_array(
            (np.ones(count, np.float32), (owners[found.classes], np.arange(count))), (len(members), count)
        )
        sums = belonging @ sparse.csr_array(
            (values, features.view(np.int32), offsets.astype(np.int32)), (count, FEATURES)
        )
        rows = np.repeat(np.arange(len(members), dtype=np.uint64), np.diff(sums.indptr))
        order = np.argsort(rows << np.uint64(32) | ~np.abs(sums.data).view(np.uint32), kind="stable")
        kept = order[np.arange(len(rows)) - sums.indptr[rows] < terms]
        rows, weights = rows[kept].astype(np.int32), sums.data[kept]
        weights /= np.sqrt(np.bincount(rows, weights**2))[rows] + 1e-12
        return sparse.csr_array((weights, (rows, sums.indices[kept])), sums.shape)


def _bisected(centroids: sparse.csr_array) -> np.ndarray:
    random, groups = np.random.RandomState(0), np.zeros(centroids.shape[0], np.int32)
    parts = [np.arange(centroids.shape[0])]
    while len(parts[0]) > GROUP_SIZE:
        parts = [half for part in parts for half in _halves(centroids[part], part, random)]
    for number, part in enumerate(parts):
        groups[part] = number
    return groups


def _halves(rows: sparse.csr_array, members: np.ndarray, random: np.random.RandomState) -> list[np.ndarray]:
    """The first is the larger."""
    checkpoint()
    used, columns = np.unique(rows.indices, return_inverse=True)
    rows = sparse.csr_array((rows.data, columns, rows.indptr), (len(members), max(len(used), 1)))
    order, half, turned = random.permutation(len(members)), (len(members) + 1) // 2, rows.T
    for _ in range(_ROUNDS):
        first = np.zeros(len(members), np.float32)
        first[order[:half]] = 1
        centres = [turned @ side for side in (first, 1 - first)]
        lengths = [np.sqrt(np.square(centre).sum()) + 1e-12 for centre in centres]
        # Less each row's pull towards its own side, which among sparse rows would outweigh all the others.
        leaning = (
            rows @ (centres[0] / lengths[0] - centres[1] / lengths[1]) - first / lengths[0] + (1 - first) / lengths[1]
        )
        order = np.argsort(-leaning, kind="stable")
    return [members[np.sort(order[:half])], members[np.sort(order[half:])]]
