"""What the columns of a table hold beside its structure: ids, titles, descriptions and other names."""

from collections.abc import Sequence, Set
from itertools import pairwise
from typing import NamedTuple

from streamhier.core.options.naming import Option, option
from streamhier.core.options.taxonomy import COLUMN_ROLES
from streamhier.reading.labels import LabelSyntax
from streamhier.taxonomy.files.tables import NEARLY_ALL, Column, Table


class Roles(NamedTuple):
    syntax: LabelSyntax
    id: Column | None = None
    title: Column | None = None
    description: Column | None = None
    parent: Column | None = None
    path: Column | None = None
    depth: Column | None = None
    levels: tuple[Column, ...] = ()
    level_titles: tuple[Column | None, ...] = ()
    other_names: tuple[Column, ...] = ()
    other_ids: tuple[Column, ...] = ()
    coded: bool = False  # the ids nest

    @property
    def is_flat(self) -> bool:
        return not (self.parent or self.path or self.depth or self.levels or self.coded)

    @property
    def columns(self) -> list[Column]:
        single = self.id, self.title, self.description, self.parent, self.path, self.depth
        return [one for one in (*single, *self.levels, *self.level_titles, *self.other_names, *self.other_ids) if one]

    def flags(self) -> list[Option]:
        columns = [(role, getattr(self, role)) for role in COLUMN_ROLES] + [("level", one) for one in self.levels]
        flags = [Option(f"taxonomy_{role}", one.name or f"{one.at + 1}") for role, one in columns if one]
        flags += ([option.taxonomy_format("codes")] if self.coded else []) + (
            [option.taxonomy_format("flat")] if self.is_flat else []
        )
        padding = [option.code_levels(",".join(map(str, self.syntax.code_levels))), option.padded_codes(True)]
        return flags + padding * self.syntax.padded_codes


def completed(roles: Roles, table: Table, labels: Set[str]) -> Roles:
    """With the roles that are still open, among the columns that are."""
    free, levels = [one for one in table.columns if one.fill and one not in (*roles, *roles.levels)], roles.levels
    level_titles = tuple(_take_titles(level, free, table) for level in levels)
    notes, titles = table.usual("description", free), [one for one in table.usual("title", free) if one.fill > 0.3]
    if levels[-1].coded if levels else not roles.path:
        words = [one for one in free if one.worded and one.fill > 0.5 and one.distinct > 0.3]
        enough = 0.7 * max((one.distinct * one.fill for one in words), default=0)
        titles += sorted(words, key=lambda one: one.distinct * one.fill < enough and one not in notes) + notes
    title = roles.title or next(iter([] if any(level_titles) else titles), None)
    keys = [one for one in free if one is not title and not any(level_titles)]
    key = roles.id or _id_column(keys, roles._replace(title=title), table, labels)
    notes = [one for one in notes if not any(level_titles) or one.at > levels[-1].at]
    rest = [one for one in free if one not in (key, title)]
    lacking = set(labels).difference(*(one.cells for one in (key, title) if one and labels))
    other_ids = [one for one in rest if one.distinct == 1 and one.name.lower().endswith("uri")]
    other_ids += [one for one in rest if one.distinct == 1 and one.count(lacking) > len(labels) / 4]
    return roles._replace(
        id=key,
        title=title,
        description=roles.description or next((one for one in notes if one is not title), None),
        level_titles=level_titles,
        other_names=tuple(table.usual("other names", rest)),
        other_ids=tuple(dict.fromkeys(other_ids)),
    )


def _id_column(free: Sequence[Column], roles: Roles, table: Table, labels: Set[str]) -> Column | None:
    """Beside usual names, a column of codes that has none may be a count, unless something vouches for it."""
    labelled = [one for one in free if one.count(labels) > len(labels) / 4]
    first = min((one.at for one in (roles.title, *roles.levels) if one), default=len(table.columns))
    deepest = [next(filter(None, path[::-1]), "") for path in zip(*(one.given for one in roles.levels), strict=True)]
    codes = [one for one in free if one.coded and one.distinct > 0.6 and one.fill > 0.3]
    if roles.levels and roles.levels[-1].coded:
        codes = [one for one in codes if one in labelled or all(map(str.startswith, one.cells, deepest))]
    elif roles.levels or table.has_usual_header:
        codes = [one for one in codes if one in labelled or one.at < first]
    codes.sort(
        key=lambda one: (
            one not in labelled,
            one.distinct < NEARLY_ALL,
            _numbers_rows(one),
            one.fill < 1,
            "uri" in one.name.lower(),
        )
    )
    named = sorted(table.usual("id", free), key=lambda one: (one.distinct < NEARLY_ALL, one.fill < 1))
    wanted = not (table.given.taxonomy_level or table.given.taxonomy_path)
    return next((one for one in named + codes if wanted or one in labelled), None)


def _numbers_rows(column: Column) -> bool:
    numbers = [int(text) if text.isdecimal() and text[0] != "0" else 0 for text in column.cells[:1000]]
    return all(0 < after - before < 4 for before, after in pairwise(numbers))


def _take_titles(level: Column, free: list[Column], table: Table) -> Column | None:
    """The nearest column of words that goes with the level's codes."""
    wanted = [one for one in table.usual("title", free) if table.speaks(one)]
    for one in sorted(free, key=lambda one: (one not in wanted, abs(one.at - level.at - 0.1))):
        if one.worded and (level.coded or one.name.startswith(level.name)) and abs(one.fill - level.fill) < 0.05:
            pairs = {pair for pair in zip(level.given, one.given, strict=True) if any(pair)}
            codes, titles = map(set, zip(*pairs, strict=True))
            if NEARLY_ALL * len(pairs) <= len(codes) < 2 * len(titles) and "" not in codes:
                free.remove(one)
                return one
    return None
