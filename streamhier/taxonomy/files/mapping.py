"""A mapping from the classes of one edition of a taxonomy to those of the next."""

import csv
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from streamhier.errors import InputError
from streamhier.reading.batch import Label
from streamhier.reading.lists import read_lines
from streamhier.taxonomy.editions import Move

_HEADING = re.compile(r"(old|new|from|to|before|after|source|target)([ _-]?(class|category|code|id|label|name|path))?")


def read_mapping(source: Any, separator: str | None) -> list[Move]:
    """Two columns, old and new, or lines of `old -> new`. Each is a path, an id, or a name that one node has."""
    if source is None:
        return []
    pairs = _pairs(source) if isinstance(source, str | os.PathLike) else _given(source)
    return [Move(where, _label(old, separator), _label(new, separator)) for where, old, new in pairs]


def _given(source: Mapping[Any, Any] | Iterable[Any]) -> Iterator[tuple[str, Any, Any]]:
    return (("the mapping", old, new) for old, new in (source.items() if isinstance(source, Mapping) else source))


def _pairs(source: Any) -> Iterator[tuple[str, str, str]]:
    first = True
    for number, line in enumerate(read_lines(source), 1):
        if not line.strip(" \t,;") or line.startswith("#"):
            continue
        readings = [line.split(arrow) for arrow in ("->", "=>")]
        readings += [next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for mark in "\t,;|"]
        cells = next((cells for cells in readings if len(cells) == 2 and all(map(str.strip, cells))), None)
        if cells is None:
            raise InputError(f"{source}:{number}: expected an old class and a new one; write them as `old -> new`")
        if not (first and all(_HEADING.fullmatch(cell.strip().lower()) for cell in cells)):
            yield f"{source}:{number}", cells[0], cells[1]
        first = False


def _label(given: Any, separator: str | None) -> Label:
    parts = given if isinstance(given, list | tuple) else str(given).split(separator or ">")
    return Label(tuple(str(part).strip() for part in parts), bare=len(parts) == 1)
