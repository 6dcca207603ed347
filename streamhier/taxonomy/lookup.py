"""Finding the node that a label means, and the one rule for when two spellings are one name."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

from streamhier.core.options.naming import option
from streamhier.reading.batch import Label
from streamhier.taxonomy.tree import ROOT, Taxonomy, is_uri

_SEVERAL = -1
_SUGGEST_AMONG = 20_000
_NUMBER = re.compile(r"\+?(?P<minus>-?)(?P<whole>[0-9]+)(?P<decimals>(?:\.[0-9]+)?)")
_IDLE_SPACE = re.compile(r"(?<!\d) | (?!\d)")


class Match(NamedTuple):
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
        self._codes, self._prefixed = codes and taxonomy.has_ids, codes and not taxonomy.has_ids
        self._names, self._titles = taxonomy.names.tolist(), taxonomy.titles.tolist()

        self._by_spelling: dict[int | None, dict[str, list[tuple[str, int]]]] = {}
        self.respelled: dict[str, str] = {}  # the names that were taken for others

    def find(self, label: Label) -> Match:
        if len(self._names) == 1 and label.parts and label.parts[0] != self._names[ROOT]:  # as when a training starts
            return Match(ROOT, label.parts)
        place = self.exactly(label)
        return place if place.found or place.ambiguous else self._follow(label, self._meant)

    def may_be_new(self, label: Label, place: Match) -> bool:
        """Among codes, a bare label is one that is no code, and so can only be a title."""
        return not (self.taxonomy.given or place.ambiguous or (label.bare and (self._codes or self._prefixed)))

    def exactly(self, label: Label) -> Match:
        place = self._follow(label, lambda parent, name: None)
        if label.number and not place.found and self._named.get(label.number, ROOT) > ROOT:
            return Match(self._named[label.number])
        if place.found or place.ambiguous or not self.taxonomy.has_ids:
            return place
        # An id may hold the mark that was given as the separator of paths.
        is_whole = label.bare or self._codes or any(map(is_uri, label.parts[-1:]))
        spellings = label.parts[-1:] if is_whole else [mark.join(label.parts) for mark in "./-"]
        return next((Match(node) for name in spellings if (node := self._other_ids.get(name, ROOT)) > ROOT), place)

    def _follow(self, label: Label, otherwise: Callable[[int | None, str], int | None]) -> Match:
        """`otherwise` gives the node for a name that no child of a parent has; or, with no parent, that no node has."""
        parts = label.parts
        if len(parts) > 1 and parts[0] == self._names[ROOT] and (ROOT, parts[0]) not in self._children:
            parts = parts[1:]
        if parts and (label.bare or self._codes):
            node = self._named.get(parts[-1]) or otherwise(None, parts[-1])
            if node == _SEVERAL:  # A top-level node has no longer path to go by.
                node = self._children.get((ROOT, parts[-1])) or otherwise(ROOT, parts[-1]) or _SEVERAL
            if node is not None and (node != _SEVERAL or len(parts) == 1):  # A path of titles may say which it is.
                return Match(ROOT, parts[-1:], ambiguous=True) if node == _SEVERAL else Match(node)
        node = ROOT
        for depth, part in enumerate(parts):
            child = self._children.get((node, part)) or otherwise(node, part) or ROOT
            if child == ROOT and self._prefixed and parts[-1] not in self._named and otherwise(None, parts[-1]):
                return Match(ROOT, parts[-1:], ambiguous=True)  # A code that has lost its zeros has other prefixes.
            if child <= ROOT:
                return Match(node, parts[depth:], ambiguous=child == _SEVERAL)
            node = child
        return Match(node)

    def _meant(self, parent: int | None, name: str) -> int | None:
        """The node of which `name` is another spelling, or _SEVERAL if we cannot tell."""
        alike = self._alike(parent, name)
        same = [(known, node) for known, node in alike if spelling(known) == spelling(name)]
        if len({node for _, node in (alike if _NUMBER.fullmatch(name) else same or alike)}) != 1:
            return _SEVERAL if alike else None
        known, node = (same or alike)[0]
        if not (same or self.taxonomy.given):  # Then the name may also be that of a new class.
            sets = (some for some in self._by_spelling[parent].values() if len(some) > 1)
            twins = any(len({spelling(one) for one, _ in some}) > 1 for some in sets)  # such as 0117 and 117
            if twins or len(name) == len(known) == 1 or _decimals(name) != _decimals(known):
                return _SEVERAL
        self.respelled[name] = known
        return node

    def _alike(self, parent: int | None, name: str) -> list[tuple[str, int]]:
        """The names and titles that `name` may stand for, with their nodes. 1.1 may be 1.10, but not the reverse."""
        if parent not in self._by_spelling:
            found = self._by_spelling[parent] = {}
            for node in self.taxonomy.nodes.tolist() if parent is None else self._below.get(parent, ()):
                for known in filter(None, (self._names[node], self._titles[node])):
                    found.setdefault(normal(known), []).append((known, node))
        alike = self._by_spelling[parent].get(normal(name), []) if self._by_spelling[parent] else []
        return [(known, node) for known, node in alike if _decimals(known).startswith(_decimals(name))]

    @cached_property
    def _below(self) -> dict[int, list[int]]:
        below = defaultdict(list)
        for node, parent in self.taxonomy.edges().tolist():
            below[parent].append(node)
        return below

    def complaint(self, label: Label, source: str, remedy: str = "correct it, or add it to the taxonomy") -> str:
        """Why a label was not found, and what to do."""
        if label.bare and (self._prefixed or self._codes):
            remedy = f"give a title, or a code that fits {option.code_levels}"
        label = Label(label.parts[-1:], bare=True) if self._codes else label
        place, describe = self.find(label), self.taxonomy.describe
        part = place.rest[0]
        if place.ambiguous:
            alike = (not label.bare and self._alike(place.node, part)) or self._alike(None, part)
            named = [node for known, node in alike if known == part]
            choices = " or ".join(f'"{describe(node)}"' for node in (named or [node for _, node in alike])[:3])
            if named:
                cause = f"{len(named)} nodes have that name"
                return f'category "{label}" is ambiguous: {cause}; write a path such as {choices}'
            return (
                f'category "{label}" may be a spelling of {choices}; write it exactly so, or, if it is another class, '
                f"list both in a {option.taxonomy}"
            )
        among = self._named if label.bare else {n: c for (p, n), c in self._children.items() if p == place.node}
        names = {normal(name): node for name, node in among.items() if node != _SEVERAL}
        close = difflib.get_close_matches(normal(part), list(names)[:_SUGGEST_AMONG], 1, 0.6 if self._codes else 0.7)
        if not close:
            return f'category "{label}" is not in {source}; {remedy}'
        meant = self._names[names[close[0]]] if label.bare else describe(names[close[0]])
        return f'category "{label}" is not in {source}; did you mean "{meant}"?'

    @cached_property
    def _all_titles(self) -> list[list[str]]:
        """In each language. The model's own come last, and so outrank the others."""
        others = [
            self.taxonomy.titled_in(language).titles.tolist() for language in list(self.taxonomy.translations)[1:]
        ]
        return [*others, self._titles] if self.taxonomy.has_titles else []

    @cached_property
    def _children(self) -> dict[tuple[int, str], int]:
        edges = self.taxonomy.edges().tolist()
        children: dict[tuple[int, str], int] = {}
        for titles in self._all_titles:
            found: dict[tuple[int, str], int] = {}
            for node, parent in edges:
                key = parent, titles[node]
                found[key] = _SEVERAL if key in found else node
            children.update(found)
        children.update(((parent, self._names[node]), node) for node, parent in edges)
        return children

    @cached_property
    def _named(self) -> dict[str, int]:
        named: dict[str, int] = {}
        for spellings in (*self._all_titles, self._names):  # An id outranks a title.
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


