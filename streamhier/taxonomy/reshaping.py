"""Changing a model's own taxonomy, one change at a time, into its next edition."""

from collections import Counter
from dataclasses import replace

import numpy as np

from streamhier.core.kernels.strings import Strings
from streamhier.taxonomy.editions import GONE, Edition
from streamhier.taxonomy.outline import Outline
from streamhier.taxonomy.tree import ROOT, Taxonomy


class Reshaping:
    """Nodes are the old taxonomy's, and keep their meaning whatever has been done to them since."""

    def __init__(self, old: Taxonomy, with_documents: np.ndarray) -> None:
        """with_documents: bool, by node."""
        self._old, self._names, self._titles = old, old.names.tolist(), old.titles.tolist()
        self._with_documents = set(np.flatnonzero(with_documents).tolist())
        self._parents: dict[int, list[int]] = {}
        for node, parent in old.edges().tolist():
            self._parents.setdefault(node, []).append(parent)
        self._merged: dict[int, int] = {}
        self._removed: set[int] = set()  # Their children go up.
        self._descriptions: dict[int, str] = {}

    def move(self, node: int, parent: int) -> None:
        """Raises ValueError, as the other changes do, if it cannot be done."""
        node, parent = self._heir(node), self._heir(parent)
        if self._is_below(parent, node):
            raise ValueError("a class cannot go under itself, or under one of its own descendants")
        self._parents[node] = list(dict.fromkeys([parent, *self._parents[node][1:]]))

    def merge(self, node: int, into: int) -> None:
        node, into = self._heir(node), self._heir(into)
        if node != into:
            if self._is_below(into, node):
                self._parents[into] = self._parents[node]
            self._merged[node] = into

    def remove(self, nodes: np.ndarray) -> None:
        """Of inner nodes. One that has documents of its own stays, as a leaf."""
        self._removed.update(nodes.tolist())

    def add(self, parent: int, name: str, description: str) -> None:
        node = len(self._names)
        self._parents[node], self._descriptions[node] = [self._heir(parent)], description
        ids = (f"new-{number}" for number in range(1, node + 1))
        self._names.append(next(one for one in ids if one not in self._names) if self._old.has_ids else name)
        self._titles.append(name if self._old.has_ids else "")

    def edition(self, source: str) -> tuple[Outline, Edition]:
        old, nodes = self._old, self._remaining()
        places = {ROOT: -1} | {node: at for at, node in enumerate(nodes)}
        parents = [tuple(places[parent] for parent in self._parents_now(node)) for node in nodes]
        aliases = [*zip(old.aliases.tolist(), old.alias_nodes.tolist(), strict=True)]
        if old.has_ids:
            aliases += [(self._names[node], node) for node in self._merged]
        other_names: dict[int, list[str]] = {}
        for wording, node in zip(old.wordings.tolist(), old.wording_nodes.tolist(), strict=True):
            if self._heir(node) in places:
                other_names.setdefault(places[self._heir(node)], []).append(wording)
        translations = {
            language: old.titled_in(language).titles.tolist() + self._titles[len(old) :]
            for language in old.translations
        }
        outline = Outline(
            source=source,
            reading="changes to the model's own taxonomy",
            has_ids=old.has_ids,
            names=self._distinct_names(nodes, parents),
            parents=parents,
            titles=[self._titles[node] for node in nodes],
            descriptions=[self._descriptions.get(node, "") for node in nodes],
            root=self._names[ROOT],
            other_names=other_names,
            aliases={alias: places[self._heir(node)] for alias, node in aliases if self._heir(node) in places},
            translations={language: [titles[node] for node in nodes] for language, titles in translations.items()},
        )
        new = replace(Taxonomy.of(outline, nodes, len(self._names)), given=old.given)
        if not old.wordings.size:
            new = replace(new, wordings=Strings.of([]), wording_nodes=new.wording_nodes[:0])
        heirs = [self._heir(node) for node in range(len(old))]
        classes = np.array([heir if heir in places else GONE for heir in heirs], np.int32)
        return outline, Edition(old, new, np.array(nodes, np.int32), classes, {}, {})

    def _remaining(self) -> list[int]:
        """The classes, and the nodes above them. A branch that has lost all its classes goes."""
        inner = set(self._old.edges()[:, 1].tolist())
        waiting = [self._heir(node) for node in self._parents if node not in inner or node in self._with_documents]
        kept = {ROOT}
        while waiting:
            if (node := waiting.pop()) not in kept:
                kept.add(node)
                waiting += self._parents_now(node)
        return [node for node in self._parents if node in kept]

    def _heir(self, node: int) -> int:
        while node in self._merged:
            node = self._merged[node]
        return node

    def _parents_now(self, node: int) -> list[int]:
        found = []
        for parent in map(self._heir, self._parents[node]):
            if parent != node:
                found += self._parents_now(parent) if parent in self._removed else [parent]
        return list(dict.fromkeys(found)) or [ROOT]

    def _is_below(self, node: int, top: int) -> bool:
        if node in (top, ROOT):
            return node == top
        return any(self._is_below(parent, top) for parent in map(self._heir, self._parents[node]) if parent != node)

    def _distinct_names(self, nodes: list[int], parents: list[tuple[int, ...]]) -> list[str]:
        """Where two siblings would share a name, one that has come from elsewhere carries its old parent's."""
        names, old = [self._names[node] for node in nodes], self._old
        counts = Counter(zip((own[0] for own in parents), names, strict=True))
        for at, node in enumerate(nodes):
            if counts[parents[at][0], names[at]] > 1:
                if node >= len(old):
                    raise ValueError(f'there is a class "{names[at]}" there already')
                if old.parents[node] != (nodes[parents[at][0]] if parents[at][0] >= 0 else ROOT):
                    names[at] = f"{self._names[old.parents[node]] or 'top'} / {names[at]}"
        return names
