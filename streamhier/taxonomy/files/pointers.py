"""Columns whose cells point at other rows: a parent, several parents, or a whole path of ids."""

import re
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from streamhier.taxonomy.files.tables import FILLERS, NEARLY_ALL, Column, Table

_BETWEEN_IDS = (re.compile(r"[,;|\n]"), re.compile("/"))  # A URI has slashes of its own.
_SAMPLED_ROWS = 200


class Parents(NamedTuple):
    by_row: list[list[str]]  # [""] for a top node
    from_paths: bool


class Pointer(NamedTuple):
    column: Column
    key: Column  # that it points at
    inner_nodes: int
    has_cycle: bool


def parents_in(column: Column, key: Column | None) -> Parents:
    ids = set(key.cells if key else ())
    lists = [_ids_in(cell, ids) for cell in column.cells]
    if key is None or all(len(listed) == 1 for listed in lists):
        return Parents(lists, from_paths=False)
    ancestors = {
        own: [one for one in listed if one not in (own, "")] for own, listed in zip(key.cells, lists, strict=True)
    }
    are_alike = (
        len({own == listed[-1] for own, listed in zip(key.cells, lists, strict=True)}) == 1
    )  # with it, or without
    if are_alike and all(ancestors.get(above[-1]) == above[:-1] for above in ancestors.values() if above):
        return Parents([ancestors[own][-1:] or [""] for own in key.cells], from_paths=True)
    return Parents(lists, from_paths=False)


def _ids_in(cell: str, ids: Set[str]) -> list[str]:
    """The cell itself, unless it is a list of ids."""
    if cell not in ids:
        for between in _BETWEEN_IDS:
            listed = [name for part in between.split(cell) if (name := part.strip())]
            if listed and set(listed) <= ids:
                return listed
    return [cell]


def key_for(column: Column, keys: Sequence[Column]) -> Column | None:
    """The one of `keys` that has the most of the column's cells, or of the ids that they list; of equals, the first.

    A 0 is not counted, since it marks the top nodes.
    """
    sample = [cell for cell in column.given[:: len(column.cells) // _SAMPLED_ROWS + 1] if cell not in ("", "0")]

    def found(key: Column) -> int:
        ids = set(key.cells)
        return len({name for cell in sample for name in _ids_in(cell, ids)} & ids)

    return max((key for key in keys if key is not column), key=found, default=None)


def pointers(table: Table, among: Sequence[Column], title: Column | None) -> Iterator[Pointer]:
    """Columns whose cells recur, and are those of another column in other rows. Lists are of ids, not of titles."""
    if not (table.header.line or 2 < len(table.columns) < 5):
        return
    keys = [one for one in table.usual("id", table.columns) + table.columns if one.distinct > 0.6]
    for column in among:
        key = key_for(column, keys)
        if key is None or column.fill <= 0.4 or column.counts_levels:
            continue
        are_titles = key is title and not table.usual("id", [key])
        by_row = [[cell] for cell in column.given] if are_titles else parents_in(column, key).by_row
        links = [(own, above) for own, listed in zip(key.cells, by_row, strict=True) for above in listed if above]
        selves = {own for own, above in links if own == above}
        pointed = {above for _, above in links} - selves - FILLERS
        recurs = len(pointed | selves) < len(links)
        if recurs and key.count(pointed) >= max(1, len(selves), NEARLY_ALL * (len(pointed) - 1)):
            yield Pointer(column, key, len(pointed), _has_cycle({own: up for own, up in links if own != up}))


def _has_cycle(parents: dict[str, str]) -> bool:
    reached_from: dict[str, str] = {}
    for start in parents:
        node = start
        while node in parents and node not in reached_from:
            reached_from[node], node = start, parents[node]
        if reached_from.get(node) == start:
            return True
    return False
