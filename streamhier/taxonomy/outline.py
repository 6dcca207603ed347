"""A taxonomy as a file gave it."""

from collections.abc import Set
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Outline:
    """Nodes without the root, in the file's order, free of cycles and orphans."""

    source: str  # the name to use in messages
    reading: str  # how the file was understood, such as "parent-child pairs under the root 0"
    has_ids: bool  # names are ids, unique in the file; otherwise a name is unique only among its siblings
    names: list[str]
    parents: list[tuple[int, ...]]  # positions in `names`; -1 is the root
    titles: list[str]  # empty where there is none
    descriptions: list[str]  # empty where there is none
    root: str = ""  # the single top node that the file had, and that was left out
    other_names: dict[int, list[str]] = field(default_factory=dict)  # synonyms, by position
    aliases: dict[str, int] = field(default_factory=dict)  # further ids that a label may give, such as URIs
    warnings: tuple[str, ...] = ()
    first_line: int = 0  # where the nodes start, if nothing but the shape of the lines told the format

    def text(self, position: int) -> str:
        """All that the taxonomy says of a node, to learn from; empty if it says nothing."""
        said = [self.titles[position], self.descriptions[position], *self.other_names.get(position, ())]
        return "\n".join(said) if any(said) else ""

    def with_top_node(self, name: str | None) -> "Outline":
        """With such a node at the top level, unless it has one."""
        if name is None or (name, (-1,)) in zip(self.names, self.parents, strict=True):
            return self
        more = {"names": name, "parents": (-1,), "titles": "", "descriptions": ""}
        lists: dict[str, Any] = {field: [*getattr(self, field), value] for field, value in more.items()}
        return replace(self, **lists)

    def fit(self, labels: Set[str]) -> tuple[int, int]:
        """How many of these names, ids or titles are found, and how many are the names of leaves."""
        inner = {self.names[parent] for own in set(self.parents) for parent in own if parent >= 0}
        named = labels & set(self.names)
        return len(named | {name for name in (*self.titles, *self.aliases) if name in labels}), len(named - inner)
