"""Terms to numbers. Training and prediction share one kernel, so they cannot weigh a document differently."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamhier.core.kernels.compiling import allocating_kernel, callee, kernel
from streamhier.core.kernels.lanes import lowest_bit, prefetch
from streamhier.core.kernels.runs import run_positions
from streamhier.corpus.features.embeddings import dense_features, directions
from streamhier.corpus.features.terms import DENSE, FAMILY_SHIFT, FEATURE_SHIFT, FEATURES, MAX_COUNT, Terms

if TYPE_CHECKING:
    from scipy import sparse

TFIDF, RAW, SCALED = range(3)
MODES = ("tf-idf", "raw counts", "as given")
IDF_STEPS = 12  # an idf is kept in a byte, in twelfths
_TF = (1 + np.log(np.maximum(np.arange(MAX_COUNT + 1), 1))).astype(np.float32)
_IDF = ((np.arange(256) / IDF_STEPS) ** 1.25).astype(np.float32)
# Words, pairs and n-grams. The last two are many and rare, so unweighted they would drown the words.
_FAMILY = np.array([1, 0.55, 0.6, 1], np.float32)
_TF_OF_TERM = np.outer(_FAMILY, _TF).ravel()  # by a term's low bits
_LARGEST = 1e6
_AHEAD = 32
_TABLED = 10_000  # documents. Next to all features are in fewer, and their idf is looked up.
_NO_IDF = np.zeros(1, np.uint8)
_NO_MEAN = np.empty(0, np.float32)
NO_FACTORS = np.empty(0, np.float32)


class Weighted(NamedTuple):
    offsets: np.ndarray  # int64, (documents + 1)
    features: np.ndarray  # uint32
    values: np.ndarray  # float32
    squares: np.ndarray  # float32, (documents): ‖x‖²
    terms: np.ndarray  # (documents): how many each had, apart from an embedding's
    unknown: np.ndarray  # (documents): how many of those were left out
    embeddings: np.ndarray  # float32, (documents, dimensions): at unit length, or 0. A learner gets no dimensions.
    matches: np.ndarray  # int64, (documents, any): the names of classes in each, once they have been looked for

    def rows(self, start: int, stop: int) -> "Weighted":
        """Without copying, so its offsets need not start at 0."""
        by_row = (one[start:stop] for one in self[3:])
        return Weighted(self.offsets[start : stop + 1], self.features, self.values, *by_row)

    def subset(self, rows: np.ndarray) -> "Weighted":
        lengths = np.diff(self.offsets)[rows]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        places = run_positions(self.offsets[rows], lengths)
        return Weighted(offsets, self.features[places], self.values[places], *(one[rows] for one in self[3:]))

    @property
    def known(self) -> np.ndarray:
        """float32: about the share of each document's terms that are known; 0 only if it has no feature at all."""
        return np.asarray(np.where(np.diff(self.offsets) > 0, 1 - self.unknown / (self.terms + 1), 0), np.float32)

    @property
    def are_empty(self) -> np.ndarray:
        return np.asarray((self.terms == 0) & (np.diff(self.offsets) == 0))

    def matrix(self) -> "sparse.csr_array":
        from scipy import sparse

        shape = len(self.squares), FEATURES
        return sparse.csr_array((self.values, self.features.astype(np.int32), self.offsets), shape)


class Numbering(NamedTuple):
    """Features renumbered from 1 in the order in which they are met, so that a node's weights are compact."""

    numbers: np.ndarray  # int32, by feature: number << 8 | idf, the number being 0 until it is met
    met: np.ndarray  # uint32, by number: the feature; met[0] is how many have been met

    @classmethod
    def of(cls, idf: np.ndarray) -> "Numbering":
        return cls(idf.astype(np.int32), np.zeros(FEATURES + 2, np.uint32))

    @property
    def size(self) -> int:
        """The rows of a weight matrix: one for each feature met, after row 0 for the bias."""
        return int(self.met[0]) + 1

    def forget(self) -> None:
        _forget(*self)

    def number(self, features: np.ndarray) -> np.ndarray:
        """The number of each feature, which gets one if it is new."""
        found = np.empty(len(features) + _AHEAD, np.uint32)
        found[: len(features)] = features
        _number(found, len(features), *self)
        return found[: len(features)] >> 8

    def idf(self) -> np.ndarray:
        """By number; 0 for the bias."""
        return np.append(0, self.numbers[self.met[1 : self.size]] & 255)