def spelling(name: str) -> str:
    """The same for names that can only be one thing: they differ in case, spacing or Unicode form, or as 1 and +1.0.

    One letter keeps its case, and digits the spaces between them, as there is nothing else to go by.
    """
    if name.isascii() and name.isalnum() and len(name) > 1:  # Most codes are, and this is five times as quick.
        return name.lower()
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    if number := _NUMBER.fullmatch(name):
        return number["minus"] + number["whole"] + _decimals(name)
    return name if len(name) == 1 else _IDLE_SPACE.sub("", name.casefold())


def normal(name: str) -> str:
    """The same for names that may be one thing: they may also differ in the dot of an i, or in a number's zeros."""
    name = spelling(name).replace(" ", "").casefold().replace("ı", "i").replace("i\u0307", "i")
    if number := _NUMBER.fullmatch(name):
        return number["minus"] + (number["whole"].lstrip("0") or "0") + _decimals(name).rstrip("0")
    return name


def _decimals(name: str) -> str:
    """With the point; empty unless the name is a number with a fraction."""
    number = _NUMBER.fullmatch(name)
    return number["decimals"] if number and number["decimals"].strip(".0") else ""


def unify(branches: dict[int, tuple[int, str]], uses: Mapping[int, int]) -> dict[str, str]:
    """Give new siblings that are one thing their commonest spelling, in place. Returns the names that gave way.

    A branch is a node, and a path below it whose names are joined by NUL. `uses` has the same keys.
    """
    names = {name for _, path in branches.values() for name in path.split("\0")}
    spellings = {name: spelling(name) for name in names}
    forms = Counter(spellings.values())
    varied = {name: form for name, form in spellings.items() if forms[form] > 1}
    # Beside both 0117 and 117, 117.0 may be either.
    numbers = Counter(map(normal, filter(_NUMBER.fullmatch, forms))) if varied else Counter()
    varied = {name: form for name, form in varied.items() if numbers[normal(name)] < 2}
    counts = defaultdict[tuple[int | str, ...], Counter[str]](Counter)
    steps = []
    if varied:
        for key, (node, path) in branches.items():
            trail: tuple[int | str, ...] = (node,)
            for depth, name in enumerate(path.split("\0")):
                trail += (varied.get(name, name),)
                if name in varied:
                    counts[trail][name] += uses[key]
                    steps.append((key, depth, counts[trail]))
    respelled = {}
    for key, depth, count in steps:
        parts, commonest = branches[key][1].split("\0"), max(sorted(count), key=count.__getitem__)
        if parts[depth] != commonest:
            respelled[parts[depth]] = parts[depth] = commonest
            branches[key] = branches[key][0], "\0".join(parts)
    return respelled


def lookalikes(taxonomy: Taxonomy) -> list[list[int]]:
    """Sets of siblings whose names may be spellings of one thing. A given taxonomy is trusted with its zeros."""
    names, alike = taxonomy.names.tolist(), defaultdict(list)
    for node, parent in zip(taxonomy.nodes.tolist(), taxonomy.parents[taxonomy.nodes].tolist(), strict=True):
        alike[parent, (spelling if taxonomy.given else normal)(names[node]), _decimals(names[node])].append(node)
    return [nodes for nodes in alike.values() if len(nodes) > 1]
