"""Taxonomies that give each node's whole path: written out, as prefixes of a code, or by indentation."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from streamhier.reading.labels import LabelSyntax, checked_path
from streamhier.reading.values import shown
from streamhier.taxonomy.codes import are_codes, code_paths
from streamhier.taxonomy.files.draft import ROOT, Draft
from streamhier.taxonomy.files.rows import Lines
from streamhier.taxonomy.outline import Outline

_ID_THEN_PATH = re.compile(
    r"(\d+)\s+[-–]\s+(.+)|([^\s>]+)\t\s*([^>\s].*)|(\d+)[,;|] ?(\D.*)|(\w+:\S+?)(?:\s*:|\s+[-–])\s+(.+)"
)
_BULLET = re.compile(r"[-*+•] +")


class Entry(NamedTuple):
    line: int
    path: Sequence[str]
    id: str = ""
    title: str = ""
    description: str = ""


def read_path_lines(source: str, lines: Lines, syntax: LabelSyntax) -> Outline:
    """`A > B`, or as Google writes it with ids, `7 - A > B`, or Shopify, `gid://... : A > B`."""
    with_ids = sum(bool(_ID_THEN_PATH.fullmatch(text.strip())) for _, text in lines[:1000]) > len(lines[:1000]) / 2
    entries = _path_entries(Draft(source, has_ids=False), lines, syntax, with_ids=with_ids)
    return read_entries(source, entries, "path lines" + " with ids" * with_ids, with_ids=with_ids)


def _path_entries(place: Draft, lines: Lines, syntax: LabelSyntax, *, with_ids: bool) -> Iterator[Entry]:
    with place.locating():
        for place.line, written in lines:
            node_id, text = "", unquoted(written.strip())
            if with_ids:
                if not (match := _ID_THEN_PATH.fullmatch(text)):
                    raise place.fault(f"{shown(text)} has no id, unlike the other lines; write it as: id - path")
                node_id, text = filter(None, match.groups())
            yield Entry(place.line, syntax.split(unquoted(text)), node_id)


def read_entries(source: str, entries: Iterable[Entry], reading: str, *, with_ids: bool) -> Outline:
    """Paths of names. Without ids, a path brings its ancestors with it; with ids, each needs an entry."""
    draft = Draft(source, has_ids=with_ids)
    if isinstance(entries, list) and not with_ids:  # Levels that are codes with titles are ids.
        draft.has_ids = are_codes([path[-1] for path in {tuple(one.path) for one in entries if one.title and one.path}])
    with draft.locating():
        if with_ids:
            _add_identified(draft, entries)
        else:
            for entry in entries:
                draft.line = entry.line
                if path := checked_path(list(entry.path)):
                    draft.describe(draft.path(path), entry.title, entry.description)
    return draft.finish(reading)


def _add_identified(draft: Draft, entries: Iterable[Entry]) -> None:
    """A parent's line may come after its child's. Paths are keyed as strings, which take far less memory."""
    nodes = {"": ROOT}
    early: list[tuple[int, str, int]] = []
    for entry in entries:
        draft.line = entry.line
        path, node = checked_path(list(entry.path)), draft.node(entry.id)
        if not path:
            raise draft.fault(f"{shown(entry.id)} has no path; give it one")
        if (owner := nodes.setdefault("\0".join(path), node)) != node:
            ids = f"{shown(draft.names[owner])} and {shown(entry.id)}"
            raise draft.fault(f"{shown(' > '.join(path))} is ambiguous: it has the ids {ids}; remove or rename one")
        draft.describe(node, entry.title or path[-1], entry.description)
        if (above := "\0".join(path[:-1])) in nodes:
            draft.link(nodes[above], node)
        else:
            early.append((entry.line, above, node))
    for draft.line, above, node in early:
        if above not in nodes:
            title, parent = shown(draft.titles[node]), shown(above.replace("\0", " > "))
            raise draft.fault(f"{title} is an orphan: its parent {parent} has no line and so no id; add it")
        draft.link(nodes[above], node)


def stepped(paths: Iterable[list[str]]) -> Iterator[list[str]]:
    """Where a path starts with empty levels, they are those of the path before."""
    above: list[str] = []
    for path in paths:
        start = next((at for at, name in enumerate(path) if name), 0)
        above = above[:start] + path[start:] if len(above) >= start else path
        yield list(above)


def read_codes(source: str, entries: Sequence[Entry], syntax: LabelSyntax, reading: str = "") -> Outline:
    """Each entry's id is a code, and its prefixes are its ancestors whether they are listed or not."""
    draft, paths = Draft(source, has_ids=True), code_paths([entry.id for entry in entries], syntax)
    with draft.locating():
        for entry in entries:
            draft.line = entry.line
            draft.describe(draft.path(next(paths)), entry.title, entry.description)
    nesting = (
        f"up to each {syntax.code_separator!r}"
        if syntax.code_separator
        else f"of lengths {','.join(map(str, syntax.code_levels))}"
    )
    return draft.finish(f"{reading}{'padded ' * syntax.padded_codes}codes under their prefixes {nesting}")


def read_indented(source: str, lines: Lines) -> Outline:
    draft = Draft(source, has_ids=False)
    above: list[tuple[int, int]] = []  # the indentation and the node of each open level
    for draft.line, text in lines:
        name = text.lstrip()
        indent = len(text[: len(text) - len(name)].expandtabs(8))
        closed = indent
        while above and above[-1][0] >= indent:
            closed = above.pop()[0]
        if closed != indent:
            raise draft.fault(f"{shown(name)} is not in line with any level above it; correct its indentation")
        bullet = _BULLET.match(name)
        above.append((indent, draft.child(above[-1][1] if above else ROOT, name[bullet.end() if bullet else 0 :])))
    return draft.finish("an indented outline")


def unquoted(text: str) -> str:
    """A spreadsheet quotes a line that has a comma."""
    inner = text[1:-1]
    return inner.replace('""', '"') if inner and text[0] == text[-1] == '"' not in inner.replace('""', "") else text
