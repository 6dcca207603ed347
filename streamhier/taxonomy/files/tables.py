"""Taxonomies as tables: ids with parents or depths, paths, one column a level, or codes."""

from collections.abc import Iterator, Set
from dataclasses import replace

from streamhier.reading.columns import plain_name
from streamhier.reading.labels import LabelSyntax, bare_uri
from streamhier.reading.values import shown
from streamhier.taxonomy.codes import are_codes, nesting_separator
from streamhier.taxonomy.files.draft import ROOT, Draft
from streamhier.taxonomy.files.paths import Entry, read_codes, read_entries, stepped
from streamhier.taxonomy.files.roles import Header, Roles
from streamhier.taxonomy.files.rows import Rows
from streamhier.taxonomy.outline import Outline

_NO_PARENT = ("0", "-1", "-", "null", "none", "nan", "na", "n/a", "\\n", "root")


def read_table(source: str, header: Header, rows: Rows, syntax: LabelSyntax, labels: Set[str] = frozenset()) -> Outline:
    draft, names = Draft(source, has_ids=False), header.names
    rows = [row for row in rows if row[1] != names or not header.line]  # Files may have been joined.
    roles = _completed(header, rows, syntax, labels)
    for draft.line, cells in rows:
        if any(cells[len(names) :]):
            raise draft.fault(f"the row has {len(cells)} cells and the header {len(names)}; quote cells as needed")
        if not names[-1] and _cell(cells, len(names) - 1) and len(names) - 2 in roles[:6] and not draft.warnings:
            draft.warn(f"{shown(cells[-1])} has no header, and is not read; name its column, or quote the cell before")
    draft.line = header.line or 1
    if roles.id is None and (roles.parent is not None or roles.depth is not None):
        raise draft.fault(f"cannot tell the column of ids (found: {', '.join(map(shown, names))}); give --taxonomy-id")
    used = {role: [at] for role, at in zip(Roles._fields, roles[:6], strict=False) if at is not None}
    used |= {"levels": list(roles.levels)} if roles.levels else {}
    said = [f"{role} from {', '.join(shown(names[at]) for at in own)}" for role, own in used.items()]
    unused = [
        at for at, name in enumerate(names) if name and at not in (*roles[:6], *roles.levels, *roles.level_titles)
    ]
    language = plain_name(header.layout.language or "")
    if (
        language
        and "title" not in header.layout.columns
        and not plain_name(_cell(names, roles.title)).strip(")").endswith(language)
    ):
        draft.warn(f"no column has titles in {shown(language)}; name one with --taxonomy-title")
    outline = _read_rows(draft, names, rows, roles, syntax, f"a table with {', '.join(said)}")
    reading = outline.reading + f"; not using {', '.join(shown(names[at]) for at in unused[:12])}" * bool(unused)
    aliases = _aliases(outline, rows, roles, [at for at in unused if _names_nodes(header, rows, at, labels)])
    return replace(outline, reading=reading, aliases=aliases, warnings=(*draft.warnings, *outline.warnings))


def _cell(cells: list[str], at: int | None) -> str:
    cell = cells[at] if at is not None and at < len(cells) else ""
    return bare_uri(cell) if "<" in cell else cell


def _column(rows: Rows, at: int | None) -> list[str]:
    return [_cell(cells, at) for _, cells in rows]


def _names_nodes(header: Header, rows: Rows, at: int, labels: Set[str]) -> bool:
    """Whether a column is a second set of ids: URIs, or those that the documents use in place of the first."""
    if plain_name(header.names[at]).endswith("uri"):
        return True
    found = len(labels & set(own := list(filter(None, _column(rows, at))))) if labels else 0
    rivals = (len(labels & set(_column(rows, other))) for other in (header.roles.id, header.roles.title))
    return found > 0 and len(set(own)) == len(own) and found > 2 * max(rivals)


def _aliases(outline: Outline, rows: Rows, roles: Roles, columns: list[int]) -> dict[str, int]:
    positions = {name: at for at, name in enumerate(outline.names)} if columns and roles.id is not None else {}
    pairs = ((_cell(cells, at), _cell(cells, roles.id)) for at in columns for _, cells in rows)
    return {alias: positions[name] for alias, name in pairs if alias and name in positions}


