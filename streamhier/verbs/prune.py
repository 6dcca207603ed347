"""Pruning: choose a shape for the routing tree, measure it, and learn the nodes whose children have changed."""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamhier.errors import OptionError
from streamhier.learning.cascade import Cascade
from streamhier.options import PruningOptions, SearchOptions
from streamhier.prediction.output import drafted
from streamhier.pruning import rules
from streamhier.pruning.rules import Cut
from streamhier.taxonomy.tree import Taxonomy
from streamhier.verbs.contest import Contest, Entry, pruned, unpruned
from streamhier.verbs.held_out import Bench, HeldOut, Trial
from streamhier.verbs.regrouping import regrouped
from streamhier.verbs.snapshot import Snapshot, Syllabus
from streamhier.wording import counted
from streamhier_store.versions import fingerprint

log = logging.getLogger("streamhier")
_WANTED = 8000  # held-out documents, for a choice between trees
_NEED_WEIGHTS = ("bound", "margin")
NEED_TRIALS = ("validation", "auto")


class Pruning:
    """`stored` is the cascade of the model being pruned; without one, this is part of a training."""

    def __init__(
        self,
        syllabus: Syllabus,
        stored: Cascade | None,
        options: PruningOptions,
        bench: Bench,
        beam: int = SearchOptions.beam,
        seed: int | None = None,
    ) -> None:
        check_method(options, syllabus.settings.learner)
        self.syllabus, self.stored, self.options, self.bench, self.beam = syllabus, stored, options, bench, beam
        self.seed = syllabus.settings.seed if seed is None else seed
        self.held_out = HeldOut(syllabus, bench, _WANTED) if options.name in NEED_TRIALS else HeldOut(syllabus, bench)
        self.contest = Contest(self.held_out, bench, options, beam)

    def choose(self) -> tuple[Trial, dict[str, Any]]:
        """The chosen tree, measured, and the report."""
        name, before = self.options.name, None
        if self.stored is not None or name in _NEED_WEIGHTS + NEED_TRIALS:
            before = self.held_out.trial(self.syllabus, self._reusable(), self.beam, claims=False)
        if before is not None and name in NEED_TRIALS:
            entry = self._contested(before)
        else:
            weights = self.stored or (self._any_cascade(before) if before else None)
            syllabus, cut = decide(self.syllabus, weights, self.options, self.seed, self.bench)
            trial = self._trial(regrouped(syllabus, self.bench), before)
            entry = Entry(self.options.method, cut, trial)
        if entry.cut.capped:
            log.warning(
                "spared %s, to keep every parent within --max-width %d",
                counted(entry.cut.capped, "node"),
                self.options.max_width,
            )
        return entry.trial, self._report(before, entry)

    def alters(self, trial: Trial) -> bool:
        """A version that changed nothing would still use up the one rollback."""
        old, new = self.syllabus.shape, trial.syllabus.shape
        same_nodes = np.array_equal(old.pruned, new.pruned) and np.array_equal(old.groups, new.groups)
        return not (same_nodes and old.flat == new.flat and self.syllabus.settings == trial.syllabus.settings)

    def complete(self, trial: Trial, report: dict[str, Any]) -> Snapshot:
        """Calibrate on the chosen tree, and learn all the documents."""
        trial = self.held_out.trial(trial.syllabus, trial.cascades)
        stored = self.stored if trial.syllabus.settings == self.syllabus.settings else None
        snapshot, plan = self.held_out.complete(trial, stored)
        report["nodes_retrained"] = plan.fitted if stored is not None else len(snapshot.cascade.routing.inner)
        return snapshot

    def _trial(self, syllabus: Syllabus, before: Trial | None) -> Trial:
        base = before.cascades if before and before.syllabus.settings == syllabus.settings else []
        return self.held_out.trial(syllabus, base, self.beam, claims=False)

    def _reusable(self) -> list[Cascade]:
        """A stored node that has none of a fold's documents is as good as one trained without them."""
        return [] if self.stored is None else [self.stored] * len(self.held_out.folds)

    def _contested(self, before: Trial) -> Entry:
        if not len(before.results.right):
            log.warning("There are too few documents to hold any out, so the tree stays as it is")
            return Entry("none", Cut({}), before)
        if self.options.name == "validation":
            return self.contest.by_validation(before)
        given, taxonomy = regrouped(_as_given(self.syllabus), self.bench), self.syllabus.taxonomy
        start, routing = self._trial(given, before), given.routing()
        names = _NEED_WEIGHTS if given.settings.learner != "bayes" else ()
        cuts = {name: _by_weights(name, start.cascades[0], taxonomy, self.options) for name in names}
        cuts["levels:1"] = rules.within_width(routing, rules.by_levels(routing, taxonomy, [1]), self.options.max_width)
        return self.contest.automatically(start, cuts)

    def _any_cascade(self, before: Trial) -> Cascade:
        return before.cascades[0] if before.cascades else self.held_out.complete(before)[0].cascade

    def _report(self, before: Trial | None, entry: Entry) -> dict[str, Any]:
        taxonomy, after = self.syllabus.taxonomy, entry.trial
        routings = [syllabus.routing() for syllabus in (self.syllabus, after.syllabus)]
        inner = [routing.nodes[routing.prunable] for routing in routings]
        report = {
            "action": "prune",
            "method": self.options.method,
            "chosen": entry.method,
            "C": after.syllabus.settings.C,
            "reranking": after.syllabus.settings.reranking,
            "pruned": [{"path": taxonomy.path(node), "reason": reason} for node, reason in entry.cut.reasons.items()],
            "nodes_pruned": len(entry.cut.reasons),
            "nodes_restored": len(np.setdiff1d(inner[1], inner[0])),
            "nodes_retrained": 0,
            "nodes_capped": entry.cut.capped,
            "classifiers_before": len(routings[0].inner),
            "classifiers_after": len(routings[1].inner),
            "held_out_documents": len(after.results.right),
            "accuracy_before": before.results.accuracy if before else None,
            "accuracy_after": after.results.accuracy,
            "beam": self.beam,
            "trials": self.contest.trials,
        }
        for side, trial in (("before", before), ("after", after)):
            if trial and trial.cascades and self.syllabus.settings.learner != "bayes":  # D' of Babbar et al. 2013
                report[f"squared_norms_{side}"] = float(
                    np.square(trial.cascades[0].statistics["norm"], dtype=float).sum()
                )
        return report


