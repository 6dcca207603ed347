"""A model ready to label: it runs the stages of prediction up to the calibrated answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamhier.classifier.opinion import Opinion
from streamhier.classifier.search.branches import Branches
from streamhier.classifier.search.candidates import Candidates, Ranker
from streamhier.classifier.search.naming import Naming
from streamhier.classifier.search.searcher import Searcher
from streamhier.classifier.search.second_stage import SecondStage
from streamhier.classifier.tree_model import TreeModel
from streamhier.core.kernels.strings import Strings
from streamhier.core.options.labelling import SearchOptions
from streamhier.corpus.features.names import NameFinder, by_document
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.features.terms import Terms
from streamhier.corpus.features.vocabulary import Vocabulary
from streamhier.corpus.features.weighting import Weighted, Weighting
from streamhier.model.labelling.overrides import Overrides
from streamhier.model.labelling.records import (
    ABSTAINED,
    ACCEPTED,
    BACKED_OFF,
    SHOWN_CANDIDATES,
    Answers,
    OutputRecord,
    RecordMaker,
)
from streamhier.model.scores.calibration import Calibration, Probabilities
from streamhier.model.scores.drift import TEXT, Profile, Verdict
from streamhier.model.scores.promises import DECIMALS
from streamhier.model.scores.weak_texts import WeakTexts
from streamhier.reading.batch import Batch
from streamhier.taxonomy.lookup import Lookup
from streamhier.taxonomy.tree import Taxonomy

_FIRST_SET = 5  # the labels that are looked for, before it is known that a set has more
_ORDINARY = Verdict()
_SET_OF_ALL = 20  # Every class reaches a threshold of 0, which gives the best so many.


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictor:
    """Safe to share among threads."""

    version: int
    identity: str
    profile_of: Callable[[], Profile]  # It is made only for a batch that is large enough to judge.
    taxonomy: Taxonomy
    recipe: Recipe
    vocabulary: Vocabulary
    tree_model: TreeModel
    second_stage: SecondStage
    opinion: Opinion | None
    naming: Naming | None
    calibration: Calibration
    overrides: Overrides
    weak_texts: Sequence[WeakTexts]
    several_labels: bool
    cache_bytes: int

    def __post_init__(self) -> None:
        # Here rather than on first use, when several threads would each do it.
        _ = self.ranker, self._tree, self.weighting, self.name_finder, self.opinion and self.opinion.loaded

    @cached_property
    def ranker(self) -> Ranker:
        room = self.cache_bytes - (self.opinion.size if self.opinion else 0)
        searcher, head = Searcher(self.tree_model, self.taxonomy, room), self.recipe.head()
        ranker = Ranker(
            searcher, self.second_stage, several_labels=self.several_labels, head=head, opinion=self.opinion
        )
        return ranker.naming_by(self.naming)

    @cached_property
    def name_finder(self) -> NameFinder | None:
        return NameFinder(self.taxonomy, self.recipe.tokeniser) if self.naming else None

    @cached_property
    def weighting(self) -> Weighting:
        return self.vocabulary.weighting

    @cached_property
    def record_maker(self) -> RecordMaker:
        return RecordMaker(self.taxonomy, self.stamps)

    @cached_property
    def stamps(self) -> list[OutputRecord]:
        """By source, the fields of a record that say where its answer came from."""
        own: OutputRecord = {"model_version": self.version, "model_id": self.identity}
        ruled = [own | {"source": "rule", "rule": rule.phrase} for rule in self.overrides.rules]
        return [own | {"source": "model"}, own | {"source": "checked"}, *ruled] if self.overrides else [own]

    @cached_property
    def profile(self) -> Profile:
        return self.profile_of()

    @cached_property
    def is_class(self) -> np.ndarray:
        """int32, by node: 1 for those that the model can answer."""
        found = np.zeros(len(self.taxonomy), np.int32)
        found[self.tree_model.routing.nodes[self.tree_model.routing.widths == 0]] = 1
        return found

    @cached_property
    def branches(self) -> Branches:
        return Branches(self.tree_model, self.taxonomy)

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.taxonomy)

    def weigh(self, batch: Batch, terms: Terms | None = None) -> Weighted:
        """`terms` are the batch's, if they are at hand."""
        documents = self.weighting.weigh(self.recipe.terms(batch) if terms is None else terms)
        if self.name_finder and isinstance(batch.content, Strings):
            return documents._replace(
                matches=by_document(*self.name_finder.matches(self.recipe.readable(batch.content)))
            )
        return documents

    def answers(
        self,
        documents: Weighted,
        options: SearchOptions,
        within: np.ndarray | None = None,
        verdict: Verdict = _ORDINARY,
        most: np.ndarray | None = None,
    ) -> Answers:
        """within: the taxonomy node under which each document is known to lie. verdict: on the whole run.
        most: the greatest score that each may have.

        With a threshold, a document is searched again for more labels while its last one still reaches it. So is one
        whose answer falls short of the precision, for its candidates.
        """

        def more(rows: np.ndarray, wanted: int) -> Answers:
            part = self._answers(documents.subset(rows), options, wanted, None if within is None else within[rows])
            return answers.extended(rows, part if most is None else part.capped(most[rows]))

        threshold = options.search_down_to if options.threshold is None else options.threshold
        wanted = max(options.top_k, 1 if threshold is None else _FIRST_SET if threshold else _SET_OF_ALL)
        answers = self._answers(documents, options, wanted, within)
        if most is not None:
            answers = answers.capped(most)
        if options.precision is not None:
            answers = self._decided(answers, options, verdict.precision_for(options.precision))
        while threshold and wanted < min(self.ranker.searcher.leaves, options.max_labels):
            rows = np.flatnonzero((answers.scores[:, -1] >= threshold) & (answers.classes[:, -1] >= 0))
            if not len(rows):
                break
            wanted = min(3 * wanted, options.max_labels)
            answers = more(rows, wanted)
        if (
            options.precision
            and wanted < SHOWN_CANDIDATES
            and len(rows := np.flatnonzero(answers.decisions != ACCEPTED))
        ):
            answers = more(rows, SHOWN_CANDIDATES)
        return answers

    def described(self, documents: Weighted, answers: Answers, keys: np.ndarray) -> np.ndarray:
        """TEXT, for each document."""
        texts = np.empty(len(keys), TEXT)
        texts["key"], texts["score"], texts["answer"] = keys, answers.scores[:, 0], answers.classes[:, 0]
        texts["known"], texts["terms"] = np.minimum(documents.known / self.calibration.known_scale, 1), documents.terms
        return texts

    def _answers(self, documents: Weighted, options: SearchOptions, wanted: int, within: np.ndarray | None) -> Answers:
        if within is None or not within.any():
            found, within = self.ranker.candidates(documents, options.beam, wanted), None
            scores, levels = self._probabilities(found, None)
        else:
            found, (scores, levels) = self._search_within(documents, options.beam, wanted, within)
        scores, levels = scores.round(DECIMALS), levels.round(DECIMALS)
        depths = self.taxonomy.depths[found.classes[:, 0]]
        decisions, nodes = np.zeros(len(depths), np.int8), np.zeros_like(depths) if within is None else within
        leaves, sources = found.leaves[:, 0], np.zeros(len(depths), np.int32)
        return Answers(found.classes, scores, levels, depths, found.evidence, leaves, decisions, nodes, sources)

    def _probabilities(self, found: Candidates, totals: np.ndarray | None) -> Probabilities:
        """totals: the records of the part of the tree in which each document was searched; by default, of all."""
        scores, levels = self.calibration.probabilities(found, self._tree, not self.several_labels)
        if not found.evidence.all():  # The answer is then a guess, right as often as its class occurs.
            blank, records = ~found.evidence, self.tree_model.statistics["records"]
            shares = records[found.leaves[blank]] / (records[0] if totals is None else totals[blank, None])
            scores[blank] = np.minimum.accumulate(shares, axis=1)
            levels[blank] = np.where(levels[blank] > 0, scores[blank, :1], 0)
        return Probabilities(scores, levels)

    def _search_within(
        self, documents: Weighted, beam: int, wanted: int, within: np.ndarray
    ) -> tuple[Candidates, Probabilities]:
        """Under a node that has no trained class, the answer is the node itself."""
        count, width, depths = len(within), min(wanted, self.ranker.searcher.leaves), self.taxonomy.depths
        branches = list(map(self.branches.of, within.tolist()))
        certain, totals = np.array([(branch.certain, branch.records) for branch in branches]).T
        leaves, classes = np.full((2, count, width), -1, np.int32)
        leaves[:, 0], classes[:, 0] = 0, within
        scores, levels = np.zeros((count, width)), np.zeros((count, depths.max()))
        for rows, starts, allowed in self.branches.searches(within):
            found = self.ranker.candidates(documents.subset(rows), beam, wanted, starts, allowed)
            leaves[rows], classes[rows] = found.leaves, found.classes
            scores[rows], levels[rows, : self.ranker.searcher.levels] = self._probabilities(found, totals[rows])
        known = np.where(self._on_path(certain, classes[:, 0]), depths[certain], 0)
        self._condition(documents, beam, known, classes[:, 0], Probabilities(scores, levels))
        scores[np.array([branch.alone for branch in branches]), 0] = 1
        known -= (known == depths[classes[:, 0]]) & (scores[:, 0] < 1)  # The last level is the class, not its subtree.
        levels[np.arange(levels.shape[1]) < known[:, None]] = 1
        levels[np.arange(count), depths[classes[:, 0]] - 1] = scores[:, 0]
        nothing = np.empty(0)
        return Candidates(leaves, classes, nothing, nothing, nothing, documents.known, documents.terms), Probabilities(
            scores, levels
        )

    def _condition(
        self, documents: Weighted, beam: int, known: np.ndarray, answers: np.ndarray, within: Probabilities
    ) -> None:
        """Scores were fitted to searches of the whole tree, and a search under one node lacks the rivals elsewhere. So
        where the whole tree gives the same answer, its probabilities are taken, given so many `known` levels."""
        found = self.ranker.candidates(documents, beam, 1)
        is_above = known < self.taxonomy.depths[answers]
        rows = np.flatnonzero((found.classes[:, 0] == answers) & found.evidence & (known > 0) & is_above)
        scores, levels = (array[rows] for array in self._probabilities(found, None))
        given = levels[np.arange(len(rows)), known[rows] - 1][:, None]
        within.levels[rows, : levels.shape[1]] = np.minimum(levels / given, 1)
        within.answers[rows, :1] = best = scores[:, :1] / given
        most = best if self.several_labels else np.minimum(best, 1 - best)
        within.answers[rows, 1:] = np.minimum(within.answers[rows, 1:], most)

    def _on_path(self, nodes: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Whether each node is its class, or an ancestor of it by first parents."""
        steps, depths = classes.copy(), self.taxonomy.depths
        while len(deeper := np.flatnonzero(depths[steps] > depths[nodes])):
            steps[deeper] = self.taxonomy.parents[steps[deeper]]
        return np.asarray(steps == nodes)

    def _decided(self, answers: Answers, options: SearchOptions, precision: float) -> Answers:
        """With as many levels of each answer as reach this precision. For sets, the threshold has been raised to it."""
        if options.threshold is not None:
            has_any = (answers.scores[:, 0] >= options.threshold) & answers.evidence
            decisions = np.where(has_any, ACCEPTED, ABSTAINED).astype(np.int8)
            return answers._replace(depths=answers.depths * has_any, decisions=decisions)
        lengths, known, promises = answers.depths, self.taxonomy.depths[answers.within], self.calibration.promises
        # The ancestors of a class that was reached through a further parent may lie outside the known node.
        direct = self._on_path(answers.within, answers.classes[:, 0]) if known.any() else np.ones(len(known), bool)
        wanted = np.where(direct, np.minimum(lengths, np.maximum(options.deepest, known)), lengths)
        scores = answers.levels[np.arange(len(wanted)), wanted - 1]
        if options.level is None:
            depths = promises.depths(answers.scores[:, 0], answers.levels, lengths, precision) * answers.evidence
            depths = np.where(direct, np.maximum(depths, known), np.where(depths == lengths, depths, 0))
        else:
            depths = np.where(scores >= promises.cutoff(precision, options.level), wanted, 0) * answers.evidence
        depths = np.where((known > 0) & (scores == 1), wanted, depths)
        decisions = np.select([depths == wanted, depths > 0], [ACCEPTED, BACKED_OFF], ABSTAINED).astype(np.int8)
        return answers._replace(depths=depths, decisions=decisions)

    @cached_property
    def _tree(self) -> tuple[np.ndarray, ...]:
        return self.taxonomy.parents, self.taxonomy.depths, self.taxonomy.below(self.is_class)
