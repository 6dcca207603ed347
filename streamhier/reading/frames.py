"""Tables from Python: data frames, Arrow streams and dicts of columns. A row's line is its position, from 1."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from streamhier.errors import InputError
from streamhier.reading.batch import MAX_BLOCK_ROWS, Block
from streamhier.reading.columns import UnknownColumns
from streamhier.reading.request import Reading, Request
from streamhier.reading.tables import TableLayout, column_blocks
from streamhier.reading.values import SEQUENCES, is_missing

NAME = "<data frame>"
ROWS_OF_UNKNOWN_SIZE = 64


def is_columns(data: Any) -> bool:
    """Whether this is a dict of columns, such as {"text": ["a", "b"]}, rather than one document."""
    columns = list(data.values()) if isinstance(data, Mapping) else []
    listed = all(isinstance(one, SEQUENCES) or getattr(one, "ndim", 0) for one in columns)
    return listed and len(set(map(len, columns))) == 1


def frame_blocks(data: Any, request: Request) -> Iterator[Block] | None:
    """None if `data` is not a table."""
    pandas, dask = (getattr(sys.modules.get(name), "DataFrame", ()) for name in ("pandas", "dask.dataframe"))
    if isinstance(data, pandas):
        return _pandas_blocks([data], request)
    if isinstance(data, dask):
        return _pandas_blocks((part.compute() for part in data.to_delayed()), request)
    if is_columns(data):
        return _dict_blocks(data, request)
    if hasattr(type(data), "collect_batches"):  # a query of polars
        return _arrow_blocks(data.collect_batches(chunk_size=MAX_BLOCK_ROWS), request)
    if hasattr(type(data), "to_arrow_reader"):  # one of DuckDB, which otherwise makes a million rows at a time
        return _arrow_blocks([data.to_arrow_reader(MAX_BLOCK_ROWS)], request)
    is_table = hasattr(data, "__arrow_c_stream__") and not hasattr(type(data), "dtype")  # A series is its items.
    return _arrow_blocks([data], request) if is_table else None


def used_layout(source: str, format: str, names: Sequence[str], request: Request) -> tuple[TableLayout, list[int]]:
    """The layout of rows that hold only the columns in use, and the positions of those."""
    try:
        layout = TableLayout.of(names, request.options, labelled=request.labelled)
    except UnknownColumns as fault:
        raise InputError(f"{source}:1: {fault}") from None
    request.report(Reading(source, format, layout.columns))
    return layout.narrowed(), layout.columns.used


def cells_of(column: Any) -> list[Any]:
    """A column of Arrow, pandas, NumPy or Python, with its values as the user sees them: 0.1, not 0.10000000149."""
    if isinstance(column, np.ndarray) and column.ndim == 2 and column.dtype.kind == "f":
        return list(column)
    if hasattr(column, "to_pylist"):
        if column.type != "time64[ns]":  # Python's times have no nanoseconds, and end with the year 9999.
            with suppress(ValueError, OverflowError):
                return (column.cast("string").cast("double") if column.type == "float" else column).to_pylist()
        return column.cast("string").to_pylist()
    if str(getattr(column, "dtype", "")) == "float32":
        column = column.astype(str).astype(float)
    return [None if is_missing(cell) else cell for cell in (column.tolist() if hasattr(column, "tolist") else column)]


def _sliced_blocks(layout: TableLayout, columns: list[Any], line: int, request: Request) -> Iterator[Block]:
    row_bytes = sum(getattr(column, "nbytes", 0) for column in columns) // max(len(columns[0]), 1)
    step = max(1, min(request.block_rows, request.block_bytes // max(row_bytes, 1)))
    if any(hasattr(column, "dictionary") for column in columns):  # Its values may be long, and count only once.
        step = min(step, ROWS_OF_UNKNOWN_SIZE)
    for start in range(0, len(columns[0]), step):
        cells = [cells_of(getattr(column, "iloc", column)[start : start + step]) for column in columns]
        yield from column_blocks(NAME, layout, cells, line + start, 0, request.block_bytes)


def _dict_blocks(data: Mapping[Any, Any], request: Request) -> Iterator[Block]:
    (layout, used), columns = used_layout(NAME, "a table", list(map(str, data)), request), list(data.values())
    yield from _sliced_blocks(layout, [columns[at] for at in used], 1, request)


def _pandas_blocks(frames: Iterable[Any], request: Request) -> Iterator[Block]:
    """The index is not a column, unless it has a name of its own."""
    layout, line = None, 1
    for frame in frames:
        if all(name is not None and name not in frame.columns for name in frame.index.names):
            frame = frame.reset_index()
        layout = layout or used_layout(NAME, "a table", [str(name) for name in frame.columns], request)
        yield from _sliced_blocks(layout[0], [frame.iloc[:, at] for at in layout[1]], line, request)
        line += len(frame)


def _arrow_blocks(streams: Iterable[Any], request: Request) -> Iterator[Block]:
    pyarrow, layout, line = import_pyarrow(NAME), None, 1
    try:
        for batch in (batch for stream in streams for batch in pyarrow.RecordBatchReader.from_stream(stream)):
            layout = layout or used_layout(NAME, "an Arrow stream", batch.schema.names, request)
            yield from _sliced_blocks(layout[0], [batch.column(at) for at in layout[1]], line, request)
            line += len(batch)
    except pyarrow.ArrowException as error:
        raise InputError(f"{NAME}:{line}: the Arrow stream cannot be read ({error}); give a table") from None


def import_pyarrow(source: str) -> Any:
    try:
        import pyarrow
    except ImportError:
        raise InputError(
            f"{source}:1: Parquet and Arrow need an extra; run: pip install 'streamhier[parquet]'"
        ) from None
    return pyarrow
