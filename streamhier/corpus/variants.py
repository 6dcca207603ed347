"""Finding variants: documents whose words are nearly those of another, as one product's are in each of its sizes.

Two documents are variants if the cosine of their terms, weighted by tf-idf, is high enough. A term of one document
alone, such as its product number, is left out. Labels play no part: to leave documents out by them would bias a figure.

The documents in question are indexed by their rarest terms, and the others pass by once. Of a set of variants, the one
with the least hash is its *leader*, so that any sample of the documents has a fair share of the leaders.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from streamhier.core.kernels.compiling import allocating_kernel, callee
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.features.weighting import TFIDF, Weighting, idf_of
from streamhier.corpus.records import KEY, RecordFilter, position
from streamhier.corpus.shards import EVERYTHING, Records, ShardSet

_INDEXED_TERMS = 8  # of each document. A variant has nearly all its terms, so it has one of these.
_MOST_COMPARED = 1000  # A term of more documents than this is not indexed, which bounds the time.
_SURELY_FEW = 20  # documents fewer than would be expected
_TERMS_AT_ONCE = 1 << 20  # that are indexed together
_TABLE = 1 << 20  # bytes that rule out most terms without a search


class Variants(NamedTuple):
    """What was found for some documents, each known by its key."""

    keys: np.ndarray
    has_variant: np.ndarray  # bool
    agrees: np.ndarray  # bool: the first variant that was found has its class
    follows: np.ndarray  # bool: it is not the leader of its variants
    pairs: np.ndarray  # uint64, (pairs, 2): the key of a leader, and that of one of its variants

    @classmethod
    def joined(cls, parts: Iterable["Variants"]) -> "Variants":
        none = cls(
            np.empty(0, np.uint64), np.empty(0, bool), np.empty(0, bool), np.empty(0, bool), np.empty((0, 2), np.uint64)
        )
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))

    @property
    def share(self) -> float:
        """Of the documents whose class a variant gives away. Texts of one template are alike, but tell nothing."""
        return float(self.agrees.mean()) if len(self.keys) else 0.0


class _Vectors(NamedTuple):
    """Documents at unit length."""

    keys: np.ndarray
    classes: np.ndarray
    offsets: np.ndarray
    features: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, documents: Records, weighting: Weighting) -> "_Vectors":
        return cls(documents.pair(KEY), documents.classes, *documents.weighed(weighting)[:3])


def find_variants(
    wanted: Iterable[Records],
    stored: ShardSet,
    weighting: Weighting,
    documents: int,
    least_cosine: float,
    workers: Workers,
    record_filter: RecordFilter = EVERYTHING,
    classes: np.ndarray | None = None,
    least_share: float = 0.0,
) -> Variants:
    """Of the `wanted` documents, among some stored ones. The weighting's idf was counted on so many `documents`.

    Each shard is a fair sample. If the first ones show that the share will be under `least_share`, none are given.
    """
    idf, parts = weighting.without_singletons(documents).idf, []
    weighting = Weighting(TFIDF, idf)
    least_idf = int(idf_of(np.array([_MOST_COMPARED]), documents)[0])
    shards = stored.one_by_one(record_filter)[::-1]  # Those of recent batches are no sample, so they come first.
    searched = np.cumsum([one.size for one in shards]) / max(1, sum(one.size for one in shards))
    for vectors in _in_runs(_Vectors.of(part, weighting) for part in wanted):
        index = _index(vectors, idf, least_idf, least_cosine)
        compare = partial(_compared, vectors, index, least_cosine, weighting, record_filter, classes)
        # The first shard mostly settles it, so the others wait for that.
        results = chain(map(compare, shards[:1]), workers.map(compare, shards[1:], here=True))
        has_variant, agrees, follows = np.zeros((3, len(vectors.keys)), bool)
        owners, others = np.empty(0, np.int64), np.empty(0, np.uint64)
        for done, found in zip(searched, results, strict=True):
            agrees = np.where(has_variant, agrees, found[1])
            has_variant, follows = has_variant | found[0], follows | found[2]
            owners, others = np.append(owners, found[3]), np.append(others, found[4])
            owners, others = owners[~follows[owners]], others[~follows[owners]]
            if done < 1 and agrees.sum() + _SURELY_FEW < least_share * len(agrees) * done:
                return Variants.joined([])
        parts.append(
            Variants(vectors.keys, has_variant, agrees, follows, np.column_stack([vectors.keys[owners], others]))
        )
    return Variants.joined(parts)


def _index(vectors: _Vectors, idf: np.ndarray, least_idf: int, least_cosine: float) -> tuple[np.ndarray, ...]:
    """The indexed features in order, the document of each, and a table of their low bits.

    A text that lacks terms with more than 1 - cosine² of a document's squared length cannot be its variant. So no more
    than those need be indexed (Bayardo et al., 2007).
    """
    owners, rarity = np.repeat(np.arange(len(vectors.keys)), np.diff(vectors.offsets)), idf[vectors.features]
    rarest_first = np.argsort(owners << 8 | 255 - rarity, kind="stable")
    squares = np.append(0, np.cumsum(vectors.values[rarest_first].astype(float) ** 2))
    is_needed = squares[:-1] - squares[vectors.offsets[owners]] <= 1 - least_cosine**2
    chosen = rarest_first[is_needed & (np.arange(len(owners)) - vectors.offsets[owners] < _INDEXED_TERMS)]
    chosen = chosen[rarity[chosen] >= least_idf]
    chosen = chosen[np.argsort(vectors.features[chosen], kind="stable")]
    table = np.zeros(_TABLE, bool)
    table[vectors.features[chosen] % _TABLE] = True
    return vectors.features[chosen], owners[chosen], table


def _in_runs(parts: Iterable[_Vectors]) -> Iterator[_Vectors]:
    """Joined into runs that are small enough to index."""
    run = list[_Vectors]()
    for part in parts:
        run.append(part)
        if sum(len(one.features) for one in run) > _TERMS_AT_ONCE:
            yield _joined(run)
            run = []
    if run:
        yield _joined(run)


def _joined(parts: list[_Vectors]) -> _Vectors:
    keys, classes, _, features, values = map(np.concatenate, zip(*parts, strict=True))
    lengths = np.concatenate([np.diff(part.offsets) for part in parts])
    return _Vectors(keys, classes, np.append(0, np.cumsum(lengths)), features, values)


def _compared(
    wanted: _Vectors,
    index: tuple[np.ndarray, ...],
    least_cosine: float,
    weighting: Weighting,
    record_filter: RecordFilter,
    classes: np.ndarray | None,
    shard_set: ShardSet,
) -> tuple[np.ndarray, ...]:
    stored = _Vectors.of(shard_set.read(classes, record_filter, shard_set.size).documents(classes), weighting)
    slots = 8 << int(np.diff(stored.offsets).max(initial=0)).bit_length()
    return tuple(_match(*wanted, *index, *stored, slots, least_cosine))


@callee
def _slot(places: np.ndarray, features: np.ndarray, start: int, feature: int) -> int:
    """The feature's, or else a free one. Places before `start` are left from earlier documents, and count as free."""
    slot = feature & (len(places) - 1)
    while places[slot] >= start and features[places[slot]] != feature:
        slot = (slot + 1) & (len(places) - 1)
    return slot


