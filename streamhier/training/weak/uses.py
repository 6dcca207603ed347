"""Choosing what to do with each weak source: pool it, mend it, or leave it out.

Mended labels and a model's own answers come from the trusted rows. So each fold has its own, made without the rows that
it holds out, or those would measure a model that had in effect learned them.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from streamhier.corpus import editing
from streamhier.corpus.identities import among
from streamhier.corpus.records import KEYS, RecordFilter
from streamhier.corpus.sharding import resharded
from streamhier.corpus.shards import Shard, ShardSet
from streamhier.corpus.weak import Use, WeakSource, without_texts_of
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.training.selection.choice import choose
from streamhier.training.selection.folds import Fold, Folds, usual_folds, with_weak_labels
from streamhier.training.selection.trials import Trial, discard, measure
from streamhier.training.weak.findings import findings
from streamhier.training.weak.mending import mended
from streamhier.training.weak.self_training import answered
from streamhier.training.weak.teachers import ANSWER, Teacher

_SAMPLED_ROWS = 100_000  # of a source or of the trusted rows, to find habits by


def pooled(spec: TrainingSpec, session: WriteSession) -> TrainingSpec:
    """Where the choice starts, and stays if no trusted rows can be held out. Unlabelled rows are yet to be tried."""
    sources = []
    for source in spec.corpus.sources:
        rows = _Rows(spec, source, session).untrusted if source.has_labels else ()
        sources.append(source.learning("pooled" if source.has_labels else "answered", rows))
    corpus = editing.with_sources(replace(spec.corpus, has_new_weak=False), sources, session.workers)
    return replace(spec, stored_corpus=corpus)


def choose_uses(spec: TrainingSpec, session: WriteSession) -> TrainingSpec:
    """Each source in turn, beside what has been chosen of the earlier ones. `spec` is `pooled`."""
    plain, workers = spec.with_settings(centroid_length=0.0), session.workers
    folds = usual_folds(plain, workers)
    folds = [with_weak_labels(plain, fold, (), workers) for fold in folds]
    (best,) = measure([Trial(plain, folds, "left out")], session)
    sources, learned = list[WeakSource](), list[Shard]()
    for source in spec.corpus.sources:
        rows, use = _Rows(plain, source, session), source.use
        if len(best.reciprocal_ranks):
            best, use = _best_use(replace(best, name="left out"), rows, session)
            source = replace(source, findings=rows.findings(folds) if source.has_labels else {})
        elif not source.has_labels:
            use = "left out"
        sources.append(source.learning(use, rows.labels(use, None, learned)))
        learned += sources[-1].learned
    discard([best], [], session)
    return replace(spec, stored_corpus=editing.with_sources(spec.corpus, sources, workers))


def with_own_labels(spec: TrainingSpec, folds: Folds, session: WriteSession) -> Folds:
    """The folds, each with the weak labels that the chosen uses give without its held-out rows."""
    if not any(source.use in ("mended", "answered") for source in spec.corpus.sources):
        return folds
    folds = [with_weak_labels(spec, fold, (), session.workers) for fold in folds]
    for source in spec.corpus.sources:
        folds = _Rows(spec, source, session).added_to(folds, source.use)
    return folds


def _best_use(without: Trial, rows: "_Rows", session: WriteSession) -> tuple[Trial, Use]:
    """Pooling and leaving out are alike in cost. Labels of our own making must be clearly better than either."""
    uses: list[Use] = ["answered"]
    if rows.source.has_labels:
        uses = ["pooled"] if without.spec.several_labels else ["pooled", "mended"]
    trials = measure([Trial(without.spec, rows.added_to(without.folds, use), use) for use in uses], session)
    best = without
    best_use: Use = "left out"
    for trial, use in zip(trials, uses, strict=True):
        if choose(best, [trial], beyond_noise=use != "pooled") is trial:
            best, best_use = trial, use
    discard([without, *trials], [best], session)
    return best, best_use


class _Rows:
    """Those of one source, and the labels that each use gives them."""

    def __init__(self, spec: TrainingSpec, source: WeakSource, session: WriteSession) -> None:
        self.spec, self.source, self.session = spec, source, session
        self._trusted = spec.corpus.shard_set

    @cached_property
    def untrusted(self) -> Sequence[Shard]:
        """A copy of those whose texts have no trusted label, in the order that learning reads them in."""
        corpus, outbox, workers = self.spec.corpus, self.session.outbox, self.session.workers
        given = self._trusted.holding(self.source.given)
        copy = given.holding(resharded(given, given.ranks, outbox, workers))
        return without_texts_of(copy, corpus.shard_set.shards + corpus.validation, outbox, workers)

    def added_to(self, folds: Folds, use: Use) -> Folds:
        workers = self.session.workers
        return [
            with_weak_labels(self.spec, fold, (*fold.weak, *self.labels(use, fold, fold.weak)), workers)
            for fold in folds
        ]

    def labels(self, use: Use, fold: Fold | None, earlier: Sequence[Shard]) -> Sequence[Shard]:
        """For a fold, or for the model itself. `earlier` is what is learned of other sources."""
        if use == "left out":
            return ()
        if use == "pooled":
            return self.untrusted
        rows, trusted = self._trusted.holding(self.untrusted), self._learned_by(fold)
        if use == "answered":
            # The rows that a user gives unlabelled are often those to be labelled, so the held-out ones join them.
            rows = rows.holding([*rows.shards, *self._held_out(fold)])
            return answered(self.spec, trusted.holding([*trusted.shards, *earlier]), rows, self.session)
        if (teacher := Teacher.trained(self.spec, trusted, self.session)) is None:
            return ()
        with teacher:
            known = np.concatenate([shard.entries()["key"] for shard in trusted.taking(self._sample).shards])
            return mended(rows, self._imitated[among(self._imitated["key"], known)], teacher)

    def findings(self, folds: Folds) -> dict[str, object]:
        """Each fold's model answers its held-out rows, and a share of the source's."""
        weak, held_out = [np.empty(0, ANSWER)], [np.empty(0, ANSWER)]
        step = KEYS * _SAMPLED_ROWS // max(self.source.rows, _SAMPLED_ROWS) // len(folds)
        for number, fold in enumerate(folds):
            if teacher := Teacher.trained(self.spec, self._learned_by(fold), self.session):
                with teacher:
                    share = RecordFilter.only(number * step, (number + 1) * step)
                    weak.append(teacher.answers(self._trusted.holding(self.untrusted), share))
                    held_out.append(teacher.answers(self._trusted.holding(self._held_out(fold)), RecordFilter()))
        return findings(np.concatenate(weak), np.concatenate(held_out), self.spec.taxonomy)

    @cached_property
    def _imitated(self) -> np.ndarray:
        """ANSWER: how a model of the source's rows answers the trusted ones."""
        if (imitator := Teacher.trained(self.spec, self._trusted.holding(self.untrusted), self.session)) is None:
            return np.empty(0, ANSWER)
        with imitator:
            return imitator.answers(self._trusted, self._sample)

    @property
    def _sample(self) -> RecordFilter:
        return RecordFilter.only(0, KEYS * _SAMPLED_ROWS // max(self.spec.corpus.documents, _SAMPLED_ROWS))

    def _learned_by(self, fold: Fold | None) -> ShardSet:
        return self._trusted if fold is None else fold.withheld.removed_from(self._trusted)

    def _held_out(self, fold: Fold | None) -> Sequence[Shard]:
        """A copy of its rows."""
        if fold is None:
            return ()
        return [self._trusted.written(part, self.session.outbox) for part in fold.holdout.whole_parts()]
