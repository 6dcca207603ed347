"""What calamine does not tell, or cannot bear, and must be sought in a workbook's XML."""

import posixpath
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element, fromstring, iterparse, tostring
from zipfile import ZipFile, is_zipfile

from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from streamhier.reading.values import CellError

_KEPT_COLUMNS = 52  # Any beyond AZ may be moved closer.
_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])|Err:\d+")
_DECIMAL_FORMAT = re.compile(r"0+(\.0+)?")
_DIGITS_FORMAT = re.compile(r'0(0|\\.|"[^"0]*"|[- ])*')  # digits among other characters, as in 00\.00
_BUILT_IN_FORMATS = {"2": "0.00"}


class Decimals(str):
    """A number with the zeros that it is shown to end in. They matter to a code such as 10.10, and not to a price."""


def _shown_number(value: float, code: str) -> str | None:
    """None if the format rounds it."""
    if _DECIMAL_FORMAT.fullmatch(code):
        text = f"{value:0{len(code)}.{len(code.partition('.')[2])}f}"
        if float(text) != value:
            return None
        return text if code.startswith("00") else Decimals(text)
    pieces = re.sub(r'\\(.)|"', r"\1", code).split("0")
    digits = f"{value:0{len(pieces) - 1}.0f}"
    if not digits.isdecimal() or float(digits) != value:
        return None
    more = len(digits) - len(pieces) + 1  # Digits beyond the format's stand before it.
    return digits[:more] + "".join(digit + piece for digit, piece in zip(digits[more:], pieces[1:], strict=True))


def _parsed(archive: ZipFile, part: str, events: Sequence[Literal["start", "end"]]) -> Iterator[tuple[str, Element]]:
    """`iterparse` would leave the file open, and Windows would then let no one replace it."""
    with archive.open(part) as file:
        yield from iterparse(file, events)


