"""The method `meta`: choose nodes to prune from term counts alone, before any weights are learned."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from streamhier.core.errors import OptionError
from streamhier.core.options.training import PruningOptions
from streamhier.corpus.features.recipe import NO_FAMILIES
from streamhier.corpus.records import SIZE, RecordFilter
from streamhier.corpus.shards import EVERYTHING
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.routing import Routing
from streamhier.training.pruning.counts import COUNTING_BYTES, count_terms
from streamhier.training.pruning.meta import by_meta
from streamhier.training.pruning.meta_classifier import MetaClassifier
from streamhier.training.pruning.meta_features import Describer
from streamhier.training.pruning.rules import Cut


def choose_by_meta(given: TrainingSpec, options: PruningOptions, session: WriteSession) -> Cut:
    if given.recipe.features == NO_FAMILIES:
        raise OptionError("the method meta goes by the counts of terms, and this model has only embeddings; try auto")
    own, routing = options.meta_model, given.routing()
    classifier = MetaClassifier.shipped(given.settings.learner) if own is None else MetaClassifier.load(Path(own))
    if not routing.prunable.any():
        return Cut({})
    with describing(given, routing, session) as describer:
        return by_meta(routing, lambda *nodes: classifier.probabilities(describer.describe(*nodes)), options.max_width)


@contextmanager
def describing(
    spec: TrainingSpec, routing: Routing, session: WriteSession, record_filter: RecordFilter = EVERYTHING
) -> Iterator[Describer]:
    """Where there are words, only they are counted: a meta-classifier then means the same whatever --features says."""
    corpus, recipe = spec.corpus, spec.recipe
    session.workers.require(COUNTING_BYTES, "counting terms")
    words_only = not recipe.vectors and "words" in recipe.features.split(",")
    sizes = corpus.census[:, SIZE].astype("int64")
    counts = count_terms(
        corpus.all_learned,
        routing,
        sizes,
        session.writer.outbox,
        at_once=session.workers.sizes.shard,
        words_only=words_only,
        record_filter=record_filter,
    )
    describer = Describer(counts, routing, session.workers.spare // 4)
    try:
        yield describer
    finally:
        describer.forget()
        session.writer.discard([counts.segment])
