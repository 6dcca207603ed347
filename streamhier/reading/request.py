"""What a source asks of the reader of each of its parts, and what that reader reports back."""

from typing import NamedTuple

from streamhier.reading.columns import Columns
from streamhier.reading.options import ReadOptions


class Reading(NamedTuple):
    """How one file or object was understood. As a string, it is a sentence for the user."""

    source: str
    format: str  # such as "comma-separated table"
    columns: Columns | None = None  # in the formats that have them
    storage: str = ""  # the compression and encoding

    def __str__(self) -> str:
        storage = f" ({self.storage})" if self.storage else ""
        return f"{self.source}{storage}: {self.format}" + (f"; {self.columns}" if self.columns else "")


class Request(NamedTuple):
    options: ReadOptions
    labelled: bool
    block_bytes: int
    readings: list[Reading]  # the reader adds its own
