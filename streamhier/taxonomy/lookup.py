"""Finding the node that a label means."""

import difflib
import re
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from streamhier.reading.batch import Label
from streamhier.taxonomy.tree import ROOT, Taxonomy

_SEVERAL = -1
_SUGGEST_AMONG = 20_000


class Place(NamedTuple):
    """The deepest node that a label reaches, and the rest of its path, which the taxonomy lacks."""

    node: int
    rest: tuple[str, ...] = ()
    ambiguous: bool = False

    @property
    def found(self) -> bool:
        return not self.rest


class Lookup:
    def __init__(self, taxonomy: Taxonomy, *, codes: bool = False) -> None:
        """With `codes`, paths were made from the prefixes of a code, so only their last part has to match an id."""
        self.taxonomy = taxonomy
        self._codes = codes and taxonomy.has_ids
        self._names, self._titles = taxonomy.names.tolist(), taxonomy.titles.tolist()

    def find(self, label: Label) -> Place:
        place = self._follow(label)
        if place.found or place.ambiguous or not self.taxonomy.has_ids:
            return place
        # An id may hold the mark that was given as the separator of paths.
        spellings = label.parts[-1:] if label.bare or self._codes else [mark.join(label.parts) for mark in "./-"]
        return next((Place(node) for name in spellings if (node := self._other_ids.get(name, ROOT)) > ROOT), place)

    def _follow(self, label: Label) -> Place:
        parts = label.parts
        if len(parts) > 1 and parts[0] == self._names[ROOT] and (ROOT, parts[0]) not in self._children:
            parts = parts[1:]
        if label.bare or self._codes:
            node = self._named.get(parts[-1])
            if node == _SEVERAL:  # A top-level node has no longer path to go by.
                node = self._children.get((ROOT, parts[-1]), _SEVERAL)
            if node is not None:
                return Place(ROOT, parts, ambiguous=True) if node == _SEVERAL else Place(node)
        node = ROOT
        for depth, part in enumerate(parts):
            child = self._children.get((node, part), ROOT)
            if child <= ROOT:
                return Place(node, parts[depth:], ambiguous=child == _SEVERAL)
            node = child
        return Place(node)

    def complaint(self, label: Label, source: str, remedy: str = "correct it, or add it to the taxonomy") -> str:
        """Why a label was not found, and what to do."""
        place, describe = self.find(label), self.taxonomy.describe
        part = place.rest[0]
        if place.ambiguous:
            nodes = [node for node in self.taxonomy.nodes.tolist() if part in (self._names[node], self._titles[node])]
            choices = " or ".join(f'"{describe(node)}"' for node in nodes[:3])
            return f'category "{label}" is ambiguous: {len(nodes)} nodes have that name; write a path such as {choices}'
        among = self._named if label.bare else {n: c for (p, n), c in self._children.items() if p == place.node}
        names = {normal(name): node for name, node in among.items() if node != _SEVERAL}
        close = [name for name in (normal(part), normal(part).lstrip("0"), "0" + part) if name in names]
        close = close or difflib.get_close_matches(normal(part), list(names)[:_SUGGEST_AMONG], 1, 0.7)
        if not close:
            return f'category "{label}" is not in {source}; {remedy}'
        meant = self._names[names[close[0]]] if label.bare else describe(names[close[0]])
        return f'category "{label}" is not in {source}; did you mean "{meant}"?'

    @cached_property
    def _children(self) -> dict[tuple[int, str], int]:
        edges = self.taxonomy.edges().tolist()
        children: dict[tuple[int, str], int] = {}
        for node, parent in edges if self.taxonomy.has_titles else ():
            key = parent, self._titles[node]
            children[key] = _SEVERAL if key in children else node
        children.update(((parent, self._names[node]), node) for node, parent in edges)
        return children

    @cached_property
    def _named(self) -> dict[str, int]:
        named: dict[str, int] = {}
        for spellings in (self._titles, self._names):  # An id outranks a title.
            found: dict[str, int] = {}
            for node in self.taxonomy.nodes.tolist():
                if spelling := spellings[node]:
                    found[spelling] = _SEVERAL if spelling in found else node
            named.update(found)
        return named

    @cached_property
    def _other_ids(self) -> dict[str, int]:
        """Every id and alias, and the end of each id that is a URI."""
        found: dict[str, int] = {}
        for node in self.taxonomy.nodes.tolist():
            if "://" in self._names[node]:
                end = uri_end(self._names[node])
                found[end] = _SEVERAL if end in found else node
        found.update(zip(self.taxonomy.aliases.tolist(), self.taxonomy.alias_nodes.tolist(), strict=True))
        return found | {self._names[node]: node for node in self.taxonomy.nodes.tolist()}


def uri_end(uri: str) -> str:
    return re.split("[/#:]", uri.rstrip("/"))[-1]


def normal(name: str) -> str:
    return "".join(name.casefold().split())


def lookalikes(taxonomy: Taxonomy, since: int = 0) -> list[list[int]]:
    """Sets of siblings whose names differ only in case or spacing, each with a node whose id is `since` or more."""
    names, sets = taxonomy.names.tolist(), []
    for siblings in taxonomy.children().values():
        if siblings[-1] >= since and len({normal(names[node]) for node in siblings}) < len(siblings):
            alike = defaultdict(list)
            for node in siblings:
                alike[normal(names[node])].append(node)
            sets += [nodes for nodes in alike.values() if len(nodes) > 1 and nodes[-1] >= since]
    return sets
