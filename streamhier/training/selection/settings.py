"""The weighting and the learning settings that follow from the documents' statistics."""

from dataclasses import replace

import numpy as np

from streamhier.classifier.settings import Settings
from streamhier.core.errors import OptionError
from streamhier.core.options.naming import option
from streamhier.core.options.training import LearningOptions
from streamhier.corpus.census import count_features, mean_embedding
from streamhier.corpus.features.recipe import NO_FAMILIES, Recipe
from streamhier.corpus.features.terms import FEATURES
from streamhier.corpus.features.vocabulary import Vocabulary
from streamhier.corpus.features.weighting import RAW, SCALED, TFIDF, Weighting
from streamhier.corpus.records import DOCUMENTS, RECORDS, RecordFilter, has_sets, mean_labels, texts_in
from streamhier.corpus.shards import EVERYTHING, ShardSet
from streamhier.corpus.spool import Values
from streamhier.corpus.stored import Corpus
from streamhier.corpus.weak import weak_census
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.routing import Shape
from streamhier.taxonomy.tree import Taxonomy

USUAL_DENSE_SHARE = 0.25  # where the search for it starts
_DENSE_SHARE_IF_FEW, _FEW_A_CLASS = 0.5, 3  # With so few documents, most words are unknown.
_DENSE = 0.25  # the share of all the features that a dense document has
_FEW_FEATURES, _LARGE_COUNT = 1000, 10  # see `_are_measurements`


def survey(
    taxonomy: Taxonomy,
    shape: Shape,
    recipe: Recipe,
    options: LearningOptions,
    corpus: Corpus,
    session: WriteSession,
    *,
    scale: float | None = None,
    sample: RecordFilter = EVERYTHING,
    embedded: bool = True,
) -> TrainingSpec:
    """With the corpus, or a sample of it, counted afresh; and the idf and the settings that follow from that.

    scale: for vectors that are not counts. embedded: the documents' embeddings, if they have any, are read.
    """
    if recipe.dimensions and options.learner == "bayes":
        raise bayes_needs_counts()
    shard_set = corpus.shard_set.reading(recipe, embedded=embedded)
    census, frequencies = count_features(shard_set, session.workers, sample)
    corpus = replace(corpus, shard_set=shard_set, changed=0, changed_before=0, reviewed=0)
    several_labels = has_sets(census)
    if corpus.sources:
        weak, more_frequencies = count_features(corpus.weak_texts, session.workers)
        several_labels |= not census[:, DOCUMENTS].any() and mean_labels(weak) > 1
        census, frequencies = census + weak_census(corpus.weak, session.workers), frequencies + more_frequencies
    corpus = replace(corpus, census=census, corrected_classes=corpus.corrected_classes[:0])
    documents = max(1, corpus.texts)
    few = int(census[:, DOCUMENTS].sum()) < _FEW_A_CLASS * np.count_nonzero(census[:, RECORDS])
    share = 1.0 if recipe.features == NO_FAMILIES else _DENSE_SHARE_IF_FEW if few else USUAL_DENSE_SHARE
    weighting = Weighting(
        SCALED if scale else RAW if options.learner == "bayes" else TFIDF,
        np.zeros(FEATURES, np.uint8),
        scale or 1.0,
        mean_embedding(corpus.all_learned, recipe.dimensions),
        (share if recipe.dimensions else 0.0),
    )
    vocabulary = Vocabulary.write(weighting.extended(frequencies, documents), session.outbox)
    terms = float(frequencies.sum(dtype=np.int64)) / documents
    return TrainingSpec(
        taxonomy=taxonomy,
        shape=shape,
        recipe=recipe,
        vocabulary=vocabulary,
        options=options,
        settings=Settings.choose(options, features=recipe.features, dense=terms > _DENSE * vocabulary.size),
        several_labels=several_labels,
        stored_corpus=corpus,
    )


def survey_again(spec: TrainingSpec, options: LearningOptions, session: WriteSession) -> TrainingSpec:
    """With a fresh idf, perhaps other learning options, and nothing chosen."""
    scale = spec.vocabulary.scale if spec.vocabulary.mode == SCALED else None
    if scale and options.learner == "bayes" != spec.options.learner:
        raise OptionError(
            f"{option.learner('bayes')} needs counts, and this model's vectors are not; use svm or logistic"
        )
    return survey(spec.taxonomy, spec.shape, spec.recipe, options, spec.corpus, session, scale=scale)


def scale_for(options: LearningOptions, values: Values, shard_set: ShardSet, session: WriteSession) -> float | None:
    """The factor that gives vectors unit mean square length; None for counts."""
    if options.learner == "bayes" and values.negatives:
        raise OptionError(
            f"{option.learner('bayes')} needs counts, and these vectors have negative values; use svm or logistic"
        )
    whole = not values.fractions and not values.negatives
    if options.learner == "bayes" or not values.square:
        return None if whole else 1.0
    square = values.square / values.documents
    if whole and not _are_measurements(shard_set, square, session):
        return None
    return float(f"{square**-0.5:.2g}")  # To two digits, so that vectors of unit length stay exactly as they are.


def _are_measurements(shard_set: ShardSet, square: float, session: WriteSession) -> bool:
    """Whether whole numbers are a table's, such as ages, whose sizes unit length would lose.

    Counts of words are sparse, and small unless the words are many. `square` is a document's mean squared length.
    """
    census, frequencies = count_features(shard_set.holding(shard_set.shards[:1]), session.workers)
    features, each = np.count_nonzero(frequencies), int(frequencies.sum(dtype=np.int64)) / texts_in(census)
    return bool(each > _DENSE * features or (features < _FEW_FEATURES and square > each * _LARGE_COUNT**2))


def bayes_needs_counts() -> OptionError:
    return OptionError(f"{option.learner('bayes')} needs counts, and an embedding is not; use svm or logistic")
