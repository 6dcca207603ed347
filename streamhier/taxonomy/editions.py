"""Moving from one edition of a taxonomy to the next, so that nodes keep their identity."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamhier.core.errors import InputError
from streamhier.reading.batch import Label
from streamhier.taxonomy.lookup import Lookup, spelling
from streamhier.taxonomy.outline import Outline
from streamhier.taxonomy.resemblance import is_catch_all, reused_ids
from streamhier.taxonomy.tree import ROOT, Taxonomy

GONE = -1


class Move(NamedTuple):
    """A line of a mapping: the old class becomes the new one."""

    where: str
    old: Label
    new: Label


@dataclass(frozen=True)
class Edition:
    old: Taxonomy
    new: Taxonomy  # with the old ids for the nodes that carry on
    ids: np.ndarray  # of the outline's nodes
    classes: np.ndarray  # by old id: itself, the node that it is merged into, or GONE
    splits: dict[int, list[int]]  # the successors of each old node that has several, starting with itself if it is one
    reused: dict[int, str]  # old nodes whose id now stands for something else, each with the evidence

    @property
    def removed(self) -> np.ndarray:
        return self.old.nodes[self.classes[self.old.nodes] == GONE]

    def surviving_ancestor(self, node: int) -> int:
        """Or GONE, for a node whose whole line has gone."""
        return next(
            (int(self.classes[step]) for step in self.old.lineage(node)[::-1] if self.classes[step] != GONE), GONE
        )

    def difference(self) -> dict[str, list[object]]:
        old, new, nodes = self.old, self.new, self.old.nodes
        kept = nodes[self.classes[nodes] == nodes]
        spellings = [list(zip(side.names.tolist(), side.titles.tolist(), strict=True)) for side in (old, new)]
        renamed = [
            node
            for node in kept.tolist()
            if spellings[0][node][0] != spellings[1][node][0]
            or spellings[0][node][1] not in ("", spellings[1][node][1])
        ]
        links = [edges[:, 0].astype(np.int64) << 32 | edges[:, 1] for edges in (old.edges(), new.edges())]
        moved = np.intersect1d(kept, np.setxor1d(*links) >> 32)
        merged = nodes[(self.classes[nodes] != nodes) & (self.classes[nodes] != GONE)]

        def pairs(found: Sequence[int] | np.ndarray) -> list[object]:
            return [{"from": old.path(node), "to": new.path(self.classes[node])} | retitled(node) for node in found]

        def retitled(node: int) -> dict[str, list[str]]:
            titles = [old.titles.get(node), new.titles.get(self.classes[node])]
            return {"titles": titles} if titles[0] != titles[1] else {}

        split: list[object] = [
            {"from": old.path(node), "into": list(map(new.path, into))} for node, into in self.splits.items()
        ]
        changes: dict[str, list[object]] = {
            "added": [new.path(node) for node in new.nodes[new.nodes >= len(old)]],
            "removed": [old.path(node) for node in self.removed.tolist() if node not in self.splits],
            "renamed": pairs(renamed),
            "moved": pairs(moved),
            "merged": pairs(merged),
        }
        return changes | ({"split": split} if split else {})


def match(old: Taxonomy, outline: Outline, moves: Sequence[Move] = ()) -> Edition:
    """A new node is an old one if the mapping says so; or has its name, under the same parent; or, failing those, has
    a name that no other unmatched node has on either side. But not if its id has been reused, nor if, like "Other", its
    name means something else under another parent."""
    fresh = Taxonomy.of(outline)
    targets = _targets(old, fresh, moves, outline.source)
    sources = defaultdict(list, {ROOT: [ROOT]})  # by new node: the old ones that become it, of which the first lives on
    for node, successors in targets.items():
        if len(successors) == 1:
            sources[successors[0]].append(node)
    reused = {node: why for node, heir, why in reused_ids(old, fresh) if heir not in targets.get(node, ())}
    matcher = _Matcher(old, fresh, sources, set(reused))
    matcher.run(by_name=False)
    matcher.run(by_name=True)
    matcher.run(by_name=True)  # It is now known where the siblings of each "Other" went.
    matcher.merge_aliases(outline.aliases)
    classes, ids, size = np.full(len(old), GONE, np.int32), np.zeros(len(fresh), np.int32), len(old)
    classes[ROOT] = ROOT
    for node in range(1, len(fresh)):
        if sources[node]:
            ids[node] = classes[sources[node]] = sources[node][0]
        else:
            ids[node], size = size, size + 1
    splits = {
        node: sorted(ids[successors].tolist(), key=node.__ne__)
        for node, successors in targets.items()
        if len(successors) > 1
    }
    return Edition(
        old,
        Taxonomy.of(outline, ids[1:].tolist(), size),
        ids[1:],
        classes,
        splits,
        {node: why for node, why in reused.items() if node not in targets},
    )


def _targets(old: Taxonomy, fresh: Taxonomy, moves: Sequence[Move], source: str) -> dict[int, list[int]]:
    """The new nodes that each old one is mapped to."""
    sides, targets = (Lookup(old), Lookup(fresh)), defaultdict[int, list[int]](list)
    for move in moves:
        for lookup, label, name in zip(sides, move[1:], ("the model's taxonomy", source), strict=True):
            if not lookup.find(label).found:
                raise InputError(f"{move.where}: {lookup.complaint(label, name, 'write the old class, then the new')}")
        before, after = sides[0].find(move.old).node, sides[1].find(move.new).node
        if after not in targets[before]:
            targets[before].append(after)
    return targets


def _respelled(old: list[str], new: set[str]) -> list[str]:
    """The old names, as the new edition spells them."""
    added = defaultdict(list)
    for name in new.difference(old, [""]):
        added[spelling(name)].append(name)
    others = {name: added[spelling(name)] for name in set(old) - new}
    return [others[name][0] if len(others.get(name, ())) == 1 else name for name in old]


class _Matcher:
    def __init__(self, old: Taxonomy, fresh: Taxonomy, sources: dict[int, list[int]], barred: set[int]) -> None:
        self._old, self._fresh, self._sources = old, fresh, sources
        self._taken = barred.union(*sources.values())
        self._names = fresh.names.tolist()
        # A model without ids may have known its nodes by what are now their titles.
        self._titles = fresh.titles.tolist() if not old.has_ids else [""] * len(fresh)
        self._old_names = _respelled(old.names.tolist(), {*self._names, *self._titles})
        self._old_nodes = old.nodes.tolist()
        self._old_children = {(parent, self._old_names[node]): node for node, parent in old.edges().tolist()}

    def run(self, *, by_name: bool) -> None:
        unique = self._unique_names() if by_name else {}
        parents = self._fresh.parents.tolist()
        may_move = self._movable()
        for node in np.argsort(self._fresh.depths, kind="stable")[1:].tolist():
            names = [name for name in (self._names[node], self._titles[node]) if name]
            found = [self._old_children.get((above, name)) for above in self._sources[parents[node]] for name in names]
            found += [unique[name] for name in names if name in unique and may_move(unique[name], node)]
            for other in found:
                if other is not None and other not in self._taken:
                    self._taken.add(other)
                    self._sources[node].insert(0, other)

    def _movable(self) -> Callable[[int, int], bool]:
        """Whether an old node may be a new one under another parent. A name that needs its parent to mean anything
        may only follow its siblings, from a parent that has gone to one that is new."""
        above, new_above = self._old.parents.tolist(), self._fresh.parents.tolist()
        went = {(above[old], new_above[node]) for node, olds in self._sources.items() for old in olds}
        counts = Counter(self._old_names) | Counter(self._names)

        def may_move(old: int, node: int) -> bool:
            name, parents = self._old_names[old], (above[old], new_above[node])
            if self._old.has_ids or not (counts[name] > 1 or is_catch_all(name)):
                return True
            return parents in went and parents[0] not in self._taken and not self._sources[parents[1]]

        return may_move

    def merge_aliases(self, aliases: dict[str, int]) -> None:
        """A class whose id has become another's alias, as that of a replaced concept does, goes to that one."""
        if aliases:
            for node in self._old_nodes:
                if node not in self._taken and self._old_names[node] in aliases:
                    self._sources[aliases[self._old_names[node]] + 1].append(node)

    def _unique_names(self) -> dict[str, int]:
        old: dict[str, list[int]] = defaultdict(list)
        new: dict[str, int] = defaultdict(int)
        for node in self._old_nodes:
            if node not in self._taken:
                old[self._old_names[node]].append(node)
        for node in range(1, len(self._fresh)):
            same = [self._old_names[other] for other in self._sources[node]]
            for name in {self._names[node], self._titles[node]}.difference(same):
                new[name] += 1
        return {name: nodes[0] for name, nodes in old.items() if len(nodes) == 1 == new[name]}
