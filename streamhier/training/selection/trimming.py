"""Leaving rare features out of an export, since each shows what a document said."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np

from streamhier.classifier import blocks
from streamhier.classifier.tree_model import TreeModel
from streamhier.core.options.naming import option
from streamhier.core.runtime.workers import Workers
from streamhier.core.wording import counted, percent
from streamhier.corpus.census import count_features
from streamhier.corpus.features.terms import FEATURE_SHIFT, FEATURES
from streamhier.corpus.features.vocabulary import Vocabulary
from streamhier.corpus.records import KEYS, RecordFilter
from streamhier.corpus.stored import Corpus
from streamhier.corpus.weak import rows_in
from streamhier.model.session import WriteSession
from streamhier.model.snapshot import Snapshot
from streamhier.model.spec import TrainingSpec
from streamhier.training.selection.choice import SLOWER, choose
from streamhier.training.selection.folds import LEAST_TO_CHOOSE, Fold, pilot_folds
from streamhier.training.selection.trials import Trial, discard, judge_trials, learn_trials

log = logging.getLogger("streamhier")
_RARE = 10  # documents
_PILOT_WORK = 4e8  # Single documents count for more in a sample than in the whole corpus, so it overstates a loss.


def trim_features(snapshot: Snapshot, session: WriteSession, *, keep_rare: bool) -> Snapshot:
    """Without the features of one document, unless those are to be kept; and without the rare ones that have no weight,
    if no loss shows."""
    spec, workers = snapshot.spec, session.workers
    learned = spec.corpus.all_learned
    if not learned.shards or spec.corpus.documents + rows_in(spec.corpus.weak.shards) < LEAST_TO_CHOOSE:
        return snapshot
    exempt = np.ones(FEATURES, bool) if keep_rare else _of_titles(spec.corpus)
    frequencies = count_features(learned, workers)[1]
    kept, fewer = _choices(frequencies, snapshot.tree_model, exempt, workers)
    if snapshot.opinion:  # Its features have weights too.
        fewer[snapshot.opinion.loaded.rows.features] = kept[snapshot.opinion.loaded.rows.features]
    cost = "There are too few documents to measure what that costs"
    if trials := _trials(spec, exempt, session):
        whole, chosen, lesser = trials
        if choose(lesser, [chosen], SLOWER, beyond_noise=False) is lesser:
            kept, chosen = fewer, lesser
        cost = f"In a trial, that takes accuracy from {percent(whole.accuracy)} to {percent(chosen.accuracy)}"
    if singles := int(np.count_nonzero((frequencies == 1) & ~exempt)):
        message = f"Left out %s that only one document has. %s; {option.keep_rare(True)} keeps them"
        log.info(message, counted(singles, "feature"), cost)
    weighting = spec.vocabulary.weighting.only(kept)
    tree_model = snapshot.tree_model.edited(partial(blocks.only, weighting.idf > 0), session.outbox, workers)
    calibration = replace(
        snapshot.calibration, known_scale=_still_known(spec, kept, frequencies, 1 if keep_rare else 2)
    )
    spec = replace(spec, vocabulary=Vocabulary.write(weighting, session.outbox))
    return replace(snapshot, spec=spec, tree_model=tree_model, calibration=calibration)


def _trials(spec: TrainingSpec, exempt: np.ndarray, session: WriteSession) -> list[Trial]:
    """A pilot with all its features, and with each of the `_choices`; or none, if nothing can be held out."""
    workers = session.workers
    if (
        not len(spec.routing().inner)
        or spec.corpus.documents < LEAST_TO_CHOOSE
        or not (folds := pilot_folds(spec, _PILOT_WORK, workers))
    ):
        return []
    (whole,) = learn_trials([Trial(spec, folds)], session, "Finding rare features", resumable=False)
    sides = list[Fold](), list[Fold]()
    for fold, tree_model in zip(folds, whole.tree_models, strict=True):
        frequencies = count_features(fold.learned(spec.corpus.shard_set), workers, fold.change.record_filter)[1]
        for side, features in zip(sides, _choices(frequencies, tree_model, exempt, workers), strict=True):
            side.append(fold._replace(holdout=replace(fold.holdout, weighting=fold.holdout.weighting.only(features))))
    trials = judge_trials([whole, *(replace(whole, folds=side) for side in sides)], workers)
    discard([whole], [], session)
    return trials if len(trials[0].reciprocal_ranks) else []


def _choices(
    frequencies: np.ndarray, tree_model: TreeModel, exempt: np.ndarray, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """bool, by feature: those that may be kept; and those of them that have a weight or are common."""
    weighed = np.zeros(FEATURES, bool)
    for found in workers.map(
        lambda row: blocks.features_of(tree_model.block(row).read()), tree_model.distinct_blocks()[0], here=True
    ):
        weighed[found] = True
    allowed = exempt | (frequencies > 1)
    return allowed, allowed & (weighed | (frequencies >= _RARE))


def _still_known(spec: TrainingSpec, kept: np.ndarray, frequencies: np.ndarray, least: int) -> float:
    """Of a new document's known terms, the share that are `kept`, where that takes `least` so many documents.

    A stored document stands in for it, with itself taken out of the frequencies.
    """
    documents, whole = spec.corpus.all_learned.one_by_one()[0].read().documents(), spec.vocabulary.weighting
    before, after = (
        documents.weighed(whole.only(known)).known.sum() for known in (frequencies > 1, kept & (frequencies > least))
    )
    return float(after / before) if after else 1.0


def _of_titles(corpus: Corpus) -> np.ndarray:
    """bool, by feature. The export has the titles themselves anyway."""
    found = np.zeros(FEATURES, bool)
    for part in corpus.shard_set.one_by_one():
        found[part.read(None, RecordFilter(0, KEYS)).terms() >> FEATURE_SHIFT] = True
    return found
