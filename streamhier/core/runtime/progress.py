"""Progress: a bar on a terminal, and otherwise an occasional line in the log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streamhier.core.runtime import trace

log = logging.getLogger("streamhier")
_LINE_SECONDS = 15.0

Advance = Callable[[float], object]


@contextmanager
def stage(name: str, total: float | None, unit: str, *, quiet: bool) -> Iterator[Advance]:
    """Yields the function that reports work done."""
    trace.record("stage", name=name)
    with _shown(name, total, unit, quiet) as advance:
        yield advance
    trace.record("stage done", name=name)


@contextmanager
def _shown(name: str, total: float | None, unit: str, quiet: bool) -> Iterator[Advance]:
    if quiet:
        yield lambda amount: None
    elif sys.stderr is not None and sys.stderr.isatty():
        from tqdm import tqdm

        with tqdm(desc=name, total=total, unit=unit, unit_scale=True, leave=False, delay=0.3, smoothing=0.1) as bar:
            yield bar.update
    else:
        yield _Lines(name, total, unit).advance


class _Lines:
    """The rate is timed from the first report, which may be of all that an interrupted run had done."""

    def __init__(self, name: str, total: float | None, unit: str) -> None:
        self._name, self._total, self._unit = name, total, unit.strip()
        self._started = self._said = time.monotonic()
        self._done = self._untimed = 0.0

    def advance(self, amount: float) -> None:
        now, self._done = time.monotonic(), self._done + amount
        if not self._untimed:
            self._started, self._untimed = now, amount
        if now - self._said < _LINE_SECONDS or self._done == self._untimed or now == self._started:
            return
        self._said, rate = now, (self._done - self._untimed) / (now - self._started)
        if self._total:
            left = max(0, self._total - self._done) / rate
            log.info("%s: %.0f%%, about %.0f s left", self._name, 100 * self._done / self._total, left)
        else:
            log.info("%s: %s %s, %s a second", self._name, f"{self._done:,.0f}", self._unit, f"{rate:,.0f}")
