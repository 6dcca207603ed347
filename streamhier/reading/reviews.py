"""Reviews and audits coming back from a person: which columns count, and which rows."""

import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np

from streamhier.options.naming import option
from streamhier.options.reading import ReadOptions
from streamhier.reading.batch import DRAW, Batch, Block, Reject
from streamhier.reading.builder import ReadyBlock
from streamhier.reading.columns import plain_name
from streamhier.reading.formulas import unguarded
from streamhier.reading.request import Request
from streamhier.reading.values import BadRow, is_missing, shown
from streamhier.wording import counted

log = logging.getLogger("streamhier")
MORE_TEXT = "text_continued_"  # and a number: the rest of a text that is too long for a spreadsheet's cell
_SIGNS = (
    *({"occurrences", "candidate_1"}, {"given_path", "suggested_path"}),
    *({"checked", other} for other in ("draw", "candidate_1", "given_path", "level_scores")),
    *({"text", "checked", label} for label in ("path", "paths")),  # if the others were deleted
)
_READ = re.compile(r"checked|draw|paths?|titles|meanings|given_path|(candidate|meaning)_\d")
_YES = ("x", "yes", "y", "true", "1", "1.0", "ok", "done", "checked", "v", "✓", "✔", "✅", "☑")
_NO = ("no", "n", "false", "0", "0.0", "-", "☐")
_NEARLY_ALL = 0.95
_MOST_DEVIATION = 1.28  # in standard errors. One fair part in five is turned down, so that few unfair ones pass.


def own_name(name: str) -> str:
    """A column's name as we write it, whatever a person or a spreadsheet has made of its case and spacing."""
    return plain_name(name).replace(" ", "_")


def is_review(names: Sequence[str]) -> bool:
    own = set(map(own_name, names)) - {""}
    return any(sign <= own for sign in _SIGNS)


def review_options(names: Sequence[str], options: ReadOptions, *, labelled: bool) -> ReadOptions:
    """Its own columns count, and not those of the input that came along, whatever the model was trained with."""
    if not is_review(names):
        return options
    own = {own_name(name): name for name in reversed(names)}
    texts = tuple(name for name in names if name == own.get("text") or name.startswith(MORE_TEXT))
    return replace(
        options,
        text=options.text or texts,
        label=options.label or tuple(own[name] for name in ("path", "paths") if name in own)[:1],
        id=options.id or own.get("id"),
        keep=(*options.keep, *(own[name] for name in own if labelled and _READ.fullmatch(name))),
    )


def checked_rows(blocks: Iterator[Block], request: Request) -> Iterator[Block]:
    """The blocks of one file or table. If it is a review, just the rows that were checked or corrected."""
    entry = len(request.readings)
    blocks = chain(list(islice(blocks, 1)), blocks)
    columns = request.readings[entry].columns if len(request.readings) > entry else None
    if not (request.labelled and columns and is_review(columns.names)):
        yield from blocks
        return
    taken, rows = 0, 0
    for block in blocks:
        batch = block.parse()
        checked = _checked(batch, request.options.all_checked)
        taken, rows = taken + len(checked), rows + len(batch)
        yield ReadyBlock(checked, block.size)
    if taken < rows:
        log.log(
            logging.INFO if taken else logging.WARNING,
            f"%s: %s of its %s marked in `checked`, or corrected. If the others were checked too, give "
            f"{option.all_checked(True)}",
            *(request.readings[entry].source, f"{taken:,}", counted(rows, "row")),
        )


def are_fair(draws: np.ndarray) -> bool:
    """Whether the checked rows (DRAW) of one random draw are still a fair sample.

    A part of it is not, if a person took the surest rows, or those that were right, or wrong. Each of those moves the
    mean of their ranks by score, which is tested as Wilcoxon did.
    """
    count, drawn = len(draws), int(draws["of"][0])
    if count >= _NEARLY_ALL * drawn:
        return True
    error = math.sqrt((drawn - count) * (drawn + 1) / (12 * count))
    is_central = abs(draws["rank"].mean() - (drawn + 1) / 2) <= _MOST_DEVIATION * error
    return bool(is_central and 0 < draws["corrected"].sum() < count)


def _checked(batch: Batch, all_checked: bool) -> Batch:
    columns = {own_name(name): cells for name, cells in batch.kept.items()}
    taken, draws, faults = np.zeros(len(batch), bool), np.zeros(len(batch), DRAW), dict[int, Reject]()
    for row in range(len(batch)):
        cells = {name: _as_typed(column[row]) for name, column in columns.items()}
        drawn = re.fullmatch(r"(\d{1,9}) of (\d{1,9})", cells.get("draw", ""))
        try:
            corrected = _is_corrected(cells)
            taken[row] = _is_marked(cells["checked"]) if cells.get("checked") else corrected or all_checked
            draws[row] = (
                *(map(int, drawn.groups()) if drawn else (0, 0)),
                corrected,
                "candidate_1" in cells and not corrected,
            )
        except BadRow as fault:
            taken[row], faults[row] = True, Reject(row, str(fault), "\t".join(cells.values()))
    batch.reject([faults[row] for row in faults.keys() - {one.row for one in batch.rejects}])
    return replace(batch.subset(taken), draws=draws[taken])


def _as_typed(cell: Any) -> str:
    return "" if is_missing(cell) else unguarded(str(cell).strip()).casefold()


def _is_marked(mark: str) -> bool:
    if mark not in _YES + _NO:
        raise BadRow(f"the mark {shown(mark)} in `checked` may mean yes or no; write x or no, or leave it empty")
    return mark in _YES


def _is_corrected(cells: Mapping[str, str]) -> bool:
    """As written, `path` held the first candidate or the given path, and `paths` the first few candidates."""
    offered = [cells[name] for name in ("given_path", "candidate_1", "candidate_2", "candidate_3") if name in cells]
    meanings = [cells[name] for name in ("meaning_1", "meaning_2", "meaning_3") if name in cells]
    if not offered:
        return False
    if "paths" in cells:
        given = [path.strip() for path in cells["paths"].split(";")]
        if "given_path" in cells:  # It is the least likely of them.
            return offered[0] not in given and not cells["paths"].startswith("[")
        if not cells["paths"].startswith("[") and given[: len(offered)] != offered[: len(given)]:
            return True
        said = cells.get("meanings", "")
        if any(meanings[len(given) :]) and said.startswith("; ".join(meanings[: len(given) + 1])):
            return True  # The last label was deleted.
        edited = "" if said.startswith("; ".join(meanings[: len(given)]).strip()) else "meanings"
    elif cells.get("path", "") not in ("", offered[0]):
        return True
    else:
        titles = cells.get("titles", "")
        is_same = titles.endswith("".join(meanings[:1])) or titles.startswith("[")  # A list has its titles quoted.
        edited = "" if is_same else "titles"
    if cells.get(edited) and cells.get("checked") not in _NO:
        raise BadRow(f"`{edited}` was changed, and is only there to be read; put the correction in the column of paths")
    return False
