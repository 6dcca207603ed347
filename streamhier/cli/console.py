"""Writing to the terminal. Users' text goes through here, so that it cannot act as a control sequence."""

import io
import json
import logging
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

LISTED = 20
_CONTROLS = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """The escapes are also valid in JSON."""
    return _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def say(*lines: str) -> None:
    for line in lines:
        print(harmless(line))


def complain(message: str, *more: str) -> None:
    print(*map(harmless, (f"streamhier: error: {message}", *more)), sep="\n", file=sys.stderr)


def say_json(result: Any) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # JSON is UTF-8, whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    say(*json.dumps(result, indent=2, ensure_ascii=False).split("\n"))


def say_list(lines: Sequence[str]) -> None:
    say(*("  " + line.replace("\n", " ") for line in lines[:LISTED]))
    if len(lines) > LISTED:
        say(f"  and {len(lines) - LISTED:,} more; --json lists all")


def say_table(rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """The first `left` columns are aligned to the left, and the others to the right."""
    table = [[harmless(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = [cell.ljust(widths[at]) if at < left else cell.rjust(widths[at]) for at, cell in enumerate(row)]
        print("  ".join(cells).rstrip())


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        line = harmless(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())
        if "tqdm" in sys.modules:
            sys.modules["tqdm"].tqdm.write(line, file=sys.stderr)  # above any progress bar
        else:
            print(line, file=sys.stderr)


def start_logging(*, quiet: bool) -> None:
    log = logging.getLogger("streamhier")
    log.handlers = [_Handler()]
    log.setLevel(logging.WARNING if quiet else logging.INFO)
