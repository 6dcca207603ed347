"""The layouts that a taxonomy file may have, each with the evidence for it."""

import re
from collections.abc import Iterator, Set
from dataclasses import replace
from functools import partial
from itertools import takewhile
from statistics import median_low

from streamhier.core.errors import InputError
from streamhier.core.options.naming import option
from streamhier.core.options.taxonomy import TaxonomyLayout
from streamhier.reading.formats.dialects import ONE_COLUMN, Dialect, evenness, likely_dialects
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.values import shown
from streamhier.taxonomy.codes import fits, is_code, listed_parents
from streamhier.taxonomy.files import paths
from streamhier.taxonomy.files.contest import Evidence, Layout, winner
from streamhier.taxonomy.files.headings import is_usual_header
from streamhier.taxonomy.files.links import LINKS, are_ids, link_layouts
from streamhier.taxonomy.files.nested import read_json, read_yaml
from streamhier.taxonomy.files.ontologies import read_obo, read_skos
from streamhier.taxonomy.files.rows import Content, Lines, Numbered, Rows, text_lines, text_rows, trimmed
from streamhier.taxonomy.files.structures import table_layouts
from streamhier.taxonomy.files.tables import Table, find_header
from streamhier.taxonomy.outline import Outline

_RDF = re.compile(r"(\s*#.*\n)*\s*(@prefix|@base|PREFIX \S*:|BASE <|<\?xml|<!|<\w+(:\w+)?[ >]|<\w+:\S+>\s+(<|a\s+<))")
_OBO = re.compile(r"^\[Term\]\s*^id:", re.MULTILINE)
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*["\[\]{])')
_CODE_THEN_TITLE = re.compile(r'\s*"?([^\s,;|"]*)"?(?:\s+[-–:]\s|\s*[,;|]|\s*)\s*"?(.*?)"?', re.DOTALL)


def read_content(content: Content, labels: Set[str], given: TaxonomyLayout, syntax: LabelSyntax) -> Outline:
    source, suffix, text, sheets = content
    kind, start = given.taxonomy_format, given.taxonomy_header
    rdf = suffix in (".ttl", ".rdf", ".nt") or isinstance(text, bytes) or _RDF.match(text[: 1 << 16])
    if isinstance(text, bytes) or kind == "skos" or (kind is None and rdf):
        return read_skos(source, text, given, labels)
    if kind is None and _OBO.search(text[: 1 << 20]):
        return read_obo(source, text)
    if kind is None and suffix in (".yml", ".yaml"):
        return read_yaml(source, text, given, syntax)
    if kind == "json" or (kind is None and suffix in (".json", ".jsonl")) or (kind != "flat" and _JSON.match(text)):
        return read_json(source, text, given, syntax)
    sheets = list(filter(None, ([row for row in rows if row[0] >= (start or 0)] for rows in sheets)))
    if len(sheets := [rows for rows in sheets if find_header(rows, given).line] or sheets) > 1:
        raise InputError(f"{source}:1: {len(sheets)} sheets could hold it; choose with {option.taxonomy_sheet}")
    lines: Lines = [(line, "\t".join(cells)) for line, cells in sheets[0]] if sheets else text_lines(text, start)
    if len(lines) <= bool(start):
        raise InputError(f"{source}:{start or 1}: the taxonomy is empty; give another file")
    if syntax.separator and not any(syntax.separator in line for _, line in lines):  # It was meant for the documents.
        syntax = syntax._replace(separator=None)
    layouts = _layouts(content._replace(sheets=sheets), lines, labels, given, syntax)
    return winner(f"{source}:{lines[0][0]}", layouts, labels)


def _layouts(
    content: Content, lines: Lines, labels: Set[str], given: TaxonomyLayout, syntax: LabelSyntax
) -> list[Layout]:
    source, kind = content.source, given.taxonomy_format
    rows, spaced = (content.sheets[0], False) if content.sheets else _rows(content, lines, given, syntax)
    header = find_header(rows, given)
    if given.named and not header.has(given.named):
        found = ", ".join(map(shown, max((cells for _, cells in (rows or [(0, [])])[:10]), key=len)[:40]))
        raise InputError(
            f"{source}:{lines[0][0]}: no header has {', '.join(map(shown, given.named))} (found: {found}); correct "
            f"the {option.taxonomy} flags, or give {option.taxonomy_header}"
        )
    is_other = kind in (*LINKS, "indented", "flat") or paths.are_steps(Numbered(rows[:200], trimmed))
    tables: list[Layout] = []
    if rows and (given.named or not is_other):  # The start tells, so that a long file of links is not made a table.
        tables = list(table_layouts(Table(source, header, rows[:1000], given), labels, syntax))
    if tables and len(rows) > 1000:
        tables = list(table_layouts(Table(source, header, rows, given), labels, syntax))
    if header.line and len(rows) == header.rows:
        raise InputError(f"{source}:{header.line}: the taxonomy has a header and no rows; give another file")
    if tables and (header.line or given.named or kind in ("table", "codes")):
        return tables
    skipped = header.rows if kind in LINKS else bool(given.taxonomy_header)
    lines, rows = lines[skipped:], rows[skipped:]
    rows = rows if spaced else Numbered(((line, tuple(trimmed(cells))) for line, cells in rows), list)
    others = [*link_layouts(source, rows, syntax, spaced=spaced), *_line_layouts(source, lines, rows, syntax)]
    if kind is not None:
        named = [one for one in others if one.flags[0].value == {"table": "pairs", "codes": "flat"}.get(kind, kind)]
        return [max(named, key=lambda one: one.evidence)._replace(evidence=Evidence.NAMES)]
    if tables:  # Cells that are codes and titles are no links; but a name may start with a number.
        others = [one for one in others if spaced and one.flags[0].value == "flat"]
    return tables + [one._replace(read=partial(_starting_at, lines[0][0], one)) for one in others]


def _starting_at(line: int, layout: Layout) -> Outline:
    return replace(layout.read(), first_line=line)


def _rows(content: Content, lines: Lines, given: TaxonomyLayout, syntax: LabelSyntax) -> tuple[Rows, bool]:
    """The lines as cells, if they have any; and whether only spaces part those."""
    kind, sample = given.taxonomy_format, _sample(lines)
    head = "\n".join(text for _, text in lines[:200])[: 1 << 20]
    dialects = likely_dialects(head, given.taxonomy_delimiter)
    if re.match(r"<\S+>\t", head):  # Annif's vocabularies
        dialects = [Dialect("\t", quoted=False)]
    as_cells = partial(text_rows, content.source, str(content.text), lines, trim=False)
    if kind not in ("flat", "indented") or given.named:
        for dialect in dialects:
            header = find_header([(line, list(map(str.strip, cells))) for line, cells in dialect.sample(head)], given)
            if header.line and header.has(given.named) and (len(header.names) > 1 or is_usual_header(header.names)):
                return as_cells(dialect if len(header.names) > 1 else ONE_COLUMN), False
    if kind in ("flat", "indented") and not given.named:
        return [], False
    separated = sum((syntax.separator or ">") in text for text in sample) / len(sample)
    for dialect in dialects:
        even = dialect.delimiter == "\t" or not separated or evenness(dialect.sample(head)) == 1
        if sum(dialect.delimiter in text.strip() for text in sample) > 0.6 * len(sample) and (even or given.named):
            return as_cells(dialect), False
    return _spaced_rows(lines, given, syntax, separated=separated > 0)


def _spaced_rows(lines: Lines, given: TaxonomyLayout, syntax: LabelSyntax, *, separated: bool) -> tuple[Rows, bool]:
    """For lines with no delimiter: a code and its title, or ids with spaces between. `separated`: some are paths."""
    kind, sample = given.taxonomy_format, _sample(lines)
    words = lines[0][1].split()
    headed = len(words) > 1 and "parent" in lines[0][1].lower() and is_usual_header(words)
    coded = Numbered(lines, lambda text: list(_CODE_THEN_TITLE.fullmatch(text).groups()))  # type: ignore[union-attr]
    start = [cells for _, cells in coded[:1000]]
    codes = [code for code, title in start if re.search(r"[^\W\d]{3}", title) or (fits(code, syntax) and not title)]
    numbered = sum(fits(code, syntax) or bool(re.search(r"\d\d", code)) for code in codes) > 0.8 * len(start)
    is_coded = not separated and kind in (None, "table") and len(codes) > 0.8 * len(start)
    if kind == "codes" or (is_coded and (numbered or listed_parents(codes))):
        leading = median_low(len(list(takewhile(is_code, text.split()))) for text in sample)
        return Numbered(lines, lambda text: text.split(None, leading)) if leading > 1 else coded, True
    spaced = not separated and (kind in (*LINKS, "table") or headed or given.named or are_ids(lines, sample, kind))
    return (Numbered(lines, str.split), True) if spaced else ([], False)


def _have_values(sample: list[str]) -> bool:
    """Whether the same few keys recur before a colon, as the fields of records do."""
    keys = [text.partition(": ")[0].strip() for text in sample if ": " in text]
    return len(set(keys)) < len(keys) / 3


def _sample(lines: Lines) -> list[str]:
    return [text for _, text in lines[:: max(1, len(lines) // 1000)]]


def _line_layouts(source: str, lines: Lines, rows: Rows, syntax: LabelSyntax) -> Iterator[Layout]:
    """Those in which a line is not cut into columns. Where it could be, they need evidence of their own."""
    sample, as_format = _sample(lines), option.taxonomy_format
    has_cells, separated = any(len(cells) > 1 for _, cells in rows[:1000]), paths.are_paths(sample, syntax.separator)
    keyed = sum(bool(re.match(r"[<!]?\s*[\w-]+:", text)) for text in sample) > 0.7 * len(sample)
    numbered = sum(bool(re.match(r"[^\W\d][^:\d]* \d+: ", text)) for text in sample) > max(2, len(sample) / 5)
    stanzas = numbered or (keyed and (lines[-1][0] - lines[0][0] > len(lines) or _have_values(sample)))
    marks = [mark for mark in paths.MARKS if sum(mark in text for text in sample) > len(sample) / 2 and not stanzas]
    steps = paths.are_steps(rows)
    indented = steps or (not has_cells and not stanzas and paths.is_indented(lines))
    outline = partial(paths.read_steps, source, rows) if steps else partial(paths.read_indented, source, lines)
    plain = Evidence.NONE if has_cells or stanzas else Evidence.NO_STRUCTURE
    doubt = "its lines are keys with values, and not just names" if stanzas else ""
    yield Layout(
        Evidence.PATHS if steps else Evidence.LEVELS if indented else Evidence.NONE, [as_format("indented")], outline
    )
    read = partial(paths.read_path_lines, source, lines)
    yield Layout(Evidence.PATHS if separated else plain, [as_format("paths")], partial(read, syntax), doubt)
    yield Layout(Evidence.NONE, [as_format("flat")], partial(paths.read_names, source, lines))
    if plain and not any((syntax.separator or ">") in text for text in sample):
        for mark in marks[:1]:
            flags, doubt = [as_format("paths"), option.separator(mark)], f"most lines have {mark!r}"
            yield Layout(plain, flags, partial(read, syntax._replace(separator=mark)), doubt)
