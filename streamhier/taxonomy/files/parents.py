"""Taxonomies as rows that each give a node and its parent."""

from streamhier.reading.values import shown
from streamhier.taxonomy.files.draft import ROOT, Draft
from streamhier.taxonomy.files.roles import Roles
from streamhier.taxonomy.files.rows import Rows, cell
from streamhier.taxonomy.outline import Outline

_NO_PARENT = ("0", "-1", "-", "null", "none", "nan", "na", "n/a", "\\n", "root")


def read_parent_table(
    source: str, rows: Rows, roles: Roles, reading: str, *, pairs: bool = False, tiered: bool = False
) -> Outline:
    """A node with several parents has a row for each. With `pairs`, a parent needs no row of its own.

    A single top node is the root, unless the table is `tiered`: it has columns of levels, which count that node too.
    """
    draft = Draft(source, has_ids=True)
    unknown: dict[str, int] = {}
    own_parents = False
    for draft.line, cells in rows:
        node = draft.node(cell(cells, roles.id))
        draft.describe(node, cell(cells, roles.title), cell(cells, roles.description))
        if draft.find(parent := cell(cells, roles.parent)) is None:
            unknown.setdefault(parent, draft.line)
        own_parents |= parent == draft.names[node]
    unknown = {parent: line for parent, line in unknown.items() if draft.find(parent) is None}
    blank_tops = any(parent.lower() in ("", *_NO_PARENT) for parent in unknown)
    stand_ins = _stand_ins(draft, {"": 0} | unknown if own_parents else unknown, pairs=pairs)
    for draft.line, cells in rows:
        name, parent = cell(cells, roles.id), cell(cells, roles.parent)
        if parent == name and blank_tops:  # Without blank ones, this is how the table marks its top nodes.
            draft.warn(f"{shown(name)} is its own parent, and is read as a top-level class; if not, correct it")
        above = ROOT if parent == name else stand_ins[parent] if parent in stand_ins else draft.node(parent)
        draft.link(above, draft.node(name))
    roots = [name for name, node in stand_ins.items() if node == ROOT and name and name.lower() not in _NO_PARENT[1:-1]]
    return draft.finish(reading, single_top_is_root=not (roots or tiered), root=roots[0] if roots else "")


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
