"""Changing a model's stored documents. Each function writes new shards, and returns the corpus that has them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from streamhier.core.runtime.workers import Workers
from streamhier.core.wording import counted
from streamhier.corpus.census import take_census
from streamhier.corpus.choices import Choices
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.features.terms import GROUP, NAMED
from streamhier.corpus.identities import Selection, with_texts_of
from streamhier.corpus.records import DOCUMENTS, RECORDS, find_starts, sift
from streamhier.corpus.sharding import resharded, rewritten
from streamhier.corpus.shards import EVERYTHING, Shard, ShardSet, write_shard
from streamhier.corpus.stored import Corpus
from streamhier.corpus.weak import WeakSource, weak_census
from streamhier.taxonomy.routing import Routing, ranks_of
from streamhier_store.writer import Outbox

log = logging.getLogger("streamhier")

MANY_LABELS = 1.25  # a document, on average: from here on, shards are stored compact
_MOST_GONE = 0.1  # the share of a shard's records that may have been replaced, before it is written again
_MOST_RECENT = 0.1  # the share of the stored records that may wait outside the main shards


def relabelled(
    corpus: Corpus, classes: np.ndarray, choices: Choices | None, outbox: Outbox, workers: Workers
) -> Corpus:
    """Class i becomes classes[i], unless `choices` has another; where that is negative, its documents go."""
    stored, known = corpus.shard_set, classes.copy()
    known[choices.table["old"] if choices else []] = -1  # A guess is no label to measure by.
    altered = known != np.arange(len(classes))
    if altered.any():
        corpus = replace(corpus, origins=corpus.origins.relabelled(known))
        validation = resharded(stored.holding(corpus.validation), stored.ranks, outbox, workers, known)
        corpus = with_sources_edited(
            replace(corpus, validation=tuple(validation)),
            lambda shards: resharded(stored.holding(shards), stored.ranks, outbox, workers, known),
        )
    if not corpus.census[altered, RECORDS].any():
        return corpus
    shard_set = stored.holding(resharded(stored, stored.ranks, outbox, workers, classes, choices))
    census = take_census(shard_set, workers) + weak_census(corpus.weak, workers)
    lost = corpus.documents - int(census[:, DOCUMENTS].sum())
    return replace(corpus, shard_set=shard_set, census=census, recent=0, changed=corpus.changed + lost)


def with_sources(corpus: Corpus, sources: Sequence[WeakSource], workers: Workers) -> Corpus:
    """In place of those that it has."""
    changed = replace(corpus, sources=tuple(sources))
    return replace(
        changed, census=corpus.census - weak_census(corpus.weak, workers) + weak_census(changed.weak, workers)
    )


def with_sources_edited(corpus: Corpus, edit: Callable[[Sequence[Shard]], Sequence[Shard]]) -> Corpus:
    """The census is left to the caller."""
    if not corpus.sources:
        return corpus
    sources = (one.with_given(edit(one.given)).learning(one.use, edit(one.learned)) for one in corpus.sources)
    return replace(corpus, sources=tuple(source for source in sources if source.given))


def without(corpus: Corpus, leaving: Selection, outbox: Outbox, workers: Workers) -> Corpus:
    """Less these documents and validation documents."""
    stored, lost = corpus.shard_set, leaving.census(corpus.shard_set)
    corpus = replace(
        corpus,
        shard_set=leaving.removed_from(stored),
        census=corpus.census - lost,
        validation=leaving.erased_from(stored.holding(corpus.validation), outbox, workers).shards,
        changed=corpus.changed + int(lost[:, DOCUMENTS].sum()),
    )
    return _rewritten(corpus, _MOST_GONE, outbox, workers)


def purged(corpus: Corpus, outbox: Outbox, workers: Workers) -> Corpus:
    """With no record left in a shard that has gone from it. The caller retrains the `corrected_classes`."""
    return replace(_rewritten(corpus, 0, outbox, workers), corrected_classes=corpus.corrected_classes[:0])


def _rewritten(corpus: Corpus, most_gone: float, outbox: Outbox, workers: Workers) -> Corpus:
    def is_due(shard: Shard) -> bool:
        return len(shard.gone) > 0 and len(shard.gone) > most_gone * shard.count

    stored, main = corpus.shard_set, len(corpus.shard_set.shards) - corpus.recent
    parts = stored.shards[:main], stored.shards[main:]
    older, recent = (rewritten(stored.holding(part), is_due, outbox, workers).shards for part in parts)
    return replace(corpus, shard_set=stored.holding(older + recent), recent=len(recent))


def with_batch(
    corpus: Corpus,
    batch: tuple[Shard, ...],
    fresh: np.ndarray,
    routing_of: Callable[[np.ndarray], Routing],
    outbox: Outbox,
    workers: Workers,
) -> Corpus:
    """Merge the batch, whose census is `fresh`, with the recent shards that are not much larger; or, when the recent
    ones have grown large, with all. A document is then written again only a few times, and the files stay few.

    routing_of(classes) gives the tree over those classes, whose order the merged shards then take.
    """
    stored, census = corpus.shard_set, corpus.census + fresh
    both, ranks, main = stored.holding(stored.shards + batch), stored.ranks, len(stored.shards) - corpus.recent
    kept = len(stored.shards)
    if both.holding(both.shards[main:]).size > _MOST_RECENT * both.size:
        kept, main = 0, 0
        if not (corpus.sources or corpus.validation):  # Those would have to be sorted again too.
            ranks = ranks_of(routing_of(census[:, RECORDS] > 0), len(census))
    # Shards that were sorted together are a run over all the keys.
    for start in (
        at for at in range(kept - 1, main - 1, -1) if at == main or both.shards[at].low <= both.shards[at - 1].low
    ):
        if both.holding(both.shards[start:kept]).size > 2 * both.holding(both.shards[kept:]).size:
            break
        kept = start
    merged = (
        list(batch)
        if kept == len(stored.shards)
        else resharded(both.holding(both.shards[kept:]), ranks, outbox, workers)
    )
    return replace(
        corpus,
        shard_set=replace(both, shards=(*both.shards[:kept], *merged), ranks=ranks),
        census=census,
        recent=kept - main + len(merged) if main else 0,
        batches=corpus.batches + 1,
        changed=corpus.changed + int(fresh[:, DOCUMENTS].sum()),
    )


def with_validation(
    corpus: Corpus, shards: Sequence[Shard], outbox: Outbox, workers: Workers, *, quiet: bool = False
) -> Corpus:
    """Less those documents whose texts are learned."""
    learned, validation = with_texts_of(shards, corpus.shard_set.shards), corpus.shard_set.holding(shards)
    if count := (0 if quiet else learned.documents(validation)):
        log.info("Left out %s, whose texts are learned", counted(count, "validation document"))
    return replace(corpus, validation=learned.erased_from(validation, outbox, workers).shards)


def narrowed(corpus: Corpus, recipe: Recipe, outbox: Outbox, workers: Workers) -> Corpus:
    """With just the families that the recipe keeps. The census is left for a survey to take again."""
    kinds = recipe.kinds(recipe.kept.split(","), embedded=recipe.dimensions > 0)
    kinds[[GROUP, NAMED]] = True
    edit = partial(_with_kinds, kinds, len(corpus.census))

    def edited(shards: Sequence[Shard]) -> tuple[Shard, ...]:
        return rewritten(corpus.shard_set.holding(shards), lambda shard: True, outbox, workers, edit).shards

    stored = corpus.shard_set.holding(edited(corpus.shard_set.shards))
    return replace(with_sources_edited(corpus, edited), shard_set=stored, validation=edited(corpus.validation))


def _with_kinds(kinds: np.ndarray, classes: int, data: np.ndarray) -> np.ndarray:
    kept = np.empty_like(data)
    return kept[: sift(data, np.ones(classes, bool), EVERYTHING.array(), False, kinds, kept, 0)]


def compacted(corpus: Corpus, outbox: Outbox, workers: Workers) -> Corpus:
    """Where documents have several labels, with the large main shards compact.

    Their scattered records take longer to read, so a training first learns from the shards as they were sorted.
    """
    stored = corpus.shard_set
    main = stored.shards[: len(stored.shards) - corpus.recent] if corpus.labels_a_document >= MANY_LABELS else ()
    due = [shard for shard in main if shard.size > workers.sizes.shard // 2 and not shard.is_compact]
    if not due:
        return corpus
    made = dict(
        zip(due, workers.map(partial(_compact, outbox), [stored.holding([shard]) for shard in due]), strict=True)
    )
    return replace(corpus, shard_set=stored.holding([made.get(shard, shard) for shard in stored.shards]))


def _compact(outbox: Outbox, one: ShardSet) -> Shard:
    (shard,), data = one.shards, one.whole().data(expected=one.size)
    return write_shard(outbox, data, find_starts(data), one.ranks, shard.low, shard.high, compact=True)
