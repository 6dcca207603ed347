"""Choosing C and the tree by pilot trainings, for a part of what the training itself costs."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from streamhier.corpus.records import RECORDS, TITLES
from streamhier.learning.settings import TUNED_C_EXPONENT
from streamhier.options import USUAL_COSTS
from streamhier.pruning import rules
from streamhier.selection.pilot import LEAST_DOCUMENTS, Outcome, Pilot, training_work
from streamhier.selection.validation import LARGE_CORPUS
from streamhier.state.session import WriteSession
from streamhier.state.spec import TrainingSpec

log = logging.getLogger("streamhier")
LEAST_BUDGET = 1.3e8  # about four seconds of one core
BUDGET_SHARE = 0.3  # of the training's own work
_GROWTH = 1.2  # A refit chooses again when the documents are this many times more, or fewer.
_FIRST_C, _C_STEP, _MOST_C_TRIALS = 0.25, 3.0, 5  # the first as a share of the learner's usual C
_LEAST_GAIN = 0.001
_USUAL_C_TRIALS = 3.5
_CENTROID_INTS = 12_000_000  # In a larger corpus, making centroids on the chance that they pay would cost too much.
_NEGATIVE_CUTOFF, _SHORT_DOCUMENT = 2.0, 200
_WIDTHS = (32, 128, 512)
_DENSE_SHARES = (0.02, 0.1, 0.25, 0.5, 0.9)
_CLEAR_GAIN = 2.0  # standard errors by which another tree, or share of the embedding, must be better
_MOST_TREE_WORK = 3.0  # times that of the given tree


def tuned(spec: TrainingSpec, session: WriteSession, *, tree: bool) -> TrainingSpec:
    """With whatever the user left open chosen. `tree`: the tree is open too."""
    corpus, record = spec.corpus, spec.tuning or new_record()
    if not spec.options.tunes or corpus.documents < LEAST_DOCUMENTS:
        few_labels = spec.recipe.dimensions or corpus.census[:, TITLES].sum() > corpus.documents
        return spec.with_settings(reranking=1.0) if spec.options.tunes and few_labels else spec
    budget = max(LEAST_BUDGET, BUDGET_SHARE * sum(training_work(spec.routing(), corpus.census)))
    budget = max(budget - record["work"], budget / 2)
    spec, chosen = spec.with_settings(reranking=0.0), list(record["chosen"])
    if _has_many_small_negatives(spec):
        spec = spec.with_settings(negative_cutoff=_NEGATIVE_CUTOFF)
    pilot, best = Pilot.within(budget / _USUAL_C_TRIALS, spec, session), None
    if spec.options.C is None:
        spec, outcomes = _with_best_cost(spec, pilot)
        chosen += ["C"] * bool(outcomes)
        best = max(outcomes.items(), key=lambda item: item[1].quality, default=None)
    if 0 < spec.vocabulary.dense_share < 1:
        spec, best = _with_best_share(spec, pilot, best)
        chosen += ["dense_share"] * bool(best and "dense_share" not in chosen)
    if tree:
        spec, name = _with_best_tree(spec, pilot, budget - pilot.work, best)
        chosen, record = chosen + ["tree"] * bool(name), record | {"tree": name or "given"}
    if spec.recipe.dimensions or (corpus.documents < LARGE_CORPUS and corpus.size <= _CENTROID_INTS):
        spec = spec.with_settings(reranking=1.0)  # They are dropped again unless the second stage wants them.
    done = {"trials": record["trials"] + pilot.log, "work": record["work"] + pilot.work}
    return replace(spec, tuning=record | done | {"documents": corpus.documents, "chosen": chosen})


def _has_many_small_negatives(spec: TrainingSpec) -> bool:
    """Then they are most of a large model. In a long document they add up, and dropping them costs half a point."""
    terms = spec.corpus.size / int(spec.corpus.census[:, RECORDS].sum())
    large = spec.several_labels and spec.corpus.documents >= LARGE_CORPUS
    return large and spec.settings.learner == "svm" and terms < _SHORT_DOCUMENT


def retuned(spec: TrainingSpec, session: WriteSession) -> TrainingSpec:
    """For a refit. The features cannot change, since the texts are not kept, and the tree is left to `prune`."""
    record = spec.tuning or new_record()
    if record["documents"] / _GROWTH < spec.corpus.documents < record["documents"] * _GROWTH:
        return spec
    kept = {"chosen": [name for name in record["chosen"] if name != "C"], "trials": [], "work": 0}
    return tuned(replace(spec, tuning=spec.tuning and record | kept), session, tree=False)


def new_record() -> dict[str, Any]:
    return {"documents": 0, "chosen": [], "tree": "given", "trials": [], "work": 0}


def with_first_cost(spec: TrainingSpec) -> TrainingSpec:
    """Where the search for C starts, which is also a fair C at which to compare features."""
    if spec.options.C is not None:
        return spec
    return spec.with_settings(C=_FIRST_C * USUAL_COSTS[spec.settings.learner], C_exponent=TUNED_C_EXPONENT)


def _with_best_cost(spec: TrainingSpec, pilot: Pilot) -> tuple[TrainingSpec, dict[float, Outcome]]:
    """Step up or down while that gains; then take the top of a parabola through the best trial and its neighbours.

    That is drawn back towards the first trial by the share of the gain that may be noise, as James and Stein shrink a
    mean. A C that is too small learns a new class of one or two documents less readily.
    """
    start, outcomes = with_first_cost(spec), dict[int, Outcome]()

    def cost(step: float) -> float:
        return float(f"{start.settings.C * _C_STEP**step:.2g}")

    def gains(step: int, over: int) -> bool:
        """A larger C trains more slowly, so a step up must gain clearly."""
        if (outcome := outcomes.get(step) or pilot.measure(start.with_settings(C=cost(step)))) is None:
            return False
        gain, error = outcomes.setdefault(step, outcome).gain_over(outcomes[over])
        return gain > (max(error, 2 * _LEAST_GAIN) if step > over else _LEAST_GAIN)

    first, lower = pilot.measure_both(start.with_settings(C=cost(1)), start.with_settings(C=cost(0)))
    if first is None or lower is None:
        return spec, {}
    best, outcomes[1], outcomes[0] = 1, first, lower
    direction = -1 if gains(0, 1) else 1
    while len(outcomes) < _MOST_C_TRIALS and gains(best + direction, best):
        best += direction
    top = float(best)
    if best - 1 in outcomes and best + 1 in outcomes:
        below, here, above = (outcomes[best + offset].quality for offset in (-1, 0, 1))
        top += np.clip((above - below) / (2 * max(2 * here - above - below, 2 * _LEAST_GAIN)), -0.5, 0.5)
    if best != 1:
        gain, error = outcomes[best].gain_over(first)
        top = 1 + (top - 1) * max(0.0, 1 - (error / gain) ** 2)
    return start.with_settings(C=cost(top)), {cost(step): outcome for step, outcome in outcomes.items()}


def _with_best_share(
    spec: TrainingSpec, pilot: Pilot, given: tuple[float, Outcome] | None
) -> tuple[TrainingSpec, tuple[float, Outcome] | None]:
    """Of the embedding in a document's length. `given` is a trial of the present share, with its C."""
    cost, best = given or (spec.settings.C, pilot.measure(spec))
    start = spec.vocabulary.dense_share
    for shares in ([one for one in _DENSE_SHARES if one > start], [one for one in _DENSE_SHARES[::-1] if one < start]):
        for share in shares if spec.vocabulary.dense_share == start else ():
            other = replace(spec, vocabulary=replace(spec.vocabulary, dense_share=share))
            if best is None or (outcome := pilot.measure(other.with_settings(C=cost))) is None:
                break
            gain, error = outcome.gain_over(best)
            if gain <= _CLEAR_GAIN * error:
                break
            spec, best = other, outcome
    return spec, best and (cost, best)


