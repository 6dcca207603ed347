"""The first revision of a model: from an input to its taxonomy, its features and its documents in shards."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from streamhier.checking.misreadings import label_signs, sample_labels, text_signs
from streamhier.checking.screening import Screening
from streamhier.checking.slips import slips_within
from streamhier.corpus import upkeep
from streamhier.corpus.ingest import Ingest, sample_recipe
from streamhier.corpus.leaks import leaking_features
from streamhier.corpus.origins import Arrival, Origins
from streamhier.corpus.records import COLUMNS
from streamhier.corpus.rows import as_documents
from streamhier.corpus.shards import Shard, ShardSet
from streamhier.corpus.stored import Corpus
from streamhier.errors import InputError, NothingToLearn, OptionError
from streamhier.features.encoders.encoder import BLOCK_BYTES, Encoder
from streamhier.features.recipe import NO_FAMILIES
from streamhier.kernels.strings import Strings
from streamhier.learning.settings import Settings
from streamhier.options.naming import option
from streamhier.options.training import TrainingOptions
from streamhier.pipeline.reading_checks import read_outline
from streamhier.pipeline.revision import Revision
from streamhier.pipeline.titles import add_titles, named_text
from streamhier.reading.batch import USUAL_BLOCK_BYTES, Block
from streamhier.reading.request import settled_namespace
from streamhier.reading.source import Source
from streamhier.results import RevisionReport
from streamhier.selection.features import SPARE_INTS, best_for_texts
from streamhier.selection.settings import bayes_needs_counts, scale_for, surveyed
from streamhier.state.session import WriteSession
from streamhier.state.snapshot import InputSchema
from streamhier.taxonomy.routing import Shape, ranks_of, route
from streamhier.taxonomy.tree import Taxonomy
from streamhier.wording import counted
from streamhier_store.versions import fingerprint

log = logging.getLogger("streamhier")
FIRST_BATCH = 1
_MANY_INTS = 1 << 40
_SAMPLED_TITLES = 2000


def prepare(
    data: Any,
    validation: Any,
    given: TrainingOptions,
    session: WriteSession,
    through: Callable[[Iterator[Block]], Iterator[Block]] = iter,
    screening: Screening | None = None,
) -> Revision:
    """Where `data` is None, the taxonomy's own words are all that there is to learn from.

    The blocks of `data` pass `through` a function.
    """
    reading, options, structure, named = given.reading, given.learning, given.structure, given.features.encoder
    screening = screening or Screening(reading)
    check_options(data, given)
    block_bytes = USUAL_BLOCK_BYTES if named is None else BLOCK_BYTES
    source = Source([] if data is None else data, reading, labelled=True, block_bytes=block_bytes)
    encoder = None
    if named is not None:
        room = session.workers.spare * 2 // 3  # The rest is for learning.
        encoder = session.with_room(Encoder.named(named, to_tune=given.features.fine_tune).within(room))
    if encoder and given.features.fine_tune:
        encoder = replace(encoder, spool=session.outbox.scratch())
    recipe, sample, blocks = sample_recipe(source.blocks(), given.features, encoder)
    if reading.vector and sample and not recipe.dimensions and not any(batch.rejects for batch in sample):
        raise OptionError(f"{option.vector} names a column, and {source.name} has none; give a table or JSON Lines")
    if reading.group and recipe.vectors:
        raise OptionError(f"{option.group} is for texts, and {source.name} holds sparse vectors; leave it out")
    recipe = replace(recipe, group=reading.group)
    outline = read_outline(structure, screening, sample_labels(sample), session.workers)
    screening.judge(leaking_features(sample, recipe.ignored), "leaks")
    screening.judge(text_signs(sample))
    screening.begin(source, sample, outline)
    reading = replace(
        reading,
        vw_namespace=settled_namespace(source.readings),
        vector_length=0 if encoder else recipe.dimensions,
        needs_text=recipe.features != NO_FAMILIES,
    )
    held_reading = replace(reading, group=None, remembered=source.schema(reading))
    held_source = None
    if validation is not None:
        held_source = Source(validation, held_reading, labelled=True, block_bytes=block_bytes)
    titles = []
    if data is None and outline and recipe.is_open:
        titles = [Strings.of(named_text(outline, at) for at in range(min(len(outline.names), _SAMPLED_TITLES)))]
        recipe = recipe.suited_to(titles)
    as_texts = options.tunes and recipe.is_open and recipe.features == "words" and data is not None
    recipe = (
        recipe.with_spares([batch.content for batch in sample] or titles, columns=len(reading.text) > 1)
        if options.tunes
        else recipe
    )
    del sample
    taxonomy, name = (Taxonomy.of(outline), outline.source) if outline else (Taxonomy.empty(), "")
    ingest = Ingest(taxonomy, recipe, session.outbox, session.workers, name, as_texts=as_texts, watch=screening.watch)
    likely = Settings.choose(options, features=recipe.features, dense=False)
    session.make_room(taxonomy, likely, source.size or _MANY_INTS)  # Compressed, a term takes about a byte.
    ingest.read(source, through(blocks), reading, FIRST_BATCH)
    if not ingest.documents and data is not None:
        raise NothingToLearn(f"{source.name}: there are no documents to learn from")
    session.make_room(ingest.taxonomy, likely, ingest.size or ingest.text_bytes // 4)
    held = Ingest(ingest.taxonomy, recipe, session.outbox, session.workers, name, as_texts=as_texts)
    if held_source is not None:
        held.read(held_source, held_source.blocks(), reading, FIRST_BATCH)
    ingest.taxonomy = taxonomy = held.taxonomy
    tuning = None
    if as_texts:
        if ingest.text_bytes > SPARE_INTS:
            recipe, tuning = best_for_texts(ingest, held, options, session)
        ingest.settle(recipe)
        held.settle(recipe)
    if outline and structure.titles:
        add_titles(outline, np.arange(1, len(outline.names) + 1), ingest, names=data is None)
    if data is not None and not ingest.classes()[1:].any():
        raise InputError(f"{source.name}: no document has a label, so there is nothing to learn; give some that have")
    if outline and not ingest.size:
        raise InputError(
            f"{outline.source}: the classes have ids but no titles, so there is nothing to learn from; "
            "give documents, or a taxonomy with titles"
        )
    del outline

    ranks = ranks_of(route(taxonomy, ingest.classes(), Shape()), len(taxonomy))
    session.writer.begin(
        fingerprint("train", ingest.digest, held.digest, recipe.stored(), asdict(options), taxonomy.digest)
    )
    rows = ShardSet(into_shards(ingest, ranks, session), ranks, recipe.vectors)
    shard_set, ids = as_documents(rows, "named" if given.reading.id else "guessed", session.outbox, session.workers)
    validation_rows = rows.holding(into_shards(held, ranks, session, "validation"))
    unlearned = as_documents(
        validation_rows, "ignored" if ids == "ignored" else "named", session.outbox, session.workers
    )[0]
    corpus = Corpus(
        shard_set,
        np.empty((0, COLUMNS), np.uint64),
        batches=FIRST_BATCH,
        origins=Origins().after(Arrival(shard_set, ingest.marks())),
    )
    corpus = upkeep.with_validation(corpus, unlearned.shards, session.outbox, session.workers)
    scale = scale_for(options, ingest.values, shard_set, session)
    spec = replace(surveyed(taxonomy, Shape(), recipe, options, corpus, session, scale=scale), tuning=tuning)
    screening.judge(label_signs(taxonomy, spec.corpus.census, reading))
    screening.judge(slips_within(ingest.order, spec))
    inputs = InputSchema(
        columns=source.schema(reading),
        taxonomy=structure.lasting(),
        titles=structure.titles,
        names_teach=data is None,
        ids=ids,
    )
    report = RevisionReport(added=spec.corpus.documents, replaced=0, unchanged=0, removed=0, new_classes=[])
    return Revision(spec, inputs, report, encoder=encoder if given.features.fine_tune else None)


def check_options(data: Any, given: TrainingOptions) -> None:
    if data is None and (given.structure.taxonomy is None or not given.structure.titles or given.reading.vector):
        raise OptionError(
            f"give documents to learn from; or, to start from the classes' titles alone, just {option.taxonomy}"
        )
    if given.learning.learner == "bayes" and (given.features.encoder is not None or given.reading.vector):
        raise bayes_needs_counts()


def into_shards(ingest: Ingest, ranks: np.ndarray, session: WriteSession, task: str = "shards") -> tuple[Shard, ...]:
    """The spool as shards, unless an interrupted run has left them."""
    segments = session.writer.recall(task)
    shards = ingest.sharded(ranks) if segments is None else [Shard.of(segment) for segment in segments]
    session.writer.remember(task, [shard.segment for shard in shards])
    ingest.clear()
    if ingest.empty:
        log.warning("No features in %s: these teach only how common their class is", counted(ingest.empty, "document"))
    return tuple(shards)
