"""A model ready to label: it runs the stages of prediction up to the calibrated answers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamhier.features.recipe import Recipe
from streamhier.features.vocabulary import Vocabulary
from streamhier.features.weighting import Weighted, Weighting
from streamhier.learning.tree_model import TreeModel
from streamhier.options import THRESHOLD_CANDIDATES, SearchOptions
from streamhier.prediction.calibration import Calibration, Probabilities
from streamhier.prediction.candidates import Candidates, find_candidates
from streamhier.prediction.records import Answers, RecordMaker
from streamhier.prediction.search import Searcher
from streamhier.reading.batch import Batch
from streamhier.taxonomy.tree import Taxonomy

_DECIMALS = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor:
    """Safe to share among threads."""

    version: int
    taxonomy: Taxonomy
    recipe: Recipe
    vocabulary: Vocabulary
    tree_model: TreeModel
    calibration: Calibration
    several_labels: bool
    cache_bytes: int

    def __post_init__(self) -> None:
        # Here rather than on first use, when several threads would each do it.
        _ = self.searcher, self._tree, self.weighting

    @cached_property
    def searcher(self) -> Searcher:
        return Searcher(self.tree_model, self.taxonomy, self.cache_bytes)

    @cached_property
    def weighting(self) -> Weighting:
        return self.vocabulary.weighting

    @cached_property
    def record_maker(self) -> RecordMaker:
        return RecordMaker(self.taxonomy, self.version)

    def weigh(self, batch: Batch) -> Weighted:
        return self.weighting.weigh(self.recipe.terms(batch))

    def candidates(self, documents: Weighted, options: SearchOptions) -> Candidates:
        wanted = options.top_k if options.threshold is None else max(options.top_k, THRESHOLD_CANDIDATES)
        return find_candidates(self.searcher, documents, options.beam, wanted)

    def answer(self, found: Candidates, options: SearchOptions) -> Answers:
        scores, levels = self.calibration.probabilities(found, self._tree, not self.several_labels)
        if not found.evidence.all():  # The answer is then a guess, right as often as its class occurs.
            blank, records = ~found.evidence, self.tree_model.statistics["records"]
            scores[blank] = np.minimum.accumulate(records[found.leaves[blank]] / records[0], axis=1)
            levels[blank] = scores[blank, :1] * (levels[blank] > 0)
        depths = self.taxonomy.depths[found.classes[:, 0]]
        if options.precision is not None:
            depths = self.calibration.depths(Probabilities(scores, levels), depths, options.precision) * found.evidence
        return Answers(found.classes, scores.round(_DECIMALS), levels.round(_DECIMALS), depths, found.evidence)

    @cached_property
    def _tree(self) -> tuple[np.ndarray, ...]:
        is_class = np.zeros(len(self.taxonomy), np.int32)
        is_class[self.tree_model.routing.nodes[self.tree_model.routing.widths == 0]] = 1
        return self.taxonomy.parents, self.taxonomy.depths, self.taxonomy.below(is_class)
