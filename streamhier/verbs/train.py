"""Training a new model."""

import logging
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from streamhier.corpus.census import count_features
from streamhier.corpus.identities import count_repeats
from streamhier.corpus.ingest import Ingest, sample_recipe
from streamhier.corpus.leaks import leak_warnings
from streamhier.corpus.records import DOCUMENTS
from streamhier.corpus.shards import Shard, Shelf
from streamhier.corpus.spool import Values
from streamhier.errors import InputError, OptionError
from streamhier.features.recipe import Recipe
from streamhier.features.terms import FEATURES
from streamhier.features.vocabulary import Vocabulary
from streamhier.features.weighting import RAW, SCALED, TFIDF, Weighting
from streamhier.learning.settings import Settings
from streamhier.options import FeatureOptions, Keywords, LearningOptions, PruningOptions, TaxonomyOptions
from streamhier.reading.options import ColumnSchema, ReadOptions
from streamhier.reading.source import Source
from streamhier.taxonomy.files import read_taxonomy
from streamhier.taxonomy.outline import Outline
from streamhier.taxonomy.routing import MAX_ROUTES, Shape, ranks_of, route, usable_edges
from streamhier.taxonomy.tree import Taxonomy
from streamhier.verbs.held_out import Bench, learn_afresh
from streamhier.verbs.prune import Pruning, as_event, check_method
from streamhier.verbs.regrouping import regrouped
from streamhier.verbs.snapshot import Corpus, Syllabus
from streamhier.wording import counted
from streamhier_store.versions import fingerprint

log = logging.getLogger("streamhier")
FIRST_BATCH = 1
_MANY_LONE_CLASSES = 50
_MANY_WORDS = 1 << 40


def train_into(bench: Bench, data: Any, validation: Any, keywords: Keywords, pruning: PruningOptions | None) -> None:
    if pruning:
        check_method(pruning, keywords[LearningOptions].learner)
    syllabus, event = prepare(data, validation, keywords, bench)
    if pruning is None or pruning.name != "flat":
        syllabus = regrouped(syllabus, bench)
    if pruning is None:
        learn_afresh(syllabus, bench).commit(bench.writer, event)
        return
    adapting = Pruning(syllabus, None, pruning, bench)
    trial, report = adapting.choose()
    adapting.complete(trial, report).commit(bench.writer, event | {"pruning": as_event(report)})


def prepare(data: Any, validation: Any, keywords: Keywords, bench: Bench) -> tuple[Syllabus, dict[str, Any]]:
    """Read the input into shards. Returns what is to be learned, and the event for the model's history."""
    reading, options, structure = keywords[ReadOptions], keywords[LearningOptions], keywords[TaxonomyOptions]
    outline = read_outline(structure, reading)
    source = Source(data, reading, labelled=True)
    held_source = None if validation is None else Source(validation, reading, labelled=True)
    recipe, sample, blocks = sample_recipe(source.blocks(), keywords[FeatureOptions])
    for warning in leak_warnings(sample, recipe.ignored):
        log.warning("%s", warning)
    del sample
    taxonomy = Taxonomy.of(outline) if outline else Taxonomy.empty()
    ingest = Ingest(taxonomy, recipe, bench.writer.outbox, bench.workers, outline.source if outline else "")
    likely = Settings.choose(options, features=recipe.features, dense=False)
    bench.make_room(taxonomy, likely, source.size or _MANY_WORDS)  # Compressed, a term takes about a byte.
    ingest.read(source, blocks, reading, FIRST_BATCH)
    if not ingest.documents:
        raise InputError(f"{source.name}: there are no documents to learn from")
    bench.make_room(ingest.taxonomy, likely, ingest.words)
    held = Ingest(ingest.taxonomy, recipe, bench.writer.outbox, bench.workers, ingest.taxonomy_name)
    if held_source is not None:
        held.read(held_source, held_source.blocks(), reading, FIRST_BATCH)
    _warn_of_mix_ups(ingest, held)
    ingest.taxonomy = taxonomy = held.taxonomy
    if outline and structure.titles:
        ingest.add_titles(title_texts(outline, np.arange(1, len(outline.names) + 1), ingest))
    del outline
    ranks = ranks_of(route(taxonomy, ingest.classes(), Shape()), len(taxonomy))
    bench.writer.begin(
        fingerprint("train", ingest.digest, held.digest, asdict(recipe), asdict(options), taxonomy.digest)
    )
    shelf = Shelf(dealt(ingest, ranks, bench), ranks, recipe.vectors)
    warn_about(ingest, shelf.shards)
    mode, scale = _weighting_for(options, ingest.values, ingest.documents)
    vocabulary, settings, census = survey(shelf, recipe, mode, scale, options, bench)
    corpus = Corpus(shelf, census, validation=dealt(held, ranks, bench, "validation"), batches=FIRST_BATCH)
    several, habits = ingest.most_labels > 1, ColumnSchema.of(reading)
    syllabus = Syllabus(
        taxonomy, Shape(), recipe, vocabulary, options, settings, several, structure.titles, habits, corpus
    )
    return syllabus, {"action": "train", "added": ingest.documents, "digest": f"{ingest.digest:016x}"}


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


