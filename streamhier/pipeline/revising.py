"""Revising a stored model's taxonomy and documents, as an update asks."""

import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from streamhier.checking.misreadings import label_signs
from streamhier.checking.screening import Screening
from streamhier.corpus.census import widened
from streamhier.corpus.identities import IdList, Ids
from streamhier.corpus.ingest import Ingest, sample_recipe
from streamhier.corpus.records import DOCUMENTS, KEYS, RECORDS, TITLES, RecordFilter, documents_by_class, has_sets
from streamhier.corpus.rows import as_documents
from streamhier.corpus.shards import ShardSet
from streamhier.errors import InputError, OptionError
from streamhier.features.encoders.encoder import Encoder, spool_texts
from streamhier.features.recipe import TOKENISER_VERSION, Recipe
from streamhier.features.weighting import SCALED
from streamhier.kernels.strings import Strings
from streamhier.learning.staleness import Change
from streamhier.options.naming import option
from streamhier.options.reading import ReadOptions
from streamhier.options.taxonomy import TaxonomyOptions
from streamhier.options.training import FeatureOptions, LearningOptions, UpdateOptions
from streamhier.pipeline import batches
from streamhier.pipeline.editions import Move, moved, planned_move
from streamhier.pipeline.preparation import into_shards
from streamhier.pipeline.reading_checks import with_texts_checked
from streamhier.pipeline.revision import Revision
from streamhier.pipeline.rule_trials import refuse_contradicted, tried
from streamhier.pipeline.rules import moved_rules, read_rules
from streamhier.pipeline.titles import add_titles
from streamhier.reading.batch import Label
from streamhier.reading.lists import read_ids
from streamhier.reading.source import Source
from streamhier.results import EditionReport, RevisionReport
from streamhier.state.session import WriteSession
from streamhier.state.snapshot import InputSchema, Snapshot
from streamhier.state.spec import TrainingSpec
from streamhier.taxonomy.lookup import Lookup
from streamhier.taxonomy.tree import ROOT, Taxonomy
from streamhier_store.versions import fingerprint

log = logging.getLogger("streamhier")
_GOLDEN = 0.6180339887  # Its multiples spread evenly, so each batch replays another range of keys.


@dataclass(frozen=True, kw_only=True)
class Update:
    """What the user asks of an update."""

    data: Any
    options: UpdateOptions
    reading: ReadOptions
    structure: TaxonomyOptions
    learning: LearningOptions
    encoder: Any  # as the user gave it to `load`, if at all


