"""Taxonomies as tables with a header: ids with parents, paths, one column a level, or codes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from streamhier.reading.columns import level_columns, plain_name
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.values import shown
from streamhier.taxonomy.files.draft import ROOT, Draft, Rows
from streamhier.taxonomy.files.paths import Entry, read_codes, read_entries
from streamhier.taxonomy.outline import Outline

_PARENT = ("parent ?(id|code|key)", "parents?|broader|pid", r"parent ?\w+( id)?")
_ID = ("id|child( ?id)?", "code|key|node|notation|identifier", r".+ (id|code)|\w+code|(category|node|class|cat)id")
_TITLE = ("title|name|label|pref ?label", ".+ (title|name|label)", "category|class|term|topic")
_DESCRIPTION = ("description|definition|desc|scope ?note", ".+ (description|definition)")
_PATH = ("path|(full|category) ?path|breadcrumbs?",)
_NO_PARENT = ("0", "-1", "-", "null", "none", "nan", "na", "n/a", "\\n", "root")


class Roles(NamedTuple):
    """Positions of columns."""

    id: int | None = None
    parent: int | None = None
    title: int | None = None
    description: int | None = None
    path: int | None = None
    levels: tuple[int, ...] = ()


def find_roles(names: Sequence[str]) -> Roles | None:
    """None if these cells are not a header."""
    free = {at: plain_name(name) for at, name in enumerate(names[:200]) if ">" not in name}

    def take(patterns: Sequence[str]) -> int | None:
        found = next((at for pattern in patterns for at, name in free.items() if re.fullmatch(pattern, name)), None)
        for at in [at for at, name in free.items() if at == found or (patterns is _PARENT and "parent" in name)]:
            del free[at]
        return found

    parent, path = take(_PARENT), take(_PATH)
    levels = () if parent is not None else level_columns([free.get(at, "") for at in range(len(names[:200]))])
    for at in levels:
        del free[at]
    node_id, title, description = take(_ID), take(_TITLE), take(_DESCRIPTION)
    if title is None and path is None and not levels:
        title, description = description, None
    roles = Roles(node_id, parent, title, description, path, levels)
    recognised = sum(at is not None for at in roles[:5]) + len(levels)
    lone = plain_name(names[0]) in ("path", "category", "id", "code", "name", "label", "title") and len(names) == 1
    return roles if recognised >= 2 or lone or any(plain_name(name) in ("parent", "path") for name in names) else None


def read_table(source: str, header: tuple[int, list[str]], roles: Roles, rows: Rows, syntax: LabelSyntax) -> Outline:
    draft = Draft(source, has_ids=False)
    names = header[1]
    if any(cells == names for _, cells in rows):  # Files were joined.
        rows = [row for row in rows if row[1] != names]
    for draft.line, cells in rows:
        if len(cells) > len(names):
            raise draft.fault(f"the row has {len(cells)} cells and the header {len(names)}; quote cells as needed")
    draft.line = header[0]
    roles = _completed(roles, rows, len(names), syntax)
    named = [
        f"{role} from {shown(names[at])}" for role, at in zip(Roles._fields, roles[:5], strict=False) if at is not None
    ]
    named += [f"levels from {', '.join(shown(names[at]) for at in roles.levels)}"] if roles.levels else []
    reading = f"a table with {', '.join(named)}"
    if roles.parent is None:
        return _read_path_table(draft, rows, roles, syntax, reading)
    if roles.id is None:
        raise draft.fault(f"cannot tell the column of ids (found: {', '.join(map(shown, names))}); name it id")
    return read_parent_table(source, rows, roles, reading, pairs=plain_name(names[roles.id]).startswith("child"))


def _completed(roles: Roles, rows: Rows, width: int, syntax: LabelSyntax) -> Roles:
    """What the header leaves open, the cells may settle."""
    if roles.parent is not None and roles.id is None:
        parents = {_cell(cells, roles.parent) for _, cells in rows}
        others = [at for at in range(width) if at != roles.parent]
        best = max(others, key=lambda at: len(parents & {_cell(cells, at) for _, cells in rows}), default=None)
        return roles._replace(id=best, title=None if roles.title == best else roles.title)
    if roles.parent is None and roles.path is None and not roles.levels and roles.title is not None:
        separated = any((syntax.separator or ">") in _cell(cells, roles.title) for _, cells in rows)
        if roles.id is None and syntax.code_levels and not separated:
            return roles._replace(id=roles.title, title=None)
        if roles.id is None or (separated and not syntax.code_levels):
            return roles._replace(path=roles.title, title=None)
    return roles


def _cell(cells: list[str], at: int | None) -> str:
    return cells[at] if at is not None and at < len(cells) else ""


def _read_path_table(place: Draft, rows: Rows, roles: Roles, syntax: LabelSyntax, reading: str) -> Outline:
    def entry(line: int, cells: list[str]) -> Entry:
        place.line = line
        path = [_cell(cells, at) for at in roles.levels] or syntax.split(_cell(cells, roles.path))
        return Entry(line, path, *(_cell(cells, at) for at in (roles.id, roles.title, roles.description)))

    with place.locating():
        entries = [entry(line, cells) for line, cells in rows]
    if roles.path is not None or roles.levels:
        return read_entries(place.source, entries, reading, with_ids=roles.id is not None)
    if syntax.code_levels:
        return read_codes(place.source, entries, syntax)
    reading += ", of one level, since it has no parent column and no --code-levels was given"
    return read_parent_table(place.source, rows, roles, reading)


def read_parent_table(source: str, rows: Rows, roles: Roles, reading: str, *, pairs: bool = False) -> Outline:
    """A node with several parents has a row for each. With `pairs`, a parent needs no row of its own."""
    draft = Draft(source, has_ids=True)
    unknown: dict[str, int] = {}
    for draft.line, cells in rows:
        node = draft.node(_cell(cells, roles.id))
        draft.describe(node, _cell(cells, roles.title), _cell(cells, roles.description))
        if draft.find(parent := _parent(cells, roles)) is None:
            unknown.setdefault(parent, draft.line)
    unknown = {parent: line for parent, line in unknown.items() if draft.find(parent) is None}
    stand_ins = _stand_ins(draft, unknown, pairs=pairs)
    for draft.line, cells in rows:
        parent = _parent(cells, roles)
        draft.link(stand_ins[parent] if parent in stand_ins else draft.node(parent), draft.node(_cell(cells, roles.id)))
    roots = [name for name, node in stand_ins.items() if node == ROOT and name and name.lower() not in _NO_PARENT[1:-1]]
    return draft.finish(reading, single_top_is_root=not roots, root=roots[0] if roots else "")


def _parent(cells: list[str], roles: Roles) -> str:
    """Some tables mark a top node by making it its own parent."""
    parent = _cell(cells, roles.parent)
    return "" if parent == _cell(cells, roles.id) else parent


def _stand_ins(draft: Draft, unknown: dict[str, int], *, pairs: bool) -> dict[str, int]:
    """For each parent that is no node's id: the root, or the one node of that title."""
    if pairs:
        return {"": ROOT}
    titled: dict[str, list[int]] = {}
    for node, title in enumerate(draft.titles):
        if title in unknown:
            titled.setdefault(title, []).append(node)
    stand_ins = {}
    for parent, draft.line in unknown.items():
        if not parent or parent.lower() in _NO_PARENT or len(unknown) == 1:
            stand_ins[parent] = ROOT
        elif len(titled.get(parent, ())) == 1:
            stand_ins[parent] = titled[parent][0]
        elif parent in titled:
            raise draft.fault(f"the parent {shown(parent)} is ambiguous: several nodes have that title; give its id")
        else:
            hint = "; has it lost a leading zero?" if draft.find("0" + parent) is not None else ""
            raise draft.fault(f"this node is an orphan: its parent {shown(parent)} has no row; add or correct it{hint}")
    return stand_ins
