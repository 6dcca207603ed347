"""A model ready to label: it runs the stages of prediction up to the calibrated answers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamhier.features.recipe import Recipe
from streamhier.features.vocabulary import Vocabulary
from streamhier.features.weighting import Weighted, Weighting
from streamhier.learning.tree_model import TreeModel
from streamhier.options import MOST_LABELS, SearchOptions
from streamhier.prediction.calibration import Calibration, Probabilities
from streamhier.prediction.candidates import Candidates, Ranker
from streamhier.prediction.records import Answers, RecordMaker
from streamhier.prediction.search import Searcher
from streamhier.prediction.second_stage import SecondStage
from streamhier.reading.batch import Batch
from streamhier.taxonomy.tree import Taxonomy

_DECIMALS = 5
_FIRST_SET = 5  # the labels that are looked for, before it is known that a set has more
_SET_OF_ALL = 20  # Every class reaches a threshold of 0, which gives the best so many.


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor:
    """Safe to share among threads."""

    version: int
    taxonomy: Taxonomy
    recipe: Recipe
    vocabulary: Vocabulary
    tree_model: TreeModel
    second_stage: SecondStage
    calibration: Calibration
    several_labels: bool
    cache_bytes: int

    def __post_init__(self) -> None:
        # Here rather than on first use, when several threads would each do it.
        _ = self.ranker, self._tree, self.weighting

    @cached_property
    def ranker(self) -> Ranker:
        searcher = Searcher(self.tree_model, self.taxonomy, self.cache_bytes)
        return Ranker(searcher, self.second_stage, several_labels=self.several_labels)

    @cached_property
    def weighting(self) -> Weighting:
        return self.vocabulary.weighting

    @cached_property
    def record_maker(self) -> RecordMaker:
        return RecordMaker(self.taxonomy, self.version)

    def weigh(self, batch: Batch) -> Weighted:
        return self.weighting.weigh(self.recipe.terms(batch))

    def answers(self, documents: Weighted, options: SearchOptions) -> Answers:
        """With a threshold, a document is searched again for more labels while its last one still reaches it."""
        threshold = options.search_down_to if options.threshold is None else options.threshold
        wanted = max(options.top_k, 1 if threshold is None else _FIRST_SET if threshold else _SET_OF_ALL)
        answers = self._answers(self.ranker.candidates(documents, options.beam, wanted), options)
        while threshold and wanted < min(self.ranker.searcher.leaves, MOST_LABELS):
            rows = np.flatnonzero((answers.scores[:, -1] >= threshold) & (answers.classes[:, -1] >= 0))
            if not len(rows):
                break
            wanted = min(3 * wanted, MOST_LABELS)
            more = self._answers(self.ranker.candidates(documents.subset(rows), options.beam, wanted), options)
            answers = answers.extended(rows, more)
        return answers

    def _answers(self, found: Candidates, options: SearchOptions) -> Answers:
        scores, levels = self.calibration.probabilities(found, self._tree, not self.several_labels)
        if not found.evidence.all():  # The answer is then a guess, right as often as its class occurs.
            blank, records = ~found.evidence, self.tree_model.statistics["records"]
            scores[blank] = np.minimum.accumulate(records[found.leaves[blank]] / records[0], axis=1)
            levels[blank] = scores[blank, :1] * (levels[blank] > 0)
        depths = self.taxonomy.depths[found.classes[:, 0]]
        if options.precision is not None:
            depths = self.calibration.depths(Probabilities(scores, levels), depths, options.precision) * found.evidence
        rounded = scores.round(_DECIMALS), levels.round(_DECIMALS)
        return Answers(found.classes, *rounded, depths, found.evidence, found.leaves[:, 0])

    @cached_property
    def _tree(self) -> tuple[np.ndarray, ...]:
        is_class = np.zeros(len(self.taxonomy), np.int32)
        is_class[self.tree_model.routing.nodes[self.tree_model.routing.widths == 0]] = 1
        return self.taxonomy.parents, self.taxonomy.depths, self.taxonomy.below(is_class)