def revise(before: Snapshot, update: Update, session: WriteSession) -> Revision:
    options, reading, inputs = update.options, update.reading.following(before.inputs.columns), _inputs(before, update)
    move = (
        None
        if update.structure.taxonomy is None
        else planned_move(before, update.structure, update.reading, options, session.workers)
    )
    listed = (
        () if options.remove is None else read_ids(options.remove, reading.id or inputs.columns.id, reading.encoding)
    )
    ids = IdList(listed, options.id_prefix, session.outbox.scratch())
    base = _with_originals(before, update, reading, session) if options.fine_tune else None
    ingest = _read(before, update, move, base.spool if base else None, session)
    if options.rules is not None:
        inputs = replace(inputs, rules=read_rules(options.rules, ingest.taxonomy, ingest.recipe, reading))
    elif move:
        inputs = replace(inputs, rules=moved_rules(inputs.rules, move.edition, options))
    if not options.dry_run:
        edition = move and (sorted(move.edition.splits.items()), move.classes.tolist())
        batch = ingest.digest, ingest.taxonomy.digest, ingest.recipe.stored(), int(ids.hashes.sum())
        session.writer.begin(fingerprint("update", before.history[-1], batch, edition, asdict(update.learning)))

    spec, changes = _widened(before.spec, ingest.taxonomy, ingest.recipe), EditionReport()
    if move:
        corpus, changes = moved(spec, move, ingest, options, reading, session)
        spec = replace(spec, stored_corpus=corpus)
    removed = before.spec.corpus.documents - spec.corpus.documents
    if len(ids.hashes):
        spec, count = batches.without_ids(spec, ids, session)
        removed += count
    stale = spec.corpus.lapsed if removed else np.empty(0, np.int64)
    if removed:
        spec = batches.without_traces(spec, session)

    marks = ingest.marks()
    named = reading.id or (len(marks) > 0 and spec.corpus.has_ids())
    sent, kind = _documents(spec, ingest, "named" if named else inputs.ids, session)
    spec, fresh, lost, corrected, unchanged, unseen = batches.with_batch(
        spec, sent, marks, ingest, before, session, force=options.force
    )
    known = len(before.spec.taxonomy)
    Screening(reading).judge(label_signs(spec.taxonomy, fresh, reading, 1 if move else known))
    if not documents_by_class(spec.corpus.census)[1:].any() and not (
        inputs.names_teach and spec.corpus.census[:, TITLES].any()
    ):
        if not (options.dry_run and changes.get("vanished_documents")):
            raise InputError("this update would leave the model with no documents; train a new one instead")
        spec, removed = before.spec, 0

    spec = _with_kind_of_labels(spec)
    came, replaced = int(fresh[:, DOCUMENTS].sum()), int(lost[:, DOCUMENTS].sum())
    if options.rules is not None or move or removed or replaced:
        inputs = replace(inputs, rules=tried(inputs.rules, spec, session.workers))
    elif came:
        inputs = replace(inputs, rules=tried(inputs.rules, spec, session.workers, spec.corpus.batches))
    if options.rules is not None and not options.force:
        refuse_contradicted(inputs.rules, spec)
    if removed and not spec.taxonomy.given:
        spec = batches.without_empty_classes(spec, inputs, session)
    new_classes = [] if move else (known + np.flatnonzero(fresh[known:, RECORDS])).tolist()
    report: RevisionReport = {
        **changes,
        "added": max(0, came - replaced),
        "replaced": replaced,
        "unchanged": unchanged,
        "removed": removed,
        "new_classes": list(map(spec.taxonomy.path, new_classes)),  # A misspelt label would show here.
    }
    if options.rules is not None:
        given, earlier = ({rule.phrase for rule in one.rules} for one in (inputs, before.inputs))
        report |= {"rules": len(given), "rules_removed": len(earlier - given)}
    changed = (
        came
        or replaced
        or removed
        or "split_documents" in report
        or spec.taxonomy.digest != before.spec.taxonomy.digest
        or spec.corpus.origins is not before.spec.corpus.origins
        or inputs.rules != before.inputs.rules
    )
    number = before.spec.corpus.batches + 1
    replayed = RecordFilter(fresh_batch=number, replay_low=int(number * _GOLDEN % 1 * KEYS))
    return Revision(
        spec,
        replace(inputs, ids=kind) if kind == "ignored" else inputs,
        report,
        Change(spec.corpus.census, replayed, fresh, lost, corrected, stale, hurried=options.defer) if changed else None,
        unseen,
        ingest.order,
        base,
    )


def _with_kind_of_labels(spec: TrainingSpec) -> TrainingSpec:
    """A model gives sets of labels for as long as any of its documents has one."""
    several = has_sets(spec.corpus.census)
    if several and not spec.several_labels:
        log.warning(
            "A document now has several labels or none, so the model will score each class by itself, for sets of "
            "labels. Rows with one id and one text are one document; to go back, send it again with one label"
        )
    return replace(spec, several_labels=several)


def _with_originals(before: Snapshot, update: Update, reading: ReadOptions, session: WriteSession) -> Encoder:
    """The encoder to tune, with the texts of the original files in its spool. They are not learned again."""
    recipe, spool = before.spec.recipe, session.outbox.scratch()
    base = session.with_room(Encoder.to_tune_again(recipe.encoder_record, update.encoder))
    spool_texts(spool, before.spec.taxonomy.titles)
    if update.options.originals is not None:
        source = Source(update.options.originals, reading, labelled=True, block_bytes=recipe.block_bytes)
        for batch in session.workers.map(lambda block: block.parse(), source.blocks(), here=True):
            if isinstance(batch.content, Strings):
                spool_texts(spool, batch.content)
    return replace(base, spool=spool)


def _inputs(before: Snapshot, update: Update) -> InputSchema:
    inputs = before.inputs
    if update.structure.taxonomy is not None:
        inputs = replace(inputs, taxonomy=update.structure.following(inputs.taxonomy).lasting())
    return replace(inputs, columns=replace(inputs.columns, nowhere=update.reading.nowhere or inputs.columns.nowhere))


