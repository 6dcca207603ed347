"""Standard input as it arrives, for a program that writes a line and waits for its answer."""

import contextlib
import io
import queue
import threading
from typing import Any

_PIECE_BYTES, _PIECES = 64 << 10, 64
_HEAD_PAUSE = 0.2  # seconds. The format is told from what has come before the first pause as long as this.
_PAUSE = 0.001


class Arrivals(io.RawIOBase):
    """A read waits for one byte, and then gives whatever has come. A thread reads ahead, since on Windows there is no
    other way to ask a pipe whether it holds more."""

    def __init__(self, file: Any) -> None:
        self.given, self._ready = 0, bytearray(file.read1(1 << 20))
        self._ended = not self._ready
        self._pieces: queue.Queue[bytes | OSError] = queue.Queue(_PIECES)
        if not self._ended:  # A thread that waits in a buffered file would hold its lock as the interpreter ends.
            threading.Thread(target=self._fetch, args=(getattr(file, "raw", file),), daemon=True).start()

    @property
    def ended(self) -> bool:
        return self._ended and not self._ready

    @property
    def paused(self) -> bool:
        """All that has come has been read."""
        return not self._ready and self._pieces.empty()

    def readable(self) -> bool:
        return True

    def head(self, size: int, most: int, blanks: int = 0) -> tuple[bytes, bool]:
        """About `size` bytes or all before a pause, left to be read; and whether that is all.

        They hold a whole line of text, or else only blank lines, beyond the bytes of those `blanks` that are known.
        """
        while not self._ended and len(self._ready) <= most:
            text = self._ready.lstrip() or self._ready[blanks:]
            has_line = b"\n" in text or b"\r" in text
            if (has_line and len(self._ready) >= size) or not self._take(_HEAD_PAUSE if has_line else None):
                break
        return bytes(self._ready), self._ended

    def readinto(self, buffer: Any) -> int:
        while not self._ended and len(self._ready) < len(buffer) and self._take(_PAUSE if self._ready else None):
            pass
        count = min(len(buffer), len(self._ready))
        buffer[:count] = self._ready[:count]
        del self._ready[:count]
        self.given += count
        return count

    def _take(self, seconds: float | None) -> bool:
        try:
            piece = self._pieces.get(timeout=seconds)
        except queue.Empty:
            return False
        if isinstance(piece, OSError):
            raise piece
        self._ready += piece
        self._ended = not piece
        return True

    def _fetch(self, file: Any) -> None:
        with contextlib.suppress(ValueError):  # The file was closed.
            try:
                while piece := file.read(_PIECE_BYTES):
                    self._pieces.put(piece)
            except OSError as error:
                self._pieces.put(error)
        self._pieces.put(b"")