def dealt(ingest: Ingest, ranks: np.ndarray, bench: Bench, task: str = "shards") -> tuple[Shard, ...]:
    """The spool as shards, unless an interrupted run has left them."""
    segments = bench.writer.recall(task)
    shards = ingest.deal(ranks) if segments is None else [Shard.of(segment) for segment in segments]
    bench.writer.remember(task, [shard.segment for shard in shards])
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


def survey(
    shelf: Shelf, recipe: Recipe, mode: int, scale: float, options: LearningOptions, bench: Bench
) -> tuple[Vocabulary, Settings, np.ndarray]:
    """Compute the idf, and make the choices that depend on the documents."""
    census, frequencies = count_features(shelf, bench.workers)
    documents = int(census[:, DOCUMENTS].sum())
    weighting = Weighting(mode, np.zeros(FEATURES, np.uint8), scale).extended(frequencies, documents)
    vocabulary = Vocabulary.write(weighting, bench.writer.outbox)
    terms = float(frequencies.sum(dtype=np.int64)) / documents
    return vocabulary, Settings.choose(options, features=recipe.features, dense=terms > vocabulary.size / 4), census


def relearning(syllabus: Syllabus, options: LearningOptions, bench: Bench) -> Syllabus:
    """With a fresh idf, and perhaps other learning options."""
    corpus, mode, scale = syllabus.corpus, syllabus.vocabulary.mode, syllabus.vocabulary.scale
    if mode != SCALED and (mode, options.learner == "bayes") != (RAW, True):
        mode = RAW if options.learner == "bayes" else TFIDF
    elif options.learner == "bayes" != syllabus.options.learner:
        raise OptionError("--learner bayes needs counts, and this model's vectors are not; use svm or logistic")
    vocabulary, settings, _ = survey(corpus.shelf, syllabus.recipe, mode, scale, options, bench)
    if replace(options, seed=syllabus.options.seed, epochs=syllabus.options.epochs) == syllabus.options:
        chosen = syllabus.settings  # perhaps by pruning
        settings = replace(settings, C=chosen.C, reranking=chosen.reranking)
    return replace(syllabus.with_corpus(changed=0), vocabulary=vocabulary, settings=settings, options=options)


def _weighting_for(options: LearningOptions, values: Values, documents: int) -> tuple[int, float]:
    if options.learner == "bayes" and values.negatives:
        raise OptionError("--learner bayes needs counts, and these vectors have negative values; use svm or logistic")
    if not values.fractions and not values.negatives:
        return RAW if options.learner == "bayes" else TFIDF, 1.0
    # To two digits, so that vectors of unit length stay exactly as they are.
    return SCALED, 1.0 if options.learner == "bayes" else float(f"{(values.square / documents) ** -0.5:.2g}")