def prune_stored(
    before: Snapshot, options: PruningOptions, bench: Bench, beam: int, seed: int | None, *, dry_run: bool
) -> tuple[Syllabus, dict[str, Any]]:
    """The chosen tree, and the report. Unless it is a dry run, a tree that differs is committed."""
    if not dry_run:
        bench.writer.begin(fingerprint("prune", before.history[-1]))
    pruning = Pruning(before.syllabus, before.cascade, options, bench, beam, seed)
    trial, report = pruning.choose()
    version, changed = before.number, not dry_run and pruning.alters(trial)
    if changed:
        after = replace(pruning.complete(trial, report), history=before.history)
        version = after.commit(bench.writer, as_event(report))
    return trial.syllabus, report | {"version": version, "changed": changed}


def decide(
    syllabus: Syllabus, weights: Cascade | None, options: PruningOptions, seed: int, bench: Bench
) -> tuple[Syllabus, Cut]:
    """By a method that needs no trials. `bound` and `margin` need the `weights` of the syllabus's tree."""
    name, given, taxonomy = options.name, _as_given(syllabus), syllabus.taxonomy
    if weights is not None and name in _NEED_WEIGHTS:
        cut = _by_weights(name, weights, taxonomy, options)
        return pruned(syllabus, cut.reasons), cut
    routing = given.routing()
    if name in ("none", "flat"):
        return unpruned(given, flat=name == "flat"), rules.flattening(routing) if name == "flat" else Cut({})
    if name == "levels":
        cut = rules.within_width(routing, rules.by_levels(routing, taxonomy, options.levels), math.inf)
    elif name == "random":
        cut = rules.within_width(routing, rules.at_random(routing, taxonomy, seed), options.max_width)
    else:
        from streamhier.verbs.meta import choose_by_meta

        cut = choose_by_meta(given, options, bench)
    return pruned(given, cut.reasons), cut


def _by_weights(name: str, cascade: Cascade, taxonomy: Taxonomy, options: PruningOptions) -> Cut:
    scale = options.gap_scale
    reasons = rules.by_bound(cascade, taxonomy, scale) if name == "bound" else rules.by_margin(cascade, scale)
    return rules.within_width(cascade.routing, reasons, options.max_width)


def _as_given(syllabus: Syllabus) -> Syllabus:
    return replace(unpruned(syllabus), settings=replace(syllabus.settings, reranking=0.0))


def check_method(options: PruningOptions, learner: str) -> None:
    if learner == "bayes" and options.name in _NEED_WEIGHTS:
        raise OptionError(
            f"--method {options.name} ranks nodes by fitted weights, which bayes lacks; try meta or validation"
        )


def as_event(report: dict[str, Any]) -> dict[str, Any]:
    """For the model's history, which stays small."""
    return {name: value for name, value in report.items() if name != "pruned"} | {"trials": report["trials"][:100]}


def write_tree(path: Path, syllabus: Syllabus) -> None:
    """A path a line, without the pruned nodes. Where names are not ids, a promoted node carries its old parents'."""
    taxonomy, routing = syllabus.taxonomy, unpruned(syllabus).routing()
    gone = routing.nodes[routing.prunable] if syllabus.shape.flat else syllabus.shape.pruned
    gone_set = set(taxonomy.nodes.tolist() if syllabus.shape.flat else gone.tolist())
    with drafted(path) as draft, open(draft, "w", encoding="utf-8") as file:
        for class_ in dict.fromkeys(routing.classes.tolist()):
            steps, carried = [], ""
            for node in taxonomy.lineage(class_):
                name = " ".join(taxonomy.names.get(node).split())
                if node in gone_set and node != class_:
                    carried += "" if taxonomy.has_ids else f"{name} / "
                else:
                    steps.append(carried + name)
                    carried = ""
            file.write(" > ".join(steps) + "\n")
