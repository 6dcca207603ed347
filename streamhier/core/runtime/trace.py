"""A record of which work waited for which, from which the benchmark replays a run on more cores than it has.

A *driver* is a thread that gives out tasks. Each event is a line of JSON in the log `streamhier.trace`, with the driver
and the processor time that it has used so far. Nothing is recorded unless that log is enabled.
"""

import itertools
import json
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

log = logging.getLogger("streamhier.trace")
log.setLevel(logging.INFO)  # A program that logs everything does not want these.
Result = TypeVar("Result")
_numbers = itertools.count(1)
_thread = threading.local()


def given(kind: str, after: Sequence[int] = (), memory: int = 0) -> int:
    """This driver has given out a "task", or started another "driver". Returns a number for that."""
    number = next(_numbers)
    record(kind, number=number, after=list(after), memory=memory)
    return number


def run(number: int, function: Callable[..., Result], *arguments: Any) -> Result:
    """As the task or the driver of that number."""
    _thread.number, _thread.started = number, time.thread_time()
    try:
        return function(*arguments)
    finally:
        record("end")


def awaited(*numbers: int) -> None:
    record("wait", after=list(numbers))


def record(event: str, **details: Any) -> None:
    if log.isEnabledFor(logging.DEBUG):
        seconds = time.thread_time() - getattr(_thread, "started", 0.0)
        log.debug("%s", json.dumps({"event": event, "by": getattr(_thread, "number", 0), "at": seconds, **details}))
