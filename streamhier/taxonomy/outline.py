"""A taxonomy as a file gave it."""

import re
from collections.abc import Set
from dataclasses import dataclass, field, replace
from typing import Any

_CODE = re.compile(r"\d|^\S{,2}$|://")
_QUALIFIER = re.compile(r"\s+\(.*\)$")  # as in "tea (drink)"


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
    translations: dict[str, list[str]] = field(default_factory=dict)  # the titles in each language that was asked for

    def text(self, position: int) -> str:
        """All that the taxonomy says of a node, to learn from; empty if it says nothing."""
        said = [self.titles[position], self.descriptions[position], *self.other_names.get(position, ())]
        return "\n".join(said) if any(said) else ""

    def in_words(self, position: int) -> str:
        """A node's title; or else its name, unless that is a code."""
        name = self.names[position]
        return self.titles[position] or (name if not self.has_ids or not _CODE.search(name) else "")

    def wordings(self, position: int) -> list[str]:
        """What a text might call a node, its title first."""
        names = self.in_words(position), *self.other_names.get(position, ())
        return list(dict.fromkeys(_QUALIFIER.sub("", name) if name[-1] == ")" else name for name in names if name))

    def with_translation(self, other: "Outline") -> "Outline":
        """`other` is the same file in another language, all of whose names become other names here."""
        other_names = {}
        for at, titles in enumerate(zip(self.titles, other.titles, strict=True)):
            names = dict.fromkeys([*self.other_names.get(at, ()), titles[1], *other.other_names.get(at, ())])
            other_names[at] = [name for name in names if name and name != titles[0]]
        descriptions = [
            "\n".join(dict.fromkeys(filter(None, pair)))
            for pair in zip(self.descriptions, other.descriptions, strict=True)
        ]
        return replace(
            self,
            other_names=other_names,
            descriptions=descriptions,
            warnings=self.warnings + other.warnings,
            translations=self.translations | other.translations,
        )

    def with_top_node(self, name: str | None) -> "Outline":
        """With such a node at the top level, unless it has one."""
        if name is None or (name, (-1,)) in zip(self.names, self.parents, strict=True):
            return self
        more = {"names": name, "parents": (-1,), "titles": "", "descriptions": ""}
        lists: dict[str, Any] = {field: [*getattr(self, field), value] for field, value in more.items()}
        lists["translations"] = {language: [*titles, ""] for language, titles in self.translations.items()}
        return replace(self, **lists)

    def fit(self, labels: Set[str]) -> tuple[int, int]:
        """How many of these names, ids or titles are found, and how many are the names of leaves."""
        inner = {self.names[parent] for own in set(self.parents) for parent in own if parent >= 0}
        named = labels & set(self.names)
        return len(named | {name for name in (*self.titles, *self.aliases) if name in labels}), len(named - inner)
