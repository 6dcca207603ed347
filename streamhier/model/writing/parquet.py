"""Records as Parquet. That cannot be appended to, so it is made at the end from an Arrow stream for each block."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamhier.model.labelling.records import OutputRecord
from streamhier.model.writing.tables import json_bytes

_TEXTS, _NUMBER = pa.list_(pa.string()), pa.float64()
_CHOICES = pa.list_(pa.struct({"path": _TEXTS, "score": _NUMBER, "titles": _TEXTS}))
_ALWAYS = {"id": pa.string(), "path": _TEXTS, "score": _NUMBER, "level_scores": pa.list_(_NUMBER)}
_ALWAYS |= {"no_evidence": pa.bool_(), "skipped": pa.string(), "model_version": pa.int64(), "model_id": pa.string()}
_TYPES = _ALWAYS | {"titles": _TEXTS, "alternatives": _CHOICES, "labels": _CHOICES, "candidates": _CHOICES}
_TYPES |= {"rule": pa.string()}
_MISFITS = (pa.ArrowException, OverflowError, UnicodeError)


def arrow_stream(records: Sequence[OutputRecord], kept: Sequence[str]) -> bytes:
    columns = {}
    for name in dict.fromkeys(
        [*_ALWAYS, *records[0], *(["rule"] if "source" in records[0] and "source" not in kept else []), *kept]
    ):
        values = [record.get(name) for record in records]
        columns[name] = pa.array(values, _TYPES[name]) if name in _TYPES and name not in kept else _inferred(values)
    table, sink = pa.table(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return bytes(sink.getvalue())


def convert_to_parquet(source: Path, target: Path) -> None:
    kinds = defaultdict[str, set[Any]](set, {name: {kind} for name, kind in _ALWAYS.items()})
    for table in _tables(source):
        for field in table.schema:
            kinds[field.name].add(field.type)
    schema = pa.schema({name: _common_type(source, name, found - {pa.null()}) for name, found in kinds.items()})
    # pyarrow itself can open only names that are UTF-8.
    with open(target, "wb") as file, pq.ParquetWriter(file, schema) as writer:
        for table in _tables(source):
            writer.write_table(pa.table([_as_type(table[field.name], field.type) for field in schema], schema=schema))


def _tables(source: Path) -> Iterator[Any]:
    with open(source, "rb") as file:
        while file.peek(1):
            yield pa.ipc.open_stream(file).read_all()


def _inferred(values: list[Any]) -> Any:
    """Lists, objects and values of mixed types become text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds.isdisjoint({list, dict}) and (len(kinds) < 2 or kinds == {int, float}):
        # pandas' times have nanoseconds, which pyarrow keeps only if it is told to.
        fine = next((value for value in values if hasattr(value, "nanosecond")), None)
        try:
            return pa.array(values, None if fine is None else pa.timestamp("ns", fine.tzinfo))
        except _MISFITS:
            pass
    return _as_texts(values)


def _common_type(source: Path, name: str, kinds: set[Any]) -> Any:
    """One that holds the column's values in every block."""
    if len(kinds) < 2:
        return next(iter(kinds), pa.string())
    try:
        common = pa.unify_schemas([pa.schema({name: kind}) for kind in kinds], promote_options="permissive")[0].type
        for table in _tables(source):
            table[name].cast(common)
    except _MISFITS:
        return pa.string()
    return common


def _as_type(column: Any, kind: Any) -> Any:
    return _as_texts(column.to_pylist()) if kind == pa.string() != column.type else column.cast(kind)


def _as_texts(values: list[Any]) -> Any:
    def text(value: Any) -> bytes:
        if type(value) in (str, int):  # Of those, orjson refuses half a character and more than 64 bits.
            return str(value).encode("utf-8", "replace")
        return json_bytes(value) if isinstance(value, list | dict) else json_bytes(value).strip(b'"')

    return pa.array([None if value is None else text(value) for value in values], pa.string())
