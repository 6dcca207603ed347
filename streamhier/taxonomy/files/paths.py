"""Taxonomies that give each node's whole path: written out, or by indentation."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from streamhier.reading.labels import LabelSyntax, checked_path
from streamhier.reading.values import shown
from streamhier.taxonomy.codes import is_code
from streamhier.taxonomy.files.draft import NO_PARENT, Draft, Entry
from streamhier.taxonomy.files.rows import Lines, Rows
from streamhier.taxonomy.outline import Outline

MARKS = ("/", "\\", "::", "|", "›", "»", "→", ".")  # that may stand between levels, beside ">"
_TAG = re.compile(r"</?[a-z]+ ?/?>")
_ID_THEN_PATH = re.compile(
    r"(\d+)\s+[-–]\s+(.+)|([^\s>]+)\t\s*([^>\s].*)|(\d+)[,;|] ?(\D.*)|(\w+:\S+?)(?:\s*:|\s+[-–])\s+(.+)"
)


def are_paths(texts: Sequence[str], separator: str | None) -> bool:
    """Rather than names, of which a few may say "> 5 kg". Before any mark but the usual one, the starts must recur."""
    texts = [_TAG.sub("", text) for text in texts]
    starts = Counter(text.partition(separator or ">")[0].strip() for text in texts)
    cut = [text.partition(separator or ">")[0].strip() for text in texts if (separator or ">") in text]
    shared = sum(starts[start] > 1 for start in cut)
    if separator in (*MARKS, ","):
        return shared > 0.8 * len(cut) > 0.3 * len(texts)
    return len(cut) > max(1, len(texts) / 5) or shared > len(cut) / 2


def read_path_lines(source: str, lines: Lines, syntax: LabelSyntax) -> Outline:
    """`A > B`, or as Google writes it with ids, `7 - A > B`, or Shopify, `gid://... : A > B`."""
    with_ids = sum(bool(_ID_THEN_PATH.fullmatch(text.strip())) for _, text in lines[:1000]) > len(lines[:1000]) / 2
    draft = Draft(source, has_ids=with_ids)

    def entries() -> Iterator[Entry]:
        for draft.line, written in lines:
            node_id, text = "", _unquoted(written.strip())
            if with_ids:
                if not (match := _ID_THEN_PATH.fullmatch(text)):
                    raise draft.fault(f"{shown(text)} has no id, unlike the other lines; write it as: id - path")
                node_id, text = filter(None, match.groups())
            yield Entry(draft.line, syntax.split(_unquoted(text)), node_id)

    return (read_identified if with_ids else read_entries)(
        draft, entries(), "path lines" + (" with ids" if with_ids else "")
    )


def read_names(source: str, lines: Lines) -> Outline:
    entries = (Entry(line, [text.strip()]) for line, text in lines)
    return read_entries(Draft(source, has_ids=False), entries, "one level, a name on each line")


def read_entries(draft: Draft, entries: Iterable[Entry], reading: str, syntax: LabelSyntax | None = None) -> Outline:
    """A path brings its ancestors with it."""
    with draft.locating():
        for entry in entries:
            draft.line = entry.line
            if path := (syntax or LabelSyntax()).path(list(entry.path)):
                draft.describe(draft.path(path), entry)
    return draft.finish(reading)


def read_identified(draft: Draft, entries: Iterable[Entry], reading: str) -> Outline:
    """Paths of names, where each node has an entry with its id. Keyed as strings, paths take far less memory."""
    nodes, links = {"": NO_PARENT}, []
    with draft.locating():
        for entry in entries:
            draft.line = entry.line
            path, node = checked_path(list(entry.path)), draft.node(entry.id)
            if not path:
                raise draft.fault(f"{shown(entry.id)} has no path; give it one")
            if (owner := nodes.setdefault("\0".join(path), node)) != node:
                ids = f"{shown(draft.names[owner])} and {shown(entry.id)}"
                raise draft.fault(f"{shown(' > '.join(path))} is ambiguous: it has the ids {ids}; remove or rename one")
            draft.describe(node, entry._replace(title=entry.title or path[-1]))
            if (above := "\0".join(path[:-1])) in nodes:
                draft.link(nodes[above], node)
            else:
                links.append((entry.line, above, node))
    for draft.line, above, node in links:
        if above not in nodes:
            title, parent = shown(draft.titles[node]), shown(above.replace("\0", " > "))
            raise draft.fault(f"{title} is an orphan: its parent {parent} has no line and so no id; add it")
        draft.link(nodes[above], node)
    return draft.finish(reading)


def stepped(paths: Iterable[Sequence[str]]) -> Iterator[list[str]]:
    """Where a path starts with empty levels, they are those of the path before."""
    above: list[str] = []
    for path in paths:
        start = next((at for at, name in enumerate(path) if name), 0)
        above = [*above[:start], *path[start:]] if len(above) >= start else list(path)
        yield list(above)


def is_indented(lines: Lines) -> bool:
    """One stray space does not make an outline."""
    indents = [content[: len(content) - len(content.lstrip())] for _, content in lines[:1000]]
    deeper = [indent for indent in indents if indent != indents[0]]
    return len(deeper) > len(indents) / 4 or any(indent.strip(" ") or len(indent) > 1 for indent in deeper)


def are_steps(rows: Rows) -> bool:
    """Whether each row is a code and its title, which move to the right with their depth."""
    starts = [next(at for at, text in enumerate(cells) if text) for _, cells in rows if _is_step(cells)]
    return len(set(starts)) > 1 and len(starts) > 0.7 * len(rows)


def _is_step(cells: list[str]) -> bool:
    return len(cells) > 1 and not any(cells[:-2]) and is_code(cells[-2]) and not is_code(cells[-1])


def read_steps(source: str, rows: Rows) -> Outline:
    """Rows above the first step, and below the last, are headings and notes."""
    steps = [at for at, (_, cells) in enumerate(rows) if _is_step(cells)]
    rows, left = rows[steps[0] : steps[-1] + 1], len(rows[steps[0]][1]) - 2
    paths = zip(rows, stepped(cells[left:-1] or [""] for _, cells in rows), strict=True)
    entries = (Entry(line, path, title=cells[-1]) for (line, cells), path in paths)
    return read_entries(Draft(source, has_ids=True), entries, "codes and titles in steps")


def read_indented(source: str, lines: Lines) -> Outline:
    draft = Draft(source, has_ids=False)
    above: list[tuple[int, int]] = []  # the indentation and the node of each open level
    for draft.line, text in lines:
        name = text.strip()
        closed = indent = len(text[: text.index(name)].expandtabs(8))
        while above and above[-1][0] >= indent:
            closed = above.pop()[0]
        if closed != indent:
            raise draft.fault(f"{shown(name)} is not in line with any level above it; correct its indentation")
        above.append((indent, draft.child(above[-1][1] if above else NO_PARENT, re.sub(r"^[-*+•] +", "", name))))
    return draft.finish("an indented outline")


def _unquoted(text: str) -> str:
    """A spreadsheet quotes a line that has a comma."""
    inner = text[1:-1]
    return inner.replace('""', '"') if inner and text[0] == text[-1] == '"' not in inner.replace('""', "") else text
