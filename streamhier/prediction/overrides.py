"""Answers that are not the model's to give: what a person said of the same text, and the user's rules."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamhier.corpus.identities import among, hashed
from streamhier.corpus.origins import NO_CLASS
from streamhier.corpus.records import hash_ids
from streamhier.features.phrases import Phrases
from streamhier.kernels.strings import Strings
from streamhier.prediction.records import ACCEPTED, CHECKED, FIRST_RULE, Answers
from streamhier.reading.batch import Batch
from streamhier.taxonomy.tree import ROOT, Taxonomy


class Rule(NamedTuple):
    phrase: str
    node: int


@dataclass(frozen=True, eq=False)
class Overrides:
    taxonomy: Taxonomy
    checked: np.ndarray  # as `Origins` has them
    rules: tuple[Rule, ...]
    several_labels: bool

    def __bool__(self) -> bool:
        return bool(len(self.checked) or self.rules)

    def applied(self, answers: Answers, batch: Batch, keys: np.ndarray, deepest: int) -> Answers:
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
        answers = answers.widened(width, int(depths.max()))
        for row, (source, nodes) in given.items() if self.several_labels else ():
            _put_set(answers, row, nodes, is_whole=source == CHECKED)
        if not self.several_labels:
            answers.classes[rows], answers.scores[rows] = -1, 0
            answers.classes[rows, 0], answers.scores[rows, 0] = [nodes[0] for _, nodes in given.values()], 1
        lengths = depths[answers.classes[rows, 0]]
        answers.levels[rows] = answers.scores[rows, :1] * (np.arange(answers.levels.shape[1]) < lengths[:, None])
        answers.depths[rows] = np.minimum(lengths, np.maximum(deepest, depths[answers.within[rows]]))
        answers.depths[rows] *= answers.scores[rows, 0] > 0
        answers.evidence[rows], answers.decisions[rows] = True, ACCEPTED
        answers.sources[rows] = [source for source, _ in given.values()]
        return answers

    def _by_rules(self, batch: Batch) -> dict[int, tuple[int, list[int]]]:
        if not (self.rules and isinstance(batch.content, Strings)):
            return {}
        rows, matches = self._phrases.longest_in(batch.content)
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


def _put_set(answers: Answers, row: int, nodes: list[int], *, is_whole: bool) -> None:
    """A rule adds its class to the model's set. An empty set has the model's best answer at a score of 0, unshown."""
    own = list(zip(answers.classes[row].tolist(), answers.scores[row].tolist(), strict=True))
    pairs = [(node, 1.0) for node in nodes if node != ROOT] + [
        one for one in own if not is_whole and one[0] not in nodes
    ]
    pairs = (pairs or [(own[0][0], 0.0)]) + [(-1, 0.0)] * len(own)
    answers.classes[row], answers.scores[row] = zip(*pairs[: len(own)], strict=True)
