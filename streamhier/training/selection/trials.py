"""Trials: specs that are learned on folds and measured on their held-out documents, for `choose` to compare."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from streamhier.classifier.learning.trainer import Training, train_together
from streamhier.classifier.search.naming import Naming
from streamhier.classifier.search.second_stage import SecondStage
from streamhier.classifier.tree_model import TreeModel
from streamhier.core.options.labelling import SearchOptions
from streamhier.core.runtime.workers import Workers
from streamhier.core.sizes import Sizes
from streamhier.corpus.records import DOCUMENTS, RECORDS, SIZE, documents_by_class
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.routing import Routing
from streamhier.training.selection.folds import Folds
from streamhier.training.selection.second_stage import Shortlist, fit_second_stage, unrevealing_sizes

USUAL_CENTROID_WEIGHT = 10.0  # Fits on corpora with few documents a class give 7 to 16.
PILOT_BEAM = 4  # It mostly orders trials as the usual beam does, for half the search.


@dataclass(frozen=True, eq=False)
class Trial:
    """A spec on some folds. `learn_trials` gives it weights, and `judge_trials` its ranks."""

    spec: TrainingSpec
    folds: Folds
    name: str = "given"  # of its tree
    tree_models: Sequence[TreeModel] = ()  # one for each fold; until it is learned, any whose nodes it may take over
    second_stage: SecondStage = field(default_factory=SecondStage)
    reciprocal_ranks: np.ndarray = field(default_factory=lambda: np.empty(0))
    naming: Naming | None = None  # for the model; each fold has its own counts
    fold_namings: Sequence[Naming] = ()

    @property
    def merit(self) -> float:
        """The mean reciprocal rank of the true class, which follows accuracy and is less noisy."""
        return float(self.reciprocal_ranks.mean()) if len(self.reciprocal_ranks) else 0.0

    @property
    def accuracy(self) -> float | None:
        return float(np.mean(self.reciprocal_ranks == 1)) if len(self.reciprocal_ranks) else None

    @property
    def centroid_weight(self) -> float:
        return self.spec.settings.centroid_length * self.second_stage.centroid

    def record(self) -> dict[str, Any]:
        spec = self.spec
        return {
            "features": spec.recipe.features,
            "C": spec.settings.C,
            "tree": self.name,
            **({"dense_share": spec.vocabulary.dense_share} if spec.recipe.dimensions else {}),
            "documents": int(self.folds[0].change.census[:, DOCUMENTS].sum()),
            "held_out_documents": len(self.reciprocal_ranks),
            "accuracy": self.accuracy,
            "reciprocal_rank": self.merit,
        }


def measure(trials: Sequence[Trial], session: WriteSession, beam: int = SearchOptions.beam) -> list[Trial]:
    return judge_trials(learn_trials(trials, session, "Trying trees"), session.workers, beam)


def measure_pilots(trials: Sequence[Trial], session: WriteSession, beam: int = PILOT_BEAM) -> list[Trial]:
    """As `measure`, but only the outcomes are kept: on the disk too, so that a rerun need not make them again."""
    names = [
        trial.spec.fingerprint(trial.name, [fold.change.record_filter for fold in trial.folds]) for trial in trials
    ]
    outcomes = [session.writer.recall(name) for name in names]
    waiting = [trial for trial, outcome in zip(trials, outcomes, strict=True) if not outcome]
    made = judge_trials(learn_trials(waiting, session, "Choosing settings", resumable=False), session.workers, beam)
    discard(made, [], session)
    found = []
    for trial, name, outcome in zip(trials, names, outcomes, strict=True):
        outcome = outcome or [session.outbox.write("trial", {"ranks": made.pop(0).reciprocal_ranks})]
        session.writer.remember(name, outcome)
        found.append(replace(trial, reciprocal_ranks=outcome[0].read("ranks", np.float64)))
    return found


def learn_trials(trials: Sequence[Trial], session: WriteSession, name: str, *, resumable: bool = True) -> list[Trial]:
    """Every spec on every fold, as one graph of tasks."""
    trainings = [
        Training(
            session.trainer(trial.spec.with_corpus(shard_set=fold.learned(trial.spec.corpus.shard_set), sources=())),
            fold_routing(trial.spec, fold.change.census, session.workers.sizes),
            fold.change,
            base,
        )
        for trial in trials
        for fold, base in zip_longest(trial.folds, trial.tree_models)
    ]
    made = (tree_model for tree_model, _ in train_together(trainings, name, resumable=resumable))
    return [replace(trial, tree_models=[next(made) for _ in trial.folds]) for trial in trials]


def judge_trials(trials: Sequence[Trial], workers: Workers, beam: int = SearchOptions.beam) -> list[Trial]:
    """With the second stage fitted to the best leaves of the held-out documents, and the ranks that it gives them."""
    searchers = sum(len(trial.folds) for trial in trials)

    def searches() -> Iterator[tuple[int, partial[Shortlist]]]:
        for number, trial in enumerate(trials):
            for (change, holdout, *_), tree_model in zip(trial.folds, trial.tree_models, strict=True):
                weighting = replace(holdout.weighting, dense_share=trial.spec.vocabulary.dense_share)
                holdout = replace(holdout, weighting=weighting)
                sizes = fold_sizes(trial.spec, change.census)
                search = partial(holdout.shortlist, holdout.searcher(tree_model, workers, searchers), sizes, beam)
                yield from ((number, partial(search, part)) for part in holdout.parts())

    def ranked(pair: tuple[Trial, list[Shortlist]]) -> Trial:
        (trial, parts), settings = pair, pair[0].spec.settings
        weight = (USUAL_CENTROID_WEIGHT if settings.second_stage else 1.0) if settings.centroid_length else 0.0
        stage = SecondStage(centroid=weight)
        if not parts:
            return replace(trial, second_stage=stage)
        shortlist = Shortlist.joined(parts)
        if settings.second_stage and beam > 1:
            stage = fit_second_stage(shortlist, stage)
        return replace(trial, second_stage=stage, reciprocal_ranks=shortlist.reciprocal_ranks(stage))

    shortlists: list[list[Shortlist]] = [[] for _ in trials]
    for number, shortlist in workers.map(lambda search: (search[0], search[1]()), searches(), here=True):
        shortlists[number].append(shortlist)
    return list(workers.map(ranked, zip(trials, shortlists, strict=True), here=True))


def fold_sizes(spec: TrainingSpec, learned: np.ndarray) -> np.ndarray:
    """By class, for a fold with that census. Its weak labels may differ from the model's, and are never held out."""
    held_out = documents_by_class(spec.corpus.census) - documents_by_class(learned)
    return unrevealing_sizes(learned[:, RECORDS], learned[:, RECORDS] + held_out)


def discard(trials: Sequence[Trial], kept: Sequence[Trial], session: WriteSession) -> None:
    """Free the disk of the trials' weights, apart from those that the `kept` ones share."""
    used, unused = (
        {segment for trial in some for one in trial.tree_models for segment in one.segments} for some in (kept, trials)
    )
    session.writer.discard(unused - used)


def fold_routing(spec: TrainingSpec, census: np.ndarray, sizes: Sizes) -> Routing:
    """The tree for the documents of `census`, which lack a fold.

    A node that gains a child is learned afresh. So that the fold does not cost that, a large node has all its children
    from the start: one whose documents are all held out is a leaf that learns only to say no.
    """
    present = census[:, RECORDS] > 0
    if spec.settings.adjustable and 2 * int(census[:, SIZE].sum()) > spec.corpus.size and not spec.is_cheap(sizes):
        whole = spec.routing()
        is_large = whole.totals(spec.corpus.census[:, SIZE]) > sizes.shard
        awaited = (whole.totals(census[:, RECORDS]) == 0) & is_large[whole.parents]
        present[whole.classes[whole.leaf_starts[awaited]]] = True
    return spec.routing(present)
