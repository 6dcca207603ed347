"""Writing a table that a person is to correct and pass to `update`: a review, or an audit."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from streamhier.core.errors import OptionError
from streamhier.core.options.naming import Option
from streamhier.model.writing.earlier import set_aside
from streamhier.model.writing.tables import delimited, kept_names
from streamhier.model.writing.targets import destination, drafted
from streamhier.model.writing.workbooks import MOST_CHARACTERS, MOST_ROWS, check_fit, fits_a_cell, write_workbook
from streamhier.reading.formats.own_tables import MARK, MORE_TEXT, own_name
from streamhier.reading.formulas import guarded

Row = dict[str, Any]
_PIECE = re.compile(rf".{{1,{MOST_CHARACTERS // 2 - 1}}}(?:\s|\Z)|.{{{MOST_CHARACTERS // 2}}}", re.DOTALL)
# The columns by which such a table is known and read when it comes back.
RESERVED = {
    "id",
    "draw",
    "text",
    "path",
    "paths",
    "checked",
    "occurrences",
    "candidate_1",
    "candidates",
    "given_path",
    "suggested_path",
    "labels",
    MARK,
}


def check_name(flag: Option, path: Path, rows: int = 0) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
        raise OptionError(f"{flag(path)}: this is a table to correct, so end the name in .csv, .tsv or .xlsx")
    if path.suffix.lower() == ".xlsx" and rows >= MOST_ROWS:
        raise OptionError(f"{flag(path)}: a sheet holds at most {MOST_ROWS - 1:,} rows; ask for fewer, or for a .csv")


def write_corrections(
    flag: Option,
    path: Path,
    header: Sequence[str],
    rows: Callable[[], Iterable[tuple[Row, Row]]],
    sources: Sequence[Path] = (),
) -> None:
    """Each row is its cells by column, and the input's cells that come along. One at a time is in memory."""
    taken, is_workbook = RESERVED.union(header), path.suffix.lower() == ".xlsx"
    columns, pieces = dict[str, None](), 1
    for own, kept in rows():
        columns |= dict.fromkeys(kept)
        if is_workbook:
            pieces = max(pieces, len(_pieces(own["text"])))
    names = kept_names(columns, lambda name: own_name(name) in taken or name.startswith(MORE_TEXT))
    texts = ["text", *(f"{MORE_TEXT}{number}" for number in range(1, pieces))]
    header = [*header, *names.values(), *texts[1:]]

    def table() -> Iterator[Sequence[Any]]:
        yield header
        for own, kept in rows():
            cells = own | {names[column]: value for column, value in kept.items()}
            cells |= zip(texts, _pieces(own["text"]) if is_workbook else (), strict=False)
            yield [cells.get(name) for name in header]

    with drafted(path, sources) as draft:
        write_table(flag(path), draft, table())
        set_aside(destination(path), draft)


def write_table(target: Option, draft: Path, rows: Iterable[Sequence[Any]]) -> None:
    """For a spreadsheet to open, in the format of the file that `target` names. The first row is the header."""

    def fitted(row: Sequence[Any]) -> Sequence[Any]:
        """A workbook needs no guards, but what looks like one is taken off as it is read."""
        check_fit(str(target), [row])
        return [guarded(one) if isinstance(one, str) and one.startswith("'") else one for one in row]

    suffix = Path(str(target.value)).suffix.lower()
    if suffix == ".xlsx":
        write_workbook(draft, map(fitted, rows))
        return
    with open(draft, "wb") as file:
        file.write(codecs.BOM_UTF8)  # It tells Excel that this is UTF-8.
        file.writelines(delimited([row], "\t" if suffix == ".tsv" else ",") for row in rows)


def _pieces(text: str) -> list[str]:
    """A text that is too long for a cell is cut, between words if it can be."""
    return [text] if fits_a_cell(text) else _PIECE.findall(text)
