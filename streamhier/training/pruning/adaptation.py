"""Adapting the routing tree: choosing its shape by one of the methods, and measuring it."""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np

from streamhier.classifier.learning.staleness import Change
from streamhier.classifier.tree_model import TreeModel
from streamhier.core.errors import OptionError
from streamhier.core.options.labelling import SearchOptions
from streamhier.core.options.naming import option
from streamhier.core.options.training import PruningOptions
from streamhier.core.results.training import Pruning
from streamhier.core.wording import counted
from streamhier.corpus.records import RecordFilter
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.tree import Taxonomy
from streamhier.training.pruning import rules
from streamhier.training.pruning.regrouping import regroup
from streamhier.training.pruning.rules import Cut
from streamhier.training.pruning.tree_search import TreeSearch
from streamhier.training.selection.folds import usual_folds
from streamhier.training.selection.trials import Trial, measure
from streamhier.training.weak.uses import with_own_labels

log = logging.getLogger("streamhier")
_WANTED = 8000  # held-out documents, for a choice between trees
_NEED_WEIGHTS = ("bound", "margin")
NEED_TRIALS = ("validation", "auto")


class Adaptation:
    """`stored` holds the weights of the model being pruned; without one, this is part of a training."""

    def __init__(
        self,
        spec: TrainingSpec,
        stored: TreeModel | None,
        options: PruningOptions,
        session: WriteSession,
        beam: int = SearchOptions.beam,
        seed: int | None = None,
    ) -> None:
        check_method(options, spec.settings.learner)
        self.spec, self.stored, self.options, self.session, self.beam = spec, stored, options, session, beam
        self.seed = spec.settings.seed if seed is None else seed
        if options.name in NEED_TRIALS:
            self.folds = usual_folds(spec, session.workers, _WANTED)
        else:
            self.folds = usual_folds(spec, session.workers)
        self.folds = with_own_labels(spec, self.folds, session)
        self.search = TreeSearch(session, options, beam)

    def choose(self) -> tuple[Trial, Pruning]:
        """The chosen tree, measured, and the report."""
        name, before = self.options.name, None
        if self.stored is not None or name in _NEED_WEIGHTS + NEED_TRIALS:
            # A stored node that has none of a fold's documents is as good as one trained without them.
            reusable = [] if self.stored is None else [self.stored] * len(self.folds)
            (before,) = measure([Trial(self.spec, self.folds, "none", reusable)], self.session, self.beam)
        if before is not None and name in NEED_TRIALS:
            trial, cut = self._searched(before)
        else:
            weights = self.stored or (self._any_tree_model(before) if before else None)
            spec, cut = decide(self.spec, weights, self.options, self.seed, self.session)
            trial = self._trial(spec, before, self.options.method)
        if cut.capped:
            log.warning(
                "spared %s, to keep every parent within %s",
                counted(cut.capped, "node"),
                option.max_width(self.options.max_width),
            )
        trial = replace(trial, spec=_as_chosen_by(self.options, trial))
        return trial, self._report(before, trial, cut)

    def alters(self, trial: Trial) -> bool:
        """A version that changed nothing would still use up the one rollback."""
        old, new = self.spec.shape, trial.spec.shape
        same_nodes = np.array_equal(old.pruned, new.pruned) and np.array_equal(old.groups, new.groups)
        same = same_nodes and old.flat == new.flat and self.spec.settings == trial.spec.settings
        return not same or (old.fixed and not new.fixed)

    def _trial(self, spec: TrainingSpec, before: Trial | None, name: str) -> Trial:
        base = before.tree_models if before and before.spec.settings == spec.settings else []
        return measure([Trial(regroup(spec, self.session), self.folds, name, base)], self.session, self.beam)[0]

    def _searched(self, before: Trial) -> tuple[Trial, Cut]:
        if before.accuracy is None:
            log.warning("There are too few documents to hold any out, so the tree stays as it is")
            return before, Cut({})
        if self.options.name == "validation":
            return self.search.by_validation(before)
        start, taxonomy = self._trial(_as_given(self.spec), before, "none"), self.spec.taxonomy
        given, routing = start.spec, start.spec.routing()
        names = _NEED_WEIGHTS if given.settings.learner != "bayes" else ()
        cuts = {name: _by_weights(name, start.tree_models[0], taxonomy, self.options) for name in names}
        cuts["levels:1"] = rules.within_width(routing, rules.by_levels(routing, taxonomy, [1]), self.options.max_width)
        return self.search.automatically(start, cuts)

    def _any_tree_model(self, before: Trial) -> TreeModel:
        """That of a fold; or, with too few documents to hold any out, one of them all."""
        if before.tree_models:
            return before.tree_models[0]
        everything = Change(self.spec.corpus.census, RecordFilter())
        return self.session.trainer(self.spec).train(self.spec.routing(), everything)[0]

    def _report(self, before: Trial | None, after: Trial, cut: Cut) -> Pruning:
        taxonomy = self.spec.taxonomy
        routings = [spec.routing() for spec in (self.spec, after.spec)]
        inner = [routing.nodes[routing.prunable] for routing in routings]
        report: Pruning = {
            "action": "prune",
            "method": self.options.method,
            "chosen": after.name,
            "C": after.spec.settings.C,
            "reranking": after.centroid_weight,
            "pruned": [{"path": taxonomy.path(node), "reason": reason} for node, reason in cut.reasons.items()],
            "nodes_pruned": len(cut.reasons),
            "nodes_restored": len(np.setdiff1d(inner[1], inner[0])),
            "nodes_retrained": 0,
            "nodes_capped": cut.capped,
            "classifiers_before": len(routings[0].inner),
            "classifiers_after": len(routings[1].inner),
            "held_out_documents": len(after.reciprocal_ranks),
            "accuracy_before": before.accuracy if before else None,
            "accuracy_after": after.accuracy,
            "beam": self.beam,
            "trials": self.search.trials,
        }
        if before and before.tree_models and self.spec.settings.learner != "bayes":
            report["squared_norms_before"] = _squared_norms(before)
        if after.tree_models and self.spec.settings.learner != "bayes":
            report["squared_norms_after"] = _squared_norms(after)
        return report


