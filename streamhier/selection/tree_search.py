"""Choosing a routing tree on held-out documents, within a budget that counts work and not seconds."""

import logging
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streamhier.corpus.records import RECORDS
from streamhier.options import USUAL_BUDGET, PruningOptions
from streamhier.pruning import rules
from streamhier.pruning.rules import Cut, Reasons
from streamhier.selection.validation import CrossValidation, Trial, fold_routing
from streamhier.state.session import WriteSession
from streamhier.state.spec import TrainingSpec

log = logging.getLogger("streamhier")
_LEAST_WORK = 6e9  # about a minute of one core
_EVALUATION_WORK = 30  # for each integer of the held-out records
_TRIAL_WORK = 2e6
_WIDTHS = (32, 128, 512, 2000)
_C_STEP = 3.0
_RERANKINGS = (6.0, 18.0)
# Standard errors by which a tree must win: among eight, one would do so by luck too often. A setting needs one.
_CLEAR_TREE = 2.0


class Attempt(NamedTuple):
    method: str
    cut: Cut
    trial: Trial


@dataclass
class TreeSearch:
    validation: CrossValidation
    session: WriteSession
    options: PruningOptions
    beam: int
    trials: list[dict[str, Any]] = field(default_factory=list)  # for the report
    _left: float = math.inf

    def start(self, trial: Trial) -> None:
        """The budget is in trainings of this trial's tree."""
        training = self._cost(trial.spec, None) / len(self.validation.folds)
        budget = self.options.budget
        self._left = max(USUAL_BUDGET * training, _LEAST_WORK) if budget is None else budget * training

    def attempt(
        self, method: str, spec: TrainingSpec, cut: Cut, base: Trial | None, spare: float = 0
    ) -> Attempt | None:
        """Train and measure, if that leaves `spare` of the budget."""
        record = self._record(method, spec, cut)
        if (cost := self._cost(spec, base)) > self._left - spare:
            return None
        self._left -= cost
        trial = self.validation.trial(spec, base.tree_models if base else (), self.beam, samples=False)
        record |= {"accuracy": trial.results.accuracy, "reranking": trial.reranking}
        return Attempt(method, cut, trial)

    def by_validation(self, start: Trial) -> Attempt:
        """Babbar et al. 2016, algorithm 1, largest nodes first: keep each pruning that raises held-out accuracy."""
        self.start(start)
        best, routing = Attempt("validation", Cut({}), start), start.spec.routing()
        records, candidates = routing.totals(start.spec.corpus.census[:, RECORDS]), np.flatnonzero(routing.prunable)
        accepted: Reasons = {}
        for node in candidates[np.argsort(-records[candidates].astype(np.int64), kind="stable")].tolist():
            if self._left < _TRIAL_WORK + self._evaluation_work():
                break
            cut = rules.within_width(routing, accepted | {node: ""}, self.options.max_width)
            if cut.capped:
                best = best._replace(cut=Cut(best.cut.reasons, best.cut.capped + 1))
                continue
            attempt = self.attempt("validation", start.spec.pruned(list(cut.reasons)), cut, best.trial)
            if attempt and (gain := _gain(attempt, best)[0]) > 0:
                accepted[node] = f"held-out accuracy rose by {100 * gain:.2f} points"
                reasons = rules.within_width(routing, accepted, math.inf).reasons
                best, attempt = attempt._replace(cut=Cut(reasons, best.cut.capped)), best
            self._discard(attempt, best, start)
        return best

    def automatically(self, start: Trial, cuts: dict[str, Cut]) -> Attempt:
        """`start` is of the given tree, which stays unless another is clearly better. `cuts` are the papers'."""
        self.start(start)
        spec, given = start.spec, Attempt("none", Cut({}), start)
        self._record("none", spec, given.cut).update(accuracy=start.results.accuracy, reranking=start.reranking)
        routing = spec.routing()
        records = routing.totals(spec.corpus.census[:, RECORDS])
        everything = rules.flattening(routing)
        widths = {
            f"width:{width}": rules.within_width(routing, rules.to_width(routing, records, width), math.inf)
            for width in _WIDTHS
        }
        best, seen = given, {frozenset[int]()}
        spare = min(self._left / 3, 4 * self._cost(spec, None))  # for re-ranking and C
        for method, cut in [*list(widths.items())[:3], ("flat", everything), *list(widths.items())[3:], *cuts.items()]:
            if frozenset(cut.reasons) not in seen:
                seen.add(frozenset(cut.reasons))
                flat = len(cut.reasons) == len(everything.reasons)
                attempt = self.attempt(
                    "flat" if flat else method,
                    spec.unpruned(flat=True) if flat else spec.pruned(list(cut.reasons)),
                    cut,
                    start,
                    spare,
                )
                if attempt and _is_clear(attempt, given, _CLEAR_TREE) and _gain(attempt, best)[0] > 0:
                    best, attempt = attempt, best
                self._discard(attempt, best, start)
        return self._tuned(best, start)

    def _tuned(self, best: Attempt, start: Trial) -> Attempt:
        """Try re-ranking by centroids; then a larger and a smaller C, unless the user has chosen one."""
        spec = best.trial.spec
        if spec.settings.learner == "bayes":
            return best
        plain = best
        # A fitted second stage finds the weight of the centroids itself.
        for reranking in [1.0] * (not spec.settings.reranking) if spec.settings.second_stage else _RERANKINGS:
            attempt = self._attempt_with(plain, reranking=reranking)
            promising = attempt and _gain(attempt, best)[0] > 0
            if attempt and promising and _is_clear(attempt, plain):
                best, attempt = attempt, best
            self._discard(attempt, best, start)
            if not promising:
                break
        for factor in (_C_STEP, 1 / _C_STEP) if spec.options.C is None else ():
            attempt = self._attempt_with(best, C=float(f"{spec.settings.C * factor:.2g}"))
            if attempt and _is_clear(attempt, best):
                return attempt
            self._discard(attempt, best, start)
        return best

    def _record(self, method: str, spec: TrainingSpec, cut: Cut) -> dict[str, Any]:
        settings = {"C": spec.settings.C, "reranking": spec.settings.reranking}
        self.trials.append({"method": method, **settings, "nodes_pruned": len(cut.reasons), "accuracy": None})
        return self.trials[-1]

    def _attempt_with(self, attempt: Attempt, **changes: Any) -> Attempt | None:
        spec = attempt.trial.spec
        return self.attempt(attempt.method, spec.with_settings(**changes), attempt.cut, None)

    def _cost(self, spec: TrainingSpec, base: Trial | None) -> float:
        change, folds = self.validation.folds[0].change, len(self.validation.folds)
        plan = self.session.trainer(spec).plan(
            fold_routing(spec, change.census), change, base.tree_models[0] if base else None
        )
        return folds * (plan.work + _TRIAL_WORK) + self._evaluation_work()

    def _evaluation_work(self) -> float:
        return _EVALUATION_WORK * sum(fold.size for fold in self.validation.folds)

    def _discard(self, loser: Attempt | None, best: Attempt, start: Trial) -> None:
        """Free the disk of weights that neither the best trial nor the first one shares."""
        if loser is not None:
            used = {
                segment.name for trial in (best.trial, start) for one in trial.tree_models for segment in one.segments
            }
            self.session.writer.discard(
                s for one in loser.trial.tree_models for s in one.segments if s.name not in used
            )


def _gain(attempt: Attempt, other: Attempt) -> tuple[float, float]:
    """The difference in accuracy on the same documents, and its standard error."""
    differences = attempt.trial.results.right.astype(float) - other.trial.results.right
    return float(differences.mean()), float(differences.std() / math.sqrt(len(differences)))


def _is_clear(attempt: Attempt, other: Attempt, errors: float = 1.0) -> bool:
    gain, error = _gain(attempt, other)
    return gain > errors * error
