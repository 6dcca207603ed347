"""Choosing a routing tree on held-out documents, within a budget that counts work and not seconds."""

import logging
import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from streamhier.corpus.records import RECORDS
from streamhier.learning.tasks import work_of
from streamhier.options import USUAL_BUDGET, PruningOptions
from streamhier.pruning import rules
from streamhier.pruning.rules import Cut, Reasons
from streamhier.verbs.held_out import Bench, HeldOut, Trial, fold_routing
from streamhier.verbs.snapshot import Syllabus

log = logging.getLogger("streamhier")
_LEAST_WORK = 6e9  # about a minute of one core
_EXAM_WORK = 30  # for each word examined
_TRIAL_WORK = 2e6
_WIDTHS = (32, 128, 512, 2000)
_C_STEP = 3.0
_RERANKINGS = (6.0, 18.0)
# Standard errors by which a tree must win: among eight, one would do so by luck too often. A setting needs one.
_CLEAR_TREE = 2.0


class Entry(NamedTuple):
    method: str
    cut: Cut
    trial: Trial


def pruned(syllabus: Syllabus, reasons: Reasons) -> Syllabus:
    return replace(syllabus, shape=syllabus.shape.pruning(list(reasons)))


def unpruned(syllabus: Syllabus, *, flat: bool = False) -> Syllabus:
    return replace(syllabus, shape=replace(syllabus.shape, pruned=syllabus.shape.pruned[:0], flat=flat))


