"""The table of `advise`, coming back with a person's ticks."""

import os
from typing import Any

import numpy as np

from streamhier.core.errors import InputError
from streamhier.reading.formats.own_tables import is_ticked, own_name
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.values import BadRow, shown
from streamhier.taxonomy.editions import Edition
from streamhier.taxonomy.files.mapping import table_rows
from streamhier.taxonomy.lookup import Lookup
from streamhier.taxonomy.outline import Outline
from streamhier.taxonomy.reshaping import Reshaping
from streamhier.taxonomy.tree import ROOT, Taxonomy

ACCEPT = "accept"
CHANGES = MOVE, MERGE, REMOVE_LEVEL, NEW_CLASS = "move", "merge", "remove level", "new class"
_NEEDED = {ACCEPT, "change", "path", "to"}

Lines = dict[int, dict[str, str]]  # by number: the cells by column


def advice_lines(source: Any) -> Lines | None:
    """None if it is not such a table."""
    rows = table_rows(source)[0] if isinstance(source, str | os.PathLike) else []
    for at, (_, cells) in enumerate(rows[:10]):
        if _NEEDED.issubset(names := list(map(own_name, cells))):
            blank = dict.fromkeys([*names, "words"], "")
            return {line: blank | dict(zip(names, own, strict=False)) for line, own in rows[at + 1 :]}
    return None


def advised_edition(source: str, lines: Lines, old: Taxonomy, with_documents: np.ndarray) -> tuple[Outline, Edition]:
    """with_documents: bool, by node."""
    reshaping, lookup, accepted = Reshaping(old, with_documents), Lookup(old), 0
    for line, cells in lines.items():
        try:
            if cells[ACCEPT] and is_ticked(cells[ACCEPT], ACCEPT):
                _apply(cells, reshaping, lookup)
                accepted += 1
        except (BadRow, ValueError) as fault:
            raise InputError(f"{source}:{line}: {fault}; correct the row, or clear its tick") from None
    if not accepted:
        raise InputError(f"{source}: no change is accepted; put an x in the column `{ACCEPT}` for each that you want")
    try:
        return reshaping.edition(source)
    except ValueError as fault:
        raise InputError(f"{source}: {fault}; give the new class another name in `path`") from None


def _apply(cells: dict[str, str], reshaping: Reshaping, lookup: Lookup) -> None:
    change, path, old = cells["change"].strip().lower(), cells["path"].strip(), lookup.taxonomy
    if change not in CHANGES:
        raise BadRow(f"the change {shown(change)} is none of: {', '.join(CHANGES)}")
    if not path or (change == MERGE and not cells["to"].strip()):
        raise BadRow(f"`{'to' if path else 'path'}` is empty")
    if change == MOVE:
        reshaping.move(_node(path, lookup), _node(cells["to"], lookup))
    elif change == MERGE:
        reshaping.merge(_node(path, lookup), _node(cells["to"], lookup))
    elif change == NEW_CLASS:
        reshaping.add(_node(cells["to"], lookup), path, f"{path}, {cells['words']}")
    else:
        inner = np.unique(old.edges()[:, 1])
        if not path.isdecimal() or not len(nodes := inner[(old.depths[inner] == int(path)) & (inner != ROOT)]):
            raise BadRow(f"{shown(path)} is no level of inner nodes")
        reshaping.remove(nodes)


def _node(cell: str, lookup: Lookup) -> int:
    """An empty cell is the top."""
    if not (labels := LabelSyntax().from_cell("path", cell)):
        return ROOT
    if not (place := lookup.find(labels[0])).found:
        raise BadRow(lookup.complaint(labels[0], "the model's taxonomy", "it may have changed since").partition(";")[0])
    return place.node
