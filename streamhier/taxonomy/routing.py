"""The routing tree: what has classifiers, derived from the taxonomy and the classes that have documents.

An inner node's own documents get a leaf, single-child chains collapse, pruned nodes are replaced by their children,
a node with several parents appears under each, and the children of a very wide node are grouped.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from streamhier.taxonomy.tree import ROOT, Taxonomy

WIDE = 2000  # a node with more children than this has them grouped
FEW = 128  # and one with no more than this never has
GROUP_BITS = 5  # groups nest by this many bits of their number
MAX_ROUTES = 16
NO_GROUP = -1
_REMEMBERED = 3

# An inner node's id, the complement of a class's id for its leaf, or a group.
Branch: TypeAlias = "int | list[Branch]"


def _no_nodes() -> np.ndarray:
    return np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Shape:
    """How the routing tree departs from the taxonomy. It names taxonomy nodes, so it outlives updates."""

    pruned: np.ndarray = field(default_factory=_no_nodes)  # int32, sorted
    flat: bool = False
    groups: np.ndarray = field(default_factory=_no_nodes)  # int32, by node: its group among its siblings
    fixed: bool = False  # The user has said how it is pruned, so a refit does not choose again.

    @cached_property
    def routings(self) -> dict[tuple[Taxonomy, bytes], "Routing"]:
        return {}

    def ungrouped(self) -> "Shape":
        return replace(self, groups=self.groups[:0])

    def pruning(self, nodes: list[int] | np.ndarray) -> "Shape":
        return replace(self, pruned=np.union1d(self.pruned, np.asarray(nodes, np.int32)))


@dataclass(frozen=True, eq=False)
class Routing:
    """Routing nodes in breadth-first order, so that a node's children are consecutive. 0 is the root."""

    first_child: np.ndarray  # int32, (size + 1): node i has children first_child[i] to first_child[i + 1]
    nodes: np.ndarray  # int32: the taxonomy node; for a leaf its class, for a group the node whose children it holds

    def __len__(self) -> int:
        return len(self.nodes)

    def children(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node + 1])

    @cached_property
    def widths(self) -> np.ndarray:
        return np.diff(self.first_child)

    @cached_property
    def inner(self) -> np.ndarray:
        return np.flatnonzero(self.widths)

    @cached_property
    def parents(self) -> np.ndarray:
        return np.concatenate([[0], np.repeat(np.arange(len(self)), self.widths)])

    @cached_property
    def prunable(self) -> np.ndarray:
        """Whether each is an inner node of the taxonomy: not a leaf, a group or the root."""
        return (self.widths > 0) & (self.nodes != self.nodes[self.parents])

    @cached_property
    def level_starts(self) -> list[int]:
        starts = [0, 1]
        while starts[-1] < len(self):
            starts.append(int(self.first_child[starts[-1]]))
        return starts

    def totals(self, by_class: np.ndarray) -> np.ndarray:
        """The sum of by_class over each node's leaves."""
        totals = by_class[self.nodes]
        totals[self.inner] = 0
        for start, stop in reversed(list(pairwise(self.level_starts))[1:]):
            np.add.at(totals, self.parents[start:stop], totals[start:stop])
        return totals

    @cached_property
    def leaf_counts(self) -> np.ndarray:
        return self.totals(np.ones(self.nodes.max() + 1, np.int64))

    @cached_property
    def leaf_starts(self) -> np.ndarray:
        """Where each node's leaves start in `classes`."""
        before = np.cumsum(self.leaf_counts) - self.leaf_counts
        starts = np.zeros(len(self), np.int64)
        for start, stop in list(pairwise(self.level_starts))[1:]:
            parents = self.parents[start:stop]
            starts[start:stop] = starts[parents] + before[start:stop] - before[self.first_child[parents]]
        return starts

    @cached_property
    def classes(self) -> np.ndarray:
        """The leaves' classes, in depth-first order."""
        leaves = np.flatnonzero(self.widths == 0)
        classes = np.empty(len(leaves), np.int32)
        classes[self.leaf_starts[leaves]] = self.nodes[leaves]
        return classes

    def classes_of(self, node: int) -> np.ndarray:
        return self.classes[self.leaf_starts[node] : self.leaf_starts[node] + self.leaf_counts[node]]


def route(taxonomy: Taxonomy, has_documents: np.ndarray, shape: Shape) -> Routing:
    """The last few are remembered with the shape, since every trial on a fold asks for the same."""
    key, known = (taxonomy, has_documents.tobytes()), shape.routings
    found = known.pop(key, None)
    routing = known[key] = found or _route(taxonomy, has_documents, shape)
    for oldest in list(known)[:-_REMEMBERED]:
        known.pop(oldest, None)
    return routing