_UNNUMBERED = Numbering(np.empty(0, np.int32), np.zeros(1, np.uint32))


@dataclass(frozen=True, eq=False)
class Weighting:
    mode: int
    idf: np.ndarray  # uint8, (FEATURES): 0 for a feature that training never saw
    scale: float = 1.0  # for SCALED: one factor that gives the corpus unit mean square length
    dense_mean: np.ndarray = field(default_factory=lambda: _NO_MEAN)  # float32: of the embeddings at unit length
    dense_share: float = 0.0  # of a document's squared length

    @classmethod
    def unpack(cls, mode: int, packed: np.ndarray, scale: float) -> "Weighting":
        idf = np.zeros(FEATURES, np.uint8)
        idf[packed >> FEATURE_SHIFT] = packed.astype(np.uint8)
        return cls(mode, idf, scale)

    def pack(self) -> np.ndarray:
        known = np.flatnonzero(self.idf != 0)
        return known.astype(np.uint32) << FEATURE_SHIFT | self.idf[known]

    def extended(self, frequencies: np.ndarray, documents: int) -> "Weighting":
        """With an idf for each feature that is new in `frequencies`. The others keep theirs."""
        idf, table = self.idf.copy(), idf_of(np.arange(min(documents, _TABLED) + 1), documents)
        if not _fill_idf(frequencies, table, idf):
            return self
        common = np.flatnonzero(frequencies >= len(table))
        common = common[self.idf[common] == 0]
        idf[common] = idf_of(frequencies[common], documents)
        return replace(self, idf=idf)

    def only(self, kept: np.ndarray) -> "Weighting":
        """kept: bool, by feature. The others become unknown, apart from an embedding's."""
        idf, dense = self.idf * kept, dense_features(len(self.dense_mean))
        idf[dense] = self.idf[dense]
        return replace(self, idf=idf)

    def without_singletons(self, documents: int) -> "Weighting":
        """As a held-out document would find it, had it played no part: its own words would be unknown."""
        return self.only(self.idf < idf_of(np.ones(1), documents)[0])

    def weigh(self, terms: Terms) -> Weighted:
        """Unknown features are left out."""
        starts, stops = terms.offsets[:-1], terms.offsets[1:]
        return self.weigh_runs(terms.terms, terms.values, starts, stops, starts if len(terms.values) else starts[:0])

    def weigh_runs(
        self,
        terms: np.ndarray,
        values: np.ndarray,
        starts: np.ndarray,
        stops: np.ndarray,
        value_starts: np.ndarray,
        numbering: Numbering = _UNNUMBERED,
        bias: float = 0.0,
        factors: np.ndarray = NO_FACTORS,
    ) -> Weighted:
        """Document i is terms[starts[i]:stops[i]], with values from value_starts[i] unless that array is empty.

        factors: float32, (256). Each finished value is multiplied by the one for its idf, and the bias by the first.
        """
        runs = terms, values, starts, stops, value_starts
        offsets, features, weights, squares = _weigh(
            *runs, self.idf, self.mode, self.scale, self.dense_mean, self.dense_share, *numbering, bias, factors
        )
        sizes = stops - starts
        unknown = np.maximum(sizes - (offsets[1:] - offsets[:-1]), 0)
        embeddings = np.zeros((len(sizes), (len(self.dense_mean) if numbering is _UNNUMBERED else 0)), np.float32)
        if embeddings.size:
            rows = np.flatnonzero(sizes >= len(self.dense_mean))
            rows = rows[terms[stops[rows] - 1] >> FAMILY_SHIFT & 3 == DENSE]
            embeddings[rows] = directions(terms, stops[rows], len(self.dense_mean))
        counts = np.maximum(sizes - len(self.dense_mean), unknown), unknown
        return Weighted(offsets, features, weights, squares, *counts, embeddings, np.zeros((len(sizes), 0), np.int64))