class Survey:
    """Of one sheet. Lines count from 1, and columns from 0. There is nothing to find in the binary formats."""

    def __init__(self, path: Path, name: str) -> None:
        self.shown = defaultdict[int, list[tuple[int, str | CellError]]](list)  # by line, in place of calamine's cells
        self.merges: list[tuple[int, int, int]] = []  # the first line, the column, and the last line
        self.lines, self._columns, self._cells = list[int](), set[int](), 0  # that hold anything
        self._path, self._part, self.is_ods = path, "", False
        if is_zipfile(path):
            with ZipFile(path) as archive:
                if "content.xml" in archive.namelist():
                    self.is_ods = True
                    self._read_ods(archive, name)
                elif "xl/workbook.xml" in archive.namelist():
                    self._read_xlsx(archive, name)

    def _read_xlsx(self, archive: ZipFile, name: str) -> None:
        book, links = (fromstring(archive.read(f"xl/{part}")) for part in ("workbook.xml", "_rels/workbook.xml.rels"))
        sheet = next(one for one in book.iterfind(".//{*}sheet") if one.get("name") == name)
        target = next(link.get("Target", "") for link in links if link.get("Id") in sheet.attrib.values())
        styles = fromstring(archive.read("xl/styles.xml") if "xl/styles.xml" in archive.namelist() else "<none/>")
        codes = _BUILT_IN_FORMATS | {
            one.get("numFmtId"): one.get("formatCode", "") for one in styles.iterfind("{*}numFmts/*")
        }
        formats = (codes.get(one.get("numFmtId"), "") for one in styles.iterfind("{*}cellXfs/*"))
        padded = {
            str(at): code
            for at, code in enumerate(formats)
            if code != "0" and (_DECIMAL_FORMAT.fullmatch(code) or _DIGITS_FORMAT.fullmatch(code))
        }
        # A program that cannot calculate gives each formula no value, or 0, and asks for that to be done on opening.
        is_stale = any(one.get("fullCalcOnLoad") in ("1", "true") for one in book.iterfind("{*}calcPr"))
        self._part = posixpath.join("/xl", target)[1:]
        for line, cells in self._rows(archive):
            self.lines.append(line)
            self._cells += len(cells)
            for at, cell in cells:
                self._columns.add(at)
                kind, is_formula = cell.get("t", "n"), cell[0].tag.endswith("f")
                if is_formula or kind == "e" or cell.get("s") in padded:
                    value, code = cell.findtext("{*}v", ""), padded.get(cell.get("s", ""))
                    if kind == "e" or (is_formula and kind != "str" and value in ("", ("0" if is_stale else ""))):
                        self.shown[line].append(
                            (at, CellError(xl_rowcol_to_cell(line - 1, at), (value if kind == "e" else "")))
                        )
                    elif code and kind == "n" and value and (text := _shown_number(float(value), code)):
                        self.shown[line].append((at, text))

    def _rows(self, archive: ZipFile) -> Iterator[tuple[int, list[tuple[int, Element]]]]:
        """The cells that hold anything. One that does not say where it is follows the last."""
        line = 0
        for _, element in _parsed(archive, self._part, ("end",)):
            if element.tag.endswith("}row"):
                line, at, cells = int(element.get("r", line + 1)), -1, []
                for cell in element:
                    at = _position(place.rstrip("0123456789")) if (place := cell.get("r")) else at + 1
                    if len(cell):
                        cells.append((at, cell))
                yield from ([(line, cells)] if cells else [])
                element.clear()
            elif element.tag.endswith("}mergeCell") and ":" in element.get("ref", ""):
                (top, left), (bottom, _) = map(xl_cell_to_rowcol, element.get("ref", "").split(":"))
                self.merges.append((top + 1, left, bottom + 1))

    def _read_ods(self, archive: ZipFile, name: str) -> None:
        line, is_wanted = 1, False
        for event, element in _parsed(archive, "content.xml", ("start", "end")):
            if element.tag.endswith("}table"):
                is_wanted = event == "start" and _attributes(element).get("name") == name
            elif event == "end" and element.tag.endswith("}table-row"):
                at, rows = 0, int(_attributes(element).get("number-rows-repeated", 1)) if is_wanted else 0
                if is_wanted:
                    for cell in element:
                        at = self._read_ods_cell(cell, range(line, line + rows), at)
                line += rows
                element.clear()

    def _read_ods_cell(self, cell: Element, lines: range, start: int) -> int:
        """Returns the next column."""
        own, text = _attributes(cell), "".join(cell.itertext()).strip()
        columns = range(start, start + int(own.get("number-columns-repeated", 1)))
        if "number-rows-spanned" in own:
            self.merges.append((lines[0], start, lines[0] + int(own["number-rows-spanned"]) - 1))
        kind = own.get("value-type")
        failed = kind == "error" or ("formula" in own and (kind is None or _ERROR.fullmatch(text)))
        is_padded = kind == "float" and re.fullmatch(r"0\d[\d.]*", text)
        has_decimals = kind == "float" and re.fullmatch(r"\d+\.\d*0", text) and float(text) == float(own["value"])
        if has_decimals and not is_padded:
            text = Decimals(text)
        if failed or is_padded or has_decimals:
            for line, at in product(lines, columns):
                self.shown[line].append((at, CellError(xl_rowcol_to_cell(line - 1, at), text) if failed else text))
        return columns.stop

    @property
    def is_sparse(self) -> bool:
        """calamine holds the whole rectangle of a sheet, so one stray cell far from the rest would take gigabytes."""
        return max(self.lines, default=0) * (max(self._columns, default=0) + 1) > 4 * self._cells + 500_000

    def packed(self, copy: Path) -> Path:
        """A copy of the workbook, in which the sheet has only its `lines`, and its far columns are close."""
        moved = {at: to for to, at in enumerate(sorted(self._columns - set(range(_KEPT_COLUMNS))), _KEPT_COLUMNS)}
        with ZipFile(self._path) as archive, ZipFile(copy, "w") as packed:
            for name in set(archive.namelist()) - {self._part}:
                with packed.open(name, "w", force_zip64=True) as part:
                    shutil.copyfileobj(archive.open(name), part)
            with packed.open(self._part, "w", force_zip64=True) as part:
                part.write(b"<worksheet><sheetData>")
                for number, (_, cells) in enumerate(self._rows(archive)):
                    row = Element("row")
                    for at, cell in cells:
                        cell.set("r", xl_rowcol_to_cell(number, moved.get(at, at)))
                        row.append(cell)
                    part.write(tostring(row))
                part.write(b"</sheetData></worksheet>")
        return copy


def _attributes(element: Element) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.items()}


@lru_cache(1 << 14)
def _position(letters: str) -> int:
    return int(xl_cell_to_rowcol(f"{letters}1")[1])
