"""Taxonomies as tables: ids with parents or depths, paths, one column a level, or codes."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from streamhier.options.naming import option
from streamhier.reading.columns import level_columns, plain_name
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.values import shown
from streamhier.taxonomy.codes import are_codes, nesting_separator
from streamhier.taxonomy.files.draft import Draft
from streamhier.taxonomy.files.parents import read_parent_table
from streamhier.taxonomy.files.paths import Entry, read_codes, read_entries, stepped
from streamhier.taxonomy.files.roles import Header, Roles
from streamhier.taxonomy.files.rows import Rows, cell
from streamhier.taxonomy.outline import Outline


def read_table(source: str, header: Header, rows: Rows, syntax: LabelSyntax, labels: Set[str] = frozenset()) -> Outline:
    place, names = Draft(source, has_ids=False), header.names
    if header.line and any(cells == names for _, cells in rows):  # Files were joined.
        rows = [row for row in rows if row[1] != names]
    other_ids = _other_ids(header, rows, labels)
    roles = _completed(header, rows, syntax, other_ids, labels)
    other_ids = [at for at in other_ids if roles.id not in (at, None)]
    _check(place, header, rows, roles)

    def listed(role: str, columns: Sequence[int | None]) -> list[str]:
        found = ", ".join(shown(names[at]) for at in columns[:12] if at is not None)
        return [f"{role} {found}"] if found else []

    used = {role: [at] for role, at in zip(Roles._fields, roles[:6], strict=False)}
    used |= {"levels": [*roles.levels], "titles of levels": [*roles.level_titles], "other ids": [*other_ids]}
    reading = "a table with " + ", ".join(said for role, own in used.items() for said in listed(f"{role} from", own))
    outline = _read_rows(place, names, rows, roles, syntax, reading)
    unused = listed("not using", [at for at in roles.unused(names) if at not in other_ids])
    positions = {name: at for at, name in enumerate(outline.names)} if other_ids else {}
    pairs = ((cell(cells, at), cell(cells, roles.id)) for at in other_ids for _, cells in rows)
    aliases = {alias: positions[name] for alias, name in pairs if alias and name in positions}
    warnings = (*place.warnings, *outline.warnings)
    return replace(outline, reading="; ".join([outline.reading, *unused]), aliases=aliases, warnings=warnings)


def _column(rows: Rows, at: int | None) -> list[str]:
    return [cell(cells, at) for _, cells in rows]


def _check(place: Draft, header: Header, rows: Rows, roles: Roles) -> None:
    names, language = header.names, plain_name(header.layout.language or "")
    may_spill = not names[-1] and len(names) - 2 in roles[:6]  # An unquoted comma would move text to the last column.
    for place.line, cells in rows:
        if len(cells) > len(names) and any(cells[len(names) :]):
            raise place.fault(f"the row has {len(cells)} cells and the header {len(names)}; quote cells as needed")
        if may_spill and not place.warnings and (last := cell(cells, len(names) - 1)):
            place.warn(f"{shown(last)} has no header, and is not read; name its column, or quote the cell before")
    place.line = header.line or 1
    if roles.id is None and (roles.parent is not None or roles.depth is not None):
        raise place.fault(
            f"cannot tell the column of ids (found: {', '.join(map(shown, names))}); give {option.taxonomy_id}"
        )
    if not header.layout.taxonomy_title and not plain_name(cell(names, roles.title)).strip(")").endswith(language):
        place.warn(f"no column has titles in {shown(language)}; name one with {option.taxonomy_title}")


def _other_ids(header: Header, rows: Rows, labels: Set[str]) -> list[int]:
    """Columns that name the nodes too: their URIs, or what many labels give in place of an id or a title."""
    roles, unused = header.roles, header.roles.unused(header.names)
    lacking = set(labels).difference(*(_column(rows, at) for at in (roles.id, roles.title) if labels and unused))

    def has_them(at: int) -> bool:
        own = list(filter(None, _column(rows, at)))
        return len(set(own)) == len(own) and len(lacking.intersection(own)) > max(len(labels) / 4, len(lacking) / 2)

    uris = [at for at in unused if plain_name(header.names[at]) in ("uri", "concepturi", "concept uri")]
    return [at for at in unused if at in uris or (4 * len(lacking) > len(labels) and has_them(at))]


def _completed(header: Header, rows: Rows, syntax: LabelSyntax, other_ids: list[int], labels: Set[str]) -> Roles:
    """What the header and the flags leave open, the cells may settle."""
    roles, given, rest = header.roles, header.layout.columns, header.roles.unused(header.names)
    if roles.parent is not None and roles.id is None:
        parents = set(_column(rows, roles.parent))
        others = [at for at in range(len(header.names)) if at != roles.parent]
        best = max(others, key=lambda at: len(parents.intersection(_column(rows, at))), default=None)
        return roles._replace(id=best, title=None if roles.title == best else roles.title)
    named_paths = header.layout.taxonomy_level or "path" in given
    if named_paths and "id" not in given and labels.isdisjoint(_column(rows, roles.id)):
        roles = roles._replace(id=None)
    if roles.levels and roles.title is None and not any(roles.level_titles):
        deepest = [next(filter(None, (cell(cells, at) for at in roles.levels[::-1])), "") for _, cells in rows]
        worded = (at for at in rest if all(any(map(str.isalpha, text)) for text in _column(rows, at)))
        return roles._replace(title=next(worded, None)) if are_codes(deepest) else roles
    if roles.levels or any(at is not None for at in (roles.parent, roles.path, roles.depth)):
        return roles
    if roles.title is None and len(header.names) == 2 and len(rest) == 1:
        roles = roles._replace(title=rest[0])
    if "id" not in given and roles.id is not None and (syntax.has_codes or not all(_column(rows, roles.id))):
        roles = roles._replace(id=next((at for at in other_ids if all(_column(rows, at))), roles.id))
    separated = "title" not in given and _are_paths(set(_column(rows, roles.title)), syntax.separator or ">")
    if roles.id is None and syntax.has_codes and not separated:
        return roles._replace(id=roles.title, title=None)
    if roles.id is None or (separated and not syntax.has_codes):
        return roles._replace(path=roles.title, title=None)
    for at in [at for at in rest if plain_name(header.names[at]) in ("level", "depth") and not syntax.has_codes]:
        links = [cells for _, cells in _by_depth(rows, roles._replace(depth=at)) if cells[1]]
        if sum(cells[0].startswith(cells[1]) for cells in links) > len(rows) / 2:  # The codes bear the order out.
            return roles._replace(depth=at)
    return roles


def _are_paths(titles: set[str], separator: str) -> bool:
    above = [title.rpartition(separator)[0].strip() for title in titles if separator in title]
    return len(above) > len(titles) / 5 or not titles.isdisjoint(filter(None, above))


def _by_depth(rows: Rows, roles: Roles) -> Iterator[tuple[int, list[str]]]:
    """Rows of an id, its parent, title and description. Depths that are words rank in the order that they come."""
    ranks: dict[str, int] = {}
    above: list[tuple[int, str]] = []
    for line, cells in rows:
        word, node, *texts = (cell(cells, at) for at in (roles.depth, roles.id, roles.title, roles.description))
        depth = int(word) if word.isdecimal() and len(word) < 9 else ranks.setdefault(word, len(ranks))
        while above and above[-1][0] >= depth:
            above.pop()
        yield line, [node, above[-1][1] if above else "", *texts]
        above.append((depth, node))


def _read_rows(place: Draft, names: list[str], rows: Rows, roles: Roles, syntax: LabelSyntax, reading: str) -> Outline:
    source = place.source
    if roles.depth is not None:
        return read_parent_table(source, list(_by_depth(rows, roles)), Roles(0, 1, 2, 3), reading)
    if roles.parent is not None:
        pairs = plain_name(cell(names, roles.id)).startswith("child")
        return read_parent_table(source, rows, roles, reading, pairs=pairs, tiered=bool(level_columns(names)))
    entries, paths = [], stepped([cell(cells, at) for at in roles.levels] for _, cells in rows)
    with place.locating():
        for (place.line, cells), levels in zip(rows, paths, strict=True):
            path = syntax.path(levels) if levels else syntax.split(cell(cells, roles.path))
            titles = [cell(cells, at) for at, name in zip(roles.level_titles, levels, strict=False) if name]
            entries += [Entry(place.line, path[: at + 1], "", title) for at, title in enumerate(titles) if title]
            own = (cell(cells, at) for at in (roles.id, roles.title, roles.description))
            entries.append(Entry(place.line, path, *own))
    if roles.path is not None or roles.levels:
        return read_entries(source, entries, reading, with_ids=roles.id is not None and not any(roles.level_titles))
    if not syntax.has_codes:
        syntax = syntax._replace(code_separator=nesting_separator([entry.id for entry in entries]))
    if syntax.has_codes:
        return read_codes(source, entries, syntax, reading + ", as ")
    reading += f", of one level, since it has no parent column and no {option.code_levels} was given"
    return read_parent_table(source, rows, roles, reading)
