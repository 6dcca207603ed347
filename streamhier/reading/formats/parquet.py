"""Parquet, through pyarrow, reading only the columns that are used."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from streamhier.core.errors import InputError
from streamhier.reading.batch import InputBlock
from streamhier.reading.formats.frames import ROWS_OF_UNKNOWN_SIZE, cells_of, import_pyarrow, used_layout
from streamhier.reading.request import Request
from streamhier.reading.streams import Stream, seekable_path
from streamhier.reading.tables import column_blocks


def parquet_blocks(stream: Stream, request: Request) -> Iterator[InputBlock]:
    pyarrow = import_pyarrow(stream.name)
    from pyarrow.parquet import ParquetFile

    try:
        # With its default buffering, pyarrow holds most of the file in memory.
        with (
            seekable_path(stream) as path,
            ParquetFile(path, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True) as file,
        ):
            yield from _blocks(stream, file, request)
    except (pyarrow.ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise InputError(
            f"{stream.name}:{stream.line}: the Parquet data is damaged or cut short ({error}); copy the file again"
        ) from None


def _blocks(stream: Stream, file: Any, request: Request) -> Iterator[InputBlock]:
    """A row's line is its number."""
    own, given = file.schema_arrow.names, request.partition
    start: Any = cache(lambda: next(file.iter_batches(ROWS_OF_UNKNOWN_SIZE, use_threads=False), [[]] * len(own)))
    every = [*own, *(name for name in given if name not in own)]
    layout, _ = used_layout(stream.name, "Parquet", every, lambda at: start()[at] if at < len(own) else [""], request)
    classes = _class_names(file, layout.columns.label_names)
    # A name that is a numeral cannot be told from a class's number, so then the numbers are replaced at once.
    numbered = layout.columns.label[0] if any(map(str.isdecimal, classes)) else None
    if classes and numbered is None:
        layout, said = layout._replace(syntax=layout.syntax._replace(class_names=classes)), request.readings[-1]
        request.readings[-1] = said._replace(columns=said.columns and said.columns._replace(class_names=classes))
    names, total, stored = list(layout.columns.names), file.metadata.num_rows, stream.stored_size()
    if total == 0:
        yield from column_blocks(stream.name, layout, [[]], 1, stored, request.block_bytes)
    for batch in _tables(file, [name for name in names if name in own], request):
        done = stream.line - 1
        size = stored * (done + len(batch)) // max(total, 1) - stored * done // max(total, 1)
        columns = [cells_of(batch.column(name)) if name in own else [given[name]] * len(batch) for name in names]
        if numbered is not None:
            columns[numbered] = [_named(cell, classes) for cell in columns[numbered]]
        yield from column_blocks(stream.name, layout, columns, stream.line, size, request.block_bytes)
        stream.line += len(batch)
    if stream.line - 1 != total:
        raise OSError(f"it should have {total:,} rows")


def _class_names(file: Any, label: tuple[str, ...]) -> tuple[str, ...]:
    """That Hugging Face's datasets stores for a ClassLabel, or a list of them."""
    with suppress(KeyError, ValueError, TypeError, AttributeError):
        kind = json.loads(file.schema_arrow.metadata[b"huggingface"])["info"]["features"]["\0".join(label)]
        return tuple(map(str, (kind[0] if isinstance(kind, list) else kind.get("feature", kind))["names"]))
    return ()


def _named(cell: Any, classes: tuple[str, ...]) -> Any:
    """The number -1 stands for no label."""
    if isinstance(cell, list):
        return [_named(number, classes) for number in cell]
    return classes[cell] if cell in range(len(classes)) else None


def _tables(file: Any, names: list[str], request: Request) -> Iterator[Any]:
    """Each of about a block's size once decoded. The sizes in the file count a repeated text only once."""
    from pyarrow import Table

    step, batches, size = min(ROWS_OF_UNKNOWN_SIZE, request.block_rows), [], 0
    for batch in file.iter_batches(step, columns=names, use_threads=False):
        batches.append(batch)
        size += batch.get_total_buffer_size()
        if size >= request.block_bytes or step * (len(batches) + 1) > request.block_rows:
            yield Table.from_batches(batches)
            batches, size = [], 0
    if batches:
        yield Table.from_batches(batches)
