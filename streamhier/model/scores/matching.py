"""Comparing answers with the true labels, a batch at a time."""

from typing import NamedTuple

import numpy as np

from streamhier.core.errors import InputError
from streamhier.reading.batch import Batch, Label
from streamhier.taxonomy.lookup import Lookup
from streamhier.taxonomy.tree import Taxonomy


class Truth(NamedTuple):
    """Document i has the labels offsets[i] to offsets[i + 1], and at least one."""

    offsets: np.ndarray
    classes: np.ndarray  # a node; or, for a label that the taxonomy lacks, a number past its nodes
    nodes: np.ndarray  # the deepest node on the label's path
    depths: np.ndarray  # of the whole path

    @classmethod
    def of(cls, offsets: np.ndarray, classes: np.ndarray, taxonomy: Taxonomy) -> "Truth":
        return cls(offsets, classes, classes, taxonomy.depths[classes])

    @property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))


class Matches(NamedTuple):
    right: np.ndarray  # bool, (documents, K)
    shared: np.ndarray  # the levels of the best path that are on a true path
    distances: np.ndarray  # edges from the best answer to the nearest true class
    nearest: np.ndarray  # that class's position in the truth


class TruthReader:
    """Reads the true labels of batches, which may name classes that the model has never seen."""

    def __init__(self, taxonomy: Taxonomy, *, codes: bool = False) -> None:
        self.taxonomy = taxonomy
        self.unknown_paths: dict[tuple[int, tuple[str, ...]], int] = {}
        self._unknown: list[tuple[int, tuple[str, ...]]] = []  # the keys of those, in order
        self._lookup = Lookup(taxonomy, codes=codes)
        self._places: dict[Label, tuple[int, int, int]] = {}

    def truth(self, batch: Batch, left_out: np.ndarray | None = None) -> tuple[np.ndarray, Truth]:
        """The rows that have labels, and those labels. left_out: bool, by row."""
        places = [self._places.get(label) or self._place(batch, code) for code, label in enumerate(batch.labels)]
        classes, nodes, depths = np.array(places, np.int64).reshape(-1, 3)[batch.label_codes].T
        owners = np.repeat(np.arange(len(batch)), np.diff(batch.label_offsets))
        distinct = np.unique(owners << 32 | classes, return_index=True)[1]  # Two spellings may mean one class.
        distinct = distinct if left_out is None else distinct[~left_out[owners[distinct]]]
        rows, starts = np.unique(owners[distinct], return_index=True)
        return rows, Truth(np.append(starts, len(distinct)), classes[distinct], nodes[distinct], depths[distinct])

    def path(self, class_: int) -> list[str]:
        node, rest = (class_, ()) if class_ < len(self.taxonomy) else self._unknown[class_ - len(self.taxonomy)]
        return [*self.taxonomy.path(node), *rest]

    def _place(self, batch: Batch, code: int) -> tuple[int, int, int]:
        label = batch.labels[code]
        node, rest, ambiguous = self._lookup.find(label)
        if ambiguous:
            row = np.searchsorted(batch.label_offsets, np.argmax(batch.label_codes == code), "right") - 1
            raise InputError(f"{batch.where(int(row))}: {self._lookup.complaint(label, 'the taxonomy')}")
        if rest and (node, rest) not in self.unknown_paths:
            self._unknown.append((node, rest))
        class_ = (
            self.unknown_paths.setdefault((node, rest), len(self.taxonomy) + len(self.unknown_paths)) if rest else node
        )
        self._places[label] = class_, node, int(self.taxonomy.depths[node]) + len(rest)
        return self._places[label]


def common_ancestors(taxonomy: Taxonomy, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    left, right, depths = left.copy(), right.copy(), taxonomy.depths
    while len(apart := np.flatnonzero(left != right)):
        lower = depths[left[apart]] >= depths[right[apart]]
        left[apart[lower]] = taxonomy.parents[left[apart[lower]]]
        right[apart[~lower]] = taxonomy.parents[right[apart[~lower]]]
    return left


def match_answers(taxonomy: Taxonomy, answers: np.ndarray, truth: Truth) -> Matches:
    """answers: (documents, K) nodes. Paths follow first parents."""
    rows, starts = truth.rows, truth.offsets[:-1]
    best = answers[rows, 0]
    shared = taxonomy.depths[common_ancestors(taxonomy, best, truth.nodes)]
    distances = taxonomy.depths[best] + truth.depths - 2 * shared
    nearest = np.lexsort((distances, rows))[starts]
    right = np.logical_or.reduceat(answers[rows] == truth.classes[:, None], starts)
    return Matches(right, np.maximum.reduceat(shared, starts), distances[nearest], nearest)
