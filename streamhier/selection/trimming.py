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
        kept = _kept(spec.corpus, fold.change.record_filter, tree_model, needed, workers)
        for side, features in zip((lesser, greater), kept, strict=True):
            side.append(fold._replace(holdout=replace(fold.holdout, weighting=fold.holdout.weighting.only(features))))
    whole, *trials = judged([whole, replace(whole, folds=lesser), replace(whole, folds=greater)], workers)
    discard([whole], [], session)
    for trial, features in zip(
        trials, _kept(spec.corpus, RecordFilter(), snapshot.tree_model, needed, workers), strict=True
    ):
        if len(trial.reciprocal_ranks) and whole.merit - trial.merit < _NO_LOSS:
            weighting = spec.vocabulary.weighting.only(features)
            tree_model = snapshot.tree_model.edited(partial(blocks.only, weighting.idf > 0), session.outbox, workers)
            spec = replace(spec, vocabulary=Vocabulary.write(weighting, session.outbox))
            return replace(snapshot, spec=spec, tree_model=tree_model)
    return snapshot


def _kept(
    corpus: Corpus, learned: RecordFilter, tree_model: TreeModel, needed: np.ndarray, workers: Workers
) -> tuple[np.ndarray, np.ndarray]:
    """bool, by feature: without those of one document, and with them."""
    frequencies, weighed = count_features(corpus.shard_set, workers, learned)[1], np.zeros(FEATURES, bool)
    for found in workers.map(
        lambda row: blocks.features_of(tree_model.block(row).read()), tree_model.distinct_blocks()[0], here=True
    ):
        weighed[found] = True
    kept = weighed | (frequencies >= _RARE)
    return kept & (needed | (frequencies > 1)), kept


def _needed(corpus: Corpus) -> np.ndarray:
    """bool, by feature: those of titles and of very small classes, whose loss held-out documents could not show."""
    small = np.flatnonzero((documents_by_class(corpus.census) < _RARE) & (corpus.census[:, RECORDS] > 0))
    needed = np.zeros(FEATURES, bool)
    for part in corpus.shard_set.one_by_one():
        for records in (part.read(None, RecordFilter(0, KEYS)), *([part.read(small)] if len(small) else ())):
            needed[records.terms() >> FEATURE_SHIFT] = True
    return needed
