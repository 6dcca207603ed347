"""How the rows of a table may hang together. Its cells say so, whatever the language of its header."""

from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial
from itertools import groupby
from typing import Any

from streamhier.reading.labels import LabelSyntax
from streamhier.taxonomy.codes import fits, listed_parents, padded_levels
from streamhier.taxonomy.files.accounting import go_down_by_steps, groups, unexplained
from streamhier.taxonomy.files.contest import Evidence, Layout
from streamhier.taxonomy.files.headings import usual_levels
from streamhier.taxonomy.files.paths import MARKS, are_paths
from streamhier.taxonomy.files.pointers import key_for, parents_in, pointers
from streamhier.taxonomy.files.roles import Roles, completed
from streamhier.taxonomy.files.table_readers import depths_of, read_table
from streamhier.taxonomy.files.tables import NEARLY_ALL, Column, Table

Found = Iterator[tuple[Evidence, Roles]]
_UNEXPLAINED = "no column gives each row's parent, depth or levels, and its codes do not say how they nest"


def table_layouts(table: Table, labels: Set[str], syntax: LabelSyntax) -> Iterator[Layout]:
    given, kind = table.given, table.given.taxonomy_format
    columns: dict[str, Any] = {role: table.column(name) for role, name in given.columns.items()}
    named = Roles(syntax, levels=tuple(map(table.column, given.taxonomy_level)), coded=kind == "codes", **columns)

    def complete(**found: Any) -> Roles:
        return completed(named._replace(**found), table, labels)

    is_open = named.is_flat and kind != "flat"
    for evidence, roles in _structures(table, named, complete) if is_open else [(Evidence.NAMES, complete())]:
        layout = Layout(evidence, roles.flags(), partial(read_table, table, roles), "" if evidence else _UNEXPLAINED)
        yield layout._replace(unexplained=partial(unexplained, table, roles)) if is_open and not given.named else layout


def _structures(table: Table, named: Roles, complete: Callable[..., Roles]) -> Found:
    """Each way in which the rows could hang together: by parents, by levels, by paths, or by codes and depths."""
    free, flat = [one for one in table.columns if one.fill and one not in named][:40], complete()
    coded, has_words = [one for one in free if one.coded], any(one.worded for one in free)
    levels = _longest_levels(table, free, flat)
    for evidence, parent, key in _parent_columns(table, free, flat)[:1]:
        by_title = flat.id and flat.id is not parent and key is flat.title
        roles = complete(parent=parent, id=named.id or (flat.id if by_title else key))
        if roles.title or not (levels and levels[-1].worded):  # Otherwise only the levels have the names.
            yield evidence, roles
            if evidence == Evidence.NAMES or parents_in(parent, key).from_paths:
                return
    if table.header.line or named.id or (coded and (has_words or named.syntax.has_codes)):
        yield from _by_levels(table, free, levels, flat, complete)
        yield from _by_paths(table, free, named, flat, complete)
        yield from _by_codes(table, flat, [] if named.id else coded, complete)


def _longest_levels(table: Table, free: Sequence[Column], flat: Roles) -> tuple[Column, ...]:
    if flat.title and flat.title.fill > NEARLY_ALL and table.usual("parent", free):
        return ()
    coded = [one for one in free if one.coded]
    coarsest_first = sorted(coded, key=lambda one: len(set(one.cells)))
    runs = (order[at:] for order in (coded, coded[::-1], free, coarsest_first) for at in range(len(order)))
    return max(map(_levels, runs), key=len, default=())


def _by_levels(
    table: Table, free: Sequence[Column], levels: tuple[Column, ...], flat: Roles, complete: Callable[..., Roles]
) -> Found:
    """Columns that are named as levels; or else the `levels` that the cells show."""
    if ranks := tuple(table.columns[at] for at in usual_levels(table.header.names)):
        ranks = (*(one for one in free if one.at == ranks[0].at - 1 and _groups(one, ranks[0])), *ranks)
        yield Evidence.NAMES, complete(levels=levels if set(levels) > set(ranks) else ranks)
        return
    are_notes = levels and flat.title not in (*levels, None) and levels[-1].worded and levels[0].fill < 1
    if not levels or are_notes:
        return
    roles, last = complete(levels=levels), levels[-1]
    telling = len(levels) > 2 or last.fill < 1 or all(roles.level_titles) or _extends(*levels[:2])
    if telling and not (last.fill == 1 and listed_parents(last.cells)):
        yield Evidence.LEVELS, roles
    elif levels[0].at < last.at and not levels[0].counts_levels:
        yield Evidence.SHAPE, roles


