"""What the report needs beyond `evaluate`'s figures, added up batch by batch in memory that follows the taxonomy."""

from dataclasses import dataclass, field
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from streamhier.core.options.labelling import SearchOptions
from streamhier.evaluation.measurement import Measured
from streamhier.model.labelling.overrides import Overrides
from streamhier.model.labelling.records import MODEL, Answers
from streamhier.model.scores.calibration import Calibration
from streamhier.model.scores.drift import Verdict
from streamhier.model.scores.matching import Matches, Truth, common_ancestors
from streamhier.reading.batch import Batch
from streamhier.taxonomy.tree import Taxonomy

PRECISIONS = (0.8, 0.9, 0.95, 0.99)
SCORE_BINS = 500
_EXAMPLES = 3


class Example(NamedTuple):
    where: str
    text: str


@dataclass(slots=True)
class Mistakes:
    """Documents that parted from their true path at `fork`. A side that is the fork itself means its own class."""

    fork: int
    true: int
    answered: int
    count: int = 0
    examples: list[Example] = field(default_factory=list)


class Confusions:
    """Past `most` pairs the rarer half is forgotten, and counts are then lower bounds."""

    def __init__(self, most: int = 20_000) -> None:
        self.exact = True
        self._most = most
        self._pairs: dict[tuple[int, int], Mistakes] = {}

    def add(self, fork: int, true: int, answered: int, batch: Batch, row: int) -> None:
        if (confusion := self._pairs.get((true, answered))) is None:
            if len(self._pairs) >= self._most:
                self._pairs = {(kept.true, kept.answered): kept for kept in self.commonest(self._most // 2)}
                self.exact = False
            confusion = self._pairs[true, answered] = Mistakes(fork, true, answered)
        confusion.count += 1
        if len(confusion.examples) < _EXAMPLES:
            confusion.examples.append(Example(batch.where(row), batch.excerpt(row)))

    def at(self, fork: int) -> list[Mistakes]:
        """The commonest first."""
        return sorted((one for one in self._pairs.values() if one.fork == fork), key=lambda one: -one.count)

    def commonest(self, count: int) -> list[Mistakes]:
        return nlargest(count, self._pairs.values(), key=lambda confusion: confusion.count)


class Findings:
    """A document with several labels counts under the one that is nearest to its answer."""

    def __init__(self, taxonomy: Taxonomy, calibration: Calibration, overrides: Overrides, verdict: Verdict) -> None:
        self.taxonomy, self._calibration, self._overrides, self._verdict = taxonomy, calibration, overrides, verdict
        # By node: the documents of that class, those of them answered rightly, and those that first go wrong there.
        self.tested, self.right, self.lost = np.zeros((3, len(taxonomy)), np.int64)
        self.confusions = Confusions()
        self.by_score = np.zeros((2, SCORE_BINS))  # documents, and right answers
        self.backed_off = np.zeros((len(PRECISIONS), 4), np.int64)  # answers, right ones, exact ones, and levels

    def add(self, measured: Measured) -> None:
        batch, rows, answers, truth, matches, _ = measured
        best, right, nodes = answers.classes[:, 0], matches.right[:, 0], truth.nodes[matches.nearest]
        forks = common_ancestors(self.taxonomy, best, nodes)
        for counts, at in ((self.tested, nodes), (self.right, nodes[right]), (self.lost, forks[~right])):
            np.add.at(counts, at, 1)
        bins = np.minimum(answers.scores[:, 0] * SCORE_BINS, SCORE_BINS - 1).astype(int)
        self.by_score += [np.bincount(bins, weights, SCORE_BINS) for weights in (None, right)]
        self._back_off(answers, truth, matches)
        # A label that leaves the taxonomy at the fork has no sibling there to be confused with.
        confused = ~right & ((truth.classes[matches.nearest] == nodes) | (forks != nodes))
        sides = [self._below(forks[confused], ends[confused]).tolist() for ends in (nodes, best)]
        for fork, true, answered, row in zip(forks[confused].tolist(), *sides, rows[confused].tolist(), strict=True):
            self.confusions.add(fork, true, answered, batch, row)

    @property
    def reached(self) -> np.ndarray:
        """By node: the documents that belong at or below it, and were still on their path there."""
        return self.taxonomy.below(self.right + self.lost)

    def _below(self, forks: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Each fork's child on the way to its node, or the fork if that is the node."""
        nodes, depths = nodes.copy(), self.taxonomy.depths
        while len(deep := np.flatnonzero(depths[nodes] > depths[forks] + 1)):
            nodes[deep] = self.taxonomy.parents[nodes[deep]]
        return nodes

    def _back_off(self, answers: Answers, truth: Truth, matches: Matches) -> None:
        lengths = self.taxonomy.depths[answers.classes[:, 0]]
        proven = self._overrides.precisions(SearchOptions())
        for sums, wanted in zip(self.backed_off, PRECISIONS, strict=True):
            precision = self._verdict.precision_for(wanted)
            depths = self._calibration.promises.depths(answers.scores[:, 0], answers.levels, lengths, precision)
            given = np.where(proven[answers.sources] >= wanted, lengths, 0)
            depths = np.where(answers.sources == MODEL, depths * answers.evidence, given)
            right = (depths > 0) & (depths <= matches.shared)
            exact = right & (depths == matches.shared) & (depths == truth.depths[matches.nearest])
            sums += [np.count_nonzero(depths), right.sum(), exact.sum(), depths.sum()]
