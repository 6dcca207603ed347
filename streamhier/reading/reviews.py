"""Reviews and audits coming back from a person: which columns count, and which rows."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from streamhier.options.reading import ReadOptions
from streamhier.reading.batch import Batch, Block
from streamhier.reading.builder import ReadyBlock
from streamhier.reading.formulas import unguarded
from streamhier.reading.request import Request
from streamhier.reading.values import is_missing
from streamhier.wording import counted

log = logging.getLogger("streamhier")
CHECKED = "checked"
MORE_TEXT = "text_continued_"  # and a number: the rest of a text that is too long for a spreadsheet's cell
_SIGNS = ({"occurrences", "candidate_1"}, {"given_path", "suggested_path"})
_AS_WRITTEN = ("given_path", "candidate_1")  # what the column "path" held before anyone corrected it
_NOT_CHECKED = ("no", "n", "false", "0", "0.0", "-", "?")


def is_review(names: Sequence[str]) -> bool:
    return any(sign <= set(names) for sign in _SIGNS)


def review_options(names: Sequence[str], options: ReadOptions, *, labelled: bool) -> ReadOptions:
    """Its own columns count, and not those of the input that came along, whatever the model was trained with."""
    texts = tuple(name for name in names if name == "text" or name.startswith(MORE_TEXT))
    labels = tuple(name for name in ("path", "paths") if name in names)[:1]
    marks = [name for name in names if name in (CHECKED, *_AS_WRITTEN, *labels) or name.startswith("candidate_")]
    return replace(
        options,
        text=options.text or texts,
        label=options.label or labels,
        id=options.id or ("id" if "id" in names else None),
        keep=(*options.keep, *(marks if labelled and CHECKED in names else ())),
    )


def checked_rows(blocks: Iterator[Block], request: Request) -> Iterator[Block]:
    """The blocks of one file or table. If it is a review in which some rows are marked, those checked or corrected."""
    entry = len(request.readings)
    blocks = chain(list(islice(blocks, 1)), blocks)
    columns = request.readings[entry].columns if len(request.readings) > entry else None
    if not (request.labelled and columns and is_review(columns.names) and CHECKED in columns.kept):
        yield from blocks
        return
    parsed, unmarked = (ReadyBlock(block.parse(), block.size) for block in blocks), []
    for block in parsed:  # The first mark may be in the last row.
        unmarked.append(block)
        if any(map(_mark, block.batch.kept[CHECKED])):
            break
    else:
        yield from unmarked
        return
    request.readings[entry] = request.readings[entry]._replace(checked=True)
    taken, rows = 0, 0
    for block in chain(unmarked, parsed):
        batch = block.batch
        marks = enumerate(map(_mark, batch.kept[CHECKED]))
        checked = np.array([mark not in _NOT_CHECKED if mark else _is_corrected(batch, at) for at, mark in marks], bool)
        taken, rows = taken + int(checked.sum()), rows + len(checked)
        yield ReadyBlock(batch.subset(checked), block.size)
    source = request.readings[entry].source
    message = "%s: %s of its %s marked as checked, or corrected; the others are left out"
    log.info(message, source, f"{taken:,}", counted(rows, "row"))


def _mark(cell: Any) -> str:
    return "" if is_missing(cell) else str(cell).strip().casefold()


def _is_corrected(batch: Batch, row: int) -> bool:
    """As written, `paths` held the first few candidates."""
    cells = {name: unguarded(_mark(cells[row])) for name, cells in batch.kept.items()}
    if "paths" in cells:
        offered = [cells[name] for name in cells if name.startswith("candidate_")]
        given = [path.strip() for path in cells["paths"].split(";")]
        return "\\;" not in cells["paths"] and given[: len(offered)] != offered[: len(given)] and any(given)
    before = next((cells[name] for name in _AS_WRITTEN if name in cells), None)
    return before is not None and cells.get("path", "") not in ("", before)