def _by_paths(table: Table, free: Sequence[Column], named: Roles, flat: Roles, complete: Callable[..., Roles]) -> Found:
    """A column that is named as one of paths; or else any whose cells are paths."""
    usual = table.usual("path", free)[:1]
    unnamed = [] if named.title or named.syntax.has_codes else [flat.title, *(one for one in free if one.has_lists)]
    for column in filter(None, usual or unnamed):
        marks = [named.syntax.separator, *MARKS[:-1]] if usual or flat.id else [named.syntax.separator]
        marks = [mark for mark in ([","] if column.has_lists else marks) if are_paths(column.cells[:2000], mark)]
        if usual or marks:
            syntax = named.syntax._replace(separator=marks[0]) if marks else named.syntax
            yield Evidence.POINTERS if usual else Evidence.PATHS, complete(path=column, syntax=syntax)


def _parent_columns(table: Table, free: Sequence[Column], flat: Roles) -> list[tuple[Evidence, Column, Column]]:
    """The likeliest first, each with the column that it points at. Counts may point at ids too, by chance: small ones
    at few, and large ones in circles."""
    for column in table.usual("parent", table.columns)[:1]:
        key = key_for(column, table.usual("id", table.columns) + table.columns)
        return [(Evidence.NAMES, column, key)] if key else []
    found = sorted(pointers(table, free, flat.title), key=lambda one: (one.has_cycle, -one.inner_nodes))
    # A mistake in a column of parents makes a cycle too. But that column has top nodes, which point nowhere.
    found = [
        one
        for one in found
        if not (one.has_cycle and one.key.count(set(one.column.cells)) == len(set(one.column.cells)))
    ]
    return [(Evidence.POINTERS, one.column, one.key) for one in found]


def _levels(columns: Sequence[Column]) -> tuple[Column, ...]:
    """From the first on, those of which each divides the one before, until they tell the rows apart; or none.

    A row that starts further right has the levels of the row above.
    """
    chain, rows, top = list[Column](), len(columns[0].cells), columns[0]
    if not top.given[0] or top.fill * top.distinct > 0.7 or (top.fill == 1 and len(set(top.cells)) == 1):
        return ()
    nodes, started, count = [0] * rows, [False] * rows, 1  # each row's node so far; negative if it lacks the last level
    for column in columns:
        if count == rows or (count >= 0.97 * rows and column.fill >= chain[-1].fill):
            continue
        numbers, deeper = dict[tuple[int, str], int](), [-1]
        for node, name, is_started in zip(nodes, column.given, started, strict=True):
            own = numbers.setdefault((node, name), len(numbers)) if name or is_started else None
            deeper.append(deeper[-1] if own is None else own if name else -2 - own)
        named = [key for key in numbers if key[1]]
        in_runs = NEARLY_ALL * len(list(groupby(nodes))) <= count < len(numbers)
        nested = not column.coded or NEARLY_ALL * len(named) <= len({name for _, name in named})
        if not chain or (((in_runs and nested) or _extends(chain[-1], column)) and min(named)[0] >= 0):
            chain, nodes, count = [*chain, column], deeper[1:], len(set(deeper[1:]))
            started = [is_started or bool(name) for is_started, name in zip(started, column.given, strict=True)]
    return tuple(chain) if len(chain) > 1 and (count >= 0.97 * rows or (len(chain) > 2 and chain[-1].coded)) else ()


def _groups(upper: Column, lower: Column) -> bool:
    pairs = set(zip(upper.cells, lower.cells, strict=True))
    return upper.worded and 1 < len(set(upper.cells)) < len(set(lower.cells)) >= 0.8 * len(pairs)


