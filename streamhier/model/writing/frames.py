"""Records as a data frame of the kind that was labelled, a row for each of its rows."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from streamhier.core.errors import InputError
from streamhier.reading.formats.frames import with_named_index


def frame_kind(frame: Any) -> str:
    for library, name in ("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "Table"):
        if isinstance(frame, getattr(sys.modules.get(library), name, ())):
            return library
    raise InputError(
        f"{type(frame).__name__} is not a pandas or polars DataFrame or an Arrow Table; label it with `predict`"
    )


def frame_like(frame: Any, header: Sequence[str], rows: Iterable[Sequence[Any]], carried: Mapping[str, int]) -> Any:
    """`carried`: the columns that are the input's own, with their positions as it was read. They keep their types."""
    kind, columns = frame_kind(frame), list(zip(*rows, strict=True)) or [()] * len(header)
    library, named = sys.modules[kind], dict(zip(header, map(list, columns), strict=True))
    types = {name: _type_of(name) for name in header}
    if kind == "pandas":
        source = with_named_index(frame)
        made = {
            name: library.Series(cells, dtype=types[name] if types[name] is not str else None)
            for name, cells in named.items()
        }
        made |= {name: source.iloc[:, at].reset_index(drop=True) for name, at in carried.items()}
        return library.DataFrame(made).set_axis(frame.index)
    if kind == "polars":
        made = {name: library.Series(name, named[name], types[name]) for name in header if name not in carried}
        made |= {name: frame.to_series(at).alias(name) for name, at in carried.items()}
        return library.DataFrame([made[name] for name in header])
    arrow = {str: library.string(), float: library.float64(), int: library.int64()}
    made = {name: library.array(named[name], arrow[types[name]]) for name in header if name not in carried}
    made |= {name: frame.column(at) for name, at in carried.items()}
    return library.table({name: made[name] for name in header})


def _type_of(column: str) -> type:
    return float if column.rstrip("_0123456789") == "score" else int if column == "model_version" else str
