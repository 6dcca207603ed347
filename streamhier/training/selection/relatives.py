"""Keeping held-out documents independent of the learned ones, from which a variant or a group would give them away."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from streamhier.core.runtime.workers import Workers
from streamhier.corpus.groups import group_sizes, groups_in
from streamhier.corpus.identities import Selection, among, distinct, with_keys
from streamhier.corpus.records import KEY, KEYS, RecordFilter
from streamhier.corpus.shards import EVERYTHING, ShardSet
from streamhier.corpus.variants import Variants, find_variants
from streamhier.model.spec import TrainingSpec
from streamhier.training.selection.holdout import Holdout

# Any corpus has some variants, and new documents will have as many. Where they give most documents away, its rows
# are evidently made in sets, and a new set will have none.
MOST = 0.5
_COSINE_OF_WORDS, _COSINE_WITH_GRAMS = 0.8, 0.7  # Each relates about as many texts that are merely alike.
_WORTH_MORE = 0.3  # Where words give fewer away than this, they are not most, however the search goes on.
MANY = 0.1  # A batch with so many more than usual is partly made of edited copies.


class Split(NamedTuple):
    learned: RecordFilter
    holdout: Holdout
    withheld: Selection  # These are not learned either.


def by_ranges(
    spec: TrainingSpec, held: Holdout, ranges: Sequence[tuple[int, int]], learned_from: int, workers: Workers
) -> list[Split]:
    """Where most documents have variants, only leaders measure the model, and their variants are not learned."""
    shard_set, splits = spec.corpus.shard_set, []
    holdouts = [replace(held, record_filter=RecordFilter.only(low, high)) for low, high in ranges]
    searched = RecordFilter(min(max((high for _, high in ranges), default=0), learned_from), learned_from)
    found = _variants(spec, holdouts, shard_set, workers, searched, held.classes)
    for (low, high), holdout in zip(ranges, holdouts, strict=True):
        learned, withheld = RecordFilter(low, max(high, learned_from)), Selection()
        holdout = replace(holdout, variants=found.keys[found.has_variant])
        if found.share > MOST:
            leaders = found.pairs[:, 0] >> np.uint64(32)
            keys = distinct(found.pairs[(low <= leaders) & (leaders < high), 1])
            withheld, followers = (
                Selection.of(shard_set.shards, with_keys(shard_set.shards, keys)),
                found.keys[found.follows],
            )
            holdout = replace(
                holdout, uncounted=followers, withheld_variants=np.append(keys, found.keys[~found.follows])
            )
        splits.append(Split(learned, holdout, withheld))
    return splits


def by_groups(
    spec: TrainingSpec, held: Holdout, ranges: Sequence[tuple[int, int]], learned_from: int, workers: Workers
) -> list[Split]:
    """The groups are laid end to end over the keys, in order of their hashes. A range takes those that start in it.

    A group may be far larger than its range, and then just a sample of its documents is measured.
    """
    shard_set, splits = spec.corpus.shard_set, []
    sizes = group_sizes(shard_set, workers)
    groups = np.flatnonzero(sizes)
    sizes = sizes[groups].astype(np.int64)
    starts = (np.cumsum(sizes) - sizes) / max(sizes.sum(), 1) * KEYS
    for low, high in ranges:
        taken = (low <= starts) & (starts < high)
        last_key = 2 * (high - low) * int(sizes.sum()) / max(int(sizes[taken].sum()), 1)
        withheld, measured, by_key = Selection(), Selection(), dict[int, int]()
        for shard, (keys, own) in zip(shard_set.shards, groups_in(shard_set, workers), strict=True):
            is_held = np.isin(own, groups[taken])
            is_measured = is_held & (keys >> np.uint64(32) < last_key)
            withheld.add([shard], with_keys([shard], distinct(keys[is_held])))
            measured.add([shard], with_keys([shard], distinct(keys[is_measured])))
            by_key.update(zip(keys[is_measured].tolist(), own[is_measured].tolist(), strict=True))
        holdout = replace(held, record_filter=RecordFilter.only(), members=measured, groups=by_key)
        splits.append(Split(RecordFilter(0, learned_from), holdout, withheld))
    return splits


def of_validation(spec: TrainingSpec, holdout: Holdout, workers: Workers) -> Holdout:
    """The user chose what is learned. So where most validation documents have variants, those cannot measure."""
    if spec.recipe.group:
        return without_known_groups(holdout, spec.corpus.shard_set, workers)
    found = _variants(spec, [holdout], spec.corpus.shard_set, workers)
    variants = found.keys[found.has_variant]
    return replace(holdout, variants=variants, uncounted=variants if found.share > MOST else variants[:0])


def without_known_groups(holdout: Holdout, learned: ShardSet, workers: Workers) -> Holdout:
    """Its documents do not count if their groups have been learned."""
    is_known, by_key = group_sizes(learned, workers) > 0, dict[int, int]()
    wanted = np.concatenate([np.empty(0, np.uint64), *(part.pair(KEY) for part in holdout.parts())])
    for keys, groups in groups_in(holdout.shard_set.taking(holdout.record_filter), workers):
        is_held = among(keys, wanted)
        by_key.update(zip(keys[is_held].tolist(), groups[is_held].tolist(), strict=True))
    known = np.array([key for key, group in by_key.items() if is_known[group]], np.uint64)
    return replace(holdout, groups=by_key, uncounted=known)


def variants_in(
    spec: TrainingSpec, holdout: Holdout, stored: ShardSet, workers: Workers, classes: np.ndarray | None = None
) -> Variants:
    """Of a batch's documents, among those of these classes."""
    return _variants(spec, [holdout], stored, workers, EVERYTHING, classes, MANY)


def _variants(
    spec: TrainingSpec,
    holdouts: Sequence[Holdout],
    stored: ShardSet,
    workers: Workers,
    record_filter: RecordFilter = EVERYTHING,
    classes: np.ndarray | None = None,
    least_share: float = _WORTH_MORE,
) -> Variants:
    """By words, which pass over product numbers. If that finds many, then by all the features too, which pass over
    misspellings, and whichever finds more."""
    families, documents = spec.recipe.features.split(","), spec.corpus.texts

    def by(used: list[str], cosine: float) -> Variants:
        kinds = spec.recipe.kinds(used, embedded=False)
        wanted = chain.from_iterable(
            replace(one, shard_set=replace(one.shard_set, kinds=kinds)).parts() for one in holdouts
        )
        others, weighting = replace(stored, kinds=kinds), spec.vocabulary.weighting
        return find_variants(wanted, others, weighting, documents, cosine, workers, record_filter, classes, least_share)

    found = by(["words"], _COSINE_OF_WORDS) if "words" in families else Variants.joined([])
    if "chars" in spec.recipe.features and _WORTH_MORE < found.share < 1:
        return max(found, by(families, _COSINE_WITH_GRAMS), key=lambda one: one.share)
    return found