def _read(before: Snapshot, update: Update, move: Move | None, spool: Path | None, session: WriteSession) -> Ingest:
    """The batch, and the titles of new classes."""
    spec, inputs = before.spec, before.inputs
    taxonomy, recipe = move.edition.new if move else spec.taxonomy, _with_features(spec.recipe, update.options.features)
    if (nowhere := update.reading.nowhere) and not Lookup(taxonomy).find(Label((nowhere,))).found:
        taxonomy = taxonomy.grown([(ROOT, [nowhere])])[0]
    if (update.data is not None or move) and (encoder := recipe.with_encoder(update.encoder).encoder):
        encoder = replace(encoder, spool=spool) if spool else session.with_room(encoder)
        recipe = replace(recipe, encoder=replace(encoder, kept=None) if update.options.dry_run else encoder)
    ingest = Ingest(taxonomy, recipe, session.outbox, session.workers, id_prefix=update.options.id_prefix)
    ingest.taxonomy_name = move.outline.source if move else ingest.taxonomy_name
    session.make_room(taxonomy, spec.settings, spec.corpus.size)
    if update.data is not None:
        reading = update.reading.following(inputs.columns)
        source = Source(update.data, reading, labelled=True, block_bytes=recipe.block_bytes)
        blocks = with_texts_checked(source.blocks(), reading)
        if (
            recipe.is_open
            and not spec.corpus.documents
            and recipe.tokeniser == TOKENISER_VERSION
            and update.learning.tunes
        ):
            guess, sample, blocks = sample_recipe(blocks, FeatureOptions(), recipe.encoder)
            if guess.is_open and sample:  # The titles were all that the first guess had to go by.
                guess = guess.with_spares([batch.content for batch in sample], columns=len(reading.text) > 1)
                ingest.recipe = replace(recipe, features=guess.features, kept=guess.kept)
        ingest.read(source, blocks, reading, spec.corpus.batches + 1)
        session.make_room(ingest.taxonomy, spec.settings, spec.corpus.size + ingest.size)
    if ingest.first_fraction and spec.vocabulary.mode != SCALED:
        raise InputError(f"{ingest.first_fraction}: these vectors are not counts, and the model's were; give counts")
    if move and inputs.titles:
        add_titles(move.outline, move.edition.ids, ingest, names=inputs.names_teach, since=len(move.edition.old))
    return ingest


def _with_features(recipe: Recipe, features: str | None) -> Recipe:
    if features is None:
        return recipe
    if features == "auto":
        return replace(recipe, is_open="words" in recipe.kept)
    if not set(features.split(",")) <= set(recipe.kept.split(",")) or (
        recipe.is_inseparable and features != recipe.kept
    ):
        raise OptionError(
            f"{option.features(features)}: the model keeps no texts, and its documents have {recipe.kept}; for other "
            "features, train again"
        )
    return replace(recipe, features=features, is_open=False)


def _widened(spec: TrainingSpec, taxonomy: Taxonomy, recipe: Recipe) -> TrainingSpec:
    """New classes are ranked last."""
    corpus, size = spec.corpus, len(taxonomy)
    ranks = np.append(corpus.shard_set.ranks, np.arange(len(corpus.shard_set.ranks), size, dtype=np.int32))
    shard_set, census = replace(corpus.shard_set, ranks=ranks), widened(corpus.census, size)
    spec = replace(spec, taxonomy=taxonomy, recipe=replace(recipe, encoder=None))
    return spec.with_corpus(shard_set=shard_set, census=census)


def _documents(spec: TrainingSpec, ingest: Ingest, ids: Ids, session: WriteSession) -> tuple[ShardSet, Ids]:
    stored = spec.corpus.shard_set
    rows = stored.holding(into_shards(ingest, stored.ranks, session))
    documents, found = as_documents(rows, ids, session.outbox, session.workers)
    if found != ids and spec.corpus.has_ids():
        raise InputError(
            "the ids of this batch repeat with different texts, and the model knows its documents by their ids. A "
            "spreadsheet may have rounded them, as in 4.00638E+12; if they are as meant, name their column with "
            f"{option.id}"
        )
    return documents, found
