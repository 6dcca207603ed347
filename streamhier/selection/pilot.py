"""Pilot trainings: on a sample of the corpus, small enough for several to fit in a budget of work.

Work is counted, never timed, so that the choices do not depend on the machine. Its unit is that of `Job.work`: one
stored integer in one pass, about 30 ns on a laptop's core.
"""

from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamhier.corpus.census import take_census
from streamhier.corpus.records import DIGEST, DOCUMENTS, KEYS, RECORDS, SIZE, TITLE_KEYS, RecordFilter
from streamhier.learning.jobs import NODE_WORK, PANEL_CHILDREN
from streamhier.learning.staleness import Change
from streamhier.selection.holdout import Holdout
from streamhier.selection.second_stage import Shortlist, fit_second_stage
from streamhier.selection.validation import held_out_weighting, validation_holdout
from streamhier.state.session import WriteSession
from streamhier.state.spec import TrainingSpec
from streamhier.taxonomy.routing import Routing
from streamhier.workers import Workers
from streamhier_store.segment import Segment
from streamhier_store.versions import fingerprint

LEAST_DOCUMENTS = 400  # With fewer, held-out documents cannot tell one setting from another.
HELD_OUT = 4000
MOST_HELD_SHARE = 0.25
_MOST_FOLDS = TITLE_KEYS // int(KEYS * MOST_HELD_SHARE)  # Titles are never held out.
_MOST_DOCUMENTS = 100_000  # A larger sample makes the same choices.
_DOCUMENTS_A_CLASS, _LEAST_CLASSES, _RUNS = 25, 200, 16
_CANDIDATES = 5
_TRIAL_WORK = 2e6  # for planning, and for its files
_SCORING_WORK = 1.5  # for each term of a held-out document, at each node that it visits
_VISITS_A_LEVEL = 2.5


class Outcome(NamedTuple):
    reciprocal_ranks: np.ndarray  # by held-out document
    work: float

    @property
    def quality(self) -> float:
        return float(self.reciprocal_ranks.mean())

    def gain_over(self, other: "Outcome") -> tuple[float, float]:
        """On the same documents, and its standard error."""
        differences = self.reciprocal_ranks - other.reciprocal_ranks
        return float(differences.mean()), float(differences.std() / np.sqrt(len(differences)))