def _extends(upper: Column, lower: Column) -> bool:
    pairs = [(above, own) for above, own in zip(upper.given, lower.given, strict=True) if above and own]
    return lower.coded and sum(own.startswith(above) and own != above for above, own in pairs) > len(pairs) / 2


def _by_codes(table: Table, flat: Roles, coded: list[Column], complete: Callable[..., Roles]) -> Found:
    syntax, keys = flat.syntax, [one for one in (flat.id, *flat.other_ids) if one]
    if syntax.has_codes and (table.header.line or any(fits(code, syntax) for one in keys for code in one.cells)):
        key = max(keys or filter(None, [flat.title]), key=lambda one: one.fill == 1, default=None)
        yield Evidence.DEPTHS, complete(id=key, coded=True)
        return
    nestings = ((one, listed_parents(one.cells)) for one in keys[:1] + coded if one.distinct > 0.6)
    key, parents = next((one for one in nestings if one[1]), (flat.id, {}))
    for column in [one for one in table.columns if one.dashed and one is flat.title] or table.columns:
        if (
            column is not key
            and (column.dashed or column is not flat.title)
            and (evidence := _depth_evidence(table, column, key, parents))
        ):
            yield evidence, complete(depth=column, id=key, title=flat.title)
    if key and parents:
        choices = [syntax._replace(code_levels=one, padded_codes=True) for one in padded_levels(key.cells)]
        for choice in choices if len(choices) > 1 else [syntax]:
            yield Evidence.CODES, complete(id=key, coded=True, syntax=choice)
    if flat.id or table.header.line:
        yield from _as_list(table, flat, complete)


def _as_list(table: Table, flat: Roles, complete: Callable[..., Roles]) -> Found:
    """With no structure, or with just the one column that groups the rows."""
    is_list = sum(one.fill > 0 for one in table.columns) <= 2 or "://" in "".join(table.columns[0].cells[:1])
    evidence = Evidence.NO_STRUCTURE if is_list or table.given.named or table.has_usual_header else Evidence.NONE
    yield evidence, flat
    for leaves in filter(None, [flat.id or flat.title]):
        above = [one for one in table.columns if one not in flat.columns and groups(table, one, leaves.cells)]
        if above and not table.given.named:
            levels = (*sorted(above, key=lambda one: len(set(one.cells)))[-1:], leaves)
            yield evidence, complete(levels=levels)


def _depth_evidence(table: Table, column: Column, key: Column | None, parents: dict[str, str]) -> Evidence:
    """Codes that nest must bear the depths out. Without those, they must go down a step at a time, and up again."""
    if table.usual("depth", [column]) and len(column.cells) / 2 < sum(map(str.isdecimal, column.cells)) < len(
        column.cells
    ):
        return Evidence.DEPTHS  # Its reader names the row that has none.
    if not (column.dashed or (column.fill > NEARLY_ALL and column.distinct < 1 and len(set(column.cells)) < 30)):
        return Evidence.NONE
    depths, above, agreeing = depths_of(column, key), dict[int, str](), set(parents.values())
    if key and parents:
        for code, depth in zip(key.cells, depths, strict=True):
            above = {at: one for at, one in above.items() if at < depth}
            agreeing -= {parents.get(code)} - {*above.values()}
            above[depth] = code
        return Evidence.DEPTHS if len(agreeing) >= NEARLY_ALL * len(set(parents.values())) else Evidence.NONE
    # Words are ranked as they come, so any column of a few words is orderly in part.
    orderly = go_down_by_steps(depths, 0) if column.worded and not column.dashed else go_down_by_steps(depths)
    telling = len(set(depths)) > 2 and len(depths) > max(30, 4 * depths.count(depths[0]))
    if column.dashed or (orderly and (telling or table.usual("depth", [column]))):
        return Evidence.DEPTHS
    return Evidence.NO_STRUCTURE if orderly and column.counts_levels and not table.has_usual_header else Evidence.NONE