def _with_best_tree(
    spec: TrainingSpec, pilot: Pilot, budget: float, given: tuple[float, Outcome] | None
) -> tuple[TrainingSpec, str | None]:
    """`given` is a trial of the given tree, with its C. The name is None if no other tree could be tried."""
    cost, baseline = given or (spec.settings.C, None)
    own_work, winner, name, lead = pilot.work_of(spec), spec, None, 0.0
    for method, other in _other_trees(spec):
        work = pilot.work_of(other)
        if work > _MOST_TREE_WORK * own_work or work + (baseline.work - own_work if baseline else own_work) > budget:
            break
        if baseline is None:
            baseline = pilot.measure(spec)
            budget -= baseline.work if baseline else 0
        if baseline is None or (outcome := pilot.measure(other.with_settings(C=cost), method)) is None:
            break
        budget, name = budget - outcome.work, name or "given"
        gain, error = outcome.gain_over(baseline)
        if gain > max(_CLEAR_GAIN * error, lead):
            winner, name, lead = other, method, gain
        elif gain < 0:
            break
    return winner, name


def _other_trees(spec: TrainingSpec) -> Iterator[tuple[str, TrainingSpec]]:
    """Ever flatter, from the top down."""
    routing, seen = spec.routing(), {0}
    records = routing.totals(spec.corpus.census[:, RECORDS]) if routing.prunable.any() else np.empty(0)
    for width in _WIDTHS if len(records) else ():
        cut = rules.within_width(routing, rules.to_width(routing, records, width), math.inf)
        if len(cut.reasons) not in seen:
            seen.add(len(cut.reasons))
            yield f"width:{width}", spec.pruned(list(cut.reasons))
