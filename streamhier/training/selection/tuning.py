"""Choosing C, the embedding's share and the tree by pilot trainings, for a part of what the training itself costs.

Each choice has a series of ever larger changes to the spec, which `search` follows for as long as they gain.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from streamhier.classifier.settings import C_STEP, TUNED_C_EXPONENT
from streamhier.core.options.labelling import SearchOptions
from streamhier.core.options.training import USUAL_COSTS
from streamhier.core.sizes import Sizes
from streamhier.corpus.records import TITLES
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.training.pruning.tree_search import flattened_to
from streamhier.training.selection.choice import SLOWER, Series, search
from streamhier.training.selection.folds import LEAST_TO_CHOOSE, pilot_folds, training_work
from streamhier.training.selection.trials import PILOT_BEAM, Trial, measure_pilots

_LEAST_PILOT_WORK, _PILOT_SHARE = 2.5e7, 0.05  # of a trial: under a second, or this share of the training's own
_LEAST_BEND = 0.006  # in merit, of three trials of C. A flatter curve says little of where its top is.
_MOST_TREE_WORK = 2.0  # times that of the given tree
_DENSE_SHARES = (0.02, 0.1, 0.25, 0.5, 0.9)  # Their odds are three to ten times apart.


def choose_settings(spec: TrainingSpec, session: WriteSession) -> TrainingSpec:
    """With whatever the user left open chosen."""
    corpus, record = spec.corpus, spec.tuning or new_record()
    record = record | {"tree": "flat" if spec.shape.flat else "pruned" if len(spec.shape.pruned) else "given"}
    if not spec.options.tunes or corpus.documents < LEAST_TO_CHOOSE or not len(spec.routing().inner):
        few_labels = spec.recipe.dimensions or corpus.census[:, TITLES].sum() > corpus.documents
        return spec.with_settings(centroid_length=1.0) if spec.options.tunes and few_labels else spec
    spec = with_first_cost(spec.with_settings(centroid_length=0.0))
    work = max(_LEAST_PILOT_WORK, _PILOT_SHARE * training_work(spec, corpus.census))
    start = Trial(spec, pilot_folds(spec, work, session.workers))
    series = [*_costs(start), *_dense_shares(start), *_trees(start)] if start.folds else []
    measure = partial(measure_pilots, session=session, beam=_beam(spec, session.workers.sizes))
    trials, winners = search(start, series, measure)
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


def _beam(spec: TrainingSpec, sizes: Sizes) -> int:
    """With several labels and few documents, the second stage reorders so much that the best C depends on it. Only the
    usual beam gives it all its candidates and terms."""
    return SearchOptions.beam if spec.several_labels and spec.corpus.documents < sizes.large_corpus else PILOT_BEAM


def _costs(start: Trial) -> list[Series[Trial]]:
    """A larger C trains more slowly."""
    spec = start.spec

    def steps(factor: float) -> list[Trial]:
        costs = [float(f"{spec.settings.C * factor**power:.2g}") for power in range(1, 5)]
        return [replace(start, spec=spec.with_settings(C=cost)) for cost in costs]

    return [Series("C", steps(1 / C_STEP)), Series("C", steps(C_STEP), SLOWER)] if spec.options.C is None else []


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


def _dense_shares(start: Trial) -> list[Series[Trial]]:
    """Of the embedding in a document's length."""
    spec, now = start.spec, start.spec.vocabulary.dense_share
    if not 0 < now < 1:
        return []

    def with_share(share: float) -> Trial:
        return replace(start, spec=replace(spec, vocabulary=replace(spec.vocabulary, dense_share=share)))

    larger = [with_share(share) for share in _DENSE_SHARES if share > now]
    smaller = [with_share(share) for share in reversed(_DENSE_SHARES) if share < now]
    return [Series("dense_share", larger, SLOWER), Series("dense_share", smaller, SLOWER)]


def _trees(start: Trial) -> list[Series[Trial]]:
    spec, census = start.spec, start.folds[0].change.census
    if spec.shape.fixed:
        return []
    most = _MOST_TREE_WORK * training_work(spec, census)
    trees = (replace(start, name=name, spec=spec.pruned(list(cut.reasons))) for name, cut in flattened_to(spec).items())
    return [Series("tree", list(takewhile(lambda tree: training_work(tree.spec, census) <= most, trees)), SLOWER)]
