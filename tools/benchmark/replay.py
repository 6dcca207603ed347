"""How long a traced run would take on so many cores, if each were as fast as the one that ran it.

Each driver repeats its trace: it computes, gives out tasks, starts other drivers, and waits where it did. Tasks start
in the order in which they were given, once those that they follow have ended and a worker is free. Drivers and tasks
share the cores evenly. Waiting for Python's global lock, for memory and for the disk is left out.
"""

import json
from collections import defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Event = dict[str, Any]


@dataclass
class _Strand:
    """A driver or a task."""

    events: deque[Event]
    is_task: bool
    after: set[int] = field(default_factory=set)  # It goes on when these have ended.
    used: float = 0.0  # seconds of a core


def read(path: Path) -> list[Event]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def replay(events: list[Event], cores: int) -> tuple[float, list[tuple[float, Event]]]:
    """The seconds, and the time of each event. There is a worker for each core."""
    by_strand: dict[int, deque[Event]] = defaultdict(deque)
    for event in events:
        by_strand[event["by"]].append(event)
    started, queued = {0: _Strand(by_strand[0], is_task=False)}, dict[int, _Strand]()
    now, ended, timeline = 0.0, set[int](), []
    while 0 not in ended:
        free = cores - sum(strand.is_task for strand in started.values())
        for number in [number for number, task in queued.items() if task.after <= ended][:free]:
            started[number] = queued.pop(number)
        running = [strand for strand in started.values() if strand.after <= ended]
        first = min(running, key=lambda strand: strand.events[0]["at"] - strand.used)
        step = max(0.0, first.events[0]["at"] - first.used)
        for strand in running:
            strand.used += step
        now += step * max(1.0, len(running) / cores)
        event = first.events.popleft()
        timeline.append((now, event))
        if event["event"] == "end":
            ended.add(event["by"])
            del started[event["by"]]
        elif event["event"] == "wait":
            first.after = set(event["after"])
        elif event["event"] in ("task", "driver") and (own := by_strand.get(event["number"])):  # It may be cancelled.
            is_task = event["event"] == "task"
            (queued if is_task else started)[event["number"]] = _Strand(own, is_task, set(event["after"]))
    return now, timeline
