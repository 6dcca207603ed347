"""A model ready to label, and its answers as the records that users see."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from streamhier.features.recipe import Recipe
from streamhier.features.vocabulary import Vocabulary
from streamhier.features.weighting import Weighted, Weighting
from streamhier.learning.cascade import Cascade
from streamhier.options import THRESHOLD_CANDIDATES, SearchOptions
from streamhier.prediction.calibration import Calibration, Probabilities
from streamhier.prediction.search import Found, Searcher
from streamhier.reading.batch import Batch
from streamhier.taxonomy.tree import Taxonomy

Record = dict[str, Any]
_DECIMALS = 5


class Answers(NamedTuple):
    classes: np.ndarray  # int32, (documents, K): best first; -1 where there are no more
    scores: np.ndarray  # (documents, K)
    levels: np.ndarray  # (documents, taxonomy levels): the probability of each level of the best path
    depths: np.ndarray  # how many levels of the best path to give
    evidence: np.ndarray


@dataclass(frozen=True, eq=False)
class Predictor:
    """Safe to share among threads."""

    version: int
    taxonomy: Taxonomy
    recipe: Recipe
    vocabulary: Vocabulary
    cascade: Cascade
    calibration: Calibration
    several_labels: bool
    cache_bytes: int

    def __post_init__(self) -> None:
        # Here rather than on first use, when several threads would each do it.
        _ = self.searcher, self._tree, self.weighting

    @cached_property
    def searcher(self) -> Searcher:
        return Searcher(self.cascade, self.taxonomy, self.cache_bytes)

    @cached_property
    def weighting(self) -> Weighting:
        return self.vocabulary.weighting

    def weigh(self, batch: Batch) -> Weighted:
        return self.weighting.weigh(self.recipe.terms(batch))

    def search(self, documents: Weighted, options: SearchOptions) -> Found:
        wanted = options.top_k if options.threshold is None else max(options.top_k, THRESHOLD_CANDIDATES)
        return self.searcher.search(documents, options.beam, wanted)

    def answer(self, found: Found, options: SearchOptions) -> Answers:
        scores, levels = self.calibration.probabilities(found, self._tree, not self.several_labels)
        if not found.evidence.all():  # The answer is then a guess, right as often as its class occurs.
            blank, records = ~found.evidence, self.cascade.statistics["records"]
            scores[blank] = np.minimum.accumulate(records[found.leaves[blank]] / records[0], axis=1)
            levels[blank] = scores[blank, :1] * (levels[blank] > 0)
        depths = self.taxonomy.depths[found.classes[:, 0]]
        if options.precision is not None:
            depths = self.calibration.depths(Probabilities(scores, levels), depths, options.precision) * found.evidence
        return Answers(found.classes, scores.round(_DECIMALS), levels.round(_DECIMALS), depths, found.evidence)

    def records(self, answers: Answers, ids: Sequence[str], options: SearchOptions) -> list[Record]:
        named, version, records = self._named, self.version, []
        columns = answers.classes.tolist(), answers.scores.tolist(), answers.levels.tolist(), answers.depths.tolist()
        for id_, classes, scores, levels, depth in zip(ids, *columns, strict=True):
            path, titles = named(classes[0])
            record = {"id": id_, "path": path[:depth], "score": levels[depth - 1] if depth else 0.0}
            if titles:
                record["titles"] = titles[:depth]
            record["level_scores"] = levels[:depth]
            if options.threshold is not None:
                record["labels"] = [
                    self._choice(*pair)
                    for pair in zip(classes, scores, strict=True)
                    if pair[0] >= 0 and pair[1] >= options.threshold
                ]
            elif options.top_k > 1:
                record["alternatives"] = [
                    self._choice(*pair) for pair in zip(classes[1:], scores[1:], strict=True) if pair[0] >= 0
                ]
            record["model_version"] = version
            records.append(record)
        for row in () if answers.evidence.all() else np.flatnonzero(~answers.evidence):
            records[row]["no_evidence"] = True
        return records

    def _choice(self, node: int, score: float) -> Record:
        path, titles = self._named(node)
        return {"path": path[:], "score": score} | ({"titles": titles[:]} if titles else {})

    @cached_property
    def _named(self) -> Any:
        """node -> its path, and the titles along it if the taxonomy has any."""
        taxonomy = self.taxonomy

        @lru_cache(1 << 15)
        def named(node: int) -> tuple[list[str], list[str]]:
            if not node:
                return [], []
            path, titles = named(taxonomy.parents.item(node))
            name = taxonomy.names.get(node)
            return [*path, name], [*titles, taxonomy.titles.get(node) or name] if taxonomy.has_titles else []

        return named

    @cached_property
    def _tree(self) -> tuple[np.ndarray, ...]:
        is_class = np.zeros(len(self.taxonomy), np.int32)
        is_class[self.cascade.routing.nodes[self.cascade.routing.widths == 0]] = 1
        return self.taxonomy.parents, self.taxonomy.depths, self.taxonomy.below(is_class)
