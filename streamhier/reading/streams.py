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

from streamhier.errors import InputError
from streamhier.limits import MAX_ROW_BYTES

HEAD_BYTES = 256 << 10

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


class _Zstd(io.RawIOBase):
    """zstandard's own stream reader takes a truncated file for a whole one."""

    _STEP = 512  # so few bytes cannot swell beyond 16 MB

    def __init__(self, stored: io.BufferedReader) -> None:
        import zstandard

        self._stored = stored
        self._new_frame = zstandard.ZstdDecompressor().decompressobj
        self._fault = zstandard.ZstdError
        self._frame = self._new_frame()
        self._ready = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._ready:
            data = (self._frame.eof and self._frame.unused_data) or self._stored.read(self._STEP)
            if self._frame.eof:
                if not data:
                    return 0
                self._frame = self._new_frame()
            elif not data:
                raise EOFError("it ends in mid-frame")
            try:
                self._ready = memoryview(self._frame.decompress(data))
            except self._fault as error:
                raise OSError(str(error)) from None
        count = min(len(buffer), len(self._ready))
        buffer[:count] = self._ready[:count]
        self._ready = self._ready[count:]
        return count


def _decompressed(stored: io.BufferedReader, compression: str | None) -> Any:
    if compression == "gzip":
        return gzip.GzipFile(fileobj=stored)
    if compression == "bzip2":
        return bz2.BZ2File(stored)
    if compression == "xz":
        return lzma.LZMAFile(stored)
    return io.BufferedReader(_Zstd(stored)) if compression == "zstd" else stored


class Stream:
    """Read once, from the start. `head` is a copy of the first bytes, to tell the format by."""

    def __init__(self, name: str, file: Any, path: Path | None) -> None:
        self.name = name
        self.compression: str | None = None
        self.line = 1  # how far the reader has come, for messages
        with self._faults():
            start = file.read(10)
            self.compression = next((kind for kind, sign in _SIGNATURES.items() if sign.match(start)), None)
            self._stored = _Replayed(start, file)
            content = _decompressed(io.BufferedReader(self._stored), self.compression)
            self.head, self.head_is_all = _read_head(content)
        self.plain_path = None if self.compression else path  # where these very bytes can be read again
        self._content = io.BufferedReader(_Replayed(self.head, content))

    @property
    def stored_bytes_read(self) -> int:
        return self._stored.given

    def stored_size(self) -> int:
        """For a pipe or a compressed file, this is right once all has been read."""
        return self.plain_path.stat().st_size if self.plain_path else self.stored_bytes_read

    def readinto(self, buffer: Any) -> int:
        with self._faults():
            return self._content.readinto(buffer)

    def read(self, count: int = -1) -> bytes:
        with self._faults():
            return self._content.read(count)

    def at_end(self) -> bool:
        with self._faults():
            return not self._content.peek(1)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            what = f"the {self.compression} data is damaged or cut short" if self.compression else "reading failed"
            raise InputError(f"{self.name}:{self.line}: {what} ({error}); copy or download the file again") from None


def _read_head(content: Any) -> tuple[bytes, bool]:
    """At least one whole line, unless that is over the limit; and whether there is nothing more."""
    head = b""
    while True:
        more = content.read(HEAD_BYTES)
        head += more
        if len(more) < HEAD_BYTES:
            return head, True
        if b"\n" in more.lstrip() or b"\r" in more.lstrip() or len(head) > MAX_ROW_BYTES:
            return head, False


@contextmanager
def open_stream(name: str) -> Iterator[Stream]:
    """`name` is a path, or "-" for standard input."""
    if name == "-":
        yield Stream("<stdin>", sys.stdin.buffer, None)
        return
    path = Path(name)
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError(f"{name}: {error.strerror}; check the path and its permissions") from None
        # Resolved, because /dev/stdin and /dev/fd/3 mean something else in another process.
        yield Stream(name, file, path.resolve() if path.is_file() and path.resolve().is_file() else None)


@contextmanager
def seekable_path(stream: Stream) -> Iterator[Path]:
    """For formats whose index is at the end: the file itself, or a temporary copy of a pipe or compressed file."""
    if stream.plain_path is not None:
        yield stream.plain_path
        return
    import tempfile

    with tempfile.TemporaryDirectory(prefix="streamhier-") as folder:
        path = Path(folder, "copy")
        with path.open("wb") as copy:
            while data := stream.read(1 << 20):
                copy.write(data)
        yield path
