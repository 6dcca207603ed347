"""Rows as an Excel workbook, in which text stays text: no cell is a formula, and a code keeps its zeros."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from streamhier.core.errors import OptionError
from streamhier.model.writing.tables import json_bytes
from streamhier.reading.values import shown

MOST_ROWS = 1_048_576  # with the header
MOST_COLUMNS = 16_384
MOST_CHARACTERS = 32_767  # in a cell, counted in UTF-16
_EXACT_DIGITS = 15
_CREATED = datetime(2000, 1, 1)  # so that the same rows make the same file
_WIDTHS = {"text": 60, "path": 30, "paths": 30, "title": 30, "titles": 30, "meaning": 30, "candidate": 30}
_USUAL_WIDTH = 14


def check_fit(target: str, rows: Sequence[Sequence[Any]], above: int = 0) -> None:
    """Refuse rows that a sheet cannot hold below so many others. `target` is the flag and the file."""
    remedy = "end the name in .csv"
    if above + len(rows) > MOST_ROWS:
        raise OptionError(f"{target}: a sheet holds at most {MOST_ROWS - 1:,} rows, and there are more; {remedy}")
    if rows and len(rows[0]) > MOST_COLUMNS:
        raise OptionError(f"{target}: a sheet holds at most {MOST_COLUMNS:,} columns, and there are more; {remedy}")
    for row in rows:
        for text in map(_as_cell, row):
            if isinstance(text, str) and 2 * len(text) > MOST_CHARACTERS and not fits_a_cell(text):
                cause = (
                    f"the row with the id {shown(row[0])} has a cell over the limit of {MOST_CHARACTERS:,} characters"
                )
                raise OptionError(f"{target}: {cause}; {remedy}")


def fits_a_cell(text: str) -> bool:
    return len(text.encode("utf-16-le", "replace")) <= 2 * MOST_CHARACTERS


def write_workbook(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """The first row is the header. One row at a time is in memory, and all must have passed `check_fit`."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    rows = iter(rows)
    header = next(rows)
    with TemporaryDirectory(dir=path.parent) as scratch:
        workbook = Workbook(path, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        workbook.set_properties({"created": _CREATED})
        sheet, number = workbook.add_worksheet(), workbook.add_format()
        # Whatever is typed into a column of this format stays text too.
        text, bold = (workbook.add_format({"num_format": "@", "bold": heading}) for heading in (False, True))
        for column, name in enumerate(header):
            width = max((_WIDTHS.get(word, _USUAL_WIDTH) for word in name.split("_")), default=_USUAL_WIDTH)
            sheet.set_column(column, column, _USUAL_WIDTH if "score" in name else width, text)
            _write_text(sheet, 0, column, name, bold)
        line = 0
        for line, cells in enumerate(rows, 1):
            for column, value in enumerate(map(_as_cell, cells)):
                if isinstance(value, bool):
                    sheet.write_boolean(line, column, value, number)
                elif isinstance(value, int | float):
                    sheet.write_number(line, column, value, number)
                elif value:
                    _write_text(sheet, line, column, value, text)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, line, len(header) - 1)
        try:
            workbook.close()
        except FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps


def _as_cell(value: Any) -> str | float | None:
    """A number that Excel would round becomes text."""
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int):
        return value if abs(value) < 10**_EXACT_DIGITS else str(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return json_bytes(value).decode() if isinstance(value, list | dict) else str(value)


def _write_text(sheet: Any, line: int, column: int, text: str, style: Any) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would put this into the sheet as XML.
        sheet.write_rich_string(line, column, text[:1], text[1:2], text[2:], style)
    else:
        sheet.write_string(line, column, text, style)
