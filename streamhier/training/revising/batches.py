"""Adding a batch of documents to the stored ones, and removing some."""

import logging
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from streamhier.core.errors import InputError
from streamhier.core.options.naming import option
from streamhier.core.wording import counted
from streamhier.corpus import editing
from streamhier.corpus.census import count_features, take_census
from streamhier.corpus.features.vocabulary import Vocabulary
from streamhier.corpus.identities import IdList, Ids, find_overlap, with_ids, with_texts_of
from streamhier.corpus.ingest import Ingest
from streamhier.corpus.origins import DRAWN, PICKED, IncomingBatch
from streamhier.corpus.records import DOCUMENTS, KEY, RECORDS
from streamhier.corpus.rows import as_documents
from streamhier.corpus.shards import ShardSet
from streamhier.model.session import WriteSession
from streamhier.model.snapshot import InputSchema, Snapshot
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.tree import ROOT
from streamhier.training.revising.intake import Intake, into_shards
from streamhier.training.revising.weak_intake import superseded, without_weak_ids
from streamhier.training.screening.batches import refuse_reused_ids, refuse_slips, refuse_unrelated_labels
from streamhier.training.selection.holdout import Holdout
from streamhier.training.selection.settings import scale_for, survey

log = logging.getLogger("streamhier")
_MOST_SCORED = 2500  # enough for a standard error of one point
# So many new labels for stored texts, or such a share of them, are doubted as the labels of new texts are.
_MANY_CORRECTED, _LARGE_SHARE = 250, 0.1


class Addition(NamedTuple):
    spec: TrainingSpec
    fresh: np.ndarray  # the census of the documents that came
    lost: np.ndarray  # and of those that they replaced
    corrected: np.ndarray  # see `Change`
    unchanged: int
    unseen: Holdout | None  # a sample of those with new texts


def with_first_batch(
    spec: TrainingSpec, sent: ShardSet, marks: np.ndarray, ids: Ids, intake: Intake, session: WriteSession
) -> Addition:
    """There is nothing for it to replace. It is surveyed at once, which counts it too."""
    outbox, workers = session.outbox, session.workers
    origins = spec.corpus.origins.after(IncomingBatch(sent, marks))
    corpus = replace(spec.corpus, shard_set=sent, batches=spec.corpus.batches + 1, origins=origins)
    if intake.validation:
        rows = sent.holding(into_shards(intake.validation, sent.ranks, session, "validation"))
        validation, _ = as_documents(rows, "ignored" if ids == "ignored" else "named", outbox, workers)
        corpus = editing.with_validation(corpus, validation.shards, outbox, workers)
    scale = scale_for(spec.options, intake.documents.values, sent, session)
    surveyed = survey(spec.taxonomy, spec.shape, spec.recipe, spec.options, corpus, session, scale=scale)
    census = surveyed.corpus.census
    return Addition(replace(surveyed, tuning=spec.tuning), census, census[:0], np.empty(0, np.uint32), 0, None)


