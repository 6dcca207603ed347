"""Classes that are more like the classes under another parent than like those beside them.

A class's likeness to a set of classes is its centroid's mean cosine to the two nearest of them. Compare the rewiring of
Naik and Rangwala (2016).
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from streamhier.core.results.advice import MoveAdvice
from streamhier.evaluation.advice.classes import ClassSample
from streamhier.evaluation.advice.neighbours import Neighbours
from streamhier.evaluation.advice.wording import named
from streamhier.taxonomy.tree import ROOT, Taxonomy

_BY_CHANCE = 0.01  # is added to each likeness, so that a ratio of two tiny ones says nothing
_LEAST_RATIO = 1.5  # of the likeness elsewhere to that at home
_VOTERS = 10  # the nearest classes, which choose the top-level branch
_HALF_TRUSTED = 3  # documents, at which a centroid's evidence counts for half


class Neighbour(NamedTuple):
    cosine: float
    node: int
    family: int


class Move(NamedTuple):
    strength: float
    node: int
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


def moves(taxonomy: Taxonomy, sample: ClassSample, siblings: Neighbours, others: Neighbours) -> Iterator[MoveAdvice]:
    """The likeliest first. The neighbours are by `families_of`."""
    nodes, families = sample.classes.tolist(), families_of(taxonomy, sample.classes).tolist()
    branches, found = _branches(taxonomy), []
    for row, node in enumerate(nodes):
        near = [
            Neighbour(cosine, nodes[other], families[other])
            for side in (siblings, others)
            for other, cosine in zip(side.rows[row].tolist(), side.cosines[row].tolist(), strict=True)
            if other >= 0
        ]
        move = _best_move(taxonomy, branches, node, families[row], sorted(near, reverse=True))
        if move is not None:
            documents = int(sample.sizes[row])
            found.append(move._replace(strength=move.strength * documents / (documents + _HALF_TRUSTED)))
    for move in sorted(found, reverse=True):
        like = " and ".join(named(taxonomy, one.node) for one in move.nearest_there)
        yield {
            "path": taxonomy.path(move.node),
            "to": taxonomy.path(int(taxonomy.parents[move.nearest_there[0].node])),
            "evidence": f"Its documents are {move.likeness_there:.0%} like those of {like}, and only "
            f"{move.likeness_here:.0%} like the nearest under {named(taxonomy, move.family)}",
        }


def _best_move(taxonomy: Taxonomy, branches: list[int], node: int, family: int, near: list[Neighbour]) -> Move | None:
    """near: the nearest first."""
    relatives, strangers = [], defaultdict[int, list[Neighbour]](list)
    for one in near:
        if one.family == family or taxonomy.route(node if family == ROOT else family, one.node):
            relatives.append(one)
        elif one.family != ROOT and not taxonomy.route(one.family, node):
            strangers[one.family].append(one)
    if not strangers:
        return None
    votes = defaultdict[int, float](float)
    for one in near[:_VOTERS]:
        votes[branches[one.node]] += one.cosine**2
    branch = max(votes, key=lambda one: votes[one])
    candidates = [members for parent, members in strangers.items() if branches[parent] == branch]
    nearest = max(candidates or strangers.values(), key=_pull)[:2]
    here, there = _likeness(relatives), _likeness(nearest)
    if there + _BY_CHANCE < _LEAST_RATIO * (here + _BY_CHANCE):
        return None
    # A class that is a stranger to its whole branch comes first, and so does one with two likes at the new place.
    in_branch = _likeness(one for one in near if branches[one.node] == branches[node])
    support = _two_best(nearest) / 2 + _BY_CHANCE
    strength = math.log(support / (here + _BY_CHANCE)) + math.log(support / (in_branch + _BY_CHANCE))
    return Move(strength, node, family, here, there, nearest)


def _pull(near: list[Neighbour]) -> float:
    """By the squares, so that one close class outweighs two distant ones."""
    return sum(one.cosine**2 for one in near[:2])


def _two_best(near: list[Neighbour]) -> float:
    return sum(one.cosine for one in near[:2])


def _likeness(near: Iterable[Neighbour]) -> float:
    best = list(near)[:2]
    return _two_best(best) / len(best) if best else 0.0


def _branches(taxonomy: Taxonomy) -> list[int]:
    """Each node's top-level ancestor."""
    branches = np.arange(len(taxonomy))
    while len(deep := np.flatnonzero(taxonomy.depths[branches] > 1)):
        branches[deep] = taxonomy.parents[branches[deep]]
    return list(branches.tolist())
