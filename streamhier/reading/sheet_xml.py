"""What calamine does not tell, or cannot bear, and must be sought in the XML of an .xlsx file."""

import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from pathlib import Path
from xml.etree.ElementTree import fromstring
from zipfile import BadZipFile, ZipFile

from xlsxwriter.utility import xl_col_to_name

from streamhier.reading.values import CellError

_INDEX_PARTS = ("workbook.xml", "_rels/workbook.xml.rels")
# A cell of the type "e", or a formula with no value. One whose value is the empty text has the type "str".
_ERROR_CELL = re.compile(
    rb'<c (?=[^>]*\br="([A-Z]{1,3})(\d{1,7})")(?:[^>]*\bt="e"[^>]*>(?:<f[^>]*>[^<]*(?:</f>)?)?<v>([^<]*)'
    rb'|(?![^>]*\bt="str")[^>]*><f[^>]*>[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>)'
)
_FAR_COLUMN = re.compile(rb' r="([A-Z]{2,3})(?=\d+"[^<>]*(?<!/)>)')  # of a cell after column Z that holds something
_LAST_KEPT_COLUMN = 51  # AZ


def error_cells(path: Path, sheet_name: str) -> dict[int, list[tuple[int, CellError]]]:
    """By line, with their columns. calamine gives them as empty cells."""
    errors: dict[int, list[tuple[int, CellError]]] = {}
    with suppress(KeyError, BadZipFile), ZipFile(path) as archive:  # .xls and .ods have no such parts.
        book, links = (fromstring(archive.read(f"xl/{name}")) for name in _INDEX_PARTS)
        sheet = next(one for one in book.iterfind(".//{*}sheet") if one.get("name") == sheet_name)
        target = next(link.get("Target", "") for link in links if link.get("Id") in sheet.attrib.values())
        for xml in _pieces(archive, posixpath.join("/xl", target)[1:]):
            for match in _ERROR_CELL.finditer(xml) if b't="e"' in xml or b"<f" in xml else ():
                letters, line, text = (group.decode() for group in match.groups(b""))
                errors.setdefault(int(line), []).append((_position(match[1]), CellError(letters + line, text)))
    return errors


def without_far_columns(path: Path, copy: Path) -> Path:
    """The workbook itself; or, if a few cells lie far to the right, a `copy` in which they are moved closer.

    calamine holds the whole rectangle of a sheet, so one note in column XFD would take gigabytes.
    """
    with suppress(BadZipFile), ZipFile(path) as archive:
        sheets = [name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)]
        moves = {name: _moves(archive, name) for name in sheets}
        if not any(moves.values()):
            return path
        with ZipFile(copy, "w") as moved:
            for name in archive.namelist():
                with archive.open(name) as part, moved.open(name, "w", force_zip64=True) as target:
                    if table := moves.get(name):
                        for xml in _pieces(archive, name):
                            target.write(_moved(xml, table))
                    else:
                        shutil.copyfileobj(part, target)
        return copy
    return path


def _moves(archive: ZipFile, name: str) -> dict[bytes, bytes]:
    used = {letters for xml in _pieces(archive, name) for letters in _FAR_COLUMN.findall(xml)}
    far = sorted((letters for letters in used if _position(letters) > _LAST_KEPT_COLUMN), key=_position)
    if not far or _position(far[-1]) < 2 * (_LAST_KEPT_COLUMN + len(far)):
        return {}
    return {letters: xl_col_to_name(at).encode() for at, letters in enumerate(far, _LAST_KEPT_COLUMN + 1)}


def _moved(xml: bytes, moves: dict[bytes, bytes]) -> bytes:
    return _FAR_COLUMN.sub(lambda match: b' r="' + moves.get(match[1], match[1]), xml)


def _pieces(archive: ZipFile, name: str) -> Iterator[bytes]:
    """A sheet's XML, cut between cells."""
    with archive.open(name) as part:
        rest = b""
        while more := part.read(1 << 20):
            xml, end, rest = (rest + more).rpartition(b"</c>")
            yield xml + end
        yield rest


def _position(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - 64, letters, 0) - 1
