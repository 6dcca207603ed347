"""What `train`, `compare` and `update` share: reading labelled documents into shards."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from streamhier.checking.misreadings import lone_classes, sample_labels, text_signs
from streamhier.commands.reading_checks import heed, read_outline, warn_of_labels
from streamhier.commands.titles import add_titles
from streamhier.corpus.identities import Ids, with_texts_of
from streamhier.corpus.ingest import Ingest, sample_recipe
from streamhier.corpus.leaks import leaking_features
from streamhier.corpus.records import DOCUMENTS, documents_by_class
from streamhier.corpus.rows import as_documents
from streamhier.corpus.shards import Shard, ShardSet
from streamhier.corpus.stored import Corpus
from streamhier.errors import InputError, OptionError
from streamhier.features.encoder import BLOCK_BYTES, Encoder
from streamhier.features.recipe import NO_FAMILIES
from streamhier.learning.settings import Settings
from streamhier.options import (
    TrainingOptions,
)
from streamhier.reading.batch import USUAL_BLOCK_BYTES, Block
from streamhier.reading.request import settled_namespace
from streamhier.reading.source import Source
from streamhier.selection.features import FeatureSearch
from streamhier.selection.settings import BAYES_NEEDS_COUNTS, survey, weighting_for
from streamhier.state.session import WriteSession
from streamhier.state.snapshot import InputSchema
from streamhier.state.spec import TrainingSpec
from streamhier.taxonomy.routing import Shape, ranks_of, route
from streamhier.taxonomy.tree import Taxonomy
from streamhier.wording import counted
from streamhier_store.versions import fingerprint

log = logging.getLogger("streamhier")
FIRST_BATCH = 1
_MANY_INTS = 1 << 40


def prepare(
    data: Any,
    validation: Any,
    given: TrainingOptions,
    session: WriteSession,
    through: Callable[[Iterator[Block]], Iterator[Block]] = iter,
) -> tuple[TrainingSpec, dict[str, Any], InputSchema]:
    """Read the input into shards. Returns what is to be learned, the event for the history, and how it was read.

    Where `data` is None, the taxonomy's own words are all that there is to learn from. The blocks of `data` pass
    `through` a function.
    """
    reading, options, structure, named = given.reading, given.learning, given.structure, given.features.encoder
    if data is None and (structure.taxonomy is None or not structure.titles or reading.vector):
        raise OptionError("give documents to learn from; or, to start from the classes' titles alone, just --taxonomy")
    if options.learner == "bayes" and (named is not None or reading.vector):
        raise OptionError(BAYES_NEEDS_COUNTS)
    block_bytes = USUAL_BLOCK_BYTES if named is None else BLOCK_BYTES
    source = Source([] if data is None else data, reading, labelled=True, block_bytes=block_bytes)
    encoder = None if named is None else session.with_room(Encoder.named(named))
    recipe, sample, blocks = sample_recipe(source.blocks(), given.features, encoder)
    if reading.vector and sample and not recipe.dimensions and not any(batch.rejects for batch in sample):
        raise OptionError(f"--vector names a column, and {source.name} has none; give a table or JSON Lines")
    outline = read_outline(structure, reading, sample_labels(sample))
    heed([*leaking_features(sample, recipe.ignored), *text_signs(sample)], reading)
    reading = replace(
        reading,
        vw_namespace=settled_namespace(source.readings),
        vector_length=0 if encoder else recipe.dimensions,
        needs_text=recipe.features != NO_FAMILIES,
    )
    held_reading = replace(reading, remembered=source.schema(reading))
    held_source = None
    if validation is not None:
        held_source = Source(validation, held_reading, labelled=True, block_bytes=block_bytes)
    del sample
    taxonomy = Taxonomy.of(outline) if outline else Taxonomy.empty()
    ingest = Ingest(taxonomy, recipe, session.outbox, session.workers, outline.source if outline else "")
    search = FeatureSearch(ingest, options, session, columns=len(reading.text) > 1)
    ingest.keep_texts = given.features.features == "auto" and search.is_open
    likely = Settings.choose(options, features=recipe.features, dense=False)
    session.make_room(taxonomy, likely, source.size or _MANY_INTS)  # Compressed, a term takes about a byte.
    ingest.read(source, through(blocks), reading, FIRST_BATCH)
    if not ingest.documents and data is not None:
        raise InputError(f"{source.name}: there are no documents to learn from")
    session.make_room(ingest.taxonomy, likely, ingest.size)
    if ingest.keep_texts:
        recipe = search.best()
        ingest = ingest.settled(recipe)
    held = Ingest(ingest.taxonomy, recipe, session.outbox, session.workers, ingest.taxonomy_name)
    if held_source is not None:
        held.read(held_source, held_source.blocks(), reading, FIRST_BATCH)
    ingest.taxonomy = taxonomy = held.taxonomy
    if outline and structure.titles:
        add_titles(outline, np.arange(1, len(outline.names) + 1), ingest, names=data is None)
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
    mode, scale = weighting_for(options, ingest.values, shard_set, session, ingest.documents)
    vocabulary, settings, census = survey(shard_set, recipe, mode, scale, options, session)
    warn_of_labels(taxonomy, census, reading)
    corpus = Corpus(shard_set, census, validation=_unlearned(held, shard_set, ids, session), batches=FIRST_BATCH)
    if not taxonomy.given:
        heed(lone_classes(documents_by_class(census), reading, source.readings), reading)
    spec = TrainingSpec(
        taxonomy=taxonomy,
        shape=Shape(),
        recipe=recipe,
        vocabulary=vocabulary,
        options=options,
        settings=settings,
        several_labels=corpus.labels_a_document > 1,
        tuning=search.record(),
        stored_corpus=corpus,
    )
    inputs = InputSchema(
        columns=source.schema(reading),
        taxonomy=structure.lasting(),
        titles=structure.titles,
        names_teach=data is None,
        ids=ids,
    )
    return spec, {"action": "train", "added": corpus.documents}, inputs


def into_shards(ingest: Ingest, ranks: np.ndarray, session: WriteSession, task: str = "shards") -> tuple[Shard, ...]:
    """The spool as shards, unless an interrupted run has left them."""
    segments = session.writer.recall(task)
    shards = ingest.sharded(ranks) if segments is None else [Shard.of(segment) for segment in segments]
    session.writer.remember(task, [shard.segment for shard in shards])
    ingest.clear()
    if ingest.empty:
        log.warning("No features in %s: these teach only how common their class is", counted(ingest.empty, "document"))
    return tuple(shards)


def _unlearned(held: Ingest, learned: ShardSet, ids: Ids, session: WriteSession) -> tuple[Shard, ...]:
    """The validation documents, less those whose texts are learned."""
    rows = learned.holding(into_shards(held, learned.ranks, session, "validation"))
    documents = as_documents(rows, "ignored" if ids == "ignored" else "named", session.outbox, session.workers)[0]
    seen = with_texts_of(documents.shards, learned.shards)
    if count := int(seen.census(documents)[:, DOCUMENTS].sum()):
        log.info("Left out %s, whose texts are learned", counted(count, "validation document"))
    return seen.erased_from(documents, session.outbox, session.workers).shards
