"""Tables from Python: data frames, Arrow streams and dicts of columns. A row's line is its position, from 1."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from streamhier.core.errors import InputError
from streamhier.reading.batch import MAX_BLOCK_ROWS, InputBlock
from streamhier.reading.columns import UnknownColumns
from streamhier.reading.formats.dialects import SAMPLED_ROWS
from streamhier.reading.request import Reading, Request
from streamhier.reading.tables import TableLayout, column_blocks
from streamhier.reading.values import SEQUENCES, is_missing
from streamhier_store.scratch import Scratch

NAME = "<data frame>"
ROWS_OF_UNKNOWN_SIZE = 64


def is_columns(data: Any) -> bool:
    """Whether this is a dict of columns, such as {"text": ["a", "b"]}, rather than one document."""
    columns = list(data.values()) if isinstance(data, Mapping) else []
    listed = all(isinstance(one, SEQUENCES) or getattr(one, "ndim", 0) for one in columns)
    return listed and len(set(map(len, columns))) == 1


def frame_blocks(data: Any, request: Request) -> Iterator[InputBlock] | None:
    """None if `data` is not a table. A query starts only when a block is asked for: in DuckDB, it ends the last."""
    pandas, dask = (getattr(sys.modules.get(name), "DataFrame", ()) for name in ("pandas", "dask.dataframe"))
    if isinstance(data, (pandas, dask)):
        return _blocks("a table", _pandas_parts([data] if isinstance(data, pandas) else _partitions(data)), request)
    if is_columns(data):
        return _blocks("a table", [(data, list(data.values()).__getitem__)], request)
    if hasattr(type(data), "collect_batches"):  # a query of polars
        parts = _arrow_parts(lambda: data.collect_batches(chunk_size=MAX_BLOCK_ROWS))
    elif hasattr(type(data), "to_arrow_reader"):  # one of DuckDB, which otherwise makes a million rows at a time
        parts = _arrow_parts(lambda: [data.to_arrow_reader(MAX_BLOCK_ROWS)])
    elif hasattr(data, "__arrow_c_stream__") and not (hasattr(type(data), "dtype") or _is_arrow_column(data)):
        parts = _arrow_parts(lambda: [data])
    else:
        return None
    return _blocks("an Arrow stream", parts, request)


def items_of(data: Any) -> Iterator[Any]:
    """Of any iterable. Those of a column of Arrow or Dask become Python's own values."""
    if isinstance(data, getattr(sys.modules.get("dask.dataframe"), "Series", ())):
        return chain.from_iterable(_partitions(data))
    if _is_arrow_column(data):
        starts = range(0, len(data), ROWS_OF_UNKNOWN_SIZE)
        return (cell for start in starts for cell in cells_of(data[start : start + ROWS_OF_UNKNOWN_SIZE]))
    return iter(data)


def _is_arrow_column(data: Any) -> bool:
    return hasattr(type(data), "to_pylist") and hasattr(type(data), "type")


def _partitions(collection: Any) -> Iterator[Any]:
    """Of a Dask frame or series. Those that share work, as after a shuffle, are computed together: one by one, each
    would repeat that work, and might come from another random order."""
    import dask
    import pandas
    from dask.core import get_deps

    parts = collection.to_delayed()
    if not parts or max(map(len, get_deps(dict(parts[0].dask))[1].values())) < 2:
        yield from (part.compute() for part in parts)
    elif dask.config.get("scheduler", None) == "dask.distributed":  # Its workers may not see our disk.
        yield from (part.compute() for part in dask.persist(*parts))
    else:
        with Scratch() as folder:
            dask.compute(*(dask.delayed(pandas.to_pickle)(part, folder / str(at)) for at, part in enumerate(parts)))
            yield from (pandas.read_pickle(folder / str(at)) for at in range(len(parts)))


def used_layout(
    source: str, format: str, names: Sequence[str], column: Callable[[int], Any], request: Request
) -> tuple[TableLayout, list[int]]:
    """The layout of rows that hold only the columns in use, and their positions. `column` need give just a start."""

    def first_rows() -> Iterable[Sequence[Any]]:
        return zip(*(_cells(column(at), 0, SAMPLED_ROWS) for at in range(len(names))), strict=False)

    try:
        layout = TableLayout.of(names, request.options, labelled=request.labelled, first_rows=first_rows)
    except UnknownColumns as fault:
        raise InputError(f"{source}:1: {fault}") from None
    request.report(Reading(source, format, layout.columns))
    return layout.narrowed(), layout.columns.used


def _cells(column: Any, start: int, count: int) -> list[Any]:
    return cells_of(getattr(column, "iloc", column)[start : start + count])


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


def _blocks(
    format: str, parts: Iterable[tuple[Iterable[Any], Callable[[int], Any]]], request: Request
) -> Iterator[InputBlock]:
    """Each part of the table has the names of its columns, and gives any of them."""
    found, line = None, 1
    for names, column in parts:
        layout, used = found = found or used_layout(NAME, format, list(map(str, names)), column, request)
        columns = list(map(column, used))
        row_bytes = sum(getattr(one, "nbytes", 0) for one in columns) // max(rows := len(columns[0]), 1)
        step = max(1, min(request.block_rows, request.block_bytes // max(row_bytes, 1)))
        if any(hasattr(one, "dictionary") for one in columns):  # Its values may be long, and count only once.
            step = min(step, ROWS_OF_UNKNOWN_SIZE)
        for start in range(0, rows, step):
            cells = [_cells(one, start, step) for one in columns]
            yield from column_blocks(NAME, layout, cells, line + start, 0, request.block_bytes)
        line += rows


def with_named_index(frame: Any) -> Any:
    """The index of a pandas frame is not a column, unless it has a name of its own."""
    is_named = all(name is not None and name not in frame.columns for name in frame.index.names)
    return frame.reset_index() if is_named else frame


def _pandas_parts(frames: Iterable[Any]) -> Iterator[Any]:
    return ((one.columns, [column for _, column in one.items()].__getitem__) for one in map(with_named_index, frames))


def _arrow_parts(streams: Callable[[], Iterable[Any]]) -> Iterator[Any]:
    pyarrow, line = import_pyarrow(NAME), 1
    try:
        for batch in (batch for stream in streams() for batch in pyarrow.RecordBatchReader.from_stream(stream)):
            yield batch.schema.names, batch.column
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
