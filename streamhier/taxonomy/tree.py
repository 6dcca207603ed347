"""The user's taxonomy. Nodes have permanent integer ids, and 0 is the root."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np
from xxhash import xxh3_64

from streamhier.core.errors import InputError
from streamhier.core.kernels.strings import Strings
from streamhier.core.options.limits import MAX_DEPTH, MAX_NODES
from streamhier.core.options.naming import option
from streamhier.core.wording import path_text
from streamhier.taxonomy.outline import Outline

ROOT = 0
RETIRED = -1  # as a parent: the node left the taxonomy, and its id is not used again


@dataclass(frozen=True, eq=False)
class Taxonomy:
    parents: np.ndarray  # int32: the first parent, through which a node's path is written; the root is its own
    names: Strings  # ids, or names where the taxonomy has no ids
    titles: Strings
    other_parents: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int32))  # (node, parent) pairs
    has_ids: bool = False
    given: bool = False  # it came from a file, so a label that is not in it is a mistake rather than a new class
    aliases: Strings = field(default_factory=lambda: Strings.of([]))  # further ids that a label may give
    alias_nodes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    wordings: Strings = field(
        default_factory=lambda: Strings.of([])
    )  # to look for in texts; a node's title comes first
    wording_nodes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    translations: Mapping[str, Strings] = field(default_factory=dict)  # the titles, by language. Later nodes have none.

    @classmethod
    def empty(cls) -> "Taxonomy":
        return cls(np.zeros(1, np.int32), Strings.of([""]), Strings.of([""]))

    @classmethod
    def of(cls, outline: Outline, ids: Sequence[int] | None = None, size: int = 0) -> "Taxonomy":
        """`ids` gives each of the outline's nodes its id, among `size`; by default they follow the file's order."""
        ids = [*(range(1, len(outline.names) + 1) if ids is None else ids), ROOT]  # so that ids[-1] is the root
        size = max(size, max(ids) + 1)
        parents, names, titles = np.full(size, RETIRED, np.int32), [""] * size, [""] * size
        parents[ROOT], names[ROOT] = ROOT, outline.root
        parents[ids[:-1]] = [ids[above[0]] for above in outline.parents]
        for node, name, title in zip(ids, outline.names, outline.titles, strict=False):
            names[node], titles[node] = name, title
        others = [(ids[at], ids[parent]) for at, above in enumerate(outline.parents) for parent in above[1:]]
        other_parents = np.array(others, np.int32).reshape(-1, 2)
        aliases = Strings.of(outline.aliases), np.array([ids[at] for at in outline.aliases.values()], np.int32)
        wordings = [outline.wordings(at) for at in range(len(outline.names))]
        translations = {language: dict(zip(ids, own, strict=False)) for language, own in outline.translations.items()}
        return cls(
            *(parents, Strings.of(names), Strings.of(titles), other_parents, outline.has_ids, True, *aliases),
            wordings=Strings.of(wording for own in wordings for wording in own),
            wording_nodes=np.repeat(np.array(ids[:-1], np.int32), list(map(len, wordings))),
            translations={
                language: Strings.of(own.get(node, "") for node in range(size))
                for language, own in translations.items()
            },
        )

    def __len__(self) -> int:
        """The number of ids in use or retired, the root's included."""
        return len(self.parents)

    @cached_property
    def nodes(self) -> np.ndarray:
        """The ids in use, without the root."""
        return np.flatnonzero(self.parents != RETIRED)[1:]

    @property
    def digest(self) -> str:
        digest = xxh3_64()
        others = (
            self.aliases.data,
            self.alias_nodes,
            self.wordings.data,
            *(one.data for one in self.translations.values()),
        )
        for array in (self.parents, self.other_parents, *self.names, *self.titles, *others):
            digest.update(array.tobytes())
        return digest.hexdigest()

    @property
    def has_titles(self) -> bool:
        return len(self.titles.data) > 0

    @cached_property
    def depths(self) -> np.ndarray:
        """Each node's level, from 1 at the root's children. Raises ValueError if the parents are not a tree."""
        above = np.maximum(self.parents, ROOT)
        depths = (np.arange(len(self)) != ROOT).astype(np.int32)
        for _ in range(MAX_DEPTH.bit_length() + 1):
            depths, above = depths + depths[above], above[above]
        if above.any() or self.parents[ROOT] != ROOT:
            raise ValueError("the taxonomy has a cycle")
        return depths

    def lineage(self, node: int) -> list[int]:
        """From the top level down to `node`."""
        nodes = []
        while node > ROOT:
            nodes.append(node)
            node = self.parents.item(node)
        return nodes[::-1]

    def route(self, top: int, node: int) -> list[int] | None:
        """A lineage of `node` that passes through `top`, by first parents where it can; None if there is none."""
        pending, seen = [[node]], set()
        while pending:
            if (steps := pending.pop())[0] == top:
                return self.lineage(top) + steps[1:]
            if steps[0] > ROOT and steps[0] not in seen:
                seen.add(steps[0])
                parents = [*self._further_parents.get(steps[0], ()), self.parents.item(steps[0])]
                pending += [[parent, *steps] for parent in parents]
        return None

    @cached_property
    def _further_parents(self) -> dict[int, list[int]]:
        parents: dict[int, list[int]] = {}
        for node, parent in self.other_parents.tolist():
            parents.setdefault(node, []).append(parent)
        return parents

    def path(self, node: int) -> list[str]:
        return [self.names.get(step) for step in self.lineage(node)]

    def title_path(self, node: int) -> list[str]:
        """With its name for a node that has no title."""
        return [self.titles.get(step) or self.names.get(step) for step in self.lineage(node)]

    def titled_in(self, language: str) -> "Taxonomy":
        """With its own title for a node that has none in that language."""
        pairs = zip_longest(self.translations[language].tolist(), self.titles.tolist())
        return replace(self, titles=Strings.of(translated or own for translated, own in pairs))

    def named_by_uris(self) -> "Taxonomy":
        """A node that has none keeps its name."""
        names = self.names.tolist()
        for alias, node in zip(self.aliases.tolist(), self.alias_nodes.tolist(), strict=True):
            if is_uri(alias) and not is_uri(names[node]):
                names[node] = alias
        return replace(self, names=Strings.of(names))

    def describe(self, node: int) -> str:
        return path_text(self.path(node))

    def below(self, amounts: np.ndarray) -> np.ndarray:
        """Each node's amount plus those of its descendants, along first parents."""
        totals, order = amounts.copy(), self.nodes[np.argsort(-self.depths[self.nodes], kind="stable")]
        for level in np.split(order, np.flatnonzero(np.diff(self.depths[order])) + 1):
            np.add.at(totals, self.parents[level], totals[level])
        return totals

    def edges(self) -> np.ndarray:
        """All (node, parent) pairs, first parents first."""
        return np.concatenate([np.column_stack([self.nodes, self.parents[self.nodes]]), self.other_parents])

    def children(self, among: np.ndarray | None = None) -> dict[int, list[int]]:
        """Along first parents, in order of id. among: bool by node."""
        children, nodes = dict[int, list[int]](), self.nodes if among is None else self.nodes[among[self.nodes]]
        for node, parent in zip(nodes.tolist(), self.parents[nodes].tolist(), strict=True):
            children.setdefault(parent, []).append(node)
        return children

    def depth_first(self, deepest: int | None = None, among: np.ndarray | None = None) -> list[int]:
        """The nodes down to that level, each under its first parent, without the root."""
        children, pending, order = self.children(among), [ROOT], []
        while pending:
            order.append(node := pending.pop())
            if deepest is None or self.depths[node] < deepest:
                pending += reversed(children.get(node, ()))
        return order[1:]

    def without(self, nodes: np.ndarray) -> "Taxonomy":
        """With these retired, and their names forgotten. They must include all their descendants."""
        parents = self.parents.copy()
        parents[nodes] = RETIRED
        names = ("" if parent == RETIRED else name for parent, name in zip(parents, self.names.tolist(), strict=True))
        return replace(self, parents=parents, names=Strings.of(names))

    def grown(self, branches: Iterable[tuple[int, Sequence[str]]]) -> tuple["Taxonomy", list[int]]:
        """Add each (node, path below it), given in sorted order, and return the id of each path's last node."""
        parents: list[int] = []
        names: list[str] = []
        ends: list[int] = []
        trail: list[tuple[int, str, int]] = []  # the parent, name and id of each step of the path before
        size = len(self)
        for node, path in branches:
            for depth, name in enumerate(path):
                if depth >= len(trail) or trail[depth][:2] != (node, name):
                    trail[depth:] = [(node, name, size + len(parents))]
                    parents.append(node)
                    names.append(name)
                node = trail[depth][2]
            ends.append(node)
            check_size(size + len(parents))
        if not parents:
            return self, ends
        grown = np.concatenate([self.parents, np.array(parents, np.int32)])
        titles = _joined(self.titles, Strings.of([""] * len(names)))
        names_ = _joined(self.names, Strings.of(names))
        return replace(self, parents=grown, names=names_, titles=titles), ends


def is_uri(name: str) -> bool:
    return "://" in name or name.startswith("urn:")


def check_size(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise InputError(
            f"the labels make more than {MAX_NODES:,} nodes, the limit; check that {option.label} names the right "
            "column"
        )


def _joined(first: Strings, second: Strings) -> Strings:
    offsets = np.concatenate([first.offsets, second.offsets[1:] + first.offsets[-1]])
    return Strings(np.concatenate([first.data, second.data]), offsets)