@kernel
def _fill_idf(frequencies: np.ndarray, table: np.ndarray, idf: np.ndarray) -> int:
    """Each feature that has no idf takes the table's for its frequency, unless that is 0. Returns how many did."""
    filled, last = 0, np.uint32(len(table) - 1)
    for feature in range(np.uint64(len(idf))):
        is_new = (idf[feature] == 0) & (frequencies[feature] != 0)
        idf[feature] |= table[min(frequencies[feature], last)] * np.uint8(is_new)
        filled += is_new
    return filled


def idf_of(frequencies: np.ndarray, documents: int) -> np.ndarray:
    exact = 1 + np.log((1 + documents) / (1 + np.minimum(frequencies, documents)))
    return np.clip(np.rint(exact * IDF_STEPS), 1, 255).astype(np.uint8)


@kernel
def _forget(numbers: np.ndarray, met: np.ndarray) -> None:
    for number in range(1, met[0] + 1):
        numbers[met[number]] &= 255
    met[0] = 0


@callee
def _look_up(features: np.ndarray, count: int, idf: np.ndarray, numbers: np.ndarray, met: np.ndarray) -> None:
    """Replace each feature by (its number, or itself) << 8 | idf.

    The tables are far larger than the processor's cache. So this is a loop of its own, with no branch that depends on
    them, in which many reads are under way at once. The few features that are new get their numbers afterwards.
    """
    if not len(numbers):
        for k in range(np.uint64(count)):
            prefetch(idf, features[k + np.uint64(_AHEAD)])
            features[k] = features[k] << 8 | idf[features[k]]
        return
    seen = np.int64(met[0])
    for start in range(0, count, 64):
        unmet = np.int64(0)  # a bit for each of these features that has no number yet; it stays as it is for now
        for k in range(np.uint64(start), np.uint64(min(start + 64, count))):
            prefetch(numbers, features[k + np.uint64(_AHEAD)])
            entry = np.int64(numbers[features[k]])
            new = np.int64(np.uint64(entry - 1) < np.uint64(255))
            features[k] = entry ^ (entry ^ features[k]) & -new
            unmet |= new << (np.int64(k) - start)
        while unmet:
            place, unmet = np.uint64(start + lowest_bit(unmet)), unmet & unmet - 1
            feature = features[place]
            entry = np.int64(numbers[feature])
            if entry < 256:
                seen += 1
                met[np.uint64(seen)], entry = feature, entry | seen << 8
            numbers[feature] = features[place] = entry
    met[0] = seen


@kernel
def _number(features: np.ndarray, count: int, numbers: np.ndarray, met: np.ndarray) -> None:
    _look_up(features, count, _NO_IDF, numbers, met)


@callee
def _dense_scales(terms: np.ndarray, start: int, mean: np.ndarray) -> tuple[float, float]:
    """The factor that gives the embedding at terms[start] unit length, and its distance from the mean then."""
    square = distance = 0.0
    for dimension in range(len(mean)):
        square += np.float64(np.int8(terms[start + dimension])) ** 2
    factor = 1 / np.sqrt(max(square, 1.0))
    for dimension in range(len(mean)):
        distance += (np.int8(terms[start + dimension]) * factor - mean[dimension]) ** 2
    return factor, np.sqrt(distance)


