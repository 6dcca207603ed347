"""Reading a taxonomy's table, once each column has its role."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import repeat

from streamhier.core.options.naming import option
from streamhier.core.wording import counted
from streamhier.reading.columns import level_columns
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.values import shown
from streamhier.taxonomy.codes import code_paths, is_code, listed_parents
from streamhier.taxonomy.files.draft import Draft, Entry
from streamhier.taxonomy.files.headings import plain
from streamhier.taxonomy.files.links import read_parents
from streamhier.taxonomy.files.paths import read_entries, read_identified, stepped
from streamhier.taxonomy.files.pointers import parents_in
from streamhier.taxonomy.files.roles import Roles
from streamhier.taxonomy.files.tables import Column, Table
from streamhier.taxonomy.outline import Outline

_DASHES = re.compile(r"(?:[-–]\s*)*")


def read_table(table: Table, roles: Roles) -> Outline:
    draft, entries, syntax = Draft(table.source, has_ids=True), _entries(table, roles), roles.syntax
    reading = _reading(table, roles)
    _warn(draft, table, roles)
    if roles.parent:
        parents = parents_in(roles.parent, roles.id)
        links = (one._replace(path=[up]) for one, ups in zip(entries, parents.by_row, strict=True) for up in ups)
        pairs = bool(roles.id and plain(roles.id.name).startswith("child"))
        tiered = parents.from_paths or bool(level_columns(table.header.names))
        return read_parents(draft, links, reading, pairs=pairs, tiered=tiered)
    if roles.depth:
        draft.has_ids, numbered = (
            roles.id is not None,
            sum(map(str.isdecimal, roles.depth.cells)) > len(table.lines) / 2,
        )
        for draft.line, depth in zip(table.lines, roles.depth.cells, strict=True):
            if numbered and not depth.isdecimal():
                raise draft.fault(f"the depth {shown(depth)} is not a number; correct it, or remove the row")
        return read_entries(draft, _by_depth(entries, depths_of(roles.depth, roles.id), draft.has_ids), reading)
    if roles.coded:
        paths = code_paths(roles.id.cells if roles.id else [""] * len(table.lines), syntax)
        return read_entries(draft, (one._replace(path=next(paths)) for one in _located(draft, entries)), reading)
    if roles.id and roles.is_flat:
        return read_parents(draft, (one._replace(path=[""]) for one in entries), reading, pairs=False, tiered=True)
    with draft.locating():
        placed = list(_with_paths(_located(draft, entries), roles))
    listed = {tuple(one.path) for one in placed if one.id}
    if roles.id and len(listed) == len(placed) and all(path[:-1] in listed for path in listed if path[1:]):
        return read_identified(draft, placed, reading)
    names = [path[-1] for path in {tuple(one.path) for one in placed if one.title and one.path}]
    draft.has_ids = len(set(names)) == len(names) < 2 * sum(map(is_code, names))  # Codes with titles are ids.
    return read_entries(draft, (one._replace(aliases=(*one.aliases, one.id)) for one in placed), reading)


def _warn(draft: Draft, table: Table, roles: Roles) -> None:
    last, titles = table.columns[-1], (roles.title, *roles.level_titles)
    may_spill = table.header.names[last.at :] == [""] and table.columns[-2:][0] in roles  # at an unquoted comma
    if may_spill and last.fill and last not in (*roles, *titles):
        draft.line, text = next(pair for pair in zip(table.lines, last.cells, strict=True) if pair[1])
        draft.warn(f"{shown(text)} has no header, and is not read; name its column, or quote the cell before")
    draft.line = table.header.line or 1
    if (language := table.given.language) and not table.given.taxonomy_title and not any(map(table.speaks, titles)):
        draft.warn(f"no column has titles in {shown(language)}; name one with {option.taxonomy_title}")


def _entries(table: Table, roles: Roles) -> Iterator[Entry]:
    title = roles.title if roles.id or not roles.is_flat else None
    own = (one.cells if one else repeat("") for one in (roles.id, title, roles.description))
    for row, (line, key, name, note) in enumerate(zip(table.lines, *own, strict=False)):
        names = tuple(name for one in roles.other_names for name in re.split(r"\s*[\n|]\s*", one.cells[row]))
        yield Entry(line, (), key, name, note, names, tuple(one.cells[row] for one in roles.other_ids))


def _located(draft: Draft, entries: Iterator[Entry]) -> Iterator[Entry]:
    for entry in entries:
        draft.line = entry.line
        yield entry


def _reading(table: Table, roles: Roles) -> str:
    def listed(role: str, columns: Sequence[Column | None]) -> list[str]:
        found = ", ".join(shown(one.name or one.at + 1) for one in columns[:12] if one)
        return [f"{role} {found}"] if found else []

    used = {role: own if isinstance(own, tuple) else [own] for role, own in list(roles._asdict().items())[1:-1]}
    said = [text for role, own in used.items() for text in listed(f"{role.replace('_', ' ')} from", own)]
    said += (["each code under its prefixes"] if roles.coded else []) + (
        ["of one level"] if roles.id and roles.is_flat else []
    )
    notes = listed("not using", [one for one in table.columns if one.name and one not in roles.columns])
    if table.rows_left_out:
        notes.append(f"leaving out {counted(table.rows_left_out, 'row')} of headings or notes")
    return "; ".join(["a table with " + ", ".join(said), *notes])


def depths_of(column: Column, ids: Column | None) -> list[int]:
    """From numbers; or the dashes before titles, and among those with none the length of a code; or from words, which
    rank in the order that they come."""
    if column.dashed:
        dashes = [len("".join(_DASHES.findall(text)[0].split())) for text in column.cells]
        return [100 * count or len(code) for count, code in zip(dashes, ids.cells if ids else repeat(""), strict=False)]
    ranks = {word: rank for rank, word in enumerate(dict.fromkeys(column.cells))}
    return [int(word) if word.isdecimal() and len(word) < 9 else ranks[word] for word in column.cells]


def _by_depth(entries: Iterator[Entry], depths: Sequence[int], has_ids: bool) -> Iterator[Entry]:
    """A heading that has no code is numbered under its parent: 0101#1."""
    above, headings = list[tuple[int, str]](), Counter[str]()
    for entry, depth in zip(entries, depths, strict=True):
        above, title = [one for one in above if one[0] < depth], _DASHES.sub("", entry.title, 1)
        parent = above[-1][1] if above else ""
        headings[parent] += not entry.id
        above.append((depth, entry.id or (f"{parent}#{headings[parent]}" if parent and has_ids else title)))
        path = [name for _, name in above]
        if not has_ids:
            yield entry._replace(path=path, title="")
        elif entry.id != parent or not entry.id:  # A class with a single child may share its code with it.
            yield entry._replace(path=list(dict.fromkeys(path)), title=title)


