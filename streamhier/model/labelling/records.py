"""The last stage: calibrated answers, and the records that users see."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from streamhier.core.options.labelling import SearchOptions
from streamhier.taxonomy.tree import ROOT, Taxonomy

OutputRecord = dict[str, Any]
DECISIONS = ("accepted", "backed off", "abstained")  # what --precision makes of an answer
ACCEPTED, BACKED_OFF, ABSTAINED = range(len(DECISIONS))
MODEL, CHECKED, FIRST_RULE = range(3)  # where an answer came from
SHOWN_CANDIDATES = 3  # that a person is shown, where the model is unsure


class Answers(NamedTuple):
    classes: np.ndarray  # int32, (documents, K): best first; -1 where there are no more
    scores: np.ndarray  # (documents, K)
    levels: np.ndarray  # (documents, taxonomy levels): the probability of each level of the best path
    depths: np.ndarray  # how many levels of the best path to give
    evidence: np.ndarray
    leaves: np.ndarray  # the routing node of each best answer
    decisions: np.ndarray  # positions in DECISIONS
    within: np.ndarray  # the taxonomy node under which each document was known to lie
    sources: np.ndarray  # int32: MODEL, CHECKED, or FIRST_RULE plus the rule's position

    def widened(self, ranks: int, levels: int) -> "Answers":
        """A copy with room for so many answers and levels."""
        more, deeper = (
            ((0, 0), (0, max(0, size - own.shape[1]))) for size, own in ((ranks, self.scores), (levels, self.levels))
        )
        classes, scores = np.pad(self.classes, more, constant_values=-1), np.pad(self.scores, more)
        return self._replace(classes=classes, scores=scores, levels=np.pad(self.levels, deeper))

    def capped(self, most: np.ndarray) -> "Answers":
        """With no score above its row's `most`."""
        return self._replace(
            scores=np.minimum(self.scores, most[:, None]), levels=np.minimum(self.levels, most[:, None])
        )

    def extended(self, rows: np.ndarray, more: "Answers") -> "Answers":
        """With the longer lists of `more` for those rows."""
        answers = self.widened(more.classes.shape[1], 0)
        answers.classes[rows], answers.scores[rows] = more.classes, more.scores
        return answers


class OutputBlock(NamedTuple):
    """The records of one block of the input."""

    records: list[OutputRecord] | bytes  # or those as they are to be written
    rows: int
    decisions: Counter[str]


class RecordMaker:
    def __init__(self, taxonomy: Taxonomy, stamps: Sequence[OutputRecord]) -> None:
        """stamps: by source, the fields that say where an answer came from."""

        @lru_cache(1 << 15)
        def named(node: int, within: int) -> tuple[list[str], list[str]]:
            """The node's path through `within`, and the titles along it if the taxonomy has any."""
            steps = (taxonomy.route(within, node) if within else None) or taxonomy.lineage(node)
            path = list(map(taxonomy.names.get, steps))
            titles = map(taxonomy.titles.get, steps) if taxonomy.has_titles else ()
            return path, [title or name for title, name in zip(titles, path, strict=False)]

        self._named, self._taxonomy, self._stamps = named, taxonomy, stamps

    def records(self, answers: Answers, ids: Sequence[str], options: SearchOptions) -> list[OutputRecord]:
        named, stamps, top_k, records = self._named, self._stamps, options.top_k, []
        tops = answers.within.tolist() if len(self._taxonomy.other_parents) else [ROOT] * len(ids)
        columns = *_listed(answers, options.threshold), answers.levels.tolist(), answers.depths.tolist()
        for id_, classes, scores, levels, depth, top, decision, source in zip(
            ids, *columns, tops, answers.decisions.tolist(), answers.sources.tolist(), strict=True
        ):
            path, titles = named(classes[0], top)
            if top and depth and path != named(classes[0], ROOT)[0]:
                depth, known = len(path), self._taxonomy.depths.item(top)
                levels = [1.0] * known + [scores[0]] * (depth - known)
            record = {"id": id_, "path": path[:depth], "score": levels[depth - 1] if depth else 0.0}
            if titles:
                record["titles"] = titles[:depth]
            record["level_scores"] = levels[:depth]
            if options.threshold is not None:
                record["labels"] = self._choices(classes[: options.max_labels], scores, top, options.threshold)
            elif top_k > 1:
                # An answer that was cut short has its own class as the first alternative.
                others = slice(1, top_k) if depth == len(path) else slice(top_k - 1)
                record["alternatives"] = self._choices(classes[others], scores[others], top)
            if options.precision is not None:
                count = 0 if decision == ACCEPTED else max(SHOWN_CANDIDATES, top_k)
                record["decision"] = DECISIONS[decision]
                record["candidates"] = self._choices(classes[:count], scores[:count], top)
            record |= stamps[source]
            records.append(record)
        if not answers.evidence.all():
            for row in np.flatnonzero(~answers.evidence):
                records[row]["no_evidence"] = True
        return records

    def _choices(self, classes: list[int], scores: list[float], within: int, least: float = 0.0) -> list[OutputRecord]:
        choices = []
        for node, score in zip(classes, scores, strict=False):
            if node >= 0 and score >= least:
                path, titles = self._named(node, within)
                choices.append({"path": path[:], "score": score} | ({"titles": titles[:]} if titles else {}))
        return choices


def _listed(answers: Answers, threshold: float | None) -> tuple[list[list[int]], list[list[float]]]:
    """Each row's classes and scores. With a threshold they stop there, since one large set widens all the rows."""
    if not threshold:
        return answers.classes.tolist(), answers.scores.tolist()
    counts = np.maximum(np.count_nonzero(answers.scores >= threshold, axis=1), 1).tolist()
    classes, scores = ([row[:count].tolist() for row, count in zip(a, counts, strict=True)] for a in answers[:2])
    return classes, scores
