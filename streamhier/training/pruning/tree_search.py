"""Trying trees on held-out documents.

`train` and `prune --method auto` make the same `search`. The first follows `flattened_to` on a sample, and the second
tries those trees and the papers' on the whole corpus, within a budget that counts work and not seconds.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from streamhier.classifier.settings import C_STEP
from streamhier.core.options.training import USUAL_BUDGET, PruningOptions
from streamhier.core.results.training import TreeTrial
from streamhier.corpus.records import RECORDS, SIZE
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.training.pruning import rules
from streamhier.training.pruning.rules import Cut, Reasons
from streamhier.training.selection.choice import Series, search
from streamhier.training.selection.trials import Trial, discard, fold_routing, measure

_LEAST_WORK = 6e9  # about a minute of one core
_SEARCH_WORK = 30  # for each integer of the held-out records
_TRIAL_WORK = 2e6  # for planning, and for its files
_CENTROID_WEIGHTS = (6.0, 18.0)  # either side of what fits give
WIDTHS = (32, 128, 512, 2000)  # each four times the last, up to where a node would be grouped again


def flattened_to(spec: TrainingSpec) -> dict[str, rules.Cut]:
    """Ever flatter trees, from the top down, each different from the one before."""
    routing, cuts = spec.routing(), {0: ("given", rules.Cut({}))}
    records = routing.totals(spec.corpus.census[:, RECORDS])
    if routing.prunable.any():
        for width in WIDTHS:
            cut = rules.within_width(routing, rules.to_width(routing, records, width), math.inf)
            cuts.setdefault(len(cut.reasons), (f"width:{width}", cut))
    return dict(list(cuts.values())[1:])


@dataclass
class TreeSearch:
    session: WriteSession
    options: PruningOptions
    beam: int
    trials: list[TreeTrial] = field(default_factory=list)  # for the report
    _records: dict[Trial, TreeTrial] = field(default_factory=dict)  # of those that have yet to be measured
    _left: float = math.inf

    def by_validation(self, start: Trial) -> tuple[Trial, Cut]:
        """Babbar et al. 2016, algorithm 1, largest nodes first: keep each pruning that raises held-out accuracy."""
        self._set_budget(start)
        best, routing, capped = replace(start, name="validation"), start.spec.routing(), 0
        records, candidates = routing.totals(start.spec.corpus.census[:, RECORDS]), np.flatnonzero(routing.prunable)
        accepted: Reasons = {}
        for node in candidates[np.argsort(-records[candidates].astype(np.int64), kind="stable")].tolist():
            if self._left < self._fixed_work(start):
                break
            cut = rules.within_width(routing, accepted | {node: ""}, self.options.max_width)
            capped += bool(cut.capped)
            proposed = replace(best, spec=start.spec.pruned(list(cut.reasons)))
            for trial in self._measure([] if cut.capped else self._paid_for([(proposed, cut)])):
                if (gain := (trial.accuracy or 0) - (best.accuracy or 0)) > 0:
                    accepted[node], best, trial = f"held-out accuracy rose by {100 * gain:.2f} points", trial, best
                discard([trial], [best, start], self.session)
        return best, Cut(rules.within_width(routing, accepted, math.inf).reasons, capped)

    def automatically(self, start: Trial, cuts: dict[str, Cut]) -> tuple[Trial, Cut]:
        """`start` is of the given tree, which stays unless another is clearly better. `cuts` are the papers'."""
        self._set_budget(start)
        spec, start, flat = start.spec, replace(start, name="none"), rules.flattening(start.spec.routing())
        self.trials.append(_record(start, Cut({})))
        distinct: dict[frozenset[int], tuple[str, Cut]] = {frozenset(): ("none", Cut({}))}
        for name, cut in (flattened_to(spec) | {"flat": flat} | cuts).items():
            distinct.setdefault(
                frozenset(cut.reasons), ("flat" if len(cut.reasons) == len(flat.reasons) else name, cut)
            )
        named = dict(distinct.values())
        trees = [(replace(start, name=name, spec=_cut_by(spec, name, cut)), cut) for name, cut in named.items()][1:]
        for_settings = min(self._left / 3, 4 * self._work(replace(start, tree_models=())))
        best = self._best(start, trees, start, spare=for_settings)
        settings, cut = spec.settings, named[best.name]
        # A fitted second stage finds the weight of the centroids itself.
        weights = ([] if settings.centroid_length else [1.0]) if settings.second_stage else _CENTROID_WEIGHTS
        costs = [float(f"{settings.C * step:.2g}") for step in (C_STEP, 1 / C_STEP)] if spec.options.C is None else []
        if settings.learner != "bayes":
            for name, values in (("centroid_length", weights), ("C", costs)):
                others = [
                    replace(best, spec=best.spec.with_settings(**{name: value}), tree_models=()) for value in values
                ]
                best = self._best(best, [(other, cut) for other in others], start)
        return best, cut

    def _best(self, incumbent: Trial, proposed: list[tuple[Trial, Cut]], start: Trial, spare: float = 0) -> Trial:
        """Each trial that can be paid for is a series of its own, so all are measured at once."""
        series = [Series("best", [trial]) for trial in self._paid_for(proposed, spare)]
        trials, winners = search(incumbent, series, self._measure)
        best = winners.get("best", incumbent)
        discard(trials, [best, start], self.session)
        return best

    def _paid_for(self, proposed: list[tuple[Trial, Cut]], spare: float = 0) -> list[Trial]:
        """In turn, while that leaves `spare` of the budget. The report lists all."""
        paid = []
        for trial, cut in proposed:
            self.trials.append({**_record(trial, cut), "accuracy": None})
            if (work := self._work(trial)) <= self._left - spare:
                self._left -= work
                self._records[trial] = self.trials[-1]
                paid.append(trial)
        return paid

    def _measure(self, trials: list[Trial]) -> list[Trial]:
        measured = measure(trials, self.session, self.beam)
        for trial, outcome in zip(trials, measured, strict=True):
            self._records.pop(trial).update({"accuracy": outcome.accuracy, "reranking": outcome.centroid_weight})
        return measured

    def _set_budget(self, start: Trial) -> None:
        """It is given in trainings of this trial's tree."""
        training, budget = self._work(replace(start, tree_models=())) / len(start.folds), self.options.budget
        self._left = max(USUAL_BUDGET * training, _LEAST_WORK) if budget is None else budget * training

    def _work(self, trial: Trial) -> float:
        change, base = trial.folds[0].change, next(iter(trial.tree_models), None)
        routing = fold_routing(trial.spec, change.census, self.session.workers.sizes)
        plan = self.session.trainer(trial.spec).plan(routing, change, base)
        return len(trial.folds) * plan.work + self._fixed_work(trial)

    def _fixed_work(self, trial: Trial) -> float:
        census = trial.spec.corpus.census
        each = int(census[:, SIZE].sum()) / int(census[:, RECORDS].sum())
        return len(trial.folds) * _TRIAL_WORK + _SEARCH_WORK * each * len(trial.reciprocal_ranks)


def _cut_by(spec: TrainingSpec, name: str, cut: Cut) -> TrainingSpec:
    return spec.unpruned(flat=True) if name == "flat" else spec.pruned(list(cut.reasons))


def _record(trial: Trial, cut: Cut) -> TreeTrial:
    return {
        "method": trial.name,
        "C": trial.spec.settings.C,
        "reranking": trial.centroid_weight,
        "nodes_pruned": len(cut.reasons),
        "accuracy": trial.accuracy,
    }
