"""A taxonomy as a file gave it."""

from dataclasses import dataclass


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
