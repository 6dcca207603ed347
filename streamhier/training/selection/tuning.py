"""Choosing C, the embedding's share and the tree by pilot trainings, for a part of what the training itself costs.

Each is a ladder of changes to the spec. One step tries the next rung of every ladder at once, and a ladder goes on for
as long as its rung wins.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from streamhier.classifier.settings import TUNED_C_EXPONENT
from streamhier.core.options.training import USUAL_COSTS
from streamhier.core.sizes import Sizes
from streamhier.corpus.records import RECORDS, TITLES
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.training.pruning import rules
from streamhier.training.selection.folds import LEAST_TO_CHOOSE, pilot_folds, training_work
from streamhier.training.selection.trials import Trial, choose, measure_pilots

C_STEP = 3.0
SLOWER = 0.002  # the merit that a choice must add, if it makes the model slower
WIDTHS = (32, 128, 512, 2000)
_LEAST_PILOT_WORK, _PILOT_SHARE = 2.5e7, 0.05  # of a trial: under a second, or this share of the training's own
_LEAST_BEND = 0.006  # in merit, of three trials of C. A flatter curve says little of where its top is.
_MOST_TREE_WORK = 2.0  # times that of the given tree
_DENSE_SHARES = (0.02, 0.1, 0.25, 0.5, 0.9)
_NEGATIVE_CUTOFF, _SHORT_DOCUMENT = 2.0, 200


class Ladder(NamedTuple):
    choice: str
    rungs: list[tuple[str, Callable[[TrainingSpec], TrainingSpec]]]  # the name of a trial's tree, and the change
    margin: float = 0.0


def choose_settings(spec: TrainingSpec, session: WriteSession) -> TrainingSpec:
    """With whatever the user left open chosen."""
    corpus, record = spec.corpus, spec.tuning or new_record()
    record = record | {"tree": "flat" if spec.shape.flat else "pruned" if len(spec.shape.pruned) else "given"}
    if not spec.options.tunes or corpus.documents < LEAST_TO_CHOOSE or not len(spec.routing().inner):
        few_labels = spec.recipe.dimensions or corpus.census[:, TITLES].sum() > corpus.documents
        return spec.with_settings(centroid_length=1.0) if spec.options.tunes and few_labels else spec
    spec = with_first_cost(spec.with_settings(centroid_length=0.0))
    if _has_many_small_negatives(spec, session.workers.sizes):
        spec = spec.with_settings(negative_cutoff=_NEGATIVE_CUTOFF)
    work = max(_LEAST_PILOT_WORK, _PILOT_SHARE * training_work(spec, corpus.census))
    start = Trial(spec, pilot_folds(spec, work, session.workers))
    ladders = [*_cost_ladders(spec), *_share_ladders(spec), *_tree_ladders(start)] if start.folds else []
    trials, winners = _climbed(start, ladders, session)
    if "C" in winners:
        spec = spec.with_settings(C=_top_cost(winners["C"], trials))
    if "dense_share" in winners:
        spec = replace(spec, vocabulary=winners["dense_share"].spec.vocabulary)
    if "tree" in winners:
        spec, record = replace(spec, shape=winners["tree"].spec.shape), record | {"tree": winners["tree"].name}
    done = {"chosen": [*record["chosen"], *winners], "trials": record["trials"] + [one.record() for one in trials]}
    return replace(with_centroids(spec, session.workers.sizes), tuning=record | done | {"documents": corpus.documents})


def with_centroids(spec: TrainingSpec, sizes: Sizes) -> TrainingSpec:
    """Where they are worth a trial. They are dropped again unless the second stage wants them."""
    is_small = spec.corpus.documents < sizes.large_corpus and spec.is_cheap(sizes)
    return spec.with_settings(centroid_length=1.0) if spec.recipe.dimensions or is_small else spec


def new_record() -> dict[str, Any]:
    return {"documents": 0, "chosen": [], "tree": "given", "trials": []}


def with_first_cost(spec: TrainingSpec) -> TrainingSpec:
    """Where the search for C starts, which is also a fair C at which to compare features."""
    if spec.options.C is not None:
        return spec
    return spec.with_settings(C=0.75 * USUAL_COSTS[spec.settings.learner], C_exponent=TUNED_C_EXPONENT)


def flattened_to(spec: TrainingSpec) -> dict[str, rules.Cut]:
    """Ever flatter trees, from the top down, each different from the one before."""
    routing, cuts = spec.routing(), {0: ("given", rules.Cut({}))}
    records = routing.totals(spec.corpus.census[:, RECORDS])
    if routing.prunable.any():
        for width in WIDTHS:
            cut = rules.within_width(routing, rules.to_width(routing, records, width), math.inf)
            cuts.setdefault(len(cut.reasons), (f"width:{width}", cut))
    return dict(list(cuts.values())[1:])


def _climbed(start: Trial, ladders: list[Ladder], session: WriteSession) -> tuple[list[Trial], dict[str, Trial]]:
    """All the trials, and the winner of each choice."""
    trials, winners = list[Trial](), dict[str, Trial]()
    while ladders := [ladder for ladder in ladders if ladder.rungs]:
        rungs = [Trial(change(start.spec), start.folds, name) for name, change in (one.rungs[0] for one in ladders)]
        found = measure_pilots(([] if trials else [start]) + rungs, session)
        if not len(found[0].reciprocal_ranks):
            break
        trials += found
        won = []
        for ladder, trial in zip(ladders, found[-len(rungs) :], strict=True):
            best = winners.setdefault(ladder.choice, trials[0])
            if choose(best, [trial], ladder.margin) is trial:
                winners[ladder.choice] = trial
                won.append((ladder._replace(rungs=ladder.rungs[1:]), trial))
        ladders = [ladder for ladder, trial in won if winners[ladder.choice] is trial]
    return trials, winners


def _cost_ladders(spec: TrainingSpec) -> list[Ladder]:
    """A larger C trains more slowly."""

    def rungs(step: float) -> list[Any]:
        costs = [float(f"{spec.settings.C * step**power:.2g}") for power in range(1, 5)]
        return [("given", partial(TrainingSpec.with_settings, C=cost)) for cost in costs]

    return [Ladder("C", rungs(1 / C_STEP)), Ladder("C", rungs(C_STEP), SLOWER)] if spec.options.C is None else []


def _top_cost(winner: Trial, trials: list[Trial]) -> float:
    """The top of a parabola through the winner and its neighbours, at most half a step away.

    Past a step up the curve is flat, and more would only cost time.
    """
    cost, merits = winner.spec.settings.C, dict[int, float]()
    for trial in trials:  # Trials of other choices have the first C, and come after the one without them.
        merits.setdefault(round(math.log(trial.spec.settings.C / cost, C_STEP)), trial.merit)
    if -1 not in merits or 1 not in merits:
        return cost
    top = (merits[1] - merits[-1]) / (2 * max(2 * merits[0] - merits[1] - merits[-1], _LEAST_BEND))
    furthest_up = 0.5 if cost <= trials[0].spec.settings.C else 0.0
    return float(f"{cost * C_STEP ** np.clip(top, -0.5, furthest_up):.2g}")


def _share_ladders(spec: TrainingSpec) -> list[Ladder]:
    """Of the embedding in a document's length."""

    def with_share(share: float, spec: TrainingSpec) -> TrainingSpec:
        return replace(spec, vocabulary=replace(spec.vocabulary, dense_share=share))

    start = spec.vocabulary.dense_share
    sides = [one for one in _DENSE_SHARES if one > start], [one for one in _DENSE_SHARES[::-1] if one < start]
    ladders = [Ladder("dense_share", [("given", partial(with_share, one)) for one in side], SLOWER) for side in sides]
    return ladders if 0 < start < 1 else []


def _tree_ladders(start: Trial) -> list[Ladder]:
    spec, census = start.spec, start.folds[0].change.census
    most = _MOST_TREE_WORK * training_work(spec, census)
    changes = {name: partial(TrainingSpec.pruned, nodes=list(cut.reasons)) for name, cut in flattened_to(spec).items()}
    affordable = takewhile(lambda rung: training_work(rung[1](spec), census) <= most, changes.items())
    return [] if spec.shape.fixed else [Ladder("tree", list(affordable), SLOWER)]


def _has_many_small_negatives(spec: TrainingSpec, sizes: Sizes) -> bool:
    """Then they are most of a large model. In a long document they add up, and dropping them costs half a point."""
    terms = spec.corpus.size / int(spec.corpus.census[:, RECORDS].sum())
    large = spec.several_labels and spec.corpus.documents >= sizes.large_corpus
    return large and spec.settings.learner == "svm" and terms < _SHORT_DOCUMENT