@allocating_kernel
def _weigh(
    terms: np.ndarray,
    given: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
    given_starts: np.ndarray,
    idf: np.ndarray,
    mode: int,
    scale: float,
    dense_mean: np.ndarray,
    dense_share: float,
    numbers: np.ndarray,
    met: np.ndarray,
    bias: float,
    factors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """TFIDF: (1 + ln count) × idf^1.25, at unit length. RAW: the counts. SCALED: the values times `scale`.

    Dense terms: the embedding at unit length, less `dense_mean`, scaled to have `dense_share` of the squared length.

    Features are renumbered unless `numbers` is empty. A `bias` that is not 0 joins each document as feature 0.
    """
    rows, count, longest = len(starts), 0, 0
    for row in range(rows):
        count, longest = count + stops[row] - starts[row], max(longest, stops[row] - starts[row])
    offsets, squares = np.empty(rows + 1, np.int64), np.empty(rows, np.float32)
    features, values = np.empty(rows + count + _AHEAD, np.uint32), np.empty(rows + count, np.float32)
    levels = np.empty(longest, np.uint8)  # the idf of each feature of one document
    # The terms wait at the far end, leaving room for the biases as they move up.
    waiting, at = features[rows:], np.uint64(0)
    for row in range(rows):
        prefetch(terms, starts[min(row + 2, rows - 1)])
        own = terms[starts[row] : stops[row]]
        for k in range(np.uint64(len(own))):
            waiting[at + k] = own[k] >> FEATURE_SHIFT
        at += np.uint64(len(own))
    _look_up(waiting, count, idf, numbers, met)
    at = size = np.uint64(0)
    offsets[0] = 0
    for row in range(rows):
        first, square = size, 0.0
        sparse_stop = stops[row] - len(dense_mean)
        if not len(dense_mean) or sparse_stop < starts[row] or terms[sparse_stop] >> FAMILY_SHIFT & 3 != DENSE:
            sparse_stop = stops[row]
        begin, end = np.uint64(starts[row]), np.uint64(sparse_stop)
        if mode == TFIDF and not len(given_starts):  # The usual case has a loop without branches.
            for k in range(begin, end):
                entry = waiting[at]
                product = _TF_OF_TERM[np.uint64(terms[k] & 1023)] * _IDF[np.uint64(entry & 255)]
                features[size], values[size], levels[size - first] = entry >> 8, product, entry
                square += np.float64(product) ** 2
                at, size = at + np.uint64(1), size + np.uint64(entry & 255 != 0)
            begin = end
        for k in range(begin, end):
            entry = waiting[at]
            at += np.uint64(1)
            if entry & 255 == 0:
                continue
            if len(given_starts):
                value: float = np.float64(given[np.uint64(given_starts[row] - starts[row]) + k])
                if mode == TFIDF:
                    whole = int(min(max(value, 0), MAX_COUNT))
                    value = _TF[whole] if whole == value else 1 + np.log(value) if value > 1 else value
                    value *= _IDF[entry & 255]
                value = min(max(value * scale, -_LARGEST), _LARGEST)
            else:
                value = max(terms[k] & MAX_COUNT, 1)
            features[size], values[size], levels[size - first] = entry >> 8, value, entry
            square += value * value
            size += np.uint64(1)
        if mode == TFIDF and square > 0:
            shrink, square = np.float32(np.sqrt(1 - dense_share) / np.sqrt(square)), 1 - dense_share
            for k in range(first, size):
                values[k] *= shrink
        if sparse_stop < stops[row]:
            factor, length = _dense_scales(terms, sparse_stop, dense_mean)
            square += dense_share if length > 0 else 0.0
            shrink = np.float32(np.sqrt(dense_share) / max(length, 1e-12))
            for dimension in range(len(dense_mean)):
                entry = waiting[at]
                at += np.uint64(1)
                features[size], levels[size - first] = entry >> 8, entry
                values[size] = (np.int8(terms[sparse_stop + dimension]) * factor - dense_mean[dimension]) * shrink
                size += np.uint64(entry & 255 != 0)
        constant = bias
        if len(factors):
            constant, square = bias * factors[0], 0.0
            for k in range(first, size):
                values[k] *= factors[levels[k - first]]
                square += values[k] * values[k]
        if bias:
            features[size], values[size] = 0, constant
            size += np.uint64(1)
        offsets[row + 1], squares[row] = size, square + constant * constant
    return offsets, features[: offsets[rows]], values[: offsets[rows]], squares
