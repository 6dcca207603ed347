"""Changing a model's stored documents. Each function writes new shards, and returns the corpus that has them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from streamhier.corpus.census import take_census
from streamhier.corpus.choices import Choices
from streamhier.corpus.identities import Selection
from streamhier.corpus.records import DOCUMENTS, RECORDS, find_starts
from streamhier.corpus.sharding import resharded, rewritten
from streamhier.corpus.shards import SHARD_INTS, Shard, ShardSet, write_shard
from streamhier.corpus.stored import Corpus
from streamhier.taxonomy.routing import Routing, ranks_of
from streamhier.workers import Workers
from streamhier_store.writer import Outbox

MANY_LABELS = 1.25  # a document, on average: from here on, shards are stored compact
_MOST_GONE = 0.1  # replaced records for each live one, past which a shard is written again
_MOST_RECENT = 0.1  # the share of the stored records that may wait outside the main shards


def relabelled(
    corpus: Corpus, classes: np.ndarray, choices: Choices | None, outbox: Outbox, workers: Workers
) -> Corpus:
    """Class i becomes classes[i], unless `choices` has another; where that is negative, its documents go."""
    stored, known = corpus.shard_set, classes.copy()
    known[choices.table["old"] if choices else []] = -1  # A guess is no label to measure by.
    altered = known != np.arange(len(classes))
    if altered.any():
        validation = resharded(stored.holding(corpus.validation), stored.ranks, outbox, workers, known)
        corpus = replace(corpus, validation=tuple(validation))
    if not corpus.census[altered, RECORDS].any():
        return corpus
    shard_set = stored.holding(resharded(stored, stored.ranks, outbox, workers, classes, choices))
    census = take_census(shard_set, workers)
    lost = corpus.documents - int(census[:, DOCUMENTS].sum())
    return replace(corpus, shard_set=shard_set, census=census, recent=0, changed=corpus.changed + lost)


def without(corpus: Corpus, leaving: Selection, outbox: Outbox, workers: Workers, *, erase: bool = False) -> Corpus:
    """Less these documents and validation documents. With `erase`, no record that has ever left stays in a shard."""
    stored, main = corpus.shard_set, len(corpus.shard_set.shards) - corpus.recent
    lost, kept = leaving.census(stored), leaving.removed_from(stored).shards

    def is_due(shard: Shard) -> bool:
        return len(shard.gone) > 0 and (erase or len(shard.gone) > _MOST_GONE * len(shard.entries()))

    older, recent = (rewritten(stored.holding(part), is_due, outbox, workers) for part in (kept[:main], kept[main:]))
    return replace(
        corpus,
        shard_set=stored.holding(older.shards + recent.shards),
        census=corpus.census - lost,
        recent=len(recent.shards),
        validation=leaving.erased_from(stored.holding(corpus.validation), outbox, workers).shards,
        changed=corpus.changed + int(lost[:, DOCUMENTS].sum()),
    )


def with_batch(
    corpus: Corpus,
    batch: tuple[Shard, ...],
    fresh: np.ndarray,
    routing_of: Callable[[np.ndarray], Routing],
    outbox: Outbox,
    workers: Workers,
) -> Corpus:
    """Merge the batch, whose census is `fresh`, with the recent shards; or, when those have grown large, with all.

    routing_of(classes) gives the tree over those classes, whose order the merged shards then take.
    """
    stored, census = corpus.shard_set, corpus.census + fresh
    both, ranks = stored.holding(stored.shards + batch), stored.ranks
    main = list(stored.shards[: len(stored.shards) - corpus.recent])
    if both.holding(both.shards[len(main) :]).size > _MOST_RECENT * both.size:
        main, ranks = [], ranks_of(routing_of(census[:, RECORDS] > 0), len(census))
    others = list(both.shards[len(main) :])
    if len(others) > len(batch) or not main:
        others = resharded(both.holding(others), ranks, outbox, workers)
    return replace(
        corpus,
        shard_set=replace(both, shards=(*main, *others), ranks=ranks),
        census=census,
        recent=len(others) if main else 0,
        batches=corpus.batches + 1,
        changed=corpus.changed + int(fresh[:, DOCUMENTS].sum()),
    )


def compacted(corpus: Corpus, outbox: Outbox, workers: Workers) -> Corpus:
    """Where documents have several labels, with the large main shards compact.

    Their scattered records take longer to read, so a training first learns from the shards as they were sorted.
    """
    stored = corpus.shard_set
    main = stored.shards[: len(stored.shards) - corpus.recent] if corpus.labels_a_document >= MANY_LABELS else ()
    due = [shard for shard in main if shard.size > SHARD_INTS // 2 and not shard.is_compact]
    if not due:
        return corpus
    made = dict(
        zip(due, workers.map(partial(_compact, outbox), [stored.holding([shard]) for shard in due]), strict=True)
    )
    return replace(corpus, shard_set=stored.holding([made.get(shard, shard) for shard in stored.shards]))


def _compact(outbox: Outbox, one: ShardSet) -> Shard:
    (shard,), data = one.shards, one.data(expected=one.size)
    return write_shard(outbox, data, find_starts(data), one.ranks, shard.low, shard.high, compact=True)
