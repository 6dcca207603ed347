"""The methods of `prune` that try trees on held-out documents, within a budget that counts work and not seconds."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from streamhier.core.options.training import USUAL_BUDGET, PruningOptions
from streamhier.core.results import TreeTrial
from streamhier.corpus.records import RECORDS, SIZE
from streamhier.model.session import WriteSession
from streamhier.training.pruning import rules
from streamhier.training.pruning.rules import Cut, Reasons
from streamhier.training.selection.trials import Trial, choose, discard, fold_routing, measure
from streamhier.training.selection.tuning import C_STEP, flattened_to

_LEAST_WORK = 6e9  # about a minute of one core
_SEARCH_WORK = 30  # for each integer of the held-out records
_TRIAL_WORK = 2e6  # for planning, and for its files
_CENTROID_WEIGHTS = (6.0, 18.0)


@dataclass
class TreeSearch:
    session: WriteSession
    options: PruningOptions
    beam: int
    trials: list[TreeTrial] = field(default_factory=list)  # for the report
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
            for trial in self._measured([] if cut.capped else [(proposed, cut)]):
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
        trees = [
            (
                replace(
                    start,
                    name=name,
                    spec=spec.unpruned(flat=True) if name == "flat" else spec.pruned(list(cut.reasons)),
                ),
                cut,
            )
            for name, cut in list(named.items())[1:]
        ]
        best = self._best(
            start, trees, start, spare=min(self._left / 3, 4 * self._work(replace(start, tree_models=())))
        )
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
        trials = self._measured(proposed, spare)
        best = choose(incumbent, trials)
        discard([incumbent, *trials], [best, start], self.session)
        return best

    def _measured(self, proposed: list[tuple[Trial, Cut]], spare: float = 0) -> list[Trial]:
        """Those that can be paid for, in turn, while that leaves `spare` of the budget. The report lists all."""
        paid = []
        for trial, cut in proposed:
            self.trials.append({**_record(trial, cut), "accuracy": None})
            if (work := self._work(trial)) <= self._left - spare:
                self._left -= work
                paid.append((trial, cut, self.trials[-1]))
        trials = measure([trial for trial, _, _ in paid], self.session, self.beam)
        for trial, (_, cut, record) in zip(trials, paid, strict=True):
            record.update(_record(trial, cut))
        return trials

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


def _record(trial: Trial, cut: Cut) -> TreeTrial:
    return {
        "method": trial.name,
        "C": trial.spec.settings.C,
        "reranking": trial.centroid_weight,
        "nodes_pruned": len(cut.reasons),
        "accuracy": trial.accuracy,
    }
