"""Telling an earlier result, which a new one may replace, from a file of other data."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import orjson

from streamhier.errors import OptionError
from streamhier.options.limits import MAX_ROW_BYTES
from streamhier.options.naming import Option, option
from streamhier_store.segment import MAGIC

_START_BYTES = 1 << 16


def check_replaceable(flag: Option, path: Path, is_earlier: Callable[[Path], bool], force: bool) -> None:
    if force or not path.is_file() or not path.stat().st_size:
        return
    try:
        if is_earlier(path):
            return
    except (ValueError, KeyError, EOFError, ImportError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error):
        pass  # It is not even of the format.
    raise OptionError(
        f"{flag(path)} holds other data than such a result; give another name, or use {option.force(True)} to "
        "replace it"
    )


def is_predictions(path: Path) -> bool:
    fields = _fields(path)
    return fields is None or fields >= {"id", "path", "score", "level_scores", "model_version"}


def is_corrections(path: Path) -> bool:
    """A review or an audit, even if a person has worked on it."""
    fields = _fields(path) or set()
    return fields >= {"text", "checked"} or not fields.isdisjoint({"candidate_1", "suggested_path"})


def is_class_table(path: Path) -> bool:
    return (_fields(path) or set()) >= {"path", "answered", "precision", "recall", "f1"}


def is_summary(path: Path) -> bool:
    return b'"drifted":' in _start(path) and _start(path).startswith(b"{")


def is_export(path: Path) -> bool:
    return _start(path).startswith(MAGIC)


def is_report(path: Path) -> bool:
    return b" streamhier report</title>" in _start(path)


def _start(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(_START_BYTES)


def _fields(path: Path) -> set[str] | None:
    """The names in the header, or in the first record; None if it is empty once unzipped. Only the start is read."""
    start = _start(path)
    if start.startswith(b"PAR1"):
        import pyarrow.parquet as pq

        with open(path, "rb") as stored:
            return set(pq.read_schema(stored).names)
    if start.startswith(b"PK\3\4"):
        # Our own sheets have their texts in the rows. Excel moves them to a list, which begins with the header's.
        with zipfile.ZipFile(path) as archive:
            parts = {"xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"}.intersection(archive.namelist())
            xml = b"".join(archive.open(part).read(_START_BYTES).partition(b"</row>")[0] for part in parts)
        return set(re.findall(r">(\w+)</t>", xml.decode(errors="replace").lower()))
    with gzip.open(path) if start.startswith(b"\x1f\x8b") else open(path, "rb") as file:
        line = file.readline(MAX_ROW_BYTES)
    if line.startswith(b"{"):
        return set(orjson.loads(line))
    names = re.split("[,;\t]", line.decode("utf-8-sig", "replace").lower())
    return {name.strip('" \r\n') for name in names} if line else None
