"""Answers that are not the model's to give: what a person said of the same text, and the user's rules."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamhier.core.kernels.strings import Strings
from streamhier.core.options.labelling import SearchOptions
from streamhier.corpus.features.markup import without_markup
from streamhier.corpus.features.phrases import Phrases
from streamhier.corpus.identities import among, hashed
from streamhier.corpus.origins import NO_CLASS
from streamhier.corpus.records import hash_ids
from streamhier.model.labelling.records import ABSTAINED, ACCEPTED, CHECKED, FIRST_RULE, Answers
from streamhier.model.scores.promises import DECIMALS, lower_bound
from streamhier.reading.batch import Batch
from streamhier.taxonomy.tree import ROOT, Taxonomy


class Rule(NamedTuple):
    phrase: str
    node: int
    hits: int = 0  # the stored documents that it answers
    errors: int = 0  # those of them that are not under its node
    deeper: int = 0  # and those that are in a class below it

    @property
    def score(self) -> float:
        """The user's word counts as one right answer."""
        return round(1 - self.errors / (self.hits + 1), DECIMALS)


def proven_precisions(rules: Sequence[Rule], exactly: np.ndarray | bool) -> np.ndarray:
    """Of each rule: what its outcomes prove, or 1 if none is against it. `exactly`: a class below its own is wrong."""
    hits, errors, deeper = np.array([(rule.hits, rule.errors, rule.deeper) for rule in rules]).reshape(-1, 3).T
    errors = errors + deeper * exactly
    return np.where(errors, lower_bound(hits - errors, hits), 1.0) if errors.any() else np.ones(len(rules))


@dataclass(frozen=True, eq=False)
class Overrides:
    taxonomy: Taxonomy
    checked: np.ndarray  # as `Origins` has them
    rules: tuple[Rule, ...]
    several_labels: bool

    def __bool__(self) -> bool:
        return bool(len(self.checked) or self.rules)

    def precisions(self, options: SearchOptions) -> np.ndarray:
        """By source: the highest at which its answers are accepted. The model's own are left to its cut-offs.

        Held at a level, an answer that ends above it claims to be the class itself.
        """
        ends_above = self.taxonomy.depths[[rule.node for rule in self.rules]] < options.deepest
        return np.append(np.ones(FIRST_RULE), proven_precisions(self.rules, ends_above & (options.level is not None)))

    def applied(self, answers: Answers, batch: Batch, keys: np.ndarray, options: SearchOptions) -> Answers:
        """A person's word outranks a rule. Neither counts outside the node under which a row is known to lie."""
        given = self._by_rules(batch) | self._by_people(batch, keys)
        for reject in batch.rejects:
            given.pop(reject.row, None)
        for row in np.flatnonzero(answers.within).tolist():
            if row in given and not all(self.taxonomy.route(answers.within[row], node) for node in given[row][1]):
                del given[row]
        if not given:
            return answers
        rows, depths = np.array(list(given)), self.taxonomy.depths
        width = answers.classes.shape[1] + self.several_labels * max(len(nodes) for _, nodes in given.values())
        sources = np.array([source for source, _ in given.values()])
        own_classes, own_depths, own_decisions = answers.classes[rows, 0], answers.depths[rows], answers.decisions[rows]
        answers = answers.widened(width, int(depths.max()))
        if self.several_labels:
            for row, (source, nodes) in given.items():
                _put_set(answers, row, nodes, self._scores[source], is_whole=source == CHECKED)
        else:
            answers.classes[rows], answers.scores[rows] = -1, 0
            answers.classes[rows, 0] = [nodes[0] for _, nodes in given.values()]
            answers.scores[rows, 0] = self._scores[sources]
        lengths = depths[answers.classes[rows, 0]]
        answers.levels[rows] = np.where(
            np.arange(answers.levels.shape[1]) < lengths[:, None], answers.scores[rows, :1], 0
        )
        answers.depths[rows] = np.minimum(lengths, np.maximum(options.deepest, depths[answers.within[rows]]))
        answers.depths[rows] *= answers.scores[rows, 0] > 0
        answers.evidence[rows], answers.decisions[rows], answers.sources[rows] = True, ACCEPTED, sources
        if options.precision is not None:  # An unproven rule's answer stands only as far as the model's own does.
            unproven, agrees = (
                self.precisions(options)[sources] < options.precision,
                own_classes == answers.classes[rows, 0],
            )
            answers.depths[rows[unproven]] = np.where(agrees, own_depths, 0)[unproven]
            answers.decisions[rows[unproven]] = np.where(agrees, own_decisions, ABSTAINED)[unproven]
        return answers

    @cached_property
    def _scores(self) -> np.ndarray:
        """By source."""
        return np.append(np.ones(FIRST_RULE), [rule.score for rule in self.rules])

    def _by_rules(self, batch: Batch) -> dict[int, tuple[int, list[int]]]:
        if not (self.rules and isinstance(batch.content, Strings)):
            return {}
        rows, matches = self._phrases.longest_in(without_markup(batch.content))
        pairs = zip(rows.tolist(), matches.tolist(), strict=True)
        return {row: (FIRST_RULE + match, [self.rules[match].node]) for row, match in pairs}

    def _by_people(self, batch: Batch, keys: np.ndarray) -> dict[int, tuple[int, list[int]]]:
        """What was said of the row with this id and text; or else, what was last said of the text."""
        if not len(self.checked):
            return {}
        ordered, rows = self._by_key
        found, ids = {}, hash_ids(*batch.ids, Strings.of([]).data)
        hits = np.flatnonzero(among(keys, ordered))
        spans = (ordered.searchsorted(keys[hits], side).tolist() for side in ("left", "right"))
        for row, start, stop in zip(hits.tolist(), *spans, strict=True):
            said = rows[start:stop]
            own = [node for id_, node in said if id_ == ids[row]] or [node for id_, node in said if id_ == said[-1][0]]
            found[row] = CHECKED, own
        return found

    @cached_property
    def _by_key(self) -> tuple[np.ndarray, list[tuple[int, int]]]:
        documents = hashed(self.checked, "key", "id")
        rows = self.checked[~among(documents, documents[self.checked["class"] == NO_CLASS])]
        rows = rows[np.argsort(rows["key"], kind="stable")]
        return np.ascontiguousarray(rows["key"]), rows[["id", "class"]].tolist()

    @cached_property
    def _phrases(self) -> Phrases:
        return Phrases([rule.phrase for rule in self.rules])


def _put_set(answers: Answers, row: int, nodes: list[int], score: float, *, is_whole: bool) -> None:
    """A rule adds its class to the model's set. An empty set has the model's best answer at a score of 0, unshown."""
    own = list(zip(answers.classes[row].tolist(), answers.scores[row].tolist(), strict=True))
    pairs = [(node, max(score, own[0][1])) for node in nodes if node != ROOT] + [
        one for one in own if not is_whole and one[0] not in nodes
    ]
    pairs = (pairs or [(own[0][0], 0.0)]) + [(-1, 0.0)] * len(own)
    answers.classes[row], answers.scores[row] = zip(*pairs[: len(own)], strict=True)
