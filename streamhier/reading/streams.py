"""The bytes of a file, a pipe or standard input, decompressed according to their first bytes."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from streamhier.core.errors import InputError
from streamhier.core.options.limits import MAX_ROW_BYTES
from streamhier.reading.live_input import Arrivals
from streamhier_store.scratch import Scratch

HEAD_BYTES = 256 << 10
STDIN = "<stdin>"  # as messages name it

_COMPRESSED_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd")
_SIGNATURES = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "bzip2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "xz": re.compile(rb"\xfd7zXZ\x00"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
}


def plain_suffix(name: str) -> str:
    """The suffix that names the format: ".csv" for "Data.CSV.gz"."""
    path = Path(name.lower())
    return (path.with_suffix("") if path.suffix in _COMPRESSED_SUFFIXES else path).suffix


class _Replayed(io.RawIOBase):
    """Gives again the bytes that were taken to look at, since a pipe cannot seek, and counts what it gives."""

    def __init__(self, taken: bytes, rest: Any) -> None:
        self._taken = memoryview(taken)
        self._rest = rest
        self.given = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._taken:
            count = min(len(buffer), len(self._taken))
            buffer[:count] = self._taken[:count]
            self._taken = self._taken[count:]
        else:
            count = self._rest.readinto(buffer)
        self.given += count
        return count


class _Members(io.RawIOBase):
    """Compressed streams end to end. The libraries' own readers take a damaged or truncated one for the file's end."""

    def __init__(self, stored: io.BufferedReader, compression: str) -> None:
        self._new_member: Any = bz2.BZ2Decompressor if compression == "bzip2" else lzma.LZMADecompressor
        self._fault: type[Exception] = lzma.LZMAError
        self._step, self._limit = 1 << 16, [1 << 20]
        if compression == "zstd":
            import zstandard

            self._new_member, self._fault = zstandard.ZstdDecompressor().decompressobj, zstandard.ZstdError
            self._step, self._limit = 512, []  # It takes no limit, but so few bytes cannot swell beyond 16 MB.
        self._stored, self._member, self._ready = stored, self._new_member(), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._ready:
            data = b""
            if self._member.eof:
                data = self._member.unused_data
                while not (data := data.lstrip(b"\0")):  # padding
                    if not (data := self._stored.read(self._step)):
                        return 0
                self._member = self._new_member()
            elif getattr(self._member, "needs_input", True) and not (data := self._stored.read(self._step)):
                raise EOFError("it ends in mid-stream")
            try:
                self._ready = memoryview(self._member.decompress(data, *self._limit))
            except self._fault as error:
                raise OSError(str(error)) from None
        count = min(len(buffer), len(self._ready))
        buffer[:count] = self._ready[:count]
        self._ready = self._ready[count:]
        return count


def _decompressed(stored: io.BufferedReader, compression: str | None) -> Any:
    if compression == "gzip":
        return gzip.GzipFile(fileobj=stored)
    return io.BufferedReader(_Members(stored, compression)) if compression else stored


def _compression_of(start: bytes) -> str | None:
    return next((kind for kind, sign in _SIGNATURES.items() if sign.match(start)), None)


class Stream:
    """Read once, from the start. `head` is a copy of the first bytes, to tell the format by."""

    def __init__(self, name: str, file: Any, path: Path | None) -> None:
        self.name = name
        self.compression: str | None = None
        self.line = 1  # how far the reader has come, for messages
        with self._faults():
            start = file.read(10)
            self.compression = _compression_of(start)
            self._stored = _Replayed(start, file)
            content = _decompressed(io.BufferedReader(self._stored), self.compression)
            self.head, self.head_is_all = _read_head(content)
        self.plain_path = None if self.compression else path  # where these very bytes can be read again
        self._content: Any = io.BufferedReader(_Replayed(self.head, content))

    @property
    def stored_bytes_read(self) -> int:
        return self._stored.given

    @property
    def paused(self) -> bool:
        """Whoever writes it may be waiting for the answers to what has been read."""
        return False

    def early_blanks(self) -> Iterator[bytes]:
        """Blank lines that want an answer before any text has come. They stay unread, and `head` grows."""
        return iter(())

    def stored_size(self) -> int:
        """For a pipe or a compressed file, this is right once all has been read."""
        return self.plain_path.stat().st_size if self.plain_path else self.stored_bytes_read

    def readinto(self, buffer: Any) -> int:
        with self._faults():
            return int(self._content.readinto(buffer))

    def read(self, count: int = -1) -> bytes:
        with self._faults():
            return bytes(self._content.read(count))

    def at_end(self) -> bool:
        with self._faults():
            return not self._content.peek(1)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, zlib.error) as error:
            if "too much memory" in str(error):
                cause = "the zstd data needs a window of over 128 MB to unpack; pipe it through zstd -dc --long=31"
                raise InputError(f"{self.name}:{self.line}: {cause}") from None
            what = f"the {self.compression} data is damaged or cut short" if self.compression else "reading failed"
            raise InputError(f"{self.name}:{self.line}: {what} ({error}); copy or download the file again") from None


class _LiveStream(Stream):
    """No read waits for more than it needs to give something."""

    def __init__(self, name: str, arrivals: Arrivals, head: bytes, head_is_all: bool) -> None:
        self.name, self.compression, self.line, self.plain_path = name, None, 1, None
        self.head, self.head_is_all, self._arrivals = head, head_is_all, arrivals
        self._content = arrivals

    @property
    def stored_bytes_read(self) -> int:
        return self._arrivals.given

    @property
    def paused(self) -> bool:
        return self._arrivals.paused

    def early_blanks(self) -> Iterator[bytes]:
        given = 0
        while not self.head.strip() and len(self.head) <= MAX_ROW_BYTES:
            if (end := self.head.rfind(b"\n") + 1) > given:
                yield self.head[given:end]
            if self.head_is_all:
                return
            given = end
            self.head, self.head_is_all = self._arrivals.head(HEAD_BYTES, MAX_ROW_BYTES, len(self.head))

    def at_end(self) -> bool:
        return self._arrivals.ended


def _read_head(content: Any) -> tuple[bytes, bool]:
    """At least one whole line, unless that is over the limit; and whether there is nothing more."""
    head = b""
    while True:
        more = content.read(HEAD_BYTES)
        head += more
        if len(more) < HEAD_BYTES:
            return head, True
        if b"\n" in more.lstrip() or b"\r" in more.lstrip() or len(head) > MAX_ROW_BYTES or head.startswith(b"[{"):
            return head, False


@contextmanager
def open_stream(name: str, *, live: bool = False) -> Iterator[Stream]:
    """`name` is a path, or "-" for standard input. If `live`, that is read as it arrives."""
    if name == "-" and live and not sys.stdin.buffer.seekable():
        arrivals = Arrivals(sys.stdin.buffer)
        head = arrivals.head(HEAD_BYTES, MAX_ROW_BYTES)
        packed = _compression_of(head[0])
        yield (Stream(STDIN, io.BufferedReader(arrivals), None) if packed else _LiveStream(STDIN, arrivals, *head))
        return
    if name == "-":
        yield Stream(STDIN, sys.stdin.buffer, None)
        return
    path = Path(name)
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
        except OSError as error:
            cause = "no such file" if isinstance(error, FileNotFoundError) else error.strerror
            raise InputError(f"{name}: {cause}; check the path and its permissions") from None
        # Resolved, because /dev/stdin and /dev/fd/3 mean something else in another process.
        yield Stream(name, file, real if path.is_file() and (real := path.resolve()).is_file() else None)


@contextmanager
def seekable_path(stream: Stream) -> Iterator[Path]:
    """For formats whose index is at the end: the file itself, or a temporary copy of a pipe or compressed file."""
    if stream.plain_path is not None:
        yield stream.plain_path
        return
    with Scratch() as folder:
        path = Path(folder, "copy")
        with path.open("wb") as copy:
            while data := stream.read(1 << 20):
                copy.write(data)
        yield path
