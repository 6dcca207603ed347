"""pandas data frames. A row's line is its position, from 1."""

from collections.abc import Iterator
from typing import Any

from streamhier.errors import InputError
from streamhier.reading.batch import MAX_BLOCK_ROWS, Block
from streamhier.reading.columns import UnknownColumns
from streamhier.reading.request import Reading, Request
from streamhier.reading.tables import TableLayout, column_blocks
from streamhier.reading.values import is_missing

NAME = "<data frame>"


def frame_blocks(frame: Any, request: Request) -> Iterator[Block]:
    """The index is not a column, unless it has a name of its own."""
    if all(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    try:
        layout = TableLayout.of([str(name) for name in frame.columns], request.options, labelled=request.labelled)
    except UnknownColumns as fault:
        raise InputError(f"{NAME}:1: {fault}") from None
    request.readings.append(Reading(NAME, "a table", layout.columns))
    for start in range(0, len(frame), MAX_BLOCK_ROWS):
        columns = [frame.iloc[start : start + MAX_BLOCK_ROWS, at].tolist() for at in layout.columns.used]
        columns = [[None if is_missing(cell) else cell for cell in column] for column in columns]
        yield from column_blocks(NAME, layout.narrowed(), columns, start + 1, 0, request.block_bytes)
