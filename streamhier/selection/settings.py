"""The weighting and the learning settings that follow from the documents' statistics."""

from dataclasses import replace

import numpy as np

from streamhier.corpus.census import count_features, mean_embedding
from streamhier.corpus.records import DOCUMENTS, RECORDS, TITLES
from streamhier.corpus.shards import ShardSet
from streamhier.corpus.spool import Values
from streamhier.errors import OptionError
from streamhier.features.recipe import NO_FAMILIES, Recipe
from streamhier.features.terms import FEATURES
from streamhier.features.vocabulary import Vocabulary
from streamhier.features.weighting import RAW, SCALED, TFIDF, Weighting
from streamhier.learning.settings import Settings
from streamhier.options import LearningOptions
from streamhier.state.session import WriteSession
from streamhier.state.spec import TrainingSpec

USUAL_DENSE_SHARE = 0.25
_DENSE_SHARE_IF_FEW, _FEW_A_CLASS = 0.5, 3  # With so few documents, most words are unknown.
_DENSE = 0.25  # the share of all the features that a dense document has
_FEW_FEATURES, _LARGE_COUNT = 1000, 10
BAYES_NEEDS_COUNTS = "--learner bayes needs counts, and an embedding is not; use svm or logistic"


def texts_in(census: np.ndarray) -> int:
    """For the idf: the documents, or the titles while those are more."""
    return int(census[:, [DOCUMENTS, TITLES]].sum(0).max())


def survey(
    shard_set: ShardSet, recipe: Recipe, mode: int, scale: float, options: LearningOptions, session: WriteSession
) -> tuple[Vocabulary, Settings, np.ndarray]:
    """Compute the idf, and make the choices that depend on the documents."""
    if recipe.dimensions and options.learner == "bayes":
        raise OptionError(BAYES_NEEDS_COUNTS)
    census, frequencies = count_features(shard_set, session.workers)
    documents = texts_in(census)
    few = int(census[:, DOCUMENTS].sum()) < _FEW_A_CLASS * np.count_nonzero(census[:, RECORDS])
    share = 1.0 if recipe.features == NO_FAMILIES else _DENSE_SHARE_IF_FEW if few else USUAL_DENSE_SHARE
    weighting = Weighting(
        mode,
        np.zeros(FEATURES, np.uint8),
        scale,
        mean_embedding(shard_set, recipe.dimensions),
        share * bool(recipe.dimensions),
    )
    weighting = weighting.extended(frequencies, documents)
    vocabulary = Vocabulary.write(weighting, session.writer.outbox)
    terms = float(frequencies.sum(dtype=np.int64)) / documents
    return (
        vocabulary,
        Settings.choose(options, features=recipe.features, dense=terms > _DENSE * vocabulary.size),
        census,
    )


def resurveyed(spec: TrainingSpec, options: LearningOptions, session: WriteSession) -> TrainingSpec:
    """With a fresh idf, and perhaps other learning options."""
    corpus, mode, scale = spec.corpus, spec.vocabulary.mode, spec.vocabulary.scale
    if mode != SCALED and (mode, options.learner == "bayes") != (RAW, True):
        mode = RAW if options.learner == "bayes" else TFIDF
    elif options.learner == "bayes" != spec.options.learner:
        raise OptionError("--learner bayes needs counts, and this model's vectors are not; use svm or logistic")
    vocabulary, settings, _ = survey(corpus.shard_set, spec.recipe, mode, scale, options, session)
    tuning = None
    if replace(options, seed=spec.options.seed, epochs=spec.options.epochs) == spec.options:
        chosen, tuning = spec.settings, spec.tuning  # by tuning or by pruning
        kept = "C", "C_exponent", "reranking", "negative_cutoff"
        settings = replace(settings, **{name: getattr(chosen, name) for name in kept})
        if tuning and "dense_share" in tuning["chosen"]:
            vocabulary = replace(vocabulary, dense_share=spec.vocabulary.dense_share)
    return replace(
        spec.with_corpus(changed=0), vocabulary=vocabulary, settings=settings, options=options, tuning=tuning
    )


def weighting_for(
    options: LearningOptions, values: Values, shard_set: ShardSet, session: WriteSession, documents: int
) -> tuple[int, float]:
    if options.learner == "bayes" and values.negatives:
        raise OptionError("--learner bayes needs counts, and these vectors have negative values; use svm or logistic")
    whole = not values.fractions and not values.negatives
    if options.learner == "bayes":
        return RAW if whole else SCALED, 1.0
    if whole and not (values.square and _are_measurements(shard_set, values.square / documents, session)):
        return TFIDF, 1.0
    # To two digits, so that vectors of unit length stay exactly as they are.
    return SCALED, float(f"{(values.square / documents) ** -0.5:.2g}")


def _are_measurements(shard_set: ShardSet, square: float, session: WriteSession) -> bool:
    """Whether whole numbers are a table's, such as ages, whose sizes unit length would lose.

    Counts of words are sparse, and small unless the words are many. `square` is a document's mean squared length.
    """
    census, frequencies = count_features(shard_set.holding(shard_set.shards[:1]), session.workers)
    features, each = np.count_nonzero(frequencies), int(frequencies.sum(dtype=np.int64)) / texts_in(census)
    return each > _DENSE * features or (features < _FEW_FEATURES and square > each * _LARGE_COUNT**2)
