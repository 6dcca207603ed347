"""Choosing among the families of features that the stored documents have, by pilot trainings on a sample.

Short texts get all but `columns` without a trial. Long ones start from words, and each further family has to pay.

There is one choice, `_best`, and two ways to its sample. Usually the shards have every family, and the sample is a
range of their keys. A large input of long texts would be several times as large with them all, so just its sample is
tokenised with every family, before the rest is tokenised with those that won.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamhier.core.options.resources import MB
from streamhier.core.options.training import LearningOptions
from streamhier.core.runtime.workers import Workers
from streamhier.corpus import editing
from streamhier.corpus.census import take_census
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.features.terms import KINDS, MAX_COUNT
from streamhier.corpus.held_out import held_out_share
from streamhier.corpus.ingest import Ingest
from streamhier.corpus.records import KEYS, RecordFilter, documents_by_class
from streamhier.corpus.shards import ShardSet
from streamhier.corpus.stored import Corpus
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.routing import Routing, Shape, ranks_of, route
from streamhier.training.pruning.regrouping import regroup
from streamhier.training.selection.choice import SLOWER, choose
from streamhier.training.selection.folds import (
    DOCUMENTS_A_CLASS,
    LEAST_TO_CHOOSE,
    PILOT_HELD_OUT,
    folds_of,
    runs_of_classes,
)
from streamhier.training.selection.settings import survey, survey_again
from streamhier.training.selection.trials import Trial, measure_pilots
from streamhier.training.selection.tuning import new_record, with_first_cost

_SAMPLE_SHARE = 0.02  # of the corpus, unless that is less than `Sizes.feature_sample`
_GRAM_SAMPLE = 0.25  # of that, since n-grams make a text several times as large
_BYTES_A_WORD = 10  # of text, for each different word
_SURVEY_BYTES = 150 * MB  # to count a sample, and to search it for variants
_MEASURED = 500  # documents of a shard
# N-grams make everything several times as slow. They also do most where documents are few, so a sample flatters them,
# and they must gain more for each halving of the corpus.
_GRAM_MARGIN = 0.004
# In Chinese most words have two characters, so runs of three, and even single characters, may only add noise.
_FEWER_IF_UNSPACED = ("words", "pairs"), ("pairs",)


class _MeanDocument(NamedTuple):
    terms: dict[str, float]  # by family
    words: float  # repeats included


class _Sample(NamedTuple):
    """Of some classes, the keys under `held` are held out, and those from `learned` on are learned."""

    held: int
    learned: int
    share: float  # of the corpus


class _Samples(NamedTuple):
    classes: np.ndarray  # bool, by node
    plain: _Sample
    grams: _Sample

    @classmethod
    def of(cls, routing: Routing, sizes: np.ndarray, documents: int, words: float, least: int) -> "_Samples":
        """Of a corpus with so many documents in each class and in all, and so many words; `least` is in words."""
        wanted = max(least / max(words, 1), _SAMPLE_SHARE)
        classes = runs_of_classes(routing, sizes, wanted * max(1.0, sizes[sizes > 0].mean() / DOCUMENTS_A_CLASS))
        taken = sizes[classes].sum() / sizes.sum()

        def sample(share: float) -> _Sample:
            keys = min(1.0, max(share, 2 * LEAST_TO_CHOOSE / documents) / taken)
            held = int(KEYS * keys * held_out_share(keys * taken * documents, PILOT_HELD_OUT, PILOT_HELD_OUT))
            return _Sample(held, held + int(KEYS * (1 - keys)), keys * taken)

        return cls(classes, sample(wanted), sample(wanted * _GRAM_SAMPLE))


def choose_features(spec: TrainingSpec, session: WriteSession) -> TrainingSpec:
    """Unless they were chosen as the texts were read."""
    if spec.tuning or not (spec.recipe.is_open and spec.options.tunes and spec.corpus.documents):
        return spec
    sizes = _sizes(spec, RecordFilter.only(0, spec.corpus.shard_set.shards[0].high))
    words = spec.corpus.documents * sizes.terms.get("words", 0)
    least = session.workers.sizes.feature_sample
    samples = _Samples.of(spec.routing(), documents_by_class(spec.corpus.census), spec.corpus.documents, words, least)
    recipe, tuning = _best(spec, spec.corpus.documents, sizes, samples, session)
    if recipe.kept != spec.recipe.kept:
        spec = replace(spec, stored_corpus=editing.narrowed(spec.corpus, recipe, session.outbox, session.workers))
    changed = recipe != spec.recipe
    spec = replace(spec, recipe=recipe)
    return replace(survey_again(spec, spec.options, session) if changed else spec, tuning=tuning)


def choose_features_of_texts(
    ingest: Ingest, held: Ingest, options: LearningOptions, session: WriteSession
) -> tuple[Recipe, dict[str, object] | None]:
    """The same choice for a large input of long texts, of which just the samples get every family."""
    recipe, taxonomy = replace(ingest.recipe, dimensions=0, encoder_info=None, encoder=None), ingest.taxonomy
    routing = route(taxonomy, ingest.classes(), Shape())
    words, least = ingest.text_bytes / _BYTES_A_WORD, session.workers.sizes.feature_sample
    samples = _Samples.of(routing, ingest.class_sizes(), ingest.documents, words, least)
    without_grams = recipe.keeping([family for family in recipe.kept.split(",") if "chars" not in family])
    ranks, (classes, plain, grams) = ranks_of(routing, len(taxonomy)), samples
    ranges = {
        without_grams: [(grams.held, plain.held), (plain.learned, grams.learned)],
        recipe: [(0, grams.held), (grams.learned, KEYS)],
    }
    training = ingest.sampled(ranges, classes)
    validation = held.sampled({recipe: [(0, KEYS * PILOT_HELD_OUT // max(held.documents, PILOT_HELD_OUT))]})
    shard_set, unlearned = ShardSet(tuple(training.sharded(ranks)), ranks, vectors=False), validation.sharded(ranks)
    if not shard_set.shards:  # All their labels were refused.
        return ingest.recipe, None
    corpus = editing.with_validation(
        Corpus(shard_set, take_census(shard_set, session.workers)),
        unlearned,
        session.outbox,
        session.workers,
        quiet=True,
    )
    spec = regroup(survey(taxonomy, Shape(), recipe, options, corpus, session), session, quiet=True)
    sizes = _sizes(spec, RecordFilter(grams.held, grams.learned))
    best, tuning = _best(spec, ingest.documents, sizes, samples, session)
    session.writer.discard(one.segment for one in {*shard_set.shards, *unlearned, *spec.corpus.shard_set.shards})
    return replace(ingest.recipe, features=best.features, kept=best.kept), tuning


def _best(
    spec: TrainingSpec, documents: int, sizes: _MeanDocument, samples: _Samples, session: WriteSession
) -> tuple[Recipe, dict[str, object] | None]:
    """`spec` has the samples of a corpus of so many documents."""
    first = spec.recipe.first_families(sizes.words)
    further = [family for family in sizes.terms if family not in first] if documents >= LEAST_TO_CHOOSE else []
    grams = [family for family in further if "chars" in family]
    plain = [family for family in further if family not in grams]
    steps = [(first, [family], samples.plain, SLOWER) for family in plain]
    if grams:
        steps.append((first + plain, grams, samples.grams, _GRAM_MARGIN * (1 - math.log2(samples.grams.share))))
    wanted = dict.fromkeys((tuple(one), sample) for base, more, sample, _ in steps for one in (base, base + more))
    fewer = []
    if spec.recipe.is_unspaced and "chars:3" in first and documents >= LEAST_TO_CHOOSE:
        fewer = [(families, samples.grams) for families in (tuple(first), *_FEWER_IF_UNSPACED)]
    wanted |= dict.fromkeys(fewer)
    jobs = [partial(_pilot, spec, *key, samples.classes, session) for key in wanted]
    made = session.workers.together(jobs, _SURVEY_BYTES)
    pilots = {key: pilot for key, pilot in zip(wanted, made, strict=True) if pilot.folds}
    trials = dict(zip(pilots, measure_pilots(list(pilots.values()), session), strict=True))
    chosen = list(first)
    if fewer and all(key in trials for key in fewer):
        chosen = choose(trials[fewer[0]], [trials[key] for key in fewer[1:]]).spec.recipe.features.split(",")
    for base, more, sample, margin in steps:
        before, after = trials.get((tuple(base), sample)), trials.get((tuple(base + more), sample))
        if not (before and after):
            continue
        # The few trusted rows may be unable to show what a family gains with the weak ones, so then it has to lose.
        winner = choose(after, [before]) if spec.corpus.sources else choose(before, [after], margin)
        if winner is after:
            chosen += more
    spare = session.workers.sizes.spare_features
    kept = [family for family, size in sizes.terms.items() if family in chosen or size * documents <= spare]
    record = new_record() | {"chosen": ["features"], "trials": [trial.record() for trial in trials.values()]}
    return spec.recipe.using(chosen).keeping(kept), record if trials else None


def _pilot(
    spec: TrainingSpec,
    families: tuple[str, ...],
    sample: _Sample,
    classes: np.ndarray,
    session: WriteSession,
    workers: Workers,
) -> Trial:
    """An embedding plays no part: in a small sample it would hide what words gain in the whole. Nor do weak labels."""
    recipe = replace(spec.recipe.using(families), dimensions=0, encoder_info=None, encoder=None)
    keys = RecordFilter(0 if spec.corpus.validation else sample.held, sample.learned)
    corpus, session = replace(spec.corpus, changed=0, sources=()), session.on(workers)
    spec = survey(spec.taxonomy, spec.shape, recipe, spec.options, corpus, session, sample=keys, embedded=False)
    folds = folds_of(
        spec, [(0, sample.held)], session.workers, learned_from=sample.learned, classes=classes, most=PILOT_HELD_OUT
    )
    return Trial(with_first_cost(spec), folds)


def _sizes(spec: TrainingSpec, sample: RecordFilter) -> _MeanDocument:
    recipe, kinds, documents = spec.recipe, np.zeros(KINDS), 0
    for part in spec.corpus.shard_set.whole().one_by_one(sample):
        found = part.read(None, sample).documents()
        found = found.subset(slice(None, None, 1 + len(found.starts) // _MEASURED))
        kinds, documents = kinds + np.bincount(found.terms() % KINDS, minlength=KINDS), documents + len(found.starts)
    kinds /= max(documents, 1)
    terms = {family: float(kinds @ recipe.kinds([family], embedded=False)) for family in recipe.kept.split(",")}
    return _MeanDocument(
        terms, float(kinds @ (recipe.kinds(["words"], embedded=False) * (np.arange(KINDS) & MAX_COUNT)))
    )
