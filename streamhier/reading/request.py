"""What a source asks of the reader of each of its parts, and what that reader reports back."""

import logging
from typing import NamedTuple

from streamhier.reading.batch import MAX_BLOCK_ROWS
from streamhier.reading.columns import Columns
from streamhier.reading.options import ReadOptions
from streamhier.reading.values import shown

log = logging.getLogger("streamhier")


class Reading(NamedTuple):
    """How one file or object was understood. As a string, it is a sentence for the user."""

    source: str
    format: str  # such as "comma-separated table"
    columns: Columns | None = None  # in the formats that have them
    storage: str = ""  # the compression and encoding
    vw_namespace: str | None = None  # see ReadOptions
    checked: bool = False  # it is a review, of which only the rows marked as checked were read

    def __str__(self) -> str:
        storage = f" ({self.storage})" if self.storage else ""
        return f"{self.source}{storage}: {self.format}" + (f"; {self.columns}" if self.columns else "")


class Request(NamedTuple):
    options: ReadOptions
    labelled: bool
    block_bytes: int
    readings: list[Reading]
    block_rows: int = MAX_BLOCK_ROWS

    def report(self, reading: Reading) -> None:
        if reading.columns and reading.columns.missing:
            message = "%s: the model was trained with %s, which is not here; name the columns with --text or --label"
            log.warning(
                message + " (now: %s)", reading.source, ", ".join(map(shown, reading.columns.missing)), reading.columns
            )
        self.readings.append(reading)


def settled_namespace(readings: list[Reading]) -> str | None:
    return next((reading.vw_namespace for reading in readings if reading.vw_namespace is not None), None)
