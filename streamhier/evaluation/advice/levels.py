"""Levels that only add errors.

Babbar et al. (2013) set a tree's top-down errors against its complexity, the pairs of siblings to be told apart: taking
a level out leaves fewer decisions, each among more. Which way that goes is measured here, by a trial on a sample.
"""

from dataclasses import replace

from streamhier.core.options.training import PruningOptions
from streamhier.core.results.advice import LevelAdvice
from streamhier.evaluation.inspection.diagnostics import complexity
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.training.pruning import rules
from streamhier.training.selection.choice import choose
from streamhier.training.selection.folds import LEAST_TO_CHOOSE, pilot_folds, training_work
from streamhier.training.selection.trials import Trial, judge_trials, learn_trials

_LEVELS = 4  # that are tried, from the top, where a mistake costs most
_LEAST_GAIN = 0.01  # in accuracy. A sample flatters the flatter tree, and the change is a large one.
_SHARE = 0.3  # of a training's work, for all the trials


def levels(spec: TrainingSpec, session: WriteSession) -> list[LevelAdvice]:
    spec = spec.unpruned().with_settings(centroid_length=0.0, second_stage=False)
    routing, cuts = spec.routing(), {}
    for level in range(1, _LEVELS + 1):
        cut = rules.within_width(routing, rules.by_levels(routing, spec.taxonomy, [level]), PruningOptions.max_width)
        if cut.reasons and not cut.capped:
            cuts[level] = spec.pruned(list(cut.reasons))
    if not cuts or spec.corpus.documents < LEAST_TO_CHOOSE:
        return []
    work = _SHARE * training_work(spec, spec.corpus.census) / (1 + len(cuts))
    start = Trial(spec, pilot_folds(spec, work, session.workers))
    trials = [start, *(replace(start, spec=one) for one in cuts.values())]
    given, *others = judge_trials(
        learn_trials(trials, session, "Trying levels", resumable=False), session.workers, beam=1
    )
    found: list[LevelAdvice] = []
    for level, trial in zip(cuts, others, strict=True):
        if given.accuracy is not None and trial.accuracy is not None and choose(given, [trial], _LEAST_GAIN) is trial:
            pairs = [complexity(one.spec.routing())[0] for one in (given, trial)]
            evidence = (
                f"In a trial, choosing from the top down got {given.accuracy:.1%} right with it, and "
                f"{trial.accuracy:.1%} without, though the pairs of siblings to tell apart go from "
                f"{pairs[0] // 2:,} to {pairs[1] // 2:,}"
            )
            found.append(
                {
                    "level": level,
                    "accuracy_with": given.accuracy,
                    "accuracy_without": trial.accuracy,
                    "evidence": evidence,
                }
            )
    return sorted(found, key=lambda one: -one["accuracy_without"])
