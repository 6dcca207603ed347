"""Keeping a search under one node of the taxonomy, whatever the routing tree has made of that node."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamhier.classifier.tree_model import TreeModel
from streamhier.taxonomy.tree import ROOT, Taxonomy

NO_CLASSES = -1


class Branch(NamedTuple):
    start: int  # the routing node to search from; NO_CLASSES if nothing under the node has been learned
    allowed: np.ndarray | None  # the routing nodes that may be taken, if other classes lie under `start` too
    certain: int  # the deepest taxonomy node that holds all the branch's classes
    records: int
    alone: bool = False  # there is only one answer to give


class Branches:
    """Safe to share among threads."""

    def __init__(self, tree_model: TreeModel, taxonomy: Taxonomy) -> None:
        self._tree_model, self._routing, self._taxonomy = tree_model, tree_model.routing, taxonomy
        self._found: dict[int, Branch] = {}

    def of(self, node: int) -> Branch:
        if node not in self._found:
            self._found[node] = self._find(node)
        return self._found[node]

    def searches(self, nodes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
        """For documents that lie under these nodes: the rows that can be searched together, their starts, and the
        routing nodes that they are allowed."""
        distinct, codes = np.unique(nodes, return_inverse=True)
        branches = list(map(self.of, distinct.tolist()))
        starts = np.array([branch.start for branch in branches], np.int32)[codes]
        whole = np.array([branch.allowed is None for branch in branches], bool)[codes]
        if len(rows := np.flatnonzero(whole & (starts != NO_CLASSES))):
            yield rows, starts[rows], None
        for code in np.unique(codes[~whole]).tolist():
            rows = np.flatnonzero(codes == code)
            yield rows, starts[rows], branches[code].allowed

    def _find(self, node: int) -> Branch:
        routing, records = self._routing, self._tree_model.statistics["records"]
        if (start := self._inner.get(node)) is not None:
            return Branch(start, None, node, int(records[start]))
        under = self._descendants(node)
        leaves = np.flatnonzero((routing.widths == 0) & np.isin(routing.nodes, list(under)))
        if not len(leaves):
            return Branch(NO_CLASSES, None, node, 1, alone=True)
        allowed, level = np.zeros(len(routing), bool), leaves
        while len(level):
            allowed[level] = True
            level = np.unique(routing.parents[level[level > 0]])
        above = (self._inner.get(step) for step in self._taxonomy.lineage(node)[::-1])
        start = next((at for at in above if at is not None and allowed[at]), 0)
        while len(ways := [child for child in routing.children(start) if allowed[child]]) == 1:
            start = ways[0]
        if (own := int(routing.nodes[start])) in under:
            return Branch(start, None, own, int(records[start]), alone=not routing.widths[start])
        distinct = leaves[np.unique(routing.nodes[leaves], return_index=True)[1]]
        return Branch(start, np.flatnonzero(allowed).astype(np.int32), node, int(records[distinct].sum()))

    def _descendants(self, node: int) -> set[int]:
        """With the node itself, and through every parent."""
        found, pending = {node}, [node]
        while pending:
            new = [child for child in self._children.get(pending.pop(), ()) if child not in found]
            found.update(new)
            pending += new
        return found

    @cached_property
    def _children(self) -> dict[int, list[int]]:
        children = defaultdict(list)
        for node, parent in self._taxonomy.edges().tolist():
            children[parent].append(node)
        return children

    @cached_property
    def _inner(self) -> dict[int, int]:
        """The routing node of each taxonomy node that has classifiers. Its copies and its groups come after it."""
        inner = self._routing.inner[::-1]
        return dict(zip(self._routing.nodes[inner].tolist(), inner.tolist(), strict=True)) | {ROOT: 0}
