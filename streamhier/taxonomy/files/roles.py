"""Which row of a taxonomy's table is its header, and what each column holds."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from streamhier.options.taxonomy import TaxonomyLayout
from streamhier.reading.columns import level_columns, plain_name
from streamhier.taxonomy.files.rows import Rows

_HEADER_SEARCH_ROWS = 10
# For each role, patterns in order of preference. @ stands for the language.
_USUAL = {
    "parent": ("parent ?(id|code|key)", "parents?|broader|pid", r"parent ?\w+( id)?"),
    "path": ("path|(full|category) ?path|breadcrumbs?",),
    "id": (
        "id|child( ?id)?",
        "code|key|node|notation|identifier|tree number",
        r".+ (id|code)|\w+code|(category|node|class|cat)id",
    ),
    "title": ("title|name|label|pref ?label", ".+ (title|name|label)", "(.*(title|name|label|heading) )?@"),
    "description": ("description|definition|desc|scope ?note", ".+ (description|definition)", "(desc|defin).* @"),
}
_LAST_TITLES = (
    "category|class|term|topic|heading|preferred ?label",
    "(title|name|label) [a-z][a-z]",
    r".+ name \d.*|.+ category",
)
_RANKS = (
    ("section", "division", "group", "class", "subclass"),
    ("segment", "family", "class", "commodity", "brick"),
    ("domain", "kingdom", "phylum", "class", "order", "family", "genus", "species"),
)


class Roles(NamedTuple):
    """Positions of columns."""

    id: int | None = None
    parent: int | None = None
    title: int | None = None
    description: int | None = None
    path: int | None = None
    depth: int | None = None
    levels: tuple[int, ...] = ()
    level_titles: tuple[int | None, ...] = ()

    def unused(self, names: Sequence[str]) -> list[int]:
        return [at for at, name in enumerate(names) if name and at not in (*self[:6], *self.levels, *self.level_titles)]


class Header(NamedTuple):
    line: int  # 0 if the columns are only numbered
    names: list[str]
    roles: Roles
    rows: int  # those above the first node
    layout: TaxonomyLayout


def find_header(rows: Rows, layout: TaxonomyLayout) -> Header | None:
    """Unless its line or its columns are given, only rows with fewer cells, such as a title, may stand above it."""
    named, given = layout.named, layout.taxonomy_header
    if given == 0 or (given is None and named and all(map(str.isdecimal, named))):
        names = [str(at + 1) for at in range(max((len(cells) for _, cells in rows[:200]), default=0))]
        return Header(0, names, roles, 0, layout) if named and (roles := find_roles(names, layout)) else None
    widest = 0
    for at, (line, cells) in enumerate(rows[: 1 if given else _HEADER_SEARCH_ROWS * (4 if named else 1)]):
        filled = sum(map(bool, cells))
        if (named or filled > widest) and (roles := find_roles(cells, layout)):
            return Header(line, cells, roles, at + 1, layout)
        widest = max(widest, filled)
    return None


def find_roles(names: Sequence[str], layout: TaxonomyLayout) -> Roles | None:
    """The columns that are named, and then those with usual names. None if these cells are not a header."""
    free = {at: _plain(name) for at, name in enumerate(names[:200]) if ">" not in name}
    positions = {str(at + 1): at for at in range(len(names))} | {name: at for at, name in reversed(free.items())}
    if not positions.keys() >= set(map(_plain, layout.named)):
        return None
    found: dict[str, int | None] = {role: positions[_plain(name)] for role, name in layout.columns.items()}
    levels = tuple(positions[_plain(name)] for name in layout.taxonomy_level)
    if levels or found.keys() - {"id", "title", "description"}:
        found = {"parent": None, "path": None} | found
    free = {at: name for at, name in free.items() if at not in (*found.values(), *levels)}
    language = re.escape(_plain(layout.language or "en"))

    def take(*patterns: str) -> int | None:
        wanted = (pattern.replace("@", language) for pattern in patterns)
        at = next((at for pattern in wanted for at, name in free.items() if re.fullmatch(pattern, name)), None)
        free.pop(-1 if at is None else at, None)
        return at

    if "parent" not in found:
        found |= {role: take(*_USUAL[role]) for role in ("parent", "path")}
        levels = () if found["parent"] is not None else _usual_levels(free)
    free = {at: name for at, name in free.items() if "parent" not in name and at not in levels}
    level_titles = tuple(take(re.escape(_plain(names[at])) + " (title|name|description)") for at in levels)
    for role in ("id", "title", "description"):
        patterns = _USUAL[role][-1:] * bool(layout.language and role != "id") + _USUAL[role]
        if role not in found:
            found[role] = take(*patterns, *{"id": ("uri|concept ?uri",), "title": _LAST_TITLES}.get(role, ()))
    if found["title"] is None and found["path"] is None and not levels and "description" not in layout.columns:
        found |= {"title": found["description"], "description": None}
    roles = Roles(**found, levels=levels, level_titles=level_titles)
    recognised = sum(at is not None for at in found.values()) + len(levels)
    lone = len(names) == 1 and _plain(names[0]) in ("path", "category", "id", "code", "name", "label", "title")
    return (
        roles
        if layout.named
        or recognised >= 2
        or lone
        or positions.get("code") == 0
        or positions.keys() & {"parent", "path"}
        else None
    )


def _plain(name: str) -> str:
    return plain_name(re.sub("[()@]", " ", name))


def _usual_levels(free: dict[int, str]) -> tuple[int, ...]:
    positions = {name.removesuffix(" code"): at for at, name in free.items()}
    ranks = max((tuple(positions[name] for name in family if name in positions) for family in _RANKS), key=len)
    numbered = level_columns([free.get(at, "") for at in range(max(free, default=0) + 1)])
    if any(re.fullmatch("|".join(_USUAL["id"]), name) for at, name in free.items() if at not in ranks):
        return numbered  # Beside ids, the ranks only repeat what the codes say.
    titled = all(f"{free[at]} title" in positions or f"{free[at]} name" in positions for at in ranks)
    return numbered or (ranks if len(ranks) > 2 or (len(ranks) == 2 and (titled or len(free) == 2)) else ())
