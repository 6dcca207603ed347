"""Whether a reading accounts for a table: no column that it leaves unused may be a structure of its own."""

from collections.abc import Sequence
from itertools import groupby, pairwise

from streamhier.reading.values import shown
from streamhier.taxonomy.files.paths import stepped
from streamhier.taxonomy.files.pointers import pointers
from streamhier.taxonomy.files.roles import Roles
from streamhier.taxonomy.files.table_readers import depths_of
from streamhier.taxonomy.files.tables import NEARLY_ALL, Column, Table
from streamhier.taxonomy.outline import Outline

_LEAST_GROUPS = 3  # Two values are more often yes and no, or current and retired.


def unexplained(table: Table, roles: Roles, outline: Outline) -> str:
    """What the reading leaves out; empty if nothing."""
    unused = [one for one in table.columns if one.fill and one not in roles.columns]
    inner_nodes = len({parent for parents in outline.parents for parent in parents})
    for pointer in pointers(table, unused, roles.title):
        if pointer.inner_nodes > inner_nodes and not pointer.has_cycle:
            return f"the column {_name(pointer.column)} points at the rows of {_name(pointer.key)}"
    for column in unused:
        if _gives_depths(table, column) and len(set(column.cells)) > _levels(outline) + bool(outline.root):
            return f"the column {_name(column)} gives more levels"
    if not (roles.parent or roles.path):  # Those say themselves which nodes are at the top.
        tops = _top_of_each_row(roles, outline)
        for column in unused:
            if groups(table, column, tops):
                return f"the column {_name(column)} groups the top nodes"
    return ""


def groups(table: Table, column: Column, nodes: Sequence[str]) -> bool:
    """Whether each of these nodes, one for each row, has one of a few names in the column. Unless its header says that
    they are groups, the rows must be listed by them: a unit or a status is scattered."""
    if len(list(groupby(filter(None, column.given)))) > len(set(column.given)) and not table.usual("group", [column]):
        return False
    names = set(column.given) - {""}
    is_named = column.fill > NEARLY_ALL and all(any(map(str.isalpha, name)) for name in names)
    if not (nodes and is_named and _LEAST_GROUPS <= len(names) <= len(set(nodes)) / 2):
        return False
    return len({(node, name) for node, name in zip(nodes, column.given, strict=True) if name}) <= len(set(nodes))


def go_down_by_steps(depths: Sequence[int], skips: float = 0.1) -> bool:
    """As in an outline: from the top, down a step at a time, and up again. That share of the steps may skip."""
    steps = [after - before for before, after in pairwise(depths)]
    step = min((one for one in steps if one > 0), default=0)
    is_orderly = min(steps, default=0) < 0 < step and sum(one > step for one in steps) <= skips * steps.count(step)
    return is_orderly and depths[0] == min(depths)


def _gives_depths(table: Table, column: Column) -> bool:
    if not column.counts_levels:
        return False
    return bool(table.usual("depth", [column])) or (
        not table.has_usual_header and go_down_by_steps(depths_of(column, None))
    )


def _levels(outline: Outline) -> int:
    level, count = {-1}, 0
    while level := {node for node, parents in enumerate(outline.parents) if not level.isdisjoint(parents)}:
        count += 1
    return count


def _top_of_each_row(roles: Roles, outline: Outline) -> list[str]:
    """Empty if the rows' nodes cannot be told."""
    if roles.levels:
        return [path[0] for path in stepped(zip(*(one.given for one in roles.levels), strict=True))]
    column = roles.id or roles.title
    if column is None:
        return []
    nodes, tops = {name: node for node, name in enumerate(outline.names)}, []
    for name in column.cells:
        node = nodes.get(name, -1)
        while node >= 0 and outline.parents[node][0] >= 0:
            node = outline.parents[node][0]
        tops.append(outline.names[node] if node >= 0 else name)
    return tops


def _name(column: Column) -> str:
    return shown(column.name or column.at + 1)
