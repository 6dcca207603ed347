"""The last stage: calibrated answers, and the records that users see."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from streamhier.options import SearchOptions
from streamhier.taxonomy.tree import Taxonomy

Record = dict[str, Any]


class Answers(NamedTuple):
    classes: np.ndarray  # int32, (documents, K): best first; -1 where there are no more
    scores: np.ndarray  # (documents, K)
    levels: np.ndarray  # (documents, taxonomy levels): the probability of each level of the best path
    depths: np.ndarray  # how many levels of the best path to give
    evidence: np.ndarray
    leaves: np.ndarray  # the routing node of each best answer

    def extended(self, rows: np.ndarray, more: "Answers") -> "Answers":
        """With the longer lists of `more` for those rows."""
        added = (0, 0), (0, more.classes.shape[1] - self.classes.shape[1])
        classes, scores = np.pad(self.classes, added, constant_values=-1), np.pad(self.scores, added)
        classes[rows], scores[rows] = more.classes, more.scores
        return self._replace(classes=classes, scores=scores)


class RecordMaker:
    def __init__(self, taxonomy: Taxonomy, version: int) -> None:
        @lru_cache(1 << 15)
        def named(node: int) -> tuple[list[str], list[str]]:
            """The node's path, and the titles along it if the taxonomy has any."""
            if not node:
                return [], []
            path, titles = named(taxonomy.parents.item(node))
            name = taxonomy.names.get(node)
            return [*path, name], [*titles, taxonomy.titles.get(node) or name] if taxonomy.has_titles else []

        self._named, self._version = named, version

    def records(self, answers: Answers, ids: Sequence[str], options: SearchOptions) -> list[Record]:
        named, version, records = self._named, self._version, []
        columns = *_listed(answers, options.threshold), answers.levels.tolist(), answers.depths.tolist()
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
                # An answer that was cut short has its own class as the first alternative.
                others = slice(1, None) if depth == len(path) else slice(options.top_k - 1)
                record["alternatives"] = [
                    self._choice(*pair) for pair in zip(classes[others], scores[others], strict=True) if pair[0] >= 0
                ]
            record["model_version"] = version
            records.append(record)
        for row in () if answers.evidence.all() else np.flatnonzero(~answers.evidence):
            records[row]["no_evidence"] = True
        return records

    def _choice(self, node: int, score: float) -> Record:
        path, titles = self._named(node)
        return {"path": path[:], "score": score} | ({"titles": titles[:]} if titles else {})


def _listed(answers: Answers, threshold: float | None) -> tuple[list[list[int]], list[list[float]]]:
    """Each row's classes and scores. With a threshold they stop there, since one large set widens all the rows."""
    if not threshold:
        return answers.classes.tolist(), answers.scores.tolist()
    counts = np.maximum(np.count_nonzero(answers.scores >= threshold, axis=1), 1).tolist()
    classes, scores = ([row[:count].tolist() for row, count in zip(a, counts, strict=True)] for a in answers[:2])
    return classes, scores
