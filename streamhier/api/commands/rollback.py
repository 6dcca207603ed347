"""`rollback`: return to the version before the last change, or undo that return."""

from pathlib import Path
from typing import NamedTuple

from streamhier.core.wording import counted
from streamhier.model.encoding import store_errors
from streamhier_store.errors import StoreError
from streamhier_store.versions import read_version
from streamhier_store.writer import Writer


class Rollback(NamedTuple):
    version: int  # the one that is now current
    change: str  # the one that was undone or brought back, in words


def rollback(path: Path, *, undo: bool = False) -> Rollback:
    with store_errors(), Writer(path) as writer:
        left = writer.manifest.current or 0
        number = writer.undo_rollback() if undo else writer.rollback()
        if undo:
            return Rollback(number, f"Brought back {_described(writer.folder, number)}")
        return Rollback(number, f"Undid {_described(writer.folder, left)}")


def _described(folder: Path, number: int) -> str:
    try:
        event = read_version(folder, number).state["history"][-1]
    except StoreError:
        return f"version {number}, which is damaged"
    counts = [f"{event[name]:,} {name}" for name in ("added", "replaced", "removed") if event.get(name)]
    if "edition" in event:
        counts.append("a new edition of the taxonomy")
    change = f"{', '.join(counts) or 'none added or removed'}; {counted(event['documents'], 'document')} in all"
    return f"version {number}, the {event['action']} of {event['time'][:19].replace('T', ' ')} UTC ({change})"
