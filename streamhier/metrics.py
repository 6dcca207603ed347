"""The figures of `evaluate`, as plain functions of true and predicted paths.

A path is a sequence of names from the top level down, which may end in empty cells, or a string such as "A > B".
A node is its whole path, so A > Other and B > Other differ. A document with several true labels has a list of paths,
each a sequence; an empty predicted path is an abstention.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from streamhier.core.errors import InputError
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.values import SEQUENCES, BadRow, OverLimit

__all__ = [
    "accuracy",
    "accuracy_by_level",
    "hierarchical_f1",
    "hierarchical_precision",
    "hierarchical_recall",
    "macro_f1",
    "tree_distance",
]

Names = tuple[str, ...]


def accuracy(y_true: Iterable[Any], y_pred: Iterable[Any]) -> float:
    """The share of documents whose predicted path is a true one."""
    pairs = _pairs(y_true, y_pred)
    return sum(pair.answer in pair.truths for pair in pairs) / len(pairs)


def macro_f1(y_true: Iterable[Any], y_pred: Iterable[Any]) -> float:
    """The mean F1 of the classes that are true or predicted. One that is never predicted counts 0."""
    pairs = _pairs(y_true, y_pred)
    hits = Counter(pair.answer for pair in pairs if pair.answer in pair.truths)
    mentions = Counter(path for pair in pairs for path in (pair.answer, *pair.truths) if path)
    return sum(2 * hits[path] / count for path, count in mentions.items()) / len(mentions)


def hierarchical_precision(y_true: Iterable[Any], y_pred: Iterable[Any]) -> float:
    """Of all the nodes on predicted paths, the share that are on a true path."""
    shared, answered, _ = _node_counts(y_true, y_pred)
    return shared / max(answered, 1)


def hierarchical_recall(y_true: Iterable[Any], y_pred: Iterable[Any]) -> float:
    """Of all the nodes on true paths, the share that are on the predicted path."""
    shared, _, true = _node_counts(y_true, y_pred)
    return shared / true


def hierarchical_f1(y_true: Iterable[Any], y_pred: Iterable[Any]) -> float:
    """The harmonic mean of hierarchical precision and recall."""
    shared, answered, true = _node_counts(y_true, y_pred)
    return 2 * shared / (answered + true)


def tree_distance(y_true: Iterable[Any], y_pred: Iterable[Any]) -> float:
    """The mean number of edges from the predicted node to the nearest true one. Lower is better."""
    pairs = _pairs(y_true, y_pred)
    return sum(pair.distance(pair.nearest) for pair in pairs) / len(pairs)


def accuracy_by_level(y_true: Iterable[Any], y_pred: Iterable[Any]) -> list[float]:
    """For each level from the top: among the documents whose class is that deep, the share that are right so far."""
    pairs = _pairs(y_true, y_pred)
    reached = Counter(level for pair in pairs for level in range(len(pair.nearest)))
    right = Counter(level for pair in pairs for level in range(pair.shared))
    return [right[level] / reached[level] for level in range(len(reached))]


class _Pair(NamedTuple):
    truths: tuple[Names, ...]
    answer: Names

    @property
    def shared(self) -> int:
        return max(map(self.shared_with, self.truths))

    @property
    def nearest(self) -> Names:
        return min(self.truths, key=self.distance)

    def shared_with(self, truth: Names) -> int:
        steps = enumerate(zip(truth, self.answer, strict=False))
        return next((level for level, (one, other) in steps if one != other), min(len(truth), len(self.answer)))

    def distance(self, truth: Names) -> int:
        return len(truth) + len(self.answer) - 2 * self.shared_with(truth)


def _node_counts(y_true: Iterable[Any], y_pred: Iterable[Any]) -> tuple[int, int, int]:
    """The nodes on both paths, on predicted paths, and on true paths."""
    pairs = _pairs(y_true, y_pred)
    true = sum(len({path[: end + 1] for path in pair.truths for end in range(len(path))}) for pair in pairs)
    return sum(pair.shared for pair in pairs), sum(len(pair.answer) for pair in pairs), true


def _pairs(y_true: Iterable[Any], y_pred: Iterable[Any]) -> list[_Pair]:
    truths, answers = _paths("y_true", y_true), _paths("y_pred", y_pred)
    if not truths or len(truths) != len(answers):
        raise InputError(f"y_true has {len(truths):,} rows and y_pred {len(answers):,}; give one for each document")
    if () in truths:
        raise InputError(f"y_true[{truths.index(())}] is empty; every document needs a true path")
    if several := [row for row, paths in enumerate(answers) if len(paths) > 1]:
        raise InputError(f"y_pred[{several[0]}] has several paths; give the best one")
    return [_Pair(paths, answer[0] if answer else ()) for paths, answer in zip(truths, answers, strict=True)]


def _paths(name: str, rows: Any) -> list[tuple[Names, ...]]:
    if isinstance(rows, str):
        raise InputError(f"{name} is one string; give a list with a path for each document")
    syntax, found = LabelSyntax(), []
    for number, row in enumerate(rows.to_numpy() if hasattr(rows, "columns") else rows):
        try:
            labels = syntax.from_cell("path" if isinstance(row, SEQUENCES) else "label", row)
        except (BadRow, OverLimit) as fault:
            raise InputError(f"{name}[{number}]: {fault}") from None
        found.append(tuple(dict.fromkeys(label.parts for label in labels)))
    return found
