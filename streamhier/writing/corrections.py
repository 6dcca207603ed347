"""Writing a table that a person is to correct and pass to `update`: a review, or an audit."""

import itertools
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from streamhier.errors import OptionError
from streamhier.options.naming import Option
from streamhier.reading.reviews import MORE_TEXT
from streamhier.writing.tables import delimited, kept_names
from streamhier.writing.targets import destination, drafted
from streamhier.writing.workbooks import MOST_CHARACTERS, MOST_ROWS, check_fit, fits_a_cell, write_workbook

log = logging.getLogger("streamhier")
Row = dict[str, Any]
_PIECE = re.compile(rf".{{1,{MOST_CHARACTERS // 2 - 1}}}(?:\s|\Z)|.{{{MOST_CHARACTERS // 2}}}", re.DOTALL)
# The columns by which such a table is known and read when it comes back.
_RESERVED = {"id", "text", "path", "paths", "checked", "occurrences", "candidate_1", "given_path", "suggested_path"}


def check_name(flag: Option, path: Path, rows: int = 0) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
        raise OptionError(f"{flag(path)}: this is a table to correct, so end the name in .csv, .tsv or .xlsx")
    if path.suffix.lower() == ".xlsx" and rows >= MOST_ROWS:
        raise OptionError(f"{flag(path)}: a sheet holds at most {MOST_ROWS - 1:,} rows; ask for fewer, or for a .csv")


def write_corrections(
    flag: Option, path: Path, header: Sequence[str], rows: Sequence[tuple[Row, Row]], sources: Sequence[Path] = ()
) -> None:
    """Each row is its cells by column, and the input's cells that come along."""
    taken, is_workbook = _RESERVED.union(header), path.suffix.lower() == ".xlsx"
    columns = (column for _, kept in rows for column in kept)
    names = kept_names(columns, lambda name: name in taken or name.startswith(MORE_TEXT))
    cells = [own | {names[column]: value for column, value in kept.items()} for own, kept in rows]
    header = [*header, *names.values(), *(_continued(cells) if is_workbook else ())]
    table = [header, *([row.get(name) for name in header] for row in cells)]
    with drafted(path, sources) as draft:
        if is_workbook:
            check_fit(f"{flag(path)}", table)
            write_workbook(draft, table)
        else:  # The byte-order mark tells Excel that this is UTF-8.
            draft.write_bytes(b"\xef\xbb\xbf" + delimited(table, "\t" if path.suffix.lower() == ".tsv" else ","))
        if path.is_file() and path.read_bytes() not in (draft.read_bytes(), b""):
            _set_aside(destination(path))


def _continued(rows: list[Row]) -> list[str]:
    """Cut each text that is too long for a cell, between words if it can be. Returns the columns that this adds."""
    names: dict[str, None] = {}
    for row in rows:
        if not fits_a_cell(row["text"]):
            row["text"], *rest = _PIECE.findall(row["text"])
            more = {f"{MORE_TEXT}{number}": piece for number, piece in enumerate(rest, 1)}
            row |= more
            names |= dict.fromkeys(more)
    return list(names)


def _set_aside(path: Path) -> None:
    """An earlier file may hold someone's corrections."""
    names = (path.with_stem(f"{path.stem}-old-{number}") for number in itertools.count(1))
    log.warning("The earlier %s is kept as %s", path, path.rename(next(name for name in names if not name.exists())))
