"""Taxonomies as bare rows of ids: pairs, a parent and then its children, or a path a row."""

from dataclasses import replace

from streamhier.options.naming import option
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.values import shown
from streamhier.taxonomy.files.draft import Draft
from streamhier.taxonomy.files.parents import read_parent_table
from streamhier.taxonomy.files.paths import Entry, read_entries, stepped
from streamhier.taxonomy.files.roles import Roles
from streamhier.taxonomy.files.rows import Rows
from streamhier.taxonomy.outline import Outline

_READINGS = {
    "pairs": "parent-child pairs",
    "child-parent": "child-parent pairs",
    "children": "a parent and then its children on each line",
}


def read_rows(source: str, rows: Rows, kind: str | None, syntax: LabelSyntax, *, spaced: bool = False) -> Outline:
    """Rows without a header. `spaced` says that only spaces part the cells, as in LSHTC's files of ids."""
    other = None
    if kind in (None, "table") and (parent := _parent_column(rows, sure=kind == "table")):
        roles = Roles(id=0, parent=parent, title=3 - parent, description=3)
        return read_parent_table(
            source, rows, roles, f"a table without a header, with the parent in column {parent + 1}"
        )
    if kind in (None, "paths") and not spaced and _is_ids_then_paths(rows):
        entries = (Entry(line, cells[1:], cells[0]) for line, cells in rows)
        return read_entries(source, entries, "an id and then a path of names on each line", with_ids=True)
    if kind is None:
        kind, other = _likeliest(rows, spaced=spaced)
    outline = _read_paths(source, rows, syntax, spaced=spaced) if kind == "paths" else read_links(source, rows, kind)
    return replace(outline, other_format=other or "")


def read_links(source: str, rows: Rows, kind: str) -> Outline:
    draft = Draft(source, has_ids=True)
    for draft.line, cells in rows:
        if kind != "children" and len(cells) > 2:
            raise draft.fault(
                f"the line has {len(cells)} ids, not a pair; correct it, or change {option.taxonomy_format}"
            )
        parent, *children = cells[::-1] if kind == "child-parent" else cells
        above = draft.node(parent) if parent else None
        for child in filter(None, children):
            node = draft.node(child)
            if above is not None:
                draft.link(above, node)
    _warn_of_unlinked(draft, rows)
    return draft.finish(_READINGS[kind], single_top_is_root=True)


def _warn_of_unlinked(draft: Draft, rows: Rows) -> None:
    """A title above the links would otherwise become a class, and keep the root from being seen, in silence."""
    alone = {cells[0]: line for line, cells in rows if len(cells) == 1}
    for _, cells in rows if alone else ():
        for cell in cells if len(cells) > 1 else ():
            alone.pop(cell, None)
    if alone:
        name, draft.line = min(alone.items(), key=lambda one: one[1])
        draft.warn(f"{shown(name)} has neither parent nor child, and is read as a top-level class; is it a title?")


def _read_paths(source: str, rows: Rows, syntax: LabelSyntax, *, spaced: bool) -> Outline:
    draft = Draft(source, has_ids=spaced)
    with draft.locating():
        for (draft.line, _), cells in zip(rows, stepped(cells for _, cells in rows), strict=True):
            draft.path(syntax.path(cells))
    return draft.finish(f"a path of {'ids' if spaced else 'names'} on each line")


def _likeliest(rows: Rows, *, spaced: bool) -> tuple[str, str | None]:
    """The format that the rows' shape suggests, and another if that would make sense too."""
    firsts = {cells[0] for _, cells in rows}
    later = {cell for _, cells in rows for cell in cells[1:] if cell != cells[0]}
    distinct_rows, distinct_links = _distinct_rows(rows)
    firsts_recur, chained = len(firsts) < distinct_rows, not firsts.isdisjoint(later)
    wide = sum(len(cells) > 2 for _, cells in rows)
    if wide == 0 or (firsts_recur and chained and wide < len(rows) / 5):
        seconds_recur = len(later) < distinct_links
        if seconds_recur and not firsts_recur:
            return "child-parent", "pairs"
        if not chained and not spaced and firsts_recur:
            return "paths", "pairs" if seconds_recur or len(firsts) == 1 else None
        return "pairs", None if firsts_recur or len(rows) == 1 else "child-parent"
    if firsts_recur:
        return ("children", "paths") if chained and len(firsts) > distinct_rows / 2 else ("paths", None)
    return "children", None if chained else "paths"


def _distinct_rows(rows: Rows) -> tuple[int, int]:
    """The number of different rows, and of those that have more than one cell."""
    distinct = {"\n".join(cells) for _, cells in rows}
    return len(distinct), sum("\n" in row for row in distinct)


def _parent_column(rows: Rows, *, sure: bool) -> int | None:
    """In rows of an id, a parent and a title, the parents are ids of the first column, and they recur."""
    if not sure and not 3 <= max((len(cells) for _, cells in rows[:1000]), default=0) <= 4:
        return None
    ids = {cells[0] for _, cells in rows}
    if not sure and len(ids) < 0.8 * len(rows):
        return None
    for column in (1, 2):
        named = [cells[column] for _, cells in rows if len(cells) > column and cells[column] in ids]
        if len(named) >= len(rows) / 2 and len(set(named)) < len(named):
            return column
    return 1 if sure else None


def _is_ids_then_paths(rows: Rows) -> bool:
    """As in Google's spreadsheet: a number of its own for each row, and names in the other cells."""
    rows = rows[:1000]
    if not all(cells[0].isdigit() and len(cells) > 1 for _, cells in rows):
        return False
    names = sum(any(map(str.isalpha, cells[-1])) for _, cells in rows)
    distinct = len({cells[0] for _, cells in rows}) == len({tuple(cells[1:]) for _, cells in rows}) == len(rows)
    return distinct and names > 0.9 * len(rows)