def _route(taxonomy: Taxonomy, has_documents: np.ndarray, shape: Shape) -> Routing:
    unfolding = _Unfolding(taxonomy, has_documents, shape)
    queue: list[Branch] = [unfolding.collapsed[ROOT]]
    owners, first_child = [ROOT], []  # A group takes the node whose children it holds.
    for at, branch in enumerate(queue):
        first_child.append(len(queue))
        if isinstance(branch, list):
            owner, children = owners[at], branch
        elif branch >= 0:
            owner, children = branch, unfolding.branches(branch)
        else:
            continue
        queue += children
        owners += [owner] * len(children)
    pairs = zip(queue, owners, strict=True)
    nodes = np.array([owner if isinstance(branch, list) else branch for branch, owner in pairs], np.int32)
    return Routing(np.array([*first_child, len(queue)], np.int32), np.maximum(nodes, ~nodes))


def ranks_of(routing: Routing, classes: int) -> np.ndarray:
    """An order of the classes that keeps each node's together; those not in the tree come last."""
    places = np.arange(classes) + len(routing.classes)
    places[routing.classes[::-1]] = np.arange(len(routing.classes))[::-1]
    return np.argsort(np.argsort(places)).astype(np.int32)


def usable_edges(taxonomy: Taxonomy) -> np.ndarray:
    """The (node, parent) pairs, less the further parents that would give a node more than MAX_ROUTES routes."""
    edges = taxonomy.edges()
    if not len(taxonomy.other_parents):
        return edges
    parents, children = defaultdict(list), defaultdict(list)
    for node, parent in edges.tolist():
        parents[node].append(parent)
        children[parent].append(node)
    waiting = {node: len(above) for node, above in parents.items()}
    routes, kept, ready = {ROOT: 1}, [], [ROOT]
    for done in ready:
        for node in children[done]:
            waiting[node] -= 1
            if not waiting[node]:
                ready.append(node)
                routes[node] = 0
                for parent in parents[node]:
                    if routes[node] + routes[parent] <= MAX_ROUTES:
                        routes[node] += routes[parent]
                        kept.append((node, parent))
    return np.array(kept, np.int32).reshape(-1, 2)


class _Unfolding:
    def __init__(self, taxonomy: Taxonomy, has_documents: np.ndarray, shape: Shape) -> None:
        edges = usable_edges(taxonomy)
        populated = has_documents.copy()
        while not populated[parents := edges[populated[edges[:, 0]], 1]].all():
            populated[parents] = True
        edges = edges[populated[edges[:, 0]]]
        nodes, parents = edges[np.lexsort(edges.T)].T
        widths = np.bincount(parents, minlength=len(has_documents))
        starts, ends = np.append(0, np.cumsum(widths)), np.arange(len(has_documents))
        in_chain = (widths == 1) & ~has_documents
        while len(going := np.flatnonzero(in_chain[ends])):
            ends[going] = nodes[starts[ends[going]]]
        collapsed = np.where(widths[ends] > 0, ends, ~ends)
        self.collapsed: list[int] = collapsed.tolist()  # by node: the end of its single-child chain, as a branch
        self._children, self._starts = collapsed[nodes].tolist(), starts.tolist()
        self._has_documents, self._flat, self._pruned = has_documents.tolist(), shape.flat, set(shape.pruned.tolist())
        self._groups = np.append(shape.groups, np.full(max(0, len(widths) - len(shape.groups)), NO_GROUP))

    def branches(self, node: int) -> list[Branch]:
        members = self._own_branches(node)
        if self._flat or not self._pruned.isdisjoint(members):
            members = self._without_pruned(members)
        members = list(dict.fromkeys(members))
        if self._flat or len(members) <= FEW:
            return list(members)
        numbers = self._groups[np.maximum(members, ~np.array(members))]
        # A sample of a grouped node's children keeps their groups, so that a pilot learns as the model will.
        is_grouped = len(members) > WIDE or 2 * np.count_nonzero(numbers != NO_GROUP) > len(members)
        return self._grouped(members, numbers.tolist()) if is_grouped else list(members)

    def _own_branches(self, node: int) -> list[int]:
        children: list[int] = self._children[self._starts[node] : self._starts[node + 1]]
        return [~node, *children] if self._has_documents[node] else children

    def _without_pruned(self, branches: list[int]) -> list[int]:
        """With each pruned node replaced by its own branches."""
        members, pending, seen = [], branches[::-1], set()
        while pending:
            branch = pending.pop()
            if branch < 0 or not (self._flat or branch in self._pruned):
                members.append(branch)
            elif branch not in seen:
                seen.add(branch)
                pending += reversed(self._own_branches(branch))
        return members

    def _grouped(self, members: list[int], numbers: list[int]) -> list[Branch]:
        groups: dict[int, list[Branch]] = defaultdict(list)
        for member, number in zip(members, numbers, strict=True):
            groups[number].append(member)
        loose = groups.pop(NO_GROUP, [])
        while True:
            made = {number: group if len(group) > 1 else group[0] for number, group in sorted(groups.items())}
            if len(made) <= 2 << GROUP_BITS:
                return [*made.values(), *loose]
            groups = defaultdict(list)
            for number, branch in made.items():
                groups[number >> GROUP_BITS].append(branch)
