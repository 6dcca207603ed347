"""What `train`, `compare` and `update` share: reading a taxonomy and labelled documents into shards."""

import logging
from dataclasses import asdict
from typing import Any

import numpy as np

from streamhier.corpus.identities import count_repeats
from streamhier.corpus.ingest import Ingest, sample_recipe
from streamhier.corpus.leaks import leak_warnings
from streamhier.corpus.shards import Shard, ShardSet
from streamhier.corpus.stored import Corpus
from streamhier.errors import InputError
from streamhier.learning.settings import Settings
from streamhier.options import (
    TaxonomyOptions,
    TrainingOptions,
)
from streamhier.reading.options import ReadOptions
from streamhier.reading.source import Source
from streamhier.selection.settings import survey, weighting_for
from streamhier.state.session import WriteSession
from streamhier.state.spec import TrainingSpec
from streamhier.taxonomy.files import read_taxonomy
from streamhier.taxonomy.outline import Outline
from streamhier.taxonomy.routing import MAX_ROUTES, Shape, ranks_of, route, usable_edges
from streamhier.taxonomy.tree import Taxonomy
from streamhier.wording import counted
from streamhier_store.versions import fingerprint

log = logging.getLogger("streamhier")
FIRST_BATCH = 1
_MANY_LONE_CLASSES = 50
_MANY_INTS = 1 << 40


def prepare(
    data: Any, validation: Any, given: TrainingOptions, session: WriteSession
) -> tuple[TrainingSpec, dict[str, Any]]:
    """Read the input into shards. Returns what is to be learned, and the event for the model's history."""
    reading, options, structure = given.reading, given.learning, given.structure
    outline = read_outline(structure, reading)
    source = Source(data, reading, labelled=True)
    held_source = None if validation is None else Source(validation, reading, labelled=True)
    recipe, sample, blocks = sample_recipe(source.blocks(), given.features)
    for warning in leak_warnings(sample, recipe.ignored):
        log.warning("%s", warning)
    del sample
    taxonomy = Taxonomy.of(outline) if outline else Taxonomy.empty()
    ingest = Ingest(taxonomy, recipe, session.outbox, session.workers, outline.source if outline else "")
    likely = Settings.choose(options, features=recipe.features, dense=False)
    session.make_room(taxonomy, likely, source.size or _MANY_INTS)  # Compressed, a term takes about a byte.
    ingest.read(source, blocks, reading, FIRST_BATCH)
    if not ingest.documents:
        raise InputError(f"{source.name}: there are no documents to learn from")
    session.make_room(ingest.taxonomy, likely, ingest.words)
    held = Ingest(ingest.taxonomy, recipe, session.outbox, session.workers, ingest.taxonomy_name)
    if held_source is not None:
        held.read(held_source, held_source.blocks(), reading, FIRST_BATCH)
    _warn_of_mix_ups(ingest, held)
    ingest.taxonomy = taxonomy = held.taxonomy
    if outline and structure.titles:
        ingest.add_titles(title_texts(outline, np.arange(1, len(outline.names) + 1), ingest))
    del outline
    ranks = ranks_of(route(taxonomy, ingest.classes(), Shape()), len(taxonomy))
    session.writer.begin(
        fingerprint("train", ingest.digest, held.digest, asdict(recipe), asdict(options), taxonomy.digest)
    )
    shard_set = ShardSet(into_shards(ingest, ranks, session), ranks, recipe.vectors)
    warn_about(ingest, shard_set.shards)
    mode, scale = weighting_for(options, ingest.values, ingest.documents)
    vocabulary, settings, census = survey(shard_set, recipe, mode, scale, options, session)
    corpus = Corpus(shard_set, census, validation=into_shards(held, ranks, session, "validation"), batches=FIRST_BATCH)
    spec = TrainingSpec(
        taxonomy=taxonomy,
        shape=Shape(),
        recipe=recipe,
        vocabulary=vocabulary,
        options=options,
        settings=settings,
        several_labels=ingest.most_labels > 1,
        stored_corpus=corpus,
    )
    return spec, {"action": "train", "added": ingest.documents, "digest": f"{ingest.digest:016x}"}


def read_outline(options: TaxonomyOptions, reading: ReadOptions) -> Outline | None:
    if options.taxonomy is None:
        return None
    outline = read_taxonomy(
        options.taxonomy, format=options.taxonomy_format, separator=reading.separator, code_levels=reading.code_levels
    )
    log.info("Read %s as %s: %s nodes", outline.source, outline.reading, f"{len(outline.names):,}")
    if any(len(parents) > 1 for parents in outline.parents):
        taxonomy = Taxonomy.of(outline)
        if unused := len(taxonomy.edges()) - len(usable_edges(taxonomy)):
            links = counted(unused, "link")
            log.warning("Left out %s to further parents: a node has at most %d routes", links, MAX_ROUTES)
    return outline


def title_texts(outline: Outline, ids: np.ndarray, ingest: Ingest) -> dict[int, str]:
    """For the nodes that can be answers: the leaves, and inner nodes with documents of their own."""
    inner = np.zeros(len(ingest.taxonomy), bool)
    inner[ingest.taxonomy.edges()[:, 1]] = True
    answerable = (~inner | ingest.classes())[ids].tolist()
    texts = zip(ids.tolist(), outline.titles, outline.descriptions, answerable, strict=True)
    return {
        node: f"{title}\n{description}"
        for node, title, description, wanted in texts
        if wanted and (title or description)
    }


def into_shards(ingest: Ingest, ranks: np.ndarray, session: WriteSession, task: str = "shards") -> tuple[Shard, ...]:
    """The spool as shards, unless an interrupted run has left them."""
    segments = session.writer.recall(task)
    shards = ingest.deal(ranks) if segments is None else [Shard.of(segment) for segment in segments]
    session.writer.remember(task, [shard.segment for shard in shards])
    ingest.clear()
    return tuple(shards)


def warn_about(ingest: Ingest, shards: tuple[Shard, ...]) -> None:
    if ingest.empty:
        log.warning("No features in %s: these teach only how common their class is", counted(ingest.empty, "document"))
    if repeats := count_repeats(shards, ingest.with_ids):
        log.warning(
            "An id is repeated in %s. All are learned; an update with that id would replace them all",
            counted(repeats, "document"),
        )


def _warn_of_mix_ups(ingest: Ingest, held: Ingest) -> None:
    if held.digest == ingest.digest:
        log.warning("--validation has the training documents, so accuracy and scores will be too high; leave it out")
    if not ingest.taxonomy.given and np.count_nonzero(ingest.classes()) == ingest.documents >= _MANY_LONE_CLASSES:
        log.warning("Every document has a class of its own; check that --label names the right column")
