"""Choosing how thoroughly the search looks for leaves that the second stage would favour."""

from bisect import bisect_left
from dataclasses import replace

from streamhier.classifier.search.candidates import Ranker
from streamhier.classifier.search.searcher import Searcher
from streamhier.classifier.search.second_stage import SecondStage
from streamhier.core.options.labelling import SearchOptions
from streamhier.corpus.features.weighting import Weighted

PROBES = 300  # documents, whose visits are counted
# How many more nodes the search may visit than it would with no second stage. It is up to three quarters of labelling.
MORE_VISITS, MORE_VISITS_IF_LARGE = 1.3, 1.2
_ALLOWANCES = (2.0, 1.0, 0.5, 0.0)  # in standard deviations of the bonus for size
_NEGATIVE_ALLOWANCES = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0)  # in the weight of the last step


def with_allowance(stage: SecondStage, searcher: Searcher, probes: Weighted, more: float) -> SecondStage:
    """The search is made as thorough as it can be, for `more` times the visits that it makes with no second stage."""

    def visits(probed: SecondStage) -> int:
        return int(Ranker(searcher, probed).candidates(probes, SearchOptions.beam, stage.leaves).visits.sum())

    most = visits(SecondStage()) * more
    spread = float(stage.size_bonuses(searcher.tree_model.statistics["records"][searcher.routing.widths == 0]).std())
    tried = [spread * factor for factor in _ALLOWANCES] + [-stage.last_step * factor for factor in _NEGATIVE_ALLOWANCES]
    steps = list(dict.fromkeys(float(f"{allowance:.3g}") for allowance in tried))
    first = bisect_left(
        steps[:-1], True, key=lambda step: visits(replace(stage.without_reranking(), allowance=step)) <= most
    )
    return replace(stage, allowance=steps[first])