@dataclass
class Contest:
    held_out: HeldOut
    bench: Bench
    options: PruningOptions
    beam: int
    trials: list[dict[str, Any]] = field(default_factory=list)  # for the report
    _left: float = math.inf

    def start(self, trial: Trial) -> None:
        """The budget is in trainings of this trial's tree."""
        training = self._cost(trial.syllabus, None) / len(self.held_out.folds)
        budget = self.options.budget
        self._left = max(USUAL_BUDGET * training, _LEAST_WORK) if budget is None else budget * training

    def enter(self, method: str, syllabus: Syllabus, cut: Cut, base: Trial | None, spare: float = 0) -> Entry | None:
        """Train and measure, if that leaves `spare` of the budget."""
        record = self._record(method, syllabus, cut)
        if (cost := self._cost(syllabus, base)) > self._left - spare:
            return None
        self._left -= cost
        trial = self.held_out.trial(syllabus, base.cascades if base else (), self.beam, claims=False)
        record["accuracy"] = trial.results.accuracy
        return Entry(method, cut, trial)

    def by_validation(self, start: Trial) -> Entry:
        """Babbar et al. 2016, algorithm 1, largest nodes first: keep each pruning that raises held-out accuracy."""
        self.start(start)
        best, routing = Entry("validation", Cut({}), start), start.syllabus.routing()
        records, candidates = routing.totals(start.syllabus.corpus.census[:, RECORDS]), np.flatnonzero(routing.prunable)
        accepted: Reasons = {}
        for node in candidates[np.argsort(-records[candidates].astype(np.int64), kind="stable")].tolist():
            if self._left < _TRIAL_WORK + self._exam_work():
                break
            cut = rules.within_width(routing, accepted | {node: ""}, self.options.max_width)
            if cut.capped:
                best = best._replace(cut=Cut(best.cut.reasons, best.cut.capped + 1))
                continue
            entry = self.enter("validation", pruned(start.syllabus, cut.reasons), cut, best.trial)
            if entry and (gain := _gain(entry, best)[0]) > 0:
                accepted[node] = f"held-out accuracy rose by {100 * gain:.2f} points"
                reasons = rules.within_width(routing, accepted, math.inf).reasons
                best, entry = entry._replace(cut=Cut(reasons, best.cut.capped)), best
            self._clear(entry, best, start)
        return best

    def automatically(self, start: Trial, cuts: dict[str, Cut]) -> Entry:
        """`start` is of the given tree, which stays unless another is clearly better. `cuts` are the papers'."""
        self.start(start)
        syllabus, given = start.syllabus, Entry("none", Cut({}), start)
        self._record("none", syllabus, given.cut)["accuracy"] = start.results.accuracy
        routing = syllabus.routing()
        records = routing.totals(syllabus.corpus.census[:, RECORDS])
        everything = rules.flattening(routing)
        widths = {
            f"width:{width}": rules.within_width(routing, rules.to_width(routing, records, width), math.inf)
            for width in _WIDTHS
        }
        best, seen = given, {frozenset[int]()}
        spare = min(self._left / 3, 4 * self._cost(syllabus, None))  # for re-ranking and C
        for method, cut in [*list(widths.items())[:3], ("flat", everything), *list(widths.items())[3:], *cuts.items()]:
            if frozenset(cut.reasons) not in seen:
                seen.add(frozenset(cut.reasons))
                flat = len(cut.reasons) == len(everything.reasons)
                entry = self.enter(
                    "flat" if flat else method,
                    unpruned(syllabus, flat=True) if flat else pruned(syllabus, cut.reasons),
                    cut,
                    start,
                    spare,
                )
                if entry and _is_clear(entry, given, _CLEAR_TREE) and _gain(entry, best)[0] > 0:
                    best, entry = entry, best
                self._clear(entry, best, start)
        return self._tuned(best, start)

    def _tuned(self, best: Entry, start: Trial) -> Entry:
        """Try re-ranking by centroids; then a larger and a smaller C, unless the user has chosen one."""
        syllabus = best.trial.syllabus
        if syllabus.settings.learner == "bayes":
            return best
        plain = best
        for reranking in _RERANKINGS:
            entry = self._enter_with(plain, reranking=reranking)
            promising = entry and _gain(entry, best)[0] > 0
            if entry and promising and _is_clear(entry, plain):
                best, entry = entry, best
            self._clear(entry, best, start)
            if not promising:
                break
        for factor in (_C_STEP, 1 / _C_STEP) if syllabus.options.C is None else ():
            entry = self._enter_with(best, C=float(f"{syllabus.settings.C * factor:.2g}"))
            if entry and _is_clear(entry, best):
                return entry
            self._clear(entry, best, start)
        return best

    def _record(self, method: str, syllabus: Syllabus, cut: Cut) -> dict[str, Any]:
        settings = {"C": syllabus.settings.C, "reranking": syllabus.settings.reranking}
        self.trials.append({"method": method, **settings, "nodes_pruned": len(cut.reasons), "accuracy": None})
        return self.trials[-1]

    def _enter_with(self, entry: Entry, **changes: Any) -> Entry | None:
        syllabus = entry.trial.syllabus
        return self.enter(
            entry.method, replace(syllabus, settings=replace(syllabus.settings, **changes)), entry.cut, None
        )

    def _cost(self, syllabus: Syllabus, base: Trial | None) -> float:
        change, folds = self.held_out.folds[0].change, len(self.held_out.folds)
        plan = self.bench.trainer(syllabus).plan(
            fold_routing(syllabus, change.census), change, base.cascades[0] if base else None
        )
        return folds * (sum(map(work_of, plan.jobs)) + _TRIAL_WORK) + self._exam_work()

    def _exam_work(self) -> float:
        return _EXAM_WORK * sum(fold.words for fold in self.held_out.folds)

    def _clear(self, loser: Entry | None, best: Entry, start: Trial) -> None:
        """Free the disk of weights that no trial still in the running shares."""
        if loser is not None:
            used = {segment.name for trial in (best.trial, start) for one in trial.cascades for segment in one.segments}
            self.bench.writer.discard(s for one in loser.trial.cascades for s in one.segments if s.name not in used)


def _gain(entry: Entry, other: Entry) -> tuple[float, float]:
    """The difference in accuracy on the same documents, and its standard error."""
    differences = entry.trial.results.right.astype(float) - other.trial.results.right
    return float(differences.mean()), float(differences.std() / math.sqrt(len(differences)))


def _is_clear(entry: Entry, other: Entry, errors: float = 1.0) -> bool:
    gain, error = _gain(entry, other)
    return gain > errors * error