def _completed(header: Header, rows: Rows, syntax: LabelSyntax, labels: Set[str]) -> Roles:
    """What the header and the flags leave open, the cells may settle."""
    roles, given, plain = header.roles, header.layout.columns, list(map(plain_name, header.names))
    rest = [at for at, name in enumerate(plain) if name and at not in (*roles[:6], *roles.levels, *roles.level_titles)]
    if roles.parent is not None:
        if roles.id is not None:
            return roles
        parents = set(_column(rows, roles.parent))
        others = [at for at in range(len(plain)) if at != roles.parent]
        best = max(others, key=lambda at: len(parents.intersection(_column(rows, at))), default=None)
        return roles._replace(id=best, title=None if roles.title == best else roles.title)
    if roles.levels and roles.title is None and len(rest) == 1 and not any(roles.level_titles):
        deepest = [next(filter(None, (_cell(cells, at) for at in roles.levels[::-1])), "") for _, cells in rows]
        return roles._replace(title=rest[0]) if are_codes(deepest) else roles
    if roles.levels or roles.path is not None or roles.depth is not None:
        return roles
    if "id" not in given and roles.id is not None:
        usable = (at for at in rest if _names_nodes(header, rows, at, labels) and all(_column(rows, at)))
        if syntax.has_codes or not all(_column(rows, roles.id)):
            roles = roles._replace(id=next(usable, roles.id))
    if roles.title is not None and "title" not in given:
        separated = sum((syntax.separator or ">") in title for title in _column(rows, roles.title)) > len(rows) / 5
        if roles.id is None and syntax.has_codes and not separated:
            return roles._replace(id=roles.title, title=None)
        if roles.id is None or (separated and not syntax.has_codes):
            return roles._replace(path=roles.title, title=None)
    for at in [at for at in rest if plain[at] in ("level", "depth") and not syntax.has_codes]:
        links = [cells for _, cells in _by_depth(rows, roles._replace(depth=at)) if cells[1]]
        if sum(cells[0].startswith(cells[1]) for cells in links) > len(rows) / 2:  # The codes bear the order out.
            return roles._replace(depth=at)
    return roles if roles.id is not None else roles._replace(path=roles.title, title=None)


def _by_depth(rows: Rows, roles: Roles) -> Iterator[tuple[int, list[str]]]:
    """Rows of an id, its parent, title and description. Depths that are words rank in the order that they come."""
    ranks: dict[str, int] = {}
    above: list[tuple[int, str]] = []
    for line, cells in rows:
        word = _cell(cells, roles.depth)
        depth = int(word) if word.isdecimal() and len(word) < 9 else ranks.setdefault(word, len(ranks))
        while above and above[-1][0] >= depth:
            above.pop()
        node, title, description = (_cell(cells, at) for at in (roles.id, roles.title, roles.description))
        yield line, [node, above[-1][1] if above else "", title, description]
        above.append((depth, node))


def _read_rows(place: Draft, names: list[str], rows: Rows, roles: Roles, syntax: LabelSyntax, reading: str) -> Outline:
    source = place.source
    if roles.depth is not None:
        return read_parent_table(source, list(_by_depth(rows, roles)), Roles(0, 1, 2, 3), reading)
    if roles.parent is not None:
        return read_parent_table(source, rows, roles, reading, pairs=plain_name(_cell(names, roles.id))[:5] == "child")
    entries = []
    with place.locating():
        for (place.line, cells), levels in zip(
            rows, stepped([_cell(own, at) for at in roles.levels] for _, own in rows), strict=True
        ):
            path = syntax.path(levels) if levels else syntax.split(_cell(cells, roles.path))
            titles = [_cell(cells, at) for at, name in zip(roles.level_titles, levels, strict=False) if name]
            entries += [Entry(place.line, path[: at + 1], "", title) for at, title in enumerate(titles) if title]
            entries.append(
                Entry(place.line, path, *(_cell(cells, at) for at in (roles.id, roles.title, roles.description)))
            )
    if roles.path is not None or roles.levels:
        return read_entries(source, entries, reading, with_ids=roles.id is not None and not any(roles.level_titles))
    if not syntax.has_codes:
        syntax = syntax._replace(code_separator=nesting_separator([entry.id for entry in entries]))
    if syntax.has_codes:
        return read_codes(source, entries, syntax, reading + ", as ")
    reading += ", of one level, since it has no parent column and no --code-levels was given"
    return read_parent_table(source, rows, roles, reading)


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
    blank_tops = any(not _cell(cells, roles.parent) for _, cells in rows)
    for draft.line, cells in rows:
        parent = _parent(cells, roles)
        if blank_tops and not parent and (own := _cell(cells, roles.parent)):
            draft.warn(f"{shown(own)} is its own parent, and is read as a top-level class; correct it if it is not one")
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
