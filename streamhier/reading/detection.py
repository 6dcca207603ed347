"""Telling the format of a file of documents from its name and its first bytes."""

import re
from contextlib import suppress
from dataclasses import replace

from streamhier.core.errors import InputError
from streamhier.core.options.limits import MAX_COLUMNS
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ColumnSchema, ReadOptions
from streamhier.reading.columns import UnknownColumns, find_columns
from streamhier.reading.formats.dialects import DELIMITERS, evenness, likely_dialects
from streamhier.reading.labels import URI
from streamhier.reading.streams import Stream, plain_suffix

SUFFIXES = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),  # whose delimiter is told from the content
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "xlsx"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".svm", ".svmlight", ".libsvm"), "svmlight"),
    ".vw": "vw",
}
_LINE_PATTERNS = {
    "jsonl": re.compile(r'\s*(\[\s*)?\{\s*"'),
    "fasttext": re.compile(r"(.*\s)?__label__"),
    "annif": re.compile(rf"[^\t]*\t\s*(?:(?:{URI})(?:\s+|$))+$"),
    "svmlight": re.compile(r"\s*([^\s:,]+( ?, ?[^\s:,]+)*,?\s+)?(qid:\d+\s+)?\d+:[-+.\w]+(\s+\d+:\S+|\s*$|\s*#)"),
    "vw": re.compile(r"([-+\d.,]+( [\d.]+)?( \w\S*)? ?|(\S+ )?'\S+ ?|\S+ (?=\|\w))?\|[^|]*[^|\s]"),
}


def binary_format(stream: Stream, options: ReadOptions) -> str | None:
    """Either "xlsx" or "parquet", by the file's signature, whatever its name; None for text."""
    if options.format in ("xlsx", "parquet"):
        return options.format
    if stream.head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "xlsx"
    return "parquet" if stream.head.startswith(b"PAR1\x15") else None


def text_format(name: str, head: str, options: ReadOptions, *, labelled: bool) -> str:
    named = options.format or SUFFIXES.get(plain_suffix(name))
    if len(head) > MAX_COLUMNS and named in (None, "csv", "tsv"):
        _check_width(name, head.partition("\n")[0])
    if options.format is not None:
        return options.format
    if named in ("xlsx", "parquet"):
        named = None
    if named is not None and named != "csv":
        return named
    lines = [line[:2000] for line in head.split("\n", 60)[:60] if line.strip() and not line.startswith("#")]
    shares = {
        kind: sum(bool(pattern.match(line)) for line in lines) / max(len(lines), 1)
        for kind, pattern in _LINE_PATTERNS.items()
    }
    if lines and (_LINE_PATTERNS["jsonl"].match(lines[0]) or lines[0].strip() in ("[", "{")):
        return "jsonl"
    if options.text not in ((), ("1",)):
        shares["annif"] = 0
    elif lines and _LINE_PATTERNS["annif"].match(head.lstrip("\r\n").partition("\n")[0]):
        return "annif"
    if options.delimiter or options.header is not None or _has_header(head, options):
        return "csv"
    likeliest = max(shares, key=shares.__getitem__)
    if shares[likeliest] >= 0.5 and (named is None or likeliest in ("fasttext", "annif")):
        return likeliest
    if named or options.text or options.label:
        return "csv"
    return _table_or_text(name, head, labelled=labelled)


def _check_width(name: str, first_line: str) -> None:
    """A long text has more spaces than commas."""
    cells = 1 + max(map(first_line.count, DELIMITERS))
    if cells > max(MAX_COLUMNS, first_line.count(" ")) and not first_line.lstrip().startswith(("{", "[")):
        raise InputError(
            f"{name}:1: this row has {cells:,} cells, over the limit of {MAX_COLUMNS:,}; remove the empty columns, "
            "or put each document on a line of its own"
        )


def _has_header(head: str, options: ReadOptions) -> bool:
    if head.lstrip().partition("\n")[0].strip().lower() == "text":
        return True
    for dialect in likely_dialects(head):
        rows = dialect.sample(head)
        candidates = rows[:10] if evenness(rows) >= 0.5 and not dialect.spaced else rows[:1]
        for cells in [cells for _, cells in candidates if len(cells) > 1][:3]:
            if dialect.spaced and any(len(cell.split()) > 2 for cell in cells):  # It is a sentence.
                continue
            # A header is one even if it lacks the model's columns; the table's reader then says which.
            for asked in (options, replace(options, remembered=ColumnSchema())):
                with suppress(UnknownColumns):
                    find_columns(cells, asked, labelled=False)
                    return True
    return False


def _table_or_text(name: str, head: str, *, labelled: bool) -> str:
    """Lines of prose can have a comma each, but then a space follows it."""
    dialect = likely_dialects(head)[0]
    rows = dialect.sample(head)
    if evenness(rows) >= 0.9 and (labelled or (len(rows) > 1 and not dialect.spaced)):
        return "csv"
    if labelled:
        raise InputError(f"{name}:1: cannot tell the format, or the file has no labels; name it with {option.format}")
    return "text"
