"""Classes that are more like the classes under another parent than like those beside them.

A class's likeness to a set of classes is its centroid's mean cosine to the two nearest of them. Compare the rewiring of
Naik and Rangwala (2016).
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from streamhier.core.results.advice import MoveAdvice
from streamhier.evaluation.advice.branches import MOST_CLASSES, branch_scores, top_branches
from streamhier.evaluation.advice.classes import ClassSample
from streamhier.evaluation.advice.neighbours import BY_CHANCE, Neighbours
from streamhier.evaluation.advice.wording import named
from streamhier.taxonomy.tree import ROOT, Taxonomy

_LEAST_RATIO = 1.5  # of the likeness elsewhere to that at home
_SUSPECTS = 400  # the likeliest by the cosines, which are then tried against the branches
_HALF_TRUSTED = 3  # documents, at which a centroid's evidence counts for half


class Neighbour(NamedTuple):
    cosine: float
    node: int
    family: int


class Move(NamedTuple):
    strength: float
    row: int  # in the sample's classes
    family: int
    likeness_here: float
    likeness_there: float
    nearest_there: list[Neighbour]


def families_of(taxonomy: Taxonomy, classes: np.ndarray) -> np.ndarray:
    """For each class, its nearest ancestor that has another class at or below it."""
    counts = taxonomy.below(np.bincount(classes, minlength=len(taxonomy)))
    families = taxonomy.parents[classes]
    while len(alone := np.flatnonzero((counts[families] == counts[classes]) & (families != ROOT))):
        families[alone] = taxonomy.parents[families[alone]]
    return np.asarray(families)


def moves(
    taxonomy: Taxonomy, sample: ClassSample, centroids: sparse.csr_array, siblings: Neighbours, others: Neighbours
) -> Iterator[MoveAdvice]:
    """The likeliest first. The neighbours are by `families_of`."""
    mover = _Mover(taxonomy, sample, siblings, others)
    suspects = sorted(filter(None, map(mover.best_move, range(len(sample.classes)))), reverse=True)[:_SUSPECTS]
    if not suspects:
        return
    rows = _with_neighbours([move.row for move in suspects], siblings, others)
    scores = branch_scores(centroids[rows], mover.branches[sample.classes[rows]], len(suspects))
    found = [mover.best_move(move.row, own) for move, own in zip(suspects, scores, strict=True)]
    for move in sorted(filter(None, found), reverse=True):
        like = " and ".join(named(taxonomy, one.node) for one in move.nearest_there)
        evidence = (
            f"Its documents are {move.likeness_there:.0%} like those of {like}, and {move.likeness_here:.0%} like the "
            f"nearest under {named(taxonomy, move.family)}"
        )
        if _ratio(move.likeness_there, move.likeness_here) < _LEAST_RATIO:
            evidence += ". Their telling words are those of the other branch"
        yield {
            "path": taxonomy.path(int(sample.classes[move.row])),
            "to": taxonomy.path(int(taxonomy.parents[move.nearest_there[0].node])),
            "evidence": evidence,
        }


def _with_neighbours(suspects: list[int], *neighbours: Neighbours) -> list[int]:
    """The rows that the branches are learned from: these, their nearest, and then any, while there is room."""
    by_rank = np.stack([one.rows[suspects].T for one in neighbours], axis=1)
    rest = np.random.default_rng(0).permutation(len(neighbours[0].rows))[:MOST_CLASSES]
    return list(dict.fromkeys([*suspects, *by_rank[by_rank >= 0].tolist(), *rest.tolist()]))[:MOST_CLASSES]


class _Mover:
    def __init__(self, taxonomy: Taxonomy, sample: ClassSample, *neighbours: Neighbours) -> None:
        self._taxonomy, self._sizes, self._neighbours = taxonomy, sample.sizes, neighbours
        self._nodes, self._families = sample.classes.tolist(), families_of(taxonomy, sample.classes).tolist()
        self.branches = top_branches(taxonomy)

    def best_move(self, row: int, scores: dict[int, float] | None = None) -> Move | None:
        """`scores` are by branch, and choose the one that it goes to."""
        node, near = self._nodes[row], self._near(row)
        relatives, strangers = self._sorted_out(row, near)
        if not strangers:
            return None
        if scores:
            branch = max(scores, key=scores.__getitem__)
            strangers = [family for family in strangers if self.branches[family[0].node] == branch] or strangers
        nearest = max(strangers, key=_pull)[:2]
        here, there = _likeness(relatives), _likeness(nearest)
        # A class that is a stranger to its whole branch comes first, and so does one with two likes at the new place.
        home, support = int(self.branches[node]), _two_best(nearest) / 2
        in_branch = _likeness(one for one in near if self.branches[one.node] == home)
        odds = _ratio(support, here) * _ratio(support, in_branch)
        if scores:
            for_branch = _ratio(scores.get(int(self.branches[nearest[0].node]), 0), scores[home])
            if there <= here or _ratio(there, here) * max(for_branch, 1) < _LEAST_RATIO:
                return None
            odds *= for_branch**2
        trust = self._sizes[row] / (self._sizes[row] + _HALF_TRUSTED)
        return Move(float(trust * math.log(odds)), row, self._families[row], here, there, nearest)

    def _near(self, row: int) -> list[Neighbour]:
        """The nearest first."""
        near = [
            Neighbour(cosine, self._nodes[other], self._families[other])
            for side in self._neighbours
            for other, cosine in zip(side.rows[row].tolist(), side.cosines[row].tolist(), strict=True)
            if other >= 0
        ]
        return sorted(near, reverse=True)

    def _sorted_out(self, row: int, near: list[Neighbour]) -> tuple[list[Neighbour], list[list[Neighbour]]]:
        """Those that are its relatives, and the others by family. A family above it is neither."""
        node, family, route = self._nodes[row], self._families[row], self._taxonomy.route
        relatives, strangers = [], defaultdict[int, list[Neighbour]](list)
        for one in near:
            if one.family == family or route(node if family == ROOT else family, one.node):
                relatives.append(one)
            elif one.family != ROOT and not route(one.family, node):
                strangers[one.family].append(one)
        return relatives, list(strangers.values())


def _ratio(likeness: float, other: float) -> float:
    return (max(likeness, 0) + BY_CHANCE) / (max(other, 0) + BY_CHANCE)


def _pull(near: list[Neighbour]) -> float:
    """By the squares, so that one close class outweighs two distant ones."""
    return sum(one.cosine**2 for one in near[:2])


def _two_best(near: list[Neighbour]) -> float:
    return sum(one.cosine for one in near[:2])


def _likeness(near: Iterable[Neighbour]) -> float:
    best = list(near)[:2]
    return _two_best(best) / len(best) if best else 0.0