def with_batch(
    spec: TrainingSpec,
    sent: ShardSet,
    marks: np.ndarray,
    ingest: Ingest,
    before: Snapshot,
    session: WriteSession,
    *,
    force: bool,
) -> Addition:
    """`sent` and `marks` are what `ingest` has read."""
    corpus, weighting, outbox, workers = spec.corpus, spec.vocabulary.weighting, session.outbox, session.workers
    overruled, origins = 0, corpus.origins
    if not force and (
        stale := origins.outdated_in(sent, marks, corpus.shard_set) if len(marks) else origins.overruled_in(sent)
    ):
        overruled, sent = stale.documents(sent), stale.erased_from(sent, outbox, workers)
        log.warning(
            f"Passed over %s with a label that was corrected in a review or audit; {option.force(True)} brings it back",
            counted(overruled, "row"),
        )
    overlap = find_overlap(corpus.shard_set.shards, sent.shards, checked=len(marks) > 0)
    if not force:
        refuse_reused_ids(overlap, ingest.ids_beyond, sent, corpus.shard_set)
        if stored := [(one.pair(KEY), one.classes) for one in overlap.replaced.records(corpus.shard_set)]:
            refuse_slips(ingest.order, *map(np.concatenate, zip(*stored, strict=True)))
    batch, unchanged = overlap.unchanged.erased_from(sent, outbox, workers), overlap.unchanged.documents(sent)
    leaving = overlap.replaced | with_texts_of(corpus.validation, batch.shards)
    kept = editing.without(corpus, leaving, outbox, workers) if leaving else corpus
    lost, (fresh, frequencies) = corpus.census - kept.census, count_features(batch, workers)
    kept, weak_lost = superseded(kept, batch.shards, session)
    lost, weakly_learned = lost + weak_lost, with_texts_of(sent.shards, corpus.weak.shards)
    known, replaced = overlap.unchanged | overlap.learned, overlap.replaced.entries(corpus.shard_set)
    origins = corpus.origins.after(IncomingBatch(sent, marks, known.entries(sent), replaced))
    count, corrected = int(fresh[:, DOCUMENTS].sum()), np.unique(replaced["key"]).astype(np.uint32)
    if not batch.shards and not leaving:
        drawn = len(np.intersect1d(origins.keys(DRAWN), corpus.origins.keys(PICKED)))  # Their draw is now whole.
        return Addition(
            spec.with_corpus(origins=origins, reviewed=corpus.reviewed + drawn),
            fresh,
            lost,
            corrected,
            unchanged + overruled,
            None,
        )
    new = count + unchanged - known.documents(sent)
    unseen = Holdout(
        (known | weakly_learned).removed_from(sent),
        Holdout.sample(new, _MOST_SCORED),
        spec.taxonomy,
        weighting,
        spec.several_labels,
    )
    if count - new > min(_MANY_CORRECTED, _LARGE_SHARE * corpus.documents) and not force:
        sample = replace(unseen, shard_set=batch, record_filter=Holdout.sample(count, _MOST_SCORED))
        refuse_unrelated_labels(sample, before, workers)
    # A replacement counts once, as it comes.
    kept = replace(
        kept,
        changed=corpus.changed,
        corrected_classes=np.union1d(corpus.corrected_classes, np.flatnonzero(lost[:, RECORDS])),
    )
    kept = replace(kept, origins=origins, reviewed=corpus.reviewed + min(new, len(marks)))
    corpus = editing.with_batch(kept, batch.shards, fresh, spec.routing, outbox, workers)
    extended = weighting.extended(frequencies, replace(corpus, changed=0).texts)
    vocabulary = spec.vocabulary if extended is weighting else Vocabulary.write(extended, outbox)
    return Addition(
        replace(spec, stored_corpus=corpus, vocabulary=vocabulary),
        fresh,
        lost,
        corrected,
        unchanged + overruled,
        unseen,
    )


def without_ids(spec: TrainingSpec, ids: IdList, session: WriteSession) -> tuple[TrainingSpec, int]:
    """Also returns how many documents went, validation documents among them."""
    corpus = spec.corpus
    everything = corpus.shard_set.holding(corpus.shard_set.shards + corpus.validation)
    leaving, present = with_ids(everything.shards, ids.hashes)
    corpus, weak_rows, is_weak = without_weak_ids(corpus, ids.hashes, session)
    present |= is_weak
    if not present.any() and not corpus.has_ids():
        raise InputError(
            "the model's documents have no ids, so none can be removed by one; train again without them, naming a "
            f"column of ids with {option.id}"
        )
    if missing := ", ".join(f'"{id_}"' for id_ in dict.fromkeys(islice(ids.spellings(~present), 3))):
        log.warning("The model does not have %s to remove, such as %s", counted(int((~present).sum()), "id"), missing)
    corpus = editing.without(corpus, leaving, session.outbox, session.workers) if leaving else corpus
    corpus = replace(corpus, origins=corpus.origins.without(leaving.entries(everything)))
    return replace(spec, stored_corpus=corpus), leaving.documents(everything) + weak_rows


def without_traces(spec: TrainingSpec, session: WriteSession) -> TrainingSpec:
    """Without the records that shards only pass over, or the words that no document has any more."""
    corpus = editing.purged(spec.corpus, session.outbox, session.workers)
    texts = corpus.shard_set.holding(corpus.shard_set.shards + corpus.weak_texts.shards)
    weighting = spec.vocabulary.weighting.only(count_features(texts, session.workers)[1] > 0)
    return replace(spec, stored_corpus=corpus, vocabulary=Vocabulary.write(weighting, session.outbox))


def without_empty_classes(spec: TrainingSpec, inputs: InputSchema, session: WriteSession) -> TrainingSpec:
    """In a taxonomy that was made from the labels, a name is part of what a removed document said."""
    corpus, taxonomy = spec.corpus, spec.taxonomy
    uses = (
        corpus.census[:, RECORDS]
        + take_census(corpus.shard_set.holding(corpus.validation), session.workers)[:, RECORDS]
    )
    uses[[rule.node for rule in inputs.rules]] = 1
    uses[[node for node in taxonomy.children()[ROOT] if taxonomy.names.get(node) == inputs.columns.nowhere]] = 1
    empty = taxonomy.nodes[taxonomy.below(uses)[taxonomy.nodes] == 0]
    shape = replace(spec.shape, pruned=np.setdiff1d(spec.shape.pruned, empty))
    return replace(spec, taxonomy=taxonomy.without(empty), shape=shape) if len(empty) else spec
