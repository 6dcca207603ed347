"""A taxonomy while it is being read, and the checks that make it an outline."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, filterfalse
from typing import NamedTuple

from streamhier.core.errors import InputError
from streamhier.core.options.limits import MAX_DEPTH, MAX_NODES
from streamhier.core.options.naming import option
from streamhier.reading.values import BadRow, OverLimit, composed, shown
from streamhier.taxonomy.files.rows import CELL_ERROR
from streamhier.taxonomy.outline import Outline

NO_PARENT = -1
_MOST_WARNINGS = 5


class Entry(NamedTuple):
    """What a file says of one node."""

    line: int
    path: Sequence[str]
    id: str = ""
    title: str = ""
    description: str = ""
    other_names: Sequence[str] = ()
    aliases: Sequence[str] = ()


class Draft:
    """The reader keeps `line` current, so that every fault can name its place; 0 where there are no lines."""

    def __init__(self, source: str, *, has_ids: bool) -> None:
        self.source, self.has_ids = source, has_ids
        self.line = 0
        self.names: list[str] = []
        self.titles: list[str] = []
        self.descriptions: list[str] = []
        self.other_names: dict[int, list[str]] = {}
        self.aliases: dict[str, int] = {}
        self.warnings: list[str] = []
        self._positions: dict[str | tuple[int, str], int] = {}
        self._parent: list[int | None] = []
        self._parent_line = array("q")
        self._further_parents: dict[int, dict[int, int]] = {}  # few nodes have any; node -> parent -> line

    def fault(self, message: str) -> InputError:
        return InputError(f"{self.source}:{self.line}: {message}" if self.line else f"{self.source}: {message}")

    def warn(self, message: str) -> None:
        if len(self.warnings) < _MOST_WARNINGS:
            self.warnings.append(str(self.fault(message)))

    @contextmanager
    def locating(self) -> Iterator[None]:
        """A taxonomy has no rows to spare: a bad one stops the reading."""
        try:
            yield
        except (BadRow, OverLimit) as fault:
            raise self.fault(str(fault)) from None

    def find(self, node_id: str) -> int | None:
        return self._positions.get(composed(node_id))

    def node(self, node_id: str) -> int:
        position = self._positions.get(node_id := composed(node_id))
        return self._add(node_id, node_id) if position is None else position

    def child(self, parent: int, name: str) -> int:
        """The node of this id or name under `parent`, which is made if it is new."""
        name = composed(name)
        key = name if self.has_ids else (parent, name)
        position = self._positions.get(key)
        if position is None:
            position = self._add(key, name)
        if self._parent[position] != parent:
            self.link(parent, position)
        return position

    def path(self, names: Iterable[str]) -> int:
        node = NO_PARENT
        for name in names:
            node = self.child(node, name)
        return node

    def link(self, parent: int, child: int) -> None:
        if self._parent[child] is None:
            self._parent[child], self._parent_line[child] = parent, self.line
        elif self._parent[child] != parent:
            self._further_parents.setdefault(child, {}).setdefault(parent, self.line)

    def describe(self, node: int, entry: Entry) -> None:
        title = composed(entry.title)
        if title and self.titles[node] not in ("", title):
            raise self.fault(
                f"{shown(self.names[node])} is ambiguous: it is both {shown(self.titles[node])} and {shown(title)}; "
                "give each node an id of its own"
            )
        self.titles[node] = title or self.titles[node]
        self.descriptions[node] = self.descriptions[node] or entry.description
        if any(entry.other_names):
            self.other_names[node] = list(filter(None, entry.other_names))
        for alias in filter(None, entry.aliases):
            self.aliases[alias] = node

    def finish(self, reading: str, *, single_top_is_root: bool = False, root: str = "") -> Outline:
        """Nodes that were given no parent are at the top. `root` names one that was never made a node."""
        self.line = 0
        if not self.names:
            raise self.fault(f"the taxonomy has no nodes; check the file, or name its {option.taxonomy_format}")
        self._check_characters(root)
        self._positions.clear()
        alone = {
            parent: (NO_PARENT if parent is None else parent,) for parent in set(self._parent)
        }  # shared by siblings
        parents: list[tuple[int, ...]] = [alone[parent] for parent in self._parent]
        for node, further in self._further_parents.items():
            parents[node] += tuple(further)
        tops = [node for node, own in enumerate(parents) if NO_PARENT in own]
        rooted = single_top_is_root and len(tops) == 1 and len(parents) > 1
        self._check_descent(parents, MAX_DEPTH + rooted)
        if rooted:
            top = tops[0]
            root = self.names[top]
            del self.names[top], self.titles[top], self.descriptions[top], parents[top]
            moved = {own: tuple(NO_PARENT if at == top else at - (at > top) for at in own) for own in set(parents)}
            parents = [moved[own] for own in parents]
            self.other_names = {at - (at > top): names for at, names in self.other_names.items() if at != top}
            self.aliases = {alias: at - (at > top) for alias, at in self.aliases.items() if at != top}
        if root:
            reading += f", under the root {shown(root)}, which is left out"
        nodes = self.names, parents, self.titles, self.descriptions
        return Outline(
            self.source, reading, self.has_ids, *nodes, root, self.other_names, self.aliases, tuple(self.warnings)
        )

    def _add(self, key: str | tuple[int, str], name: str) -> int:
        position = self._positions[key] = len(self.names)
        if position > MAX_NODES:  # One more may be the root.
            raise self.fault(f"the taxonomy is over the limit of {MAX_NODES:,} nodes; is this the right file?")
        if not name:
            raise self.fault("a node has no id or name; give it one")
        self.names.append(name)
        self.titles.append("")
        self.descriptions.append("")
        self._parent.append(None)
        self._parent_line.append(self.line)
        return position

    def _check_characters(self, root: str) -> None:
        """An escape in JSON or Turtle can spell half a surrogate pair, which could not be stored."""
        for text in filterfalse(str.isascii, chain(self.names, self.titles, self.descriptions, [root])):
            if error_cell := text.partition(CELL_ERROR)[2].partition("\n")[0]:
                raise self.fault(f"cell {error_cell}; mend or recalculate it")
            try:
                text.encode()
            except UnicodeEncodeError as error:
                around = error.object[max(0, error.start - 20) : error.end]
                raise self.fault(f"{shown(around)} ends in half a character; correct its \\u escape") from None

    def _check_descent(self, parents: list[tuple[int, ...]], deepest: int) -> None:
        """Go down level by level, taking a node once all its parents are taken. Only a cycle leaves some over."""
        children: dict[int, list[int]] = {}
        for node, own in enumerate(parents):
            for parent in own:
                children.setdefault(parent, []).append(node)
        waiting = list(map(len, parents))
        level, depth = [NO_PARENT], 0
        while level:
            if depth > deepest:
                self.line = self._parent_line[level[0]]
                name = shown(self.names[level[0]])
                raise self.fault(
                    f"{name} lies deeper than the limit of {MAX_DEPTH} levels; check {option.taxonomy_format}"
                )
            above, level, depth = level, [], depth + 1
            for parent in above:
                for child in children.get(parent, ()):
                    waiting[child] -= 1
                    if not waiting[child]:
                        level.append(child)
        if any(waiting):
            raise self._cycle(parents, waiting)

    def _cycle(self, parents: list[tuple[int, ...]], waiting: list[int]) -> InputError:
        steps: dict[int, int] = {}
        node = next(node for node, count in enumerate(waiting) if count)
        while node not in steps:
            steps[node] = next(parent for parent in parents[node] if parent != NO_PARENT and waiting[parent])
            node = steps[node]
        cycle = list(steps)[list(steps).index(node) :]
        self.line = max(self._further_parents.get(at, {}).get(steps[at], self._parent_line[at]) for at in cycle)
        names = [shown(self.names[at]) for at in (node, *reversed(cycle))]
        route = " > ".join(names if len(names) <= 12 else [*names[:6], "...", *names[-5:]])
        return self.fault(f"the taxonomy has a cycle, {route}; remove one of these links")