@dataclass
class Pilot:
    """Folds on which settings are tried. Every trial is added to `log`."""

    folds: list[tuple[Change, Holdout]]
    session: WriteSession
    log: list[dict[str, Any]] = field(default_factory=list)
    work: float = 0.0  # of all its trials

    @classmethod
    def within(cls, work: float, spec: TrainingSpec, session: WriteSession) -> "Pilot":
        """The largest whose trials take about so much work each: a part of the corpus, or all of it in a few folds."""
        corpus, workers = spec.corpus, session.workers
        classes = _sampled_classes(spec, work)
        census = corpus.census * classes[:, None]
        documents = max(1.0, min(corpus.documents, int(census[:, RECORDS].sum())))
        routing = spec.routing(classes)
        fixed, passes = training_work(routing, census)
        scoring = _scoring_work(routing, census)
        held = min(HELD_OUT, max(HELD_OUT / 4, work / 3 / scoring))
        held_share = 0.0 if corpus.validation else min(MOST_HELD_SHARE, held / documents)
        held = held if corpus.validation else held_share * documents
        share = min(max(work - fixed - held * scoring, work / 4) / passes, _MOST_DOCUMENTS / documents)
        step, skipped = int(KEYS * held_share), int(KEYS * (1 - min(1.0, max(share, LEAST_DOCUMENTS / documents))))
        only = None if classes.sum() == np.count_nonzero(corpus.census[:, RECORDS]) else np.flatnonzero(classes)
        if corpus.validation:
            most = int(held * corpus.documents / min(documents, corpus.documents))
            holdouts = [(RecordFilter(0, skipped), validation_holdout(spec, workers, most)[0])]
        else:
            whole = fixed + passes * (1 - held_share) + held * scoring + _TRIAL_WORK
            weighting, holdouts = held_out_weighting(spec), []
            for low in range(0, step * int(np.clip(min(work // whole, HELD_OUT / held), 1, _MOST_FOLDS)), step):
                keys = RecordFilter.only(low, low + step)
                holdout = Holdout(corpus.shard_set, keys, spec.taxonomy, weighting, spec.several_labels)
                holdouts.append((RecordFilter(low, max(low + step, skipped)), holdout))
        folds = [
            (
                Change(take_census(corpus.shard_set, workers, kept) * classes[:, None], kept),
                replace(holdout, classes=only),
            )
            for kept, holdout in holdouts
        ]
        return cls([fold for fold in folds if fold[0].census[:, RECORDS].any()], session)

    def work_of(self, spec: TrainingSpec) -> float:
        """Of learning this spec's tree in every fold."""
        routings = [(spec.routing(change.census[:, RECORDS] > 0), change.census) for change, _ in self.folds]
        return sum(sum(training_work(*pair)) + _TRIAL_WORK for pair in routings)

    def measure(self, spec: TrainingSpec, tree: str = "given") -> Outcome | None:
        """Judged by the rank of the true class after a second stage. None if no document is held out."""
        return self._logged(spec, tree, self._result(spec, self.session.workers, tree))

    def measure_both(self, first: TrainingSpec, second: TrainingSpec) -> tuple[Outcome | None, Outcome | None]:
        one, other = self.session.workers.both(partial(self._result, first), partial(self._result, second))
        return self._logged(first, "given", one), self._logged(second, "given", other)

    def _result(self, spec: TrainingSpec, workers: Workers, tree: str = "given") -> Segment:
        shards = [(shard.low, shard.high, shard.size) for shard in spec.corpus.shard_set.shards]
        folds = [(change.record_filter, int(change.census[:, DIGEST].sum())) for change, _ in self.folds]
        task = fingerprint(
            "pilot", spec.recipe.stored(), asdict(spec.settings), spec.vocabulary.dense_share, tree, shards, folds
        )
        (result,) = self.session.writer.recall(task) or [self._run(spec, replace(self.session, workers=workers))]
        self.session.writer.remember(task, [result])
        return result

    def _logged(self, spec: TrainingSpec, tree: str, result: Segment) -> Outcome | None:
        ranks, work = result.read("reciprocal_ranks", np.float64), result.attributes["work"]
        if not len(ranks):
            return None
        self.log.append(
            {
                "features": spec.recipe.features,
                "C": spec.settings.C,
                "tree": tree,
                **({"dense_share": spec.vocabulary.dense_share} if spec.recipe.dimensions else {}),
                "documents": int(self.folds[0][0].census[:, DOCUMENTS].sum()),
                "held_out_documents": len(ranks),
                "accuracy": float(np.mean(ranks == 1)),
                "reciprocal_rank": float(ranks.mean()),
            }
        )
        self.work += work
        return Outcome(ranks, work)

    def _run(self, spec: TrainingSpec, session: WriteSession) -> Segment:
        """Only the outcome is kept, so that an interrupted training need not make the trial again."""
        trainer, parts, work, ranks = session.trainer(spec), [], 0.0, np.empty(0)
        for change, holdout in self.folds:
            routing = spec.routing(change.census[:, RECORDS] > 0)
            tree_model = trainer.train(routing, change, None, "Choosing settings")[0]
            found, terms = holdout.shortlist(tree_model, session.workers, count=_CANDIDATES)
            parts += found
            work += sum(training_work(routing, change.census)) + _TRIAL_WORK + _SCORING_WORK * terms
            session.writer.discard(tree_model.segments)
        if parts:
            shortlist = Shortlist.joined(parts)
            ranks = shortlist.reciprocal_ranks(fit_second_stage(shortlist))
        return session.outbox.write("trial", {"reciprocal_ranks": ranks}, {"work": work})


def _sampled_classes(spec: TrainingSpec, work: float) -> np.ndarray:
    """bool, by node. A sample of documents that leaves a class two or three says little about C.

    So where classes are many, only some runs of them are kept, evenly spread through the tree. The nodes in those are
    much as they will be in the model.
    """
    routing, census = spec.routing(), spec.corpus.census
    records, kept = census[routing.classes, RECORDS].astype(float), np.zeros(len(census), bool)
    fixed, passes = training_work(routing, census)
    thinned = min(1.0, _DOCUMENTS_A_CLASS / records.mean())
    held = min(HELD_OUT, MOST_HELD_SHARE * records.sum()) * _scoring_work(routing, census)
    share = max(work - held, work * 2 / 3) / (fixed + passes * min(thinned, 1 - MOST_HELD_SHARE))
    share = max(share, _LEAST_CLASSES / len(records))
    places = (np.cumsum(records) - records / 2) / records.sum()
    kept[routing.classes[places * _RUNS % 1 < share]] = True
    return kept if kept.sum() > 1 else census[:, RECORDS] > 0


def _scoring_work(routing: Routing, census: np.ndarray) -> float:
    """For one held-out document, roughly."""
    records = int(census[:, RECORDS].sum())
    levels = routing.totals(census[:, RECORDS])[routing.inner].sum() / records
    return float(_SCORING_WORK * _VISITS_A_LEVEL * levels * int(census[:, SIZE].sum()) / records)


def training_work(routing: Routing, census: np.ndarray) -> tuple[float, float]:
    """The part that goes with the number of nodes, and the part that goes with the size of their documents."""
    sizes, widths = routing.totals(census[:, SIZE])[routing.inner].astype(float), routing.widths[routing.inner]
    return float(NODE_WORK * len(sizes)), float(sizes @ (1 + np.ceil(widths / PANEL_CHILDREN)))
