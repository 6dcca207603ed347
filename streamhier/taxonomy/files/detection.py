"""Telling which of the formats a taxonomy file is in."""

import re
from collections.abc import Set
from dataclasses import replace

from streamhier.errors import InputError
from streamhier.options.naming import option
from streamhier.options.taxonomy import TaxonomyLayout
from streamhier.reading.dialects import ONE_COLUMN, Dialect, likely_dialects
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.values import shown
from streamhier.taxonomy.codes import code_column, fits
from streamhier.taxonomy.files import paths
from streamhier.taxonomy.files.links import read_rows
from streamhier.taxonomy.files.nested import read_json
from streamhier.taxonomy.files.paths import Entry
from streamhier.taxonomy.files.roles import Roles, find_header
from streamhier.taxonomy.files.rows import Content, Lines, Numbered, Rows, text_lines, text_rows, trimmed
from streamhier.taxonomy.files.tables import read_table
from streamhier.taxonomy.outline import Outline

_SAMPLE = 1000
_RDF = re.compile(r"(\s*#.*\n)*\s*(@prefix|@base|PREFIX \S*:|BASE <|<\?xml|<rdf:|<\w+:\S+>\s+(<|a\s+<))")
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*["\[\]{])')
_CODE_THEN_TITLE = re.compile(r'"?([^\s,;|"]*)"?(?:\s+[-–:]\s|\s*[,;|]|\s*)\s*(.*)', re.DOTALL)
_URI_THEN_TAB = re.compile(r"<\S+>\t")
_LINKS = ("pairs", "child-parent", "children")


def read_content(content: Content, labels: Set[str], layout: TaxonomyLayout, syntax: LabelSyntax) -> Outline:
    source, suffix, text, sheets = content
    kind, start = layout.taxonomy_format, layout.taxonomy_header
    rdf = suffix in (".ttl", ".rdf", ".nt") or isinstance(text, bytes) or _RDF.match(text[: 1 << 16])
    if isinstance(text, bytes) or kind == "skos" or (kind is None and rdf):
        from streamhier.taxonomy.files.skos import read_skos

        return read_skos(source, text, layout, labels)
    if kind == "json" or (kind is None and suffix in (".json", ".jsonl")) or (kind != "flat" and _JSON.match(text)):
        return read_json(source, text, layout, syntax)
    sheets = list(filter(None, ([row for row in rows if row[0] >= (start or 0)] for rows in sheets)))
    sheets = [rows for rows in sheets if find_header(rows, layout)] or sheets
    if len(sheets) > 1:
        raise InputError(
            f"{source}:1: {len(sheets)} sheets could hold the taxonomy; choose with {option.taxonomy_sheet}"
        )
    lines: Lines = [(line, "\t".join(cells)) for line, cells in sheets[0]] if sheets else text_lines(text, start)
    if len(lines) <= bool(start):
        raise InputError(f"{source}:{start or 1}: the taxonomy is empty; give another file")
    head = "\n".join(content for _, content in lines[:200])[: 1 << 20]
    if not sheets and not any(mark in lines[0][1] for mark in "\t,;|>"):
        header = find_header(Numbered(lines[:1], str.split), layout) if " " in lines[0][1] else None
        if header and (None not in header.roles[:2] or _looks_spaced(lines, head.split("\n"), kind)):
            sheets = [Numbered(lines, str.split)]
    dialects = [] if sheets else likely_dialects(head, layout.taxonomy_delimiter)
    if _URI_THEN_TAB.match(head) and not sheets:
        dialects = [Dialect("\t", quoted=False)]
    # The rows are sampled under each dialect, and parsed in full under the first that gives a table.
    samples = [(dialect, [(line, trimmed(cells)) for line, cells in dialect.sample(head)]) for dialect in dialects]
    for dialect, sample in (
        samples or [(ONE_COLUMN, list(sheets[0][:200]))] if sheets or kind not in ("flat", "indented") else ()
    ):
        described = (
            layout if find_header(sample, layout) or kind not in (None, "codes") else _coded(sample, layout, syntax)
        )
        if header := find_header(sample, described):
            dialect = dialect if len(header.names) > 1 else ONE_COLUMN
            rows = sheets[0] if sheets else text_rows(source, text, lines, dialect, trim=False)
            header = find_header(rows, described) or header
            if dialect.delimiter == "\t" and header.roles == Roles(id=0, title=1) and len(header.names) == 2:
                notated = any(len(cells) == 3 and cells[2] for _, cells in rows)  # as some of Annif's subjects are
                header = header._replace(names=header.names + ["notation"] * notated)
            if kind in _LINKS:
                return read_rows(source, [(line, trimmed(cells)) for line, cells in rows[header.rows :]], kind, syntax)
            return read_table(source, header, rows[header.rows :], syntax, labels)
    if layout.named:
        found = max((cells for _, cells in (samples[0][1] if samples else sheets[0])[:10]), key=len, default=[])
        raise InputError(
            f"{source}:{lines[0][0]}: no header has {', '.join(map(shown, layout.named))} (found: "
            f"{', '.join(map(shown, found[:40]))}); correct the {option.taxonomy} flags, or give "
            f"{option.taxonomy_header}"
        )
    if sheets:
        outline = _read_cells(
            source, [(line, trimmed(cells)) for line, cells in sheets[0][bool(start) :]], kind, syntax
        )
    else:
        outline = _read_lines(source, text, lines[1:] if start else lines, dialects, kind, syntax)
    return replace(outline, first_line=lines[bool(start)][0])


def _coded(sample: Rows, layout: TaxonomyLayout, syntax: LabelSyntax) -> TaxonomyLayout:
    """Rows of a code and its title, in either order, are a table without a header."""
    rows = [cells for _, cells in sample[bool(layout.taxonomy_header) :]]
    at = None if layout.named else code_column(rows, syntax.separator)
    return layout if at is None else replace(layout, taxonomy_id=f"{at + 1}", taxonomy_title=f"{2 - at}")


def _read_lines(
    source: str, text: str, lines: Lines, dialects: list[Dialect], kind: str | None, syntax: LabelSyntax
) -> Outline:
    if kind == "flat":
        entries = (Entry(line, [content.strip()]) for line, content in lines)
        return paths.read_entries(source, entries, "one level, a name on each line", with_ids=False)
    if kind == "indented":
        return paths.read_indented(source, lines)
    if syntax.separator is not None and syntax.separator not in text:  # It was meant for the documents.
        syntax = syntax._replace(separator=None)
    sample = [content for _, content in lines[:: max(1, len(lines) // _SAMPLE)]]
    dialect = next((own for own in dialects if _share(sample, own.delimiter) > 0.6), None)
    separated = _share(sample, syntax.separator or ">") > (0.2 if dialect and dialect.delimiter == "\t" else 0)
    if kind == "codes" or (kind is None and _looks_coded(sample, syntax)):
        return paths.read_codes(source, [_code_entry(line, content) for line, content in lines], syntax)
    if kind in (None, "paths") and separated:
        return paths.read_path_lines(source, lines, syntax)
    spaced = dialect is None and _looks_spaced(lines, sample, kind)
    if kind is None and not spaced and _looks_indented(lines) and not (dialect and dialect.delimiter == "\t"):
        return paths.read_indented(source, lines)
    if dialect:
        return _read_cells(source, text_rows(source, text, lines, dialect), kind, syntax)
    if spaced:
        return _read_cells(source, Numbered(lines, str.split), kind, syntax, spaced=True)
    return _read_names(source, lines, sample, syntax)


def _share(sample: list[str], mark: str) -> float:
    return sum(mark in content.strip() for content in sample) / len(sample)


def _looks_indented(lines: Lines) -> bool:
    """One stray space does not make an outline."""
    indents = [content[: len(content) - len(content.lstrip())] for _, content in lines[:_SAMPLE]]
    deeper = [indent for indent in indents if indent != indents[0]]
    return len(deeper) > len(indents) / 4 or any(indent.strip(" ") or len(indent) > 1 for indent in deeper)


def _looks_spaced(lines: Lines, sample: list[str], kind: str | None) -> bool:
    """Whether the lines are rows of ids. Names have spaces too, but their words do not link up into a tree."""
    if kind in (*_LINKS, "table"):
        return True
    rows = [content.split() for content in sample]
    words = [word for row in rows for word in row]
    if sum(len(row) > 1 for row in rows) <= len(rows) / 2 or "-" in words or "&" in words:
        return False
    if kind == "paths" or sum(any(map(str.isdigit, word)) for word in words) > 0.7 * len(words):
        return True
    firsts = {content.split(None, 1)[0] for _, content in lines}
    tops = firsts.difference(word for _, content in lines for word in content.split()[1:])
    return len(tops) <= max(1, len(firsts) / 3)


def _looks_coded(sample: list[str], syntax: LabelSyntax) -> bool:
    """--code-levels may be meant for the documents alone, beside a taxonomy of pairs or paths."""
    entries = [_code_entry(0, content) for content in sample]
    coded = [entry for entry in entries if fits(entry.id, syntax)]
    linked = [
        entry for entry in coded if entry.title.startswith(entry.id) or ">" in entry.title or entry.title.isdigit()
    ]
    return len(coded) >= len(entries) / 2 > len(linked)


def _code_entry(line: int, content: str) -> Entry:
    match = _CODE_THEN_TITLE.fullmatch(content.strip())
    assert match is not None  # Every part of the pattern may be empty.
    return Entry(line, (), match[1], match[2].strip('"'))


def _read_names(source: str, lines: Lines, sample: list[str], syntax: LabelSyntax) -> Outline:
    """No line has a separator that is known, so this is one level, unless the user has yet to name theirs."""
    if mark := next((mark for mark in ("/", "\\", "::", "|", "›", "»", "→", ".") if _share(sample, mark) > 0.5), None):
        raise InputError(
            f"{source}:{lines[0][0]}: most lines have {mark!r}; if it stands between levels, give "
            f"{option.separator(mark)}, and otherwise {option.taxonomy_format('flat')}"
        )
    outline = paths.read_path_lines(source, lines, syntax)
    doubtful = not outline.has_ids and _share(sample, " ") == 1
    return replace(outline, reading="a name on each line", other_format="paths") if doubtful else outline


def _read_cells(source: str, rows: Rows, kind: str | None, syntax: LabelSyntax, *, spaced: bool = False) -> Outline:
    if kind == "codes" or (kind is None and _looks_coded(["\t".join(cells) for _, cells in rows[:_SAMPLE]], syntax)):
        return paths.read_codes(source, [Entry(line, (), *cells[:3]) for line, cells in rows], syntax)
    if kind in (None, "paths", "flat", "indented") and all(len(cells) == 1 for _, cells in rows):
        return paths.read_path_lines(source, [(line, cells[0]) for line, cells in rows], syntax)
    if kind not in (None, "paths", "table", *_LINKS):
        raise InputError(f"{source}:1: a table cannot be read as {kind}; change {option.taxonomy_format}")
    return read_rows(source, rows, kind, syntax, spaced=spaced)
