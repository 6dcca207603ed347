"""How the rows of a table may hang together. Its cells say so, whatever the language of its header."""

from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial
from itertools import groupby, pairwise
from typing import Any

from streamhier.reading.labels import LabelSyntax
from streamhier.taxonomy.codes import fits, listed_parents, padded_levels
from streamhier.taxonomy.files.contest import Evidence, Layout
from streamhier.taxonomy.files.headings import usual_levels
from streamhier.taxonomy.files.paths import MARKS, are_paths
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
        yield Layout(evidence, roles.flags(), partial(read_table, table, roles), _UNEXPLAINED * (not evidence))


def _structures(table: Table, named: Roles, complete: Callable[..., Roles]) -> Found:
    free, flat = [one for one in table.columns if one.fill and one not in named][:40], complete()
    coded, has_words = [one for one in free if one.coded], any(one.worded for one in free)
    runs = (order[at:] for order in (coded, coded[::-1], free) for at in range(len(order)))
    is_plain = flat.title and flat.title.fill > NEARLY_ALL and table.usual("parent", free)
    levels = () if is_plain else max(map(_levels, runs), key=len, default=())
    for evidence, parent, key in sorted(_pointers(table, free), key=lambda one: -one[1].distinct)[:1]:
        by_title = flat.id and flat.id is not parent and key is flat.title
        roles = complete(parent=parent, id=named.id or (flat.id if by_title else key))
        if roles.title or not (levels and levels[-1].worded):  # Otherwise only the levels have the names.
            yield evidence, roles
            if evidence == Evidence.NAMES:
                return
    if not (table.header.line or named.id or (coded and (has_words or named.syntax.has_codes))):
        return
    if ranks := tuple(table.columns[at] for at in usual_levels(table.header.names)):
        ranks = (*(one for one in free if one.at == ranks[0].at - 1 and _groups(one, ranks[0])), *ranks)
        yield Evidence.NAMES, complete(levels=levels if set(levels) > set(ranks) else ranks)
    elif levels and not (flat.title not in (*levels, None) and levels[-1].worded and levels[0].fill < 1):  # mere notes
        roles, last = complete(levels=levels), levels[-1]
        telling = len(levels) > 2 or last.fill < 1 or all(roles.level_titles) or _extends(*levels[:2])
        if telling and not (last.fill == 1 and listed_parents(last.cells)):
            yield Evidence.LEVELS, roles
        elif levels[0].at < last.at and not levels[0].counts_levels:
            yield Evidence.SHAPE, roles
    if paths := table.usual("path", free):
        yield Evidence.POINTERS, complete(path=paths[0])
    elif flat.title and not (named.title or named.syntax.has_codes):
        marks = [named.syntax.separator, *MARKS[:-1] * bool(flat.id)]
        for mark in [mark for mark in marks if are_paths(flat.title.cells[:2000], mark)][:1]:
            yield Evidence.PATHS, complete(path=flat.title, syntax=named.syntax._replace(separator=mark))
    yield from _by_codes(table, flat, coded * (not named.id), complete)


def _pointers(table: Table, free: Sequence[Column]) -> Iterator[tuple[Evidence, Column, Column]]:
    """A column whose cells recur, and are those of another column in other rows; with that one."""
    usual, columns = table.usual("parent", table.columns)[:1], table.columns
    for parent in usual or [one for one in free if one.distinct < 1 and (table.header.line or 2 < len(columns) < 5)]:
        pointed = set(parent.given) - {""}
        keys = [one for one in table.usual("id", columns) + columns if usual or one.distinct > 0.6]
        for key in sorted((one for one in keys if one is not parent), key=lambda one: -one.count(pointed))[:1]:
            selves = {own for own, above in zip(key.cells, parent.given, strict=True) if own == above}
            least = max(1, len(selves), NEARLY_ALL * (len(pointed - selves) - 1))
            if usual or (parent.fill > 0.4 and not parent.counts_levels and key.count(pointed - selves) >= least):
                yield Evidence.NAMES if usual else Evidence.POINTERS, parent, key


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
    return tuple(chain) * (len(chain) > 1 and (count >= 0.97 * rows or (len(chain) > 2 and chain[-1].coded)))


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
        has_depths = any(one.counts_levels and len(set(one.cells)) > 1 for one in table.usual("depth", table.columns))
        is_list = sum(one.fill > 0 for one in table.columns) <= 2 or "://" in "".join(table.columns[0].cells[:1])
        yield Evidence(is_list or bool(table.given.named) or (table.has_usual_header and not has_depths)), flat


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
        return Evidence(Evidence.DEPTHS * (len(agreeing) >= NEARLY_ALL * len(set(parents.values()))))
    steps = [after - before for before, after in pairwise(depths)]
    step = min((one for one in steps if one > 0), default=0)
    orderly = min(steps, default=0) < 0 < step and sum(one > step for one in steps) <= 0.1 * steps.count(step)
    orderly = orderly and depths[0] == min(depths)
    telling = len(set(depths)) > 2 and len(depths) > max(30, 4 * depths.count(depths[0]))
    if column.dashed or (orderly and (telling or table.usual("depth", [column]))):
        return Evidence.DEPTHS
    return Evidence(orderly and column.counts_levels and not table.has_usual_header)
