"""A stream of text in any encoding, cut into chunks of whole records in UTF-8."""

import codecs
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from streamhier.core.errors import InputError
from streamhier.core.options.limits import MAX_ROW_BYTES
from streamhier.core.options.naming import option
from streamhier.core.options.reading import Encodings
from streamhier.reading.batch import Batch
from streamhier.reading.builder import BatchBuilder, Contents, Row
from streamhier.reading.request import Reading
from streamhier.reading.streams import Stream

# Given bytes that start at a record, and the position after each line break: which of those end a record.
RecordEnds = Callable[[np.ndarray, np.ndarray], np.ndarray]

log = logging.getLogger("streamhier")
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Place(NamedTuple):
    path: Path
    start: int
    length: int


@dataclass
class Chunk:
    """Whole records. One that lies verbatim in a file pickles as its place there."""

    source: str
    first_line: int
    size: int  # of the source as stored
    place: Place | None
    loaded: np.ndarray | None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "loaded": None} if self.place else self.__dict__

    def data(self) -> np.ndarray:
        """Writable uint8. It should be UTF-8, but nothing has checked."""
        if self.loaded is not None:
            return self.loaded
        assert self.place is not None
        try:
            data = np.fromfile(self.place.path, np.uint8, self.place.length, offset=self.place.start)
        except OSError as error:
            raise InputError(f"{self.place.path}: {error.strerror}; every worker must see this path") from None
        if len(data) != self.place.length:
            raise InputError(f"{self.source}:{self.first_line}: the file changed while it was being read; run again")
        return data

    def terminated(self) -> tuple[np.ndarray, int]:
        """The data, ending in a line feed as the compiled scanners need, and the number of its lines."""
        data = self.data()
        if not len(data) or data[-1] != 10:
            return np.append(data, np.uint8(10)), int(np.count_nonzero(data == 10)) + 1
        return data, int(np.count_nonzero(data == 10))

    def parsed(self, contents: Contents, fill: Callable[[Row, bytes], None], *, blanks: bool = False) -> Batch:
        """A record a line, without its line feed. Blank lines are passed over, unless `blanks` are records too."""
        builder, lines = BatchBuilder(self.source, contents, fill), self.data().tobytes().split(b"\n")
        for number, line in enumerate(lines if lines[-1] else lines[:-1], self.first_line):
            if blanks or line.strip(b" \t\r"):
                builder.add(number, line)
        return builder.finish()


class Parser(Protocol):
    """One text format, set up for one file. It pickles.

    Its class makes it with `of(text, options, *, labelled)`, from the start of the file. If its records span lines, it
    has `record_ends`; and if it must see the chunks in order, `watched`. `formats/delimited.py` has both.
    """

    def reading(self, source: str) -> Reading: ...

    def parse(self, chunk: Chunk) -> Batch: ...


@dataclass(frozen=True)
class ChunkBlock:
    chunk: Chunk
    parser: Parser
    before_pause: bool = False  # the next block may not come until this one has been answered

    @property
    def size(self) -> int:
        return self.chunk.size

    def parse(self) -> Batch:
        return self.parser.parse(self.chunk)


def encoding_of(source: str, block: bytes | bytearray, encodings: Encodings, line: int = 1) -> str | None:
    """The encoding of a block of whole lines that starts at `line`; None if it is plain ASCII text."""
    stated = encodings.stated and codecs.lookup(encodings.stated).name
    if block.startswith(codecs.BOM_UTF8):
        return "utf-8"
    if stated and not block.startswith(_WIDE_MARKS) and stated not in ("utf-16", "utf-32"):  # These lack a byte order.
        return stated
    if b"\0" not in block and not block.startswith(b"%PDF-"):
        if block.isascii():
            return None
        if any(not text.isascii() and _is_utf8(text) for text in block.splitlines()):  # Any others are bad rows.
            return "utf-8"
        if encodings.remembered and not encodings.remembered.lower().startswith("utf"):
            return codecs.lookup(encodings.remembered).name
    from chardet import EncodingEra, detect

    era = EncodingEra.MODERN_WEB
    found = detect(block, encoding_era=era, max_bytes=len(block), compat_names=False, prefer_superset=True)["encoding"]
    if found and found.startswith("utf"):
        return found
    if found and block.decode(found, "replace") == block.decode("cp1252", "ignore"):
        return None if block.isascii() else "cp1252"
    # chardet is too often wrong about the other code pages for its answer to be more than a hint.
    line += block.decode("ascii", "replace").partition("\ufffd")[0].count("\n")
    hint = f", or perhaps {found}" if found else ". If it is not text, unpack or export it"
    raise InputError(
        f"{source}:{line}: this is not UTF-8; give its {option.encoding}: cp1252 if Excel saved it in a Western "
        f"language{hint}"
    )


def _is_utf8(text: bytes | bytearray) -> bool:
    return text.decode("utf-8", "ignore").encode() == text


def whole_text(source: str, data: bytes | bytearray, encodings: Encodings) -> str:
    """A file that fits in memory."""
    encoding = encoding_of(source, data, encodings) or "ascii"
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise _undecodable(source, 1, encoding, error) from None


def _undecodable(source: str, line: int, encoding: str, error: UnicodeError) -> InputError:
    if isinstance(error, UnicodeDecodeError):
        line += error.object[: error.start].decode(encoding, "replace").count("\n")
    return InputError(
        f"{source}:{line}: the text is not valid {encoding}; mend it, or give the right {option.encoding}"
    )


