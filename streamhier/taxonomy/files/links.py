"""Taxonomies as links: pairs, a parent and then its children, a path a row, or rows of a node and its parent."""

from collections.abc import Iterable, Iterator
from functools import partial

from streamhier.core.options.naming import option
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.values import shown
from streamhier.taxonomy.files.contest import Evidence, Layout
from streamhier.taxonomy.files.draft import NO_PARENT, Draft, Entry
from streamhier.taxonomy.files.paths import read_entries, stepped
from streamhier.taxonomy.files.rows import Lines, Rows
from streamhier.taxonomy.outline import Outline

LINKS = {
    "pairs": "parent-child pairs",
    "child-parent": "child-parent pairs",
    "children": "a parent and then its children on each line",
}
_NO_PARENT = ("0", "-1", "-", "null", "none", "nan", "na", "n/a", "\\n", "root")


def are_ids(lines: Lines, sample: list[str], kind: str | None) -> bool:
    """Names have spaces too, but their words do not link up into a tree."""
    rows = [content.split() for content in sample]
    words = [word for row in rows for word in row]
    if sum(len(row) > 1 for row in rows) <= len(rows) / 2 or "-" in words or "&" in words:
        return False
    if kind == "paths" or sum(any(map(str.isdigit, word)) for word in words) > 0.7 * len(words):
        return True
    firsts = {content.split(None, 1)[0] for _, content in lines}
    return len(firsts.difference(word for _, content in lines for word in content.split()[1:])) <= max(
        1, len(firsts) / 3
    )


def link_layouts(source: str, rows: Rows, syntax: LabelSyntax, *, spaced: bool) -> Iterator[Layout]:
    """Of rows without a header. `spaced` says that only spaces part the cells, as in LSHTC's files of ids."""
    distinct = {"\n".join(cells) for _, cells in rows}
    firsts, later = {cells[0] for _, cells in rows}, {one for _, cells in rows for one in cells[1:] if one != cells[0]}
    recur, chained = len(firsts) < len(distinct), not firsts.isdisjoint(later)
    wide, links = sum(len(cells) > 2 for _, cells in rows), sum("\n" in row for row in distinct)
    paired = wide == 0 or (recur and chained and wide < len(rows) / 5)
    plausible = {  # Parents recur, and children seldom do.
        "pairs": paired and (chained or spaced if recur else len(later) >= links),
        "child-parent": paired
        and links > 1
        and len(firsts) / len(distinct) > len(later) / links - (0.0 if recur else 0.01),
        "children": not paired and (not recur or (chained and len(firsts) > len(distinct) / 2)),
        "paths": (recur and not chained and not spaced) if paired else recur or not chained,
    }
    readers = {kind: partial(read_links, source, rows, kind) for kind in LINKS}
    readers["paths"] = partial(_read_paths, source, rows, syntax, spaced)
    if rows:
        for kind, read in readers.items():
            yield Layout(Evidence.SHAPE if plausible[kind] else Evidence.NONE, [option.taxonomy_format(kind)], read)


def read_links(source: str, rows: Rows, kind: str) -> Outline:
    draft, alone = Draft(source, has_ids=True), {cells[0]: line for line, cells in rows if len(cells) == 1}
    for draft.line, cells in rows:
        if kind != "children" and len(cells) > 2:
            raise draft.fault(f"the line has {len(cells)} ids, not a pair; mend it, or give {option.taxonomy_format}")
        parent, *children = cells[::-1] if kind == "child-parent" else cells
        above = draft.node(parent) if parent else None
        for child in filter(None, children):
            node = draft.node(child)
            if above is not None:
                draft.link(above, node)
        if children and alone:
            for name in cells:
                alone.pop(name, None)
    for name, draft.line in list(alone.items())[:1]:  # A title would become a class, and hide the root, in silence.
        draft.warn(f"{shown(name)} has neither parent nor child, and is read as a top-level class; is it a title?")
    return draft.finish(LINKS[kind], single_top_is_root=True)


def _read_paths(source: str, rows: Rows, syntax: LabelSyntax, spaced: bool) -> Outline:
    paths = zip(rows, stepped(cells for _, cells in rows), strict=True)
    entries = (Entry(line, path) for (line, _), path in paths)
    reading = f"a path of {'ids' if spaced else 'names'} on each line"
    return read_entries(Draft(source, has_ids=spaced), entries, reading, syntax)


def read_parents(draft: Draft, rows: Iterable[Entry], reading: str, *, pairs: bool, tiered: bool) -> Outline:
    """Each entry's path is its parent; a node with several has an entry for each. With `pairs`, a parent needs none.

    A single top node is the root, unless the table is `tiered`: it has columns of levels, which count that node too.
    """
    links = []
    for entry in rows:
        draft.line = entry.line
        draft.describe(node := draft.node(entry.id), entry)
        links.append((entry.line, node, entry.path[0]))
    unknown = {parent: line for line, _, parent in reversed(links) if draft.find(parent) is None}
    blank_tops = any(parent.lower() in ("", *_NO_PARENT) for parent in unknown)
    unknown |= {"": 0} if any(parent == draft.names[node] for _, node, parent in links) else {}
    stand_ins = {"": NO_PARENT} if pairs else _stand_ins(draft, dict(reversed(unknown.items())))
    for draft.line, node, parent in links:
        if (is_own := parent == draft.names[node]) and blank_tops:  # Otherwise that is how the table marks its tops.
            draft.warn(f"{shown(parent)} is its own parent, and is read as a top-level class; if not, correct it")
        draft.link(NO_PARENT if is_own else stand_ins[parent] if parent in stand_ins else draft.node(parent), node)
    roots = [
        name for name, node in stand_ins.items() if node == NO_PARENT and name and name.lower() not in _NO_PARENT[1:-1]
    ]
    return draft.finish(reading, single_top_is_root=not (roots or tiered), root=roots[0] if roots else "")


def _stand_ins(draft: Draft, unknown: dict[str, int]) -> dict[str, int]:
    """For each parent that is no node's id: the root, or the one node of that title."""
    titled: dict[str, list[int]] = {}
    for node, title in enumerate(draft.titles):
        if title in unknown:
            titled.setdefault(title, []).append(node)
    stand_ins = {}
    for parent, draft.line in unknown.items():
        if not parent or parent.lower() in _NO_PARENT or len(unknown) == 1:
            stand_ins[parent] = NO_PARENT
        elif len(titled.get(parent, ())) == 1:
            stand_ins[parent] = titled[parent][0]
        elif parent in titled:
            raise draft.fault(f"the parent {shown(parent)} is ambiguous: several nodes have that title; give its id")
        else:
            hint = "; has it lost a leading zero?" if draft.find("0" + parent) is not None else ""
            raise draft.fault(f"this node is an orphan: its parent {shown(parent)} has no row; add or correct it{hint}")
    return stand_ins
