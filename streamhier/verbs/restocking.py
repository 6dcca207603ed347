"""Changing a model's stored documents. Each function writes new shards, and gives the corpus that has them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamhier.corpus.census import take_census
from streamhier.corpus.dealing import redeal
from streamhier.corpus.identities import Removals
from streamhier.corpus.records import DOCUMENTS, RECORDS
from streamhier.corpus.shards import Shard
from streamhier.taxonomy.routing import ranks_of
from streamhier.verbs.held_out import Bench
from streamhier.verbs.snapshot import Corpus, Syllabus

_MOST_RECENT = 0.1  # the share of the stored words that may wait outside the main shards


def relabelled(corpus: Corpus, classes: np.ndarray, bench: Bench) -> Corpus:
    """Class i becomes classes[i]; where that is negative, its documents go."""

    def dealt(shards: Sequence[Shard]) -> list[Shard]:
        return redeal(corpus.shelf.holding(shards), corpus.shelf.ranks, bench.writer.outbox, bench.workers, classes)

    altered = classes != np.arange(len(classes))
    if altered.any():
        corpus = replace(corpus, validation=tuple(dealt(corpus.validation)))
    if not corpus.census[altered, RECORDS].any():
        return corpus
    return _restocked(corpus, dealt(corpus.shelf.shards), [], bench)


def without(corpus: Corpus, removals: Removals, bench: Bench) -> Corpus:
    shelf, main = corpus.shelf, len(corpus.shelf.shards) - corpus.recent
    kept = [removals.apply(shelf.holding(part), bench.workers) for part in (shelf.shards[:main], shelf.shards[main:])]
    return _restocked(corpus, kept[0], kept[1], bench)


def with_batch(syllabus: Syllabus, batch: tuple[Shard, ...], fresh: np.ndarray, bench: Bench) -> Corpus:
    """Deal the batch, whose census is `fresh`, in with the recent shards; or, when those have grown large, everything
    together."""
    corpus = syllabus.corpus
    shelf, census, ranks = corpus.shelf.holding(corpus.shelf.shards + batch), corpus.census + fresh, corpus.shelf.ranks
    main = list(corpus.shelf.shards[: len(corpus.shelf.shards) - corpus.recent])
    if shelf.holding(shelf.shards[len(main) :]).size > _MOST_RECENT * shelf.size:
        main, ranks = [], ranks_of(syllabus.routing(census[:, RECORDS] > 0), len(census))
    others = list(shelf.shards[len(main) :])
    if len(others) > len(batch) or not main:
        others = redeal(shelf.holding(others), ranks, bench.writer.outbox, bench.workers)
    return replace(
        corpus,
        shelf=replace(shelf, shards=(*main, *others), ranks=ranks),
        census=census,
        recent=len(others) if main else 0,
        batches=corpus.batches + 1,
        changed=corpus.changed + int(fresh[:, DOCUMENTS].sum()),
    )


def _restocked(corpus: Corpus, main: list[Shard], recent: list[Shard], bench: Bench) -> Corpus:
    """With these shards in place of the stored ones, of whose documents they hold some or all."""
    before, after = set(corpus.shelf.shards), {*main, *recent}
    gone, come = (
        take_census(corpus.shelf.holding(list(part)), bench.workers) for part in (before - after, after - before)
    )
    changed = corpus.changed + int(gone[:, DOCUMENTS].sum()) - int(come[:, DOCUMENTS].sum())
    shelf, census = corpus.shelf.holding([*main, *recent]), corpus.census - gone + come
    return replace(corpus, shelf=shelf, census=census, recent=len(recent), changed=changed)
