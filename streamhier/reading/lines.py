"""A stream of text in any encoding, cut into chunks of whole records in UTF-8."""

import codecs
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from streamhier.errors import InputError
from streamhier.limits import MAX_ROW_BYTES
from streamhier.reading.batch import MAX_BLOCK_ROWS, Batch
from streamhier.reading.encodings import declared_encoding, first_accented_word, guessed_encoding, is_binary
from streamhier.reading.request import Reading
from streamhier.reading.streams import Stream
from streamhier.reading.values import shown

log = logging.getLogger("streamhier")

# Given bytes that start at a record, and the position after each line break: which of those end a record.
RecordEnds = Callable[[np.ndarray, np.ndarray], np.ndarray]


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

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Each line's number, and its bytes up to the line feed."""
        lines = self.data().tobytes().split(b"\n")
        return enumerate(lines if lines[-1] else lines[:-1], self.first_line)


class Parser(Protocol):
    """One text format, set up for one file. It pickles."""

    def reading(self, source: str) -> Reading: ...

    def parse(self, chunk: Chunk) -> Batch: ...


@dataclass(frozen=True)
class ChunkBlock:
    chunk: Chunk
    parser: Parser

    @property
    def size(self) -> int:
        return self.chunk.size

    def parse(self) -> Batch:
        return self.parser.parse(self.chunk)


class TextStream:
    """Unless it is stated, the encoding is settled by the first bytes beyond ASCII, however late they come."""

    def __init__(self, stream: Stream, encoding: str | None) -> None:
        self.name = stream.name
        self._stream = stream
        self._declared, self._position = declared_encoding(stream.head, encoding)
        self._guessed: str | None = None
        stream.read(self._position)
        head = stream.head[self._position :]
        if self._declared is None and is_binary(head):
            raise InputError(f"{self.name}:1: this is not text; unpack or export it, or give its --encoding")
        if self._declared is None and not head.isascii():
            self._guess(head)
        text = head.decode(self.encoding, "replace")
        self._old_mac = text.count("\r") > 2 * text.count("\n") and "\r\n" not in text and text[-1] != "\n"
        text = text.replace("\r", "\n") if self._old_mac else text
        self.head = text if stream.head_is_all else text[: text.rfind("\n") + 1] or text  # whole lines
        transcoded = self._declared not in (None, "utf-8")
        self._decoder = codecs.getincrementaldecoder(self.encoding)() if transcoded else None
        self._accounted = 0

    @property
    def encoding(self) -> str:
        return self._declared or self._guessed or "utf-8"

    def chunks(self, block_bytes: int, record_ends: RecordEnds | None = None) -> Iterator[Chunk]:
        data = np.empty(0, np.uint8)
        finished = False
        while not finished:
            data = self._extended(data, max(block_bytes, len(data)))
            finished = self._stream.at_end()
            line_ends = np.flatnonzero(data == 10) + 1
            ends = line_ends if record_ends is None else record_ends(data, line_ends)
            self._check_lengths(ends, line_ends, len(data), quoted=record_ends is not None)
            cuts = ends[MAX_BLOCK_ROWS - 1 : -1 : MAX_BLOCK_ROWS].tolist()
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
            try:
                text = self._decoder.decode(self._stream.read(count), self._stream.at_end())
            except UnicodeError as error:
                raise self._undecodable(error, int(np.count_nonzero(carried == 10))) from None
            data = np.concatenate([carried, np.frombuffer(text.encode("utf-8", "replace"), np.uint8)])
        if self._old_mac:
            data[data == 13] = 10
        return data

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
        if self._declared is None and self._guessed != "utf-8" and data.max(initial=0) > 127:
            stored = data.tobytes()
            if self._guessed is None:
                self._guess(stored)
            if self._guessed == "cp1252":
                data, place = np.frombuffer(bytearray(self._from_cp1252(stored), "utf-8"), np.uint8), None
        return Chunk(self.name, self._stream.line, size, place, data)

    def _guess(self, data: bytes) -> None:
        self._guessed = guessed_encoding(data)
        if self._guessed is None:
            line = self._stream.line + data.count(b"\n", 0, int(np.argmax(np.frombuffer(data, np.uint8) > 127)))
            raise InputError(
                f"{self.name}:{line}: the text is not UTF-8 and does not look like Western Windows text; "
                "give its --encoding, such as cp1250, cp1251, shift_jis or gb18030"
            )
        if self._guessed == "cp1252":
            log.warning(
                "%s is not UTF-8: reading it as cp1252, which gives %s; give --encoding if that is wrong",
                self.name,
                shown(first_accented_word(data)),
            )

    def _from_cp1252(self, data: bytes) -> str:
        if len(data) - len(data.decode("ascii", "ignore")) > 8 and guessed_encoding(data) == "utf-8":
            raise InputError(
                f"{self.name}:{self._stream.line}: the text is UTF-8 from about here, but not before; "
                "save the file in one encoding, or give --encoding"
            )
        try:
            return data.decode("cp1252")
        except UnicodeError as error:
            raise self._undecodable(error, 0) from None

    def _undecodable(self, error: UnicodeError, lines_before: int) -> InputError:
        if isinstance(error, UnicodeDecodeError):
            lines_before += error.object[: error.start].decode(self.encoding, "replace").count("\n")
        line = self._stream.line + lines_before
        return InputError(f"{self.name}:{line}: the text is not valid {self.encoding}; give the right --encoding")