def _squared_norms(trial: Trial) -> float:
    """D' of Babbar et al. 2013."""
    return float(np.square(trial.tree_models[0].statistics["norm"], dtype=float).sum())


def decide(
    spec: TrainingSpec, weights: TreeModel | None, options: PruningOptions, seed: int, session: WriteSession
) -> tuple[TrainingSpec, Cut]:
    """By a method that needs no trials. `bound` and `margin` need the `weights` of the spec's tree."""
    name, given, taxonomy = options.name, _as_given(spec), spec.taxonomy
    if weights is not None and name in _NEED_WEIGHTS:
        cut = _by_weights(name, weights, taxonomy, options)
        return spec.pruned(list(cut.reasons)), cut
    routing = given.routing()
    if name in ("none", "flat"):
        return given.unpruned(flat=name == "flat"), rules.flattening(routing) if name == "flat" else Cut({})
    if name == "levels":
        cut = rules.within_width(routing, rules.by_levels(routing, taxonomy, options.levels), math.inf)
    elif name == "random":
        cut = rules.within_width(routing, rules.at_random(routing, taxonomy, seed), options.max_width)
    else:
        from streamhier.training.pruning.meta_method import choose_by_meta

        cut = choose_by_meta(given, options, session)
    return given.pruned(list(cut.reasons)), cut


def _as_chosen_by(options: PruningOptions, trial: Trial) -> TrainingSpec:
    spec, is_open = trial.spec, options.name == "auto"
    tuning = spec.tuning and spec.tuning | {
        "tree": "given" if trial.name == "none" else trial.name,
        "chosen": [choice for choice in spec.tuning["chosen"] if choice != "tree"] + (["tree"] if is_open else []),
    }
    return replace(spec, shape=replace(spec.shape, fixed=not is_open), tuning=tuning)


def _by_weights(name: str, tree_model: TreeModel, taxonomy: Taxonomy, options: PruningOptions) -> Cut:
    scale = options.gap_scale
    reasons = rules.by_bound(tree_model, taxonomy, scale) if name == "bound" else rules.by_margin(tree_model, scale)
    return rules.within_width(tree_model.routing, reasons, options.max_width)


def _as_given(spec: TrainingSpec) -> TrainingSpec:
    """A fitted second stage stays. Without one, re-ranking is a part of what `auto` chose, and goes with the rest."""
    return spec.unpruned() if spec.settings.second_stage else spec.unpruned().with_settings(centroid_length=0.0)


def check_method(options: PruningOptions, learner: str) -> None:
    if learner == "bayes" and options.name in _NEED_WEIGHTS:
        raise OptionError(
            f"the method {options.name} ranks nodes by fitted weights, which bayes lacks; try meta or validation"
        )


def as_event(report: Pruning) -> dict[str, Any]:
    """For the model's history, which stays small."""
    return {name: value for name, value in report.items() if name != "pruned"} | {"trials": report["trials"][:100]}
