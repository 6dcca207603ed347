"""Reading what an update brings: a batch of documents, a new edition of the taxonomy, and ids to remove."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from streamhier.core.errors import InputError, OptionError
from streamhier.core.kernels.strings import Strings
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.training import FeatureOptions
from streamhier.core.wording import counted
from streamhier.corpus.features.encoders.encoder import Encoder, spool_texts
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.features.weighting import SCALED
from streamhier.corpus.identities import IdList
from streamhier.corpus.ingest import Ingest, guess_recipe
from streamhier.corpus.records import RECORDS
from streamhier.corpus.shards import Shard
from streamhier.model.session import WriteSession
from streamhier.model.snapshot import InputSchema, Snapshot
from streamhier.reading.batch import Label
from streamhier.reading.lists import read_ids
from streamhier.reading.source import Source
from streamhier.taxonomy.lookup import Lookup
from streamhier.taxonomy.tree import ROOT
from streamhier.training.request import Request
from streamhier.training.revising.editions import Move, planned_move
from streamhier.training.revising.titles import add_titles, with_names_of
from streamhier.training.revising.weak_intake import WeakBatch, read_weak, weak_inputs
from streamhier.training.screening.reading_checks import with_texts_checked
from streamhier.training.screening.screening import Screening

log = logging.getLogger("streamhier")


@dataclass(frozen=True, kw_only=True)
class Intake:
    """All that has been read for a change. The documents are in the spool, and the model is as yet untouched."""

    documents: Ingest
    reading: ReadOptions  # with what the model remembers
    inputs: InputSchema
    screening: Screening
    validation: Ingest | None = None
    weak: Sequence[WeakBatch] = ()
    move: Move | None = None
    removed: IdList | None = None
    to_tune: Encoder | None = None  # Its spool has the texts.

    @property
    def digests(self) -> list[object]:
        """Equal for two runs only if they have read the same, so that one may take up where the other stopped."""
        found: list[object] = [self.documents.digest, self.documents.taxonomy.digest, self.documents.recipe.stored()]
        if self.validation:
            found.append(self.validation.digest)
        found += [(batch.name, batch.rows.digest) for batch in self.weak]
        if self.move:
            found += [sorted(self.move.edition.splits.items()), self.move.classes.tolist()]
        if self.removed:
            found.append(int(self.removed.hashes.sum()))
        return found


def next_intake(before: Snapshot, request: Request, session: WriteSession) -> Intake:
    options, reading = request.options, request.reading.following(before.inputs.columns)
    inputs, move, removed, to_tune = _inputs(before, request), None, None, None
    if request.structure.taxonomy is not None or options.mapping is not None:
        move = planned_move(before, request.structure, request.reading, options, session.workers)
    if options.remove is not None:
        listed = read_ids(options.remove, reading.id or inputs.columns.id, reading.encoding)
        removed = IdList(listed, options.id_prefix, session.outbox.scratch())
    if options.fine_tune:
        to_tune = _with_originals(before, request, reading, session)
    documents = _read(before, request, move, to_tune.spool if to_tune else None, session)
    classes = documents.classes()
    classes[: len(before.spec.taxonomy)] |= before.spec.corpus.census[:, RECORDS] > 0
    common = documents.taxonomy, classes, documents.recipe, reading, options.id_prefix, session
    return Intake(
        documents=documents,
        weak=[read_weak(one, *common) for one in weak_inputs(request, reading, documents.recipe.block_bytes)],
        reading=reading,
        inputs=inputs,
        screening=Screening(reading),
        move=move,
        removed=removed,
        to_tune=to_tune,
    )


def into_shards(ingest: Ingest, ranks: np.ndarray, session: WriteSession, task: str = "shards") -> tuple[Shard, ...]:
    """The spool as shards, unless an interrupted run has left them."""
    segments = session.writer.recall(task)
    shards = ingest.sharded(ranks) if segments is None else [Shard.of(segment) for segment in segments]
    session.writer.remember(task, [shard.segment for shard in shards])
    ingest.clear()
    if ingest.empty:
        log.warning("No features in %s: these teach only how common their class is", counted(ingest.empty, "document"))
    return tuple(shards)


def _inputs(before: Snapshot, request: Request) -> InputSchema:
    inputs = before.inputs
    if request.structure.taxonomy is not None:
        inputs = replace(inputs, taxonomy=request.structure.following(inputs.taxonomy).lasting())
    return replace(inputs, columns=replace(inputs.columns, nowhere=request.reading.nowhere or inputs.columns.nowhere))


def _with_originals(before: Snapshot, request: Request, reading: ReadOptions, session: WriteSession) -> Encoder:
    """The encoder to tune, with the texts of the original files in its spool. They are not learned again."""
    recipe, spool = before.spec.recipe, session.outbox.scratch()
    base = session.with_room(Encoder.to_tune_again(recipe.encoder_info, request.encoder))
    spool_texts(spool, before.spec.taxonomy.titles)
    if request.options.originals is not None:
        source = Source(request.options.originals, reading, labelled=True, block_bytes=recipe.block_bytes)
        for batch in session.workers.map(lambda block: block.parse(), source.blocks(), here=True):
            if isinstance(batch.content, Strings):
                spool_texts(spool, batch.content)
    return replace(base, spool=spool)


def _read(before: Snapshot, request: Request, move: Move | None, spool: Path | None, session: WriteSession) -> Ingest:
    """The batch, and the titles of new classes."""
    spec, options = before.spec, request.options
    taxonomy = move.edition.new if move else spec.taxonomy
    if (nowhere := request.reading.nowhere) and not Lookup(taxonomy).find(Label((nowhere,))).found:
        taxonomy = taxonomy.grown([(ROOT, [nowhere])])[0]
    recipe = with_names_of(taxonomy, _with_features(spec.recipe, options.features), titles=before.inputs.titles)
    has_texts = request.data is not None or move or request.weak or request.unlabelled is not None
    if has_texts and (encoder := recipe.with_encoder(request.encoder).encoder):
        encoder = replace(encoder, spool=spool) if spool else session.with_room(encoder)
        recipe = replace(recipe, encoder=replace(encoder, kept=None) if options.dry_run else encoder)
    ingest = Ingest(taxonomy, recipe, session.outbox, session.workers, id_prefix=options.id_prefix)
    session.make_room(taxonomy, spec.settings, spec.corpus.size)
    if move:
        ingest.taxonomy_name = move.outline.source
    if request.data is not None:
        _read_batch(ingest, before, request)
        session.make_room(ingest.taxonomy, spec.settings, spec.corpus.size + ingest.size)
    if move and before.inputs.titles:
        add_titles(move.outline, move.edition.ids, ingest, names=before.inputs.names_teach, stored=spec.corpus.census)
    return ingest


def _read_batch(ingest: Ingest, before: Snapshot, request: Request) -> None:
    spec, recipe, reading = before.spec, ingest.recipe, request.reading.following(before.inputs.columns)
    source = Source(request.data, reading, labelled=True, block_bytes=recipe.block_bytes)
    blocks = with_texts_checked(source.blocks(), reading)
    was_guessed_from_titles = recipe.is_open and not spec.corpus.documents and recipe.tokeniser >= 3
    if was_guessed_from_titles and request.learning.tunes:
        guess, sample, blocks = guess_recipe(blocks, FeatureOptions(), recipe.encoder)
        if guess.is_open and sample:
            guess = guess.with_spares([batch.content for batch in sample], columns=len(reading.text) > 1)
            ingest.recipe = replace(recipe, features=guess.features, kept=guess.kept)
    ingest.read(source, blocks, reading, spec.corpus.batches + 1)
    if ingest.first_fraction and spec.vocabulary.mode != SCALED:
        raise InputError(f"{ingest.first_fraction}: these vectors are not counts, and the model's were; give counts")


def _with_features(recipe: Recipe, features: str | None) -> Recipe:
    if features is None:
        return recipe
    if features == "auto":
        return replace(recipe, is_open="words" in recipe.kept)
    are_stored = set(features.split(",")) <= set(recipe.kept.split(","))
    if not are_stored or (recipe.is_inseparable and features != recipe.kept):
        raise OptionError(
            f"{option.features(features)}: the model keeps no texts, and its documents have {recipe.kept}; for other "
            "features, train again"
        )
    return replace(recipe, features=features, is_open=False)
