"""What a source asks of the reader of each of its parts, and what that reader reports back."""

from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from streamhier.core.errors import InputError
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.reading.batch import MAX_BLOCK_ROWS
from streamhier.reading.columns import Columns, plain_name
from streamhier.reading.values import shown

Partition = Mapping[str, str | None]  # the columns that a file's folders give, as `label=Toys/part-0.parquet` does


class Reading(NamedTuple):
    """How one file or object was understood. As a string, it is a sentence for the user."""

    source: str
    format: str  # such as "comma-separated table"
    columns: Columns | None = None  # in the formats that have them
    storage: str = ""  # the compression and encoding
    vw_namespace: str | None = None  # see ReadOptions

    def __str__(self) -> str:
        storage = f" ({self.storage})" if self.storage else ""
        return f"{self.source}{storage}: {self.format}" + (f"; {self.columns}" if self.columns else "")


class Request(NamedTuple):
    options: ReadOptions
    labelled: bool
    block_bytes: int
    readings: list[Reading]
    block_rows: int = MAX_BLOCK_ROWS
    passed_over: frozenset[Path] = frozenset()  # as in `Source`
    partition: Partition = MappingProxyType({})

    def report(self, reading: Reading) -> None:
        """A file that lacks a column of text of the first, and has one that the first lacks, has renamed it."""
        first, own = self.readings[0].columns if self.readings else None, reading.columns
        if first and own and not self.options.text and "text" not in map(plain_name, own.text_names):
            lost = [name for name in first.text_names if plain_name(name) not in map(plain_name, own.names)]
            if lost and not set(own.unused) <= set(first.names):
                raise InputError(
                    f"{reading.source}:1: there is no column {shown(lost[0])}, as in {self.readings[0].source}; "
                    f"name the columns alike, or choose with {option.text}"
                )
        self.readings.append(reading)


def settled_namespace(readings: list[Reading]) -> str | None:
    return next((reading.vw_namespace for reading in readings if reading.vw_namespace is not None), None)