def _with_paths(entries: Iterator[Entry], roles: Roles) -> Iterator[Entry]:
    if not roles.levels:
        column = roles.path or roles.title
        cells = column.cells if column else repeat("")
        syntax = roles.syntax._replace(separator=",") if column and column.has_lists else roles.syntax
        yield from (one._replace(path=syntax.split(text)) for one, text in zip(entries, cells, strict=False))
        return
    paths, titled = stepped(zip(*(one.given for one in roles.levels), strict=True)), set[tuple[str, ...]]()
    sections = _sections(list(filter(None, roles.levels[0].given))) if roles.levels[-1].coded else {}
    last = roles.levels[-1]
    nested = {}  # The last column may hold codes of several levels.
    if last.fill == 1 and last.distinct == 1 and listed_parents(last.cells):
        nested = dict(zip(last.cells, code_paths(last.cells, LabelSyntax()), strict=True))
    for row, (entry, levels) in enumerate(zip(entries, paths, strict=True)):
        whole = [*levels[:-1], *nested[levels[-1]]] if nested else levels
        for depth, titles in enumerate(roles.level_titles, 1):
            path = _path(whole if depth == len(levels) else levels[:depth], roles, sections) if titles else ()
            if titles and titles.given[row] and path not in titled:
                titled.add(path)
                yield Entry(entry.line, path, title=titles.given[row])
        yield entry._replace(path=_path(whole, roles, sections))


def _sections(tops: list[str]) -> dict[str, str]:
    """They may share a column with the numbered level below them."""
    found, heading = {}, ""
    for name in tops:
        if re.search(r"\d", name):
            found[name] = heading
        else:
            heading = name
    return found if all(found.values()) and 2 * len(found) > len(set(tops)) else {}


def _path(levels: list[str], roles: Roles, sections: dict[str, str]) -> tuple[str, ...]:
    """A class with a single child may share its code with it, and is then one class."""
    path = roles.syntax.path([sections[levels[0]], *levels] if levels[0] in sections else levels)
    return tuple(name for at, name in enumerate(path) if not (at and name == path[at - 1] and any(roles.level_titles)))
