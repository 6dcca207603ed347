"""The method `meta`: choose nodes to prune from term counts alone, before any weights are learned."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamhier.corpus.records import SIZE, Choice
from streamhier.corpus.shards import EVERYTHING
from streamhier.options import PruningOptions
from streamhier.pruning.counts import COUNTING_BYTES, count_terms
from streamhier.pruning.meta import by_meta
from streamhier.pruning.meta_classifier import MetaClassifier
from streamhier.pruning.meta_features import Describer
from streamhier.pruning.rules import Cut
from streamhier.taxonomy.routing import Routing
from streamhier.verbs.held_out import Bench
from streamhier.verbs.snapshot import Syllabus


def choose_by_meta(given: Syllabus, options: PruningOptions, bench: Bench) -> Cut:
    own, routing = options.meta_model, given.routing()
    classifier = MetaClassifier.shipped(given.settings.learner) if own is None else MetaClassifier.load(Path(own))
    if not routing.prunable.any():
        return Cut({})
    with describing(given, routing, bench) as describer:
        return by_meta(routing, lambda *nodes: classifier.probabilities(describer.describe(*nodes)), options.max_width)


@contextmanager
def describing(syllabus: Syllabus, routing: Routing, bench: Bench, choice: Choice = EVERYTHING) -> Iterator[Describer]:
    """Where there are words, only they are counted: a meta-classifier then means the same whatever --features says."""
    corpus, recipe = syllabus.corpus, syllabus.recipe
    bench.workers.require(COUNTING_BYTES, "counting terms")
    words_only = not recipe.vectors and "words" in recipe.features.split(",")
    sizes = corpus.census[:, SIZE].astype("int64")
    counts = count_terms(corpus.shelf, routing, sizes, bench.writer.outbox, words_only=words_only, choice=choice)
    describer = Describer(counts, routing, bench.workers.spare // 4)
    try:
        yield describer
    finally:
        describer.forget()
        bench.writer.discard([counts.segment])
