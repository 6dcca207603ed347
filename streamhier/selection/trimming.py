"""Leaving out of an export the rare features that its answers can do without, since each shows what a document said."""

from dataclasses import replace
from functools import partial

import numpy as np

from streamhier.corpus.census import count_features
from streamhier.corpus.records import KEYS, RECORDS, RecordFilter, documents_by_class
from streamhier.corpus.stored import Corpus
from streamhier.features.terms import FEATURE_SHIFT, FEATURES
from streamhier.features.vocabulary import Vocabulary
from streamhier.learning import blocks
from streamhier.learning.tree_model import TreeModel
from streamhier.runtime.workers import Workers
from streamhier.selection.folds import LEAST_DOCUMENTS, Fold, pilot_folds
from streamhier.selection.trials import Trial, discard, judged, learned
from streamhier.state.session import WriteSession
from streamhier.state.snapshot import Snapshot
from streamhier.state.spec import TrainingSpec

_RARE = 10  # documents
_PILOT_WORK = 4e8  # Single documents count for more in a sample than in the whole corpus, so it errs towards keeping.
_NO_LOSS = 0.002  # of merit


def trimmed(snapshot: Snapshot, session: WriteSession) -> Snapshot:
    """Without the rare features that have no weight, and those of one document, as far as no loss shows."""
    spec, workers = snapshot.spec, session.workers
    if not spec.corpus.shard_set.shards or spec.corpus.documents < LEAST_DOCUMENTS or not len(spec.routing().inner):
        return snapshot
    if not (folds := pilot_folds(spec, _PILOT_WORK, workers)):
        return snapshot
    (whole,) = learned([Trial(spec, folds)], session, "Finding rare features", resumable=False)
    needed, lesser, greater = _needed(spec.corpus), list[Fold](), list[Fold]()
    for fold, tree_model in zip(folds, whole.tree_models, strict=True):
        frequencies = count_features(fold.learned(spec.corpus.shard_set), workers, fold.change.record_filter)[1]
        kept = _kept(frequencies, tree_model, needed, workers)
        for side, features in zip((lesser, greater), kept, strict=True):
            side.append(fold._replace(holdout=replace(fold.holdout, weighting=fold.holdout.weighting.only(features))))
    whole, *trials = judged([whole, replace(whole, folds=lesser), replace(whole, folds=greater)], workers)
    discard([whole], [], session)
    frequencies = count_features(spec.corpus.shard_set, workers)[1]
    for trial, features, least in zip(
        trials, _kept(frequencies, snapshot.tree_model, needed, workers), (2, 1), strict=True
    ):
        if len(trial.reciprocal_ranks) and whole.merit - trial.merit < _NO_LOSS:
            weighting = spec.vocabulary.weighting.only(features)
            tree_model = snapshot.tree_model.edited(partial(blocks.only, weighting.idf > 0), session.outbox, workers)
            scale = _still_known(spec, features, frequencies, least)
            spec = replace(spec, vocabulary=Vocabulary.write(weighting, session.outbox))
            calibration = replace(snapshot.calibration, known_scale=scale)
            return replace(snapshot, spec=spec, tree_model=tree_model, calibration=calibration)
    return snapshot


def _kept(
    frequencies: np.ndarray, tree_model: TreeModel, needed: np.ndarray, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """bool, by feature: without those of one document, and with them."""
    weighed = np.zeros(FEATURES, bool)
    for found in workers.map(
        lambda row: blocks.features_of(tree_model.block(row).read()), tree_model.distinct_blocks()[0], here=True
    ):
        weighed[found] = True
    kept = weighed | (frequencies >= _RARE)
    return kept & (needed | (frequencies > 1)), kept


def _still_known(spec: TrainingSpec, kept: np.ndarray, frequencies: np.ndarray, least: int) -> float:
    """Of a new document's known terms, the share that are `kept`, where that takes `least` so many documents.

    A stored document stands in for it, with itself taken out of the frequencies.
    """
    documents, whole = spec.corpus.shard_set.one_by_one()[0].read().documents(), spec.vocabulary.weighting
    before, after = (
        documents.weighed(whole.only(known)).known.sum() for known in (frequencies > 1, kept & (frequencies > least))
    )
    return float(after / before) if after else 1.0


def _needed(corpus: Corpus) -> np.ndarray:
    """bool, by feature: those of titles and of very small classes, whose loss held-out documents could not show."""
    small = np.flatnonzero((documents_by_class(corpus.census) < _RARE) & (corpus.census[:, RECORDS] > 0))
    needed = np.zeros(FEATURES, bool)
    for part in corpus.shard_set.one_by_one():
        for records in (part.read(None, RecordFilter(0, KEYS)), *([part.read(small)] if len(small) else ())):
            needed[records.terms() >> FEATURE_SHIFT] = True
    return needed
