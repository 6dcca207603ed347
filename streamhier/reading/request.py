"""What a source asks of the reader of each of its parts."""

from typing import NamedTuple

from streamhier.reading.options import ReadOptions


class Request(NamedTuple):
    options: ReadOptions
    labelled: bool
    block_bytes: int
    readings: list[str]  # the reader adds a sentence that says how it understood its input
