"""Fitting the weights of names in the text, by logistic regression, and keeping them if held-out documents gain."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np

from streamhier.classifier.search.candidates import Ranker
from streamhier.classifier.search.naming import Naming, Pool
from streamhier.classifier.search.second_stage import RERANKED_LEAVES, SecondStage
from streamhier.core.newton import minimise
from streamhier.core.options.labelling import SearchOptions
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.named import name_counts
from streamhier.corpus.records import RecordFilter
from streamhier.corpus.shards import Records
from streamhier.model.scores.matching import Truth, match_answers
from streamhier.model.scores.promises import LEAST_SAMPLES
from streamhier.model.spec import TrainingSpec
from streamhier.training.selection.choice import SLOWER, choose
from streamhier.training.selection.holdout import Holdout
from streamhier.training.selection.trials import Trial, fold_sizes

_MOST_CANDIDATES = 250_000  # They settle twenty weights well enough.
_FIRMNESS = 2.0  # 1 / the variance of the prior on each weight


class _Judged(NamedTuple):
    pool: Pool
    right: np.ndarray  # as its leaves


class _Way(NamedTuple):
    stage: SecondStage
    weights: np.ndarray | None  # of the names
    reciprocal_ranks: np.ndarray


def with_naming(trial: Trial, workers: Workers) -> Trial:
    """Its second stage has been fitted. Names may follow that, or take its place, since they weigh sizes too.

    With too few documents to tell, names are trusted.
    """
    spec, stage = trial.spec, trial.second_stage
    if not (spec.recipe.has_names and spec.settings.second_stage):
        return trial
    stored, weights = spec.corpus.shard_set, Naming.unfitted(np.empty(0)).weights
    counts = [name_counts(fold.learned(stored), fold.change.record_filter, workers) for fold in trial.folds]
    judged = {one: _judged_with(one, trial, counts, workers) for one in dict.fromkeys([stage, SecondStage()])}
    if sum(int(part.right.any(1).sum()) for part in judged[stage]) >= LEAST_SAMPLES:
        ways = []
        for one, parts in judged.items():
            fitted = _fitted(parts, weights)
            ways.append(_Way(one, fitted, _ranks(parts, fitted)))
        best = choose(_Way(stage, None, _ranks(judged[stage], None)), ways, SLOWER)
        if best.weights is None:
            return trial
        stage, weights = best.stage, best.weights
    naming = Naming(weights, counts_of_all(spec, workers))
    return replace(trial, second_stage=stage, naming=naming, fold_namings=[Naming(weights, one) for one in counts])


def counts_of_all(spec: TrainingSpec, workers: Workers) -> np.ndarray:
    return name_counts(spec.corpus.shard_set, RecordFilter(), workers)


def _judged_with(stage: SecondStage, trial: Trial, counts: Sequence[np.ndarray], workers: Workers) -> list[_Judged]:
    tasks = []
    for (change, holdout, *_), tree_model, own in zip(trial.folds, trial.tree_models, counts, strict=True):
        ranker = holdout.ranker(holdout.searcher(tree_model, workers, len(counts)), stage)
        ranker = ranker.naming_by(Naming.unfitted(own), fold_sizes(trial.spec, change.census))
        tasks += [partial(_judged, holdout, ranker, part) for part in holdout.parts()]
    parts = list[_Judged]()
    for part in workers.map(call, tasks, here=True):
        if sum(_candidates(one) for one in parts) < _MOST_CANDIDATES:
            parts.append(part)
    return parts


def _candidates(part: _Judged) -> int:
    """At most, whatever the second stage. So every way is judged on the same documents."""
    return part.pool.leaves.size


def _judged(holdout: Holdout, ranker: Ranker, documents: Records) -> _Judged:
    pool = ranker.pool(holdout.weighed(documents, named=True), SearchOptions.beam)
    truth = Truth.of(*documents.labels(), holdout.taxonomy)
    return _Judged(pool, match_answers(holdout.taxonomy, ranker.searcher.classes[pool.leaves], truth).right)


def _ranks(parts: Sequence[_Judged], weights: np.ndarray | None) -> np.ndarray:
    """The reciprocal rank of each document's first right candidate. With no weights, in the search's own order."""
    ranks = []
    for pool, right in parts:
        if weights is not None:
            right = np.take_along_axis(right, np.argsort(-pool.log_scores(weights), axis=1, kind="stable"), 1)
        right = right[:, :RERANKED_LEAVES]
        ranks.append((right / np.arange(1, right.shape[1] + 1)).max(1))
    return np.concatenate(ranks)


def _fitted(parts: Sequence[_Judged], prior: np.ndarray) -> np.ndarray:
    """The sums use no BLAS, whose results would depend on its threads."""
    terms = np.hstack([pool.terms for pool, _ in parts], dtype=float)
    right = np.concatenate([right[pool.leaves >= 0] for pool, right in parts])

    def loss(weights: np.ndarray) -> float:
        logits = np.einsum("t,ti->i", weights, terms)
        return float((np.logaddexp(0, logits) - right * logits).sum() + _FIRMNESS * ((weights - prior) ** 2).sum() / 2)

    def derivatives(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chances = np.exp(-np.logaddexp(0, -np.einsum("t,ti->i", weights, terms)))
        hessian = np.einsum("ti,ui->tu", terms * (chances * (1 - chances)), terms) + _FIRMNESS * np.eye(len(prior))
        return np.einsum("ti,i->t", terms, chances - right) + _FIRMNESS * (weights - prior), hessian

    return minimise(loss, derivatives, np.zeros(len(prior)))[0].round(4)
