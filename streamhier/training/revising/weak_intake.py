"""Reading weak labels and unlabelled rows, and keeping the stored ones in step with the trusted documents."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamhier.core.errors import InputError
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.core.wording import counted
from streamhier.corpus import editing
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.identities import Selection, with_ids, with_texts_of
from streamhier.corpus.ingest import Ingest
from streamhier.corpus.shards import Shard
from streamhier.corpus.stored import Corpus
from streamhier.corpus.weak import WEAK_BATCH, WeakSource, as_weak, without_texts_of
from streamhier.model.session import WriteSession
from streamhier.reading.batch import Batch, InputBlock, Label
from streamhier.reading.source import Source
from streamhier.taxonomy.tree import Taxonomy
from streamhier.training.request import Request

log = logging.getLogger("streamhier")
UNLABELLED = "unlabelled"  # the name of the one source that has all such rows


class WeakInput(NamedTuple):
    name: str
    has_labels: bool
    source: Source
    blocks: Iterator[InputBlock]


class WeakBatch(NamedTuple):
    name: str
    has_labels: bool
    rows: Ingest


def weak_inputs(request: Request, reading: ReadOptions, block_bytes: int) -> list[WeakInput]:
    """Every row of a review counts here, since no person's word is at stake."""
    inputs, reading = [], replace(reading, all_checked=True, group=None)
    for name, data in request.weak:
        source = Source(data, reading, labelled=True, block_bytes=block_bytes)
        inputs.append(WeakInput(name, True, source, source.blocks()))
    if (data := request.unlabelled) is not None:
        source = Source(data, replace(reading, label=()), labelled=False, block_bytes=block_bytes)
        inputs.append(WeakInput(UNLABELLED, False, source, map(_UnderTheRoot, source.blocks())))
    return inputs


@dataclass(frozen=True)
class _UnderTheRoot:
    """A block with no labels, as one whose rows each have the empty label."""

    block: InputBlock

    @property
    def size(self) -> int:
        return self.block.size

    def parse(self) -> Batch:
        batch = self.block.parse()
        counts = np.ones(len(batch), np.int64)
        counts[[reject.row for reject in batch.rejects]] = 0
        offsets = np.append(0, np.cumsum(counts))
        return replace(batch, labels=[Label(())], label_offsets=offsets, label_codes=np.zeros(offsets[-1], np.int32))


def read_weak(
    one: WeakInput,
    taxonomy: Taxonomy,
    classes: np.ndarray,
    recipe: Recipe,
    reading: ReadOptions,
    id_prefix: str,
    session: WriteSession,
) -> WeakBatch:
    """A label must be a leaf, or one of the trusted `classes` (bool, by node). Only an empty taxonomy grows."""
    grows = len(taxonomy) == 1 and one.has_labels
    fixed = taxonomy if grows else replace(taxonomy, given=True)
    rows = Ingest(fixed, recipe, session.outbox, session.workers, id_prefix=id_prefix, is_weak=True)
    rows.read(one.source, one.blocks, reading, WEAK_BATCH)
    if not grows:
        is_class = np.ones(len(taxonomy), bool)
        is_class[taxonomy.edges()[:, 1]] = False
        is_class[: len(classes)] |= classes
        is_class[0] |= not one.has_labels
        rows.refuse_all_but(is_class)
    if one.has_labels and rows.no_class and not rows.classes().any():
        raise InputError(
            f"{one.source.name}: none of its {counted(rows.no_class, 'label')} is a class of the model, and weak "
            f"labels add none; name their column with {option.label}, or write them as the taxonomy does"
        )
    if rows.no_class:
        log.warning("%s: left out %s that named no class", one.source.name, counted(rows.no_class, "answer"))
    return WeakBatch(one.name, one.has_labels, rows)


def with_weak(corpus: Corpus, batches: Sequence[WeakBatch], session: WriteSession) -> Corpus:
    """A row takes the place of its source's earlier ones with that text. None is learned until its use is chosen."""
    outbox, workers, stored = session.outbox, session.workers, corpus.shard_set
    sources = {(source.name, source.has_labels): source for source in corpus.sources}
    for name, has_labels, rows in batches:
        sent, source = rows.sharded(stored.ranks), sources.get((name, has_labels), WeakSource(name, has_labels))
        rows.clear()
        if sent:
            earlier = without_texts_of(stored.holding(source.given), sent, outbox, workers)
            source = replace(source, no_class=source.no_class + rows.no_class)
            sources[name, has_labels] = source.with_given([*earlier, *sent])
    ordered = sorted(sources.values(), key=lambda source: (not source.has_labels, source.name))
    return replace(corpus, sources=tuple(ordered), has_new_weak=corpus.has_new_weak or bool(batches))


def superseded(corpus: Corpus, trusted: Sequence[Shard], session: WriteSession) -> tuple[Corpus, np.ndarray]:
    """Without the weak labels of texts that now have trusted ones. Also returns their census."""
    learned = [shard for source in corpus.sources for shard in source.learned]
    return _without(corpus, with_texts_of(learned, trusted), session)


def without_weak_ids(corpus: Corpus, ids: np.ndarray, session: WriteSession) -> tuple[Corpus, int, np.ndarray]:
    """Also returns how many rows went, and whether each of the ids (sorted) was found."""
    given = corpus.shard_set.holding([shard for source in corpus.sources for shard in source.given])
    leaving, present = with_ids([shard for source in corpus.sources for shard in source.shards], ids)
    return _without(corpus, leaving, session)[0], leaving.documents(given), present


def _without(corpus: Corpus, leaving: Selection, session: WriteSession) -> tuple[Corpus, np.ndarray]:
    lost = as_weak(leaving.census(corpus.weak))
    if not leaving:
        return corpus, lost

    def erased(shards: Sequence[Shard]) -> Sequence[Shard]:
        return leaving.erased_from(corpus.shard_set.holding(shards), session.outbox, session.workers).shards

    return replace(editing.with_sources_edited(corpus, erased), census=corpus.census - lost), lost
