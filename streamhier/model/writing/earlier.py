"""What becomes of the file that a result is to replace.

Other data is refused. An earlier result is replaced, unless it is a table that may hold a person's work: that is kept
under another name, unless it still has the checksum that was noted when it was written.
"""

import filecmp
import gzip
import hashlib
import itertools
import logging
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import orjson
from xxhash import xxh3_128

from streamhier.core.errors import OptionError
from streamhier.core.options.limits import MAX_ROW_BYTES
from streamhier.core.options.naming import Option, option
from streamhier_store.segment import MAGIC

log = logging.getLogger("streamhier")
_ATTRIBUTE = "user.streamhier.checksum"
_START_BYTES = 1 << 16
IsEarlier = Callable[[Path], bool]


def check_replaceable(flag: Option, path: Path, is_earlier: IsEarlier, force: bool) -> None:
    if not force and _has_content(path) and not _is(is_earlier, path):
        raise OptionError(
            f"{flag(path)} holds other data than such a result; give another name, or use {option.force(True)} to "
            "replace it"
        )


def earlier_results(path: Path, is_earlier: IsEarlier) -> list[Path]:
    """That of this name, and those that were set aside."""
    kept = itertools.takewhile(Path.exists, _old_names(path))
    return [one for one in (path, *kept) if _has_content(one) and _is(is_earlier, one)]


def set_aside(path: Path, draft: Path) -> None:
    """Keep the file that `draft` is about to replace, if it differs."""
    if _has_content(path) and not filecmp.cmp(path, draft, shallow=False):
        name = next(name for name in _old_names(path) if not name.exists())
        log.warning("The earlier %s may have been edited, and is kept as %s", path, path.rename(name))


def set_aside_if_edited(path: Path, draft: Path, is_earlier: IsEarlier) -> None:
    """Also notes the checksum of `draft`, for the next time."""
    if _has_content(path) and _is(is_earlier, path) and _noted_checksum(path) != _checksum(path):
        set_aside(path, draft)
    _note_beside(path).unlink(missing_ok=True)
    try:
        os.setxattr(draft, _ATTRIBUTE, _checksum(draft))
    except (AttributeError, OSError):  # Python has extended attributes only on Linux, and not every disk has them.
        _note_beside(path).touch(0o600, exist_ok=False)
        _note_beside(path).write_bytes(_checksum(draft))


def _noted_checksum(path: Path) -> bytes | None:
    with suppress(AttributeError, OSError):
        return os.getxattr(path, _ATTRIBUTE)
    with suppress(OSError):
        return _note_beside(path).read_bytes()
    return None


def _note_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.checksum")


def _checksum(path: Path) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, cast(Any, xxh3_128)).hexdigest().encode()


def _old_names(path: Path) -> Iterator[Path]:
    ending = "".join(path.suffixes[-2:]) if path.suffix.lower() == ".gz" else path.suffix
    return (path.with_name(f"{path.name.removesuffix(ending)}-old-{number}{ending}") for number in itertools.count(1))


def _has_content(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _is(is_earlier: IsEarlier, path: Path) -> bool:
    try:
        return is_earlier(path)
    except (ValueError, KeyError, EOFError, ImportError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error):
        return False  # It is not even of the format.


def is_predictions(path: Path) -> bool:
    """Even if a person has deleted some of its columns."""
    fields = _fields(path)
    return fields is None or ("path" in fields and not fields.isdisjoint({"level_scores", "model_mark"}))


def is_corrections(path: Path) -> bool:
    """A review or an audit, even if a person has worked on it."""
    fields = _fields(path) or set()
    is_review = fields >= {"text", "checked"} or fields >= {"candidates", "occurrences"}
    return is_review or not fields.isdisjoint({"candidate_1", "suggested_path"})


def is_advice(path: Path) -> bool:
    return (_fields(path) or set()) >= {"accept", "change", "evidence"}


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
            parts = [
                name for name in archive.namelist() if re.fullmatch(r"xl/(worksheets/\w+|sharedStrings)\.xml", name)
            ]
            xml = b"".join(archive.open(part).read(_START_BYTES).partition(b"</row>")[0] for part in parts)
        return set(re.findall(r">(\w+)</t>", xml.decode(errors="replace").lower()))
    with gzip.open(path) if start.startswith(b"\x1f\x8b") else open(path, "rb") as file:
        line = file.readline(MAX_ROW_BYTES)
    if line.startswith(b"{"):
        return set(orjson.loads(line))
    names = re.split("[,;\t]", line.decode("utf-8-sig", "replace").lower())
    return {name.strip('" \r\n') for name in names} if line else None