@allocating_kernel
def _match(
    keys: np.ndarray,
    classes: np.ndarray,
    offsets: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    indexed: np.ndarray,
    owners: np.ndarray,
    table: np.ndarray,
    stored_keys: np.ndarray,
    stored_classes: np.ndarray,
    stored_offsets: np.ndarray,
    stored_features: np.ndarray,
    stored_values: np.ndarray,
    slots: int,
    least_cosine: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The three flags of `Variants`, among the stored documents; and for those that may be leaders, pairs of a document
    and a variant's key. The hash that orders variants is the low half of the key."""
    has_variant, agrees = np.zeros(len(keys), np.bool_), np.zeros(len(keys), np.bool_)
    follows = np.zeros(len(keys), np.bool_)
    last_compared, count = np.full(len(keys), -1), 0
    found, found_keys = np.empty(len(keys) + 1, np.int64), np.empty(len(keys) + 1, np.uint64)
    places, spread_row = np.full(slots, -1), -1  # a hash table: where each feature of one stored document is
    for row in range(len(stored_keys)):
        start, stop = stored_offsets[row], stored_offsets[row + 1]
        for feature in stored_features[start:stop]:
            at = position(indexed, feature) if table[feature & (_TABLE - 1)] else len(indexed)
            while at < len(indexed) and indexed[at] == feature:
                owner, at = owners[at], at + 1
                if follows[owner] or last_compared[owner] == row or keys[owner] == stored_keys[row]:
                    continue
                if spread_row != row:
                    spread_row = row
                    for k in range(start, stop):
                        places[_slot(places, stored_features, start, stored_features[k])] = k
                last_compared[owner], cosine = row, 0.0
                for k in range(offsets[owner], offsets[owner + 1]):
                    place = places[_slot(places, stored_features, start, features[k])]
                    if place >= start:
                        cosine += values[k] * stored_values[place]
                if cosine < least_cosine:
                    continue
                if not has_variant[owner]:
                    agrees[owner] = classes[owner] == stored_classes[row]
                has_variant[owner], follows[owner] = True, np.uint32(stored_keys[row]) < np.uint32(keys[owner])
                if count == len(found):
                    found, found_keys = np.concatenate((found, found)), np.concatenate((found_keys, found_keys))
                found[count], found_keys[count] = owner, stored_keys[row]
                count += 1
    return has_variant, agrees, follows, found[:count], found_keys[:count]
