"""The 27 features of a node that might be pruned: Babbar et al. 2016, table 1.

Nine describe each of three sets of classes: the node with its siblings, its children, and its siblings with its
children. Seven of the nine follow from the nodes' totals. The other two are means over pairs of classes, and only
they read term counts.
"""

from collections import OrderedDict
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, combinations

import numpy as np

from streamhier.core.kernels.compiling import callee, kernel
from streamhier.taxonomy.routing import Routing
from streamhier.training.pruning.counts import TermCounts

NODE_FEATURES = 27
MOST_PAIRED = 24  # The pairs of a wider set are those of a sample of this many classes.
_LOGS = np.log1p(np.arange(4096.0))
_PAIRS_KEPT = 1 << 16
_SETS_KEPT = 1 << 12
_LOPSIDED = 16  # times longer, at which bisecting a vector beats walking it


class Describer:
    """Holds at most `room` bytes of term counts."""

    def __init__(self, counts: TermCounts, routing: Routing, room: int) -> None:
        self._counts, self._routing, self._room = counts, routing, room
        self._totals, self._lengths = counts.totals, counts.totals["length"].tolist()
        # A sample is the classes with the lowest tickets, so it changes little when its set changes little.
        self._ticket = np.random.RandomState(0).permutation(len(routing)).tolist().__getitem__
        self._held: OrderedDict[int, tuple[np.ndarray, np.ndarray]] = OrderedDict()
        self._shared = lru_cache(_PAIRS_KEPT)(self._share)
        self._similarities = lru_cache(_SETS_KEPT)(self._similarities_of)
        self._children = lru_cache(_SETS_KEPT)(self._describe_children)

    def forget(self) -> None:
        """The caches refer back to this object, so without this they would stay until the next garbage collection."""
        self._held.clear()
        for cache in (self._shared, self._similarities, self._children):
            cache.cache_clear()

    def describe(self, parent: int, members: Sequence[int], candidates: Sequence[int]) -> np.ndarray:
        """(candidates, NODE_FEATURES). `members` are the parent's children as they stand, the candidates among them."""
        by_length = sorted(members, key=self._lengths.__getitem__)
        drawn = sorted(members, key=self._ticket)[: MOST_PAIRED + 1]
        before = self._nine(parent, len(members), by_length, drawn)
        rows = []
        for node in candidates:
            children, extremes, sample = self._children(node)
            extremes = [other for other in by_length[:2] + by_length[-2:] if other != node] + extremes
            sample = sorted([other for other in drawn if other != node] + sample, key=self._ticket)
            rows.append(before + children + self._nine(parent, len(members) - 1 + int(children[0]), extremes, sample))
        return np.array(rows, float).reshape(-1, NODE_FEATURES)

    def _describe_children(self, node: int) -> tuple[list[float], list[int], list[int]]:
        """Their nine features, the shortest and the longest of them, and their sample."""
        children = self._routing.children(node)
        extremes = [pick(children, key=self._lengths.__getitem__) for pick in (min, max)]
        drawn = sorted(children, key=self._ticket)[:MOST_PAIRED]
        return self._nine(node, len(children), extremes, drawn), extremes, drawn

    def _nine(self, whole: int, classes: int, extremes: list[int], drawn: list[int]) -> list[float]:
        """For a set that divides up the node `whole`, and so has its vocabulary and its documents."""
        _, d, m, *_ = self._totals[whole].item()
        lengths = [self._lengths[node] for node in extremes]
        d_min, d_max = min(lengths), max(lengths)
        square = (d + d_max) ** 2 or 1
        similarities = self._similarities(tuple(drawn[:MOST_PAIRED]), d) if classes > 1 and d else (0, 0)
        return [classes, d, m, d_min, d_max, m / square, d_min / square, *similarities]

    def _similarities_of(self, sample: tuple[int, ...], vocabulary: int) -> tuple[float, float]:
        shared = np.fromiter(chain.from_iterable(map(self._shared, combinations(sample, 2))), float)
        totals = self._totals[list(sample)]
        return _pair_means(totals.view(np.int64), totals.view(np.float64), shared, vocabulary)

    def _share(self, pair: tuple[int, int]) -> tuple[float, float, float, float]:
        return _shared_sums(*self._vector(pair[0]), *self._vector(pair[1]))

    def _vector(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        if node in self._held:
            self._held.move_to_end(node)
        else:
            counts = self._counts.of(node)
            self._room -= _bytes_held(counts)
            while self._room < 0 and self._held:
                self._room += _bytes_held(self._held.popitem(last=False)[1][0])
            self._held[node] = counts["feature"].copy(), counts["count"].copy()
        return self._held[node]


def _bytes_held(vector: np.ndarray) -> int:
    return 8 * len(vector) + 400


@callee
def _log1p(count: float) -> float:
    return _LOGS[int(count)] if count < len(_LOGS) and count == int(count) else np.log1p(count)


@callee
def _skip(features: np.ndarray, at: int, wanted: int, bisect: bool) -> int:
    """A later position, but none past the first whose feature is at least `wanted`."""
    low, high = at + 1, len(features)
    while bisect and low < high:
        middle = (low + high) >> 1
        if features[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _shared_sums(
    u_features: np.ndarray, u_counts: np.ndarray, v_features: np.ndarray, v_counts: np.ndarray
) -> tuple[float, float, float, float]:
    """Over the features that both have: Σ 1, Σ u v, Σ u log(v + 1) and Σ v log(u + 1)."""
    common = product = u_log_v = v_log_u = 0.0
    i = j = 0
    while i < len(u_features) and j < len(v_features):
        if u_features[i] < v_features[j]:
            i = _skip(u_features, i, v_features[j], len(u_features) > _LOPSIDED * len(v_features))
        elif u_features[i] > v_features[j]:
            j = _skip(v_features, j, u_features[i], len(v_features) > _LOPSIDED * len(u_features))
        else:
            u, v = np.float64(u_counts[i]), np.float64(v_counts[j])
            common, product = common + 1, product + u * v
            u_log_v, v_log_u = u_log_v + u * _log1p(v), v_log_u + v * _log1p(u)
            i, j = i + 1, j + 1
    return common, product, u_log_v, v_log_u


@kernel
def _pair_means(wholes: np.ndarray, reals: np.ndarray, shared: np.ndarray, d: int) -> tuple[float, float]:
    """The mean cosine, weighted by documents, and the mean symmetric KL divergence.

    wholes, reals: two or more classes' TOTALS, seen as int64 and as float64. shared: _shared_sums for each pair, in the
    order of itertools.combinations. With p(w|u) = a_u (u_w + 1) and a_u = 1 / (length_u + d), the divergence
    Σ (p(w|u) - p(w|v)) log(p(w|u) / p(w|v)) over the pair's words multiplies out into those sums.
    """
    cosines = weights = divergences = 0.0
    at = 0
    for u in range(0, len(reals), 7):
        length_u, norm_u, logs_u, weighted_u = reals[u + 3], reals[u + 4], reals[u + 5], reals[u + 6]
        for v in range(u + 7, len(reals), 7):
            length_v, norm_v, logs_v, weighted_v = reals[v + 3], reals[v + 4], reals[v + 5], reals[v + 6]
            common, product, u_log_v, v_log_u = shared[at], shared[at + 1], shared[at + 2], shared[at + 3]
            at += 4
            weight = np.float64(wholes[u + 2]) * wholes[v + 2]
            weights += weight
            if product:
                cosines += weight * product / (norm_u * norm_v)
            a_u, a_v, words = 1 / (length_u + d), 1 / (length_v + d), wholes[u + 1] + wholes[v + 1] - common
            divergences += a_u * (weighted_u - u_log_v - logs_v) + a_v * (weighted_v - v_log_u - logs_u)
            divergences += np.log(a_u / a_v) * (a_u * (length_u + words) - a_v * (length_v + words))
    return cosines / max(weights, 1.0), max(divergences, 0.0) / (at // 4)