def with_line_feeds(text: str) -> str:
    """Old Macs end their lines with carriage returns."""
    old_mac = text.count("\r") > 2 * text.count("\n") and "\r\n" not in text and text[-1] != "\n"
    return text.replace("\r", "\n") if old_mac else text


class TextStream:
    """Unless it is stated, the encoding is settled by the first block beyond ASCII, however late it comes."""

    def __init__(self, stream: Stream, encodings: Encodings) -> None:
        self.name, self.head_is_all = stream.name, stream.head_is_all
        self._stream, head = stream, stream.head
        if not stream.head_is_all and b"\0" not in head:
            head = head[: max(head.rfind(10), head.rfind(13)) + 1]
        self._encodings = encodings
        self._settle(encoding_of(self.name, head, encodings))
        self._position = len(stream.read(3 * head.startswith(codecs.BOM_UTF8)))
        written = stream.head.decode(self.encoding or "ascii", "replace").removeprefix("\ufeff")
        text = with_line_feeds(written)
        self._old_mac = text != written
        self.head = text if stream.head_is_all else text[: text.rfind("\n") + 1] or text  # whole lines
        self._accounted = 0

    def _settle(self, encoding: str | None) -> None:
        self.encoding = encoding
        if encoding == "cp1252" and not any(self._encodings):
            log.info("Reading %s as cp1252; if its letters come out wrong, give its %s", self.name, option.encoding)
        self._decoder = codecs.getincrementaldecoder(encoding)() if encoding and encoding != "utf-8" else None

    def chunks(self, block_bytes: int, block_rows: int, record_ends: RecordEnds | None = None) -> Iterator[Chunk]:
        data = np.empty(0, np.uint8)
        finished = False
        while not finished:
            data = self._extended(data, max(block_bytes, len(data)))
            finished = self._stream.at_end()
            if self.encoding is None and data.max(initial=0) > 127:
                stored = data.tobytes()
                lines = stored if finished else stored[: stored.rfind(10) + 1]
                self._settle(encoding_of(self.name, lines, self._encodings, self._stream.line))
                data = self._transcoded(data[:0], stored) if self._decoder else data
            line_ends = np.flatnonzero(data == 10) + 1
            ends = line_ends if record_ends is None else record_ends(data, line_ends)
            self._check_lengths(ends, line_ends, len(data), quoted=record_ends is not None)
            cuts = ends[block_rows - 1 : -1 : block_rows].tolist()
            cuts += [len(data)] if finished else ends[-1:].tolist()
            start, first_line = 0, self._stream.line
            for cut in cuts:
                if cut > start or self._stream.stored_bytes_read > self._accounted:
                    yield self._chunk(data[start:cut], last=finished and cut == len(data))
                start, self._stream.line = cut, first_line + int(np.searchsorted(line_ends, cut, "right"))
            data = data[start:]

    def _extended(self, carried: np.ndarray, count: int) -> np.ndarray:
        if self._decoder is None:
            data = np.empty(len(carried) + count, np.uint8)
            data[: len(carried)] = carried
            data = data[: len(carried) + self._stream.readinto(data[len(carried) :].data)]
        else:
            data = self._transcoded(carried, self._stream.read(count))
        if self._old_mac:
            data[data == 13] = 10
        return data

    def _transcoded(self, carried: np.ndarray, stored: bytes) -> np.ndarray:
        assert self._decoder and self.encoding
        is_guess = self.encoding == "cp1252" and not self._encodings.stated
        if is_guess and not stored.isascii() and stored[-1] < 128 and _is_utf8(stored):
            raise InputError(
                f"{self.name}:{self._stream.line}: UTF-8 follows here on text that is not; give "
                f"{option.encoding('utf-8')}, or cp1252"
            )
        try:
            text = self._decoder.decode(stored, self._stream.at_end())
        except UnicodeError as error:
            line = self._stream.line + int(np.count_nonzero(carried == 10))
            raise _undecodable(self.name, line, self.encoding, error) from None
        return np.concatenate([carried, np.frombuffer(text.encode("utf-8", "replace"), np.uint8)])

    def _check_lengths(self, ends: np.ndarray, line_ends: np.ndarray, length: int, *, quoted: bool) -> None:
        if length <= MAX_ROW_BYTES:
            return
        starts = np.append(0, ends)
        too_long = starts[np.diff(starts, append=length) > MAX_ROW_BYTES]
        if len(too_long):
            line = self._stream.line + np.searchsorted(line_ends, too_long[0], "right")
            remedy = "look for a quote that is never closed" if quoted else "put each document on a line of its own"
            raise InputError(f"{self.name}:{line}: this row is over the limit of {MAX_ROW_BYTES >> 20} MB; {remedy}")

    def _chunk(self, data: np.ndarray, *, last: bool) -> Chunk:
        place = None
        if self._stream.plain_path and self._decoder is None and not self._old_mac:
            place = Place(self._stream.plain_path, self._position, len(data))
        self._position += len(data)
        reached = self._position if place and not last else self._stream.stored_bytes_read
        size, self._accounted = reached - self._accounted, reached
        return Chunk(self.name, self._stream.line, size, place, data)
