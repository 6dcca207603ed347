"""Our own tables coming back from a person: reviews, audits and outputs.

Each has a column that keeps the model's answer as it was written, and is known by it. A row that was changed or marked
is the person's word. The others are the model's own, and are not learned.
"""

import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
from xxhash import xxh32_hexdigest

from streamhier.core.errors import InputError
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.reading.batch import DRAW, Batch, InputBlock, Reject
from streamhier.reading.builder import ReadyBlock
from streamhier.reading.columns import Columns, plain_name
from streamhier.reading.formulas import unguarded
from streamhier.reading.labels import Labels, LabelSyntax
from streamhier.reading.request import Request
from streamhier.reading.values import SEQUENCES, BadRow, is_missing, shown

log = logging.getLogger("streamhier")
MORE_TEXT = "text_continued_"  # and a number: the rest of a text that is too long for a spreadsheet's cell
MARK = "model_mark"  # an output's column, with a hash of each answer
MEANINGS_MARK = "meanings_mark"  # the same for the titles of a review's sets
_FOR_A_PROGRAM = {"candidates", "occurrences"}  # a review as JSON Lines
_TO_CHECK = ({"candidate_1", "draw"}, {"candidate_1", "checked"}, _FOR_A_PROGRAM, {"given_path"})  # reviews and audits
_OUTPUTS = ({MARK}, {"level_scores", "model_version"})
_ANSWERS = ("paths", "labels", "path")  # The first of these that a table has is the one to correct.
_READ = re.compile(
    rf"checked|draw|paths?|labels|titles|meanings|given_path|(candidate|meaning)_\d|{MARK}|{MEANINGS_MARK}"
)
_YES = ("x", "yes", "y", "true", "1", "1.0", "ok", "done", "checked", "v", "✓", "✔", "✅", "☑")
_NO = ("no", "n", "false", "0", "0.0", "-", "☐")
_NEARLY_ALL = 0.95  # So few missing rows cannot move an estimate past its margin.
_MOST_DEVIATION = 1.28  # in standard errors. One fair part in five is turned down, so that few unfair ones pass.


def own_name(name: str) -> str:
    """A column's name as we write it, whatever a person or a spreadsheet has made of its case and spacing."""
    return plain_name(name).replace(" ", "_")


def is_ours(names: Sequence[str]) -> bool:
    return _has(names, _TO_CHECK) or _has(names, _OUTPUTS)


def _has(names: Sequence[str], choices: Sequence[set[str]]) -> bool:
    own = set(map(own_name, names))
    return any(choice <= own for choice in choices)


def answer_mark(answer: Any) -> str:
    """Of a path or a set of them, as a list or in a cell. A spreadsheet may drop a code's leading zeros."""
    names = (name.strip().casefold().lstrip("0") for name in re.split(r"""[][>;,'"]""", _flattened(answer)))
    return "m" + xxh32_hexdigest("\0".join(filter(None, names)).encode("utf-8", "replace"))


def _flattened(answer: Any) -> str:
    if isinstance(answer, Mapping):
        return _flattened(answer.get("path"))
    if isinstance(answer, SEQUENCES):
        return ">".join(map(_flattened, answer))
    return "" if is_missing(answer) else unguarded(str(answer).removesuffix(".0"))


def review_options(names: Sequence[str], options: ReadOptions, *, labelled: bool) -> ReadOptions:
    """Our own columns count, and not those of the input that came along, whatever the model was trained with."""
    if not is_ours(names):
        return options
    own = {own_name(name): name for name in reversed(names)}
    answer = tuple(own[name] for name in _ANSWERS if name in own)[:1]
    if not _has(names, _TO_CHECK):
        is_users_own = options.label and list(map(own_name, options.label)) != list(map(own_name, answer))
        if not labelled or not answer or is_users_own:
            return options
    texts = tuple(name for name in names if name == own.get("text") or name.startswith(MORE_TEXT))
    return replace(
        options,
        text=options.text or texts,
        label=options.label or answer,
        id=options.id or own.get("id"),
        keep=(*options.keep, *(own[name] for name in own if labelled and _READ.fullmatch(name))),
    )


def checked_rows(blocks: Iterator[InputBlock], request: Request) -> Iterator[InputBlock]:
    """The blocks of one file or table. If it is one of ours, just the rows that were checked or corrected."""
    entry = len(request.readings)
    blocks = chain(list(islice(blocks, 1)), blocks)
    columns = request.readings[entry].columns if len(request.readings) > entry else None
    if not (request.labelled and columns and _has_our_labels(columns, request.options)):
        yield from blocks
        return
    taken, rows = 0, 0
    for block in blocks:
        batch = block.parse()
        checked = _checked(batch, request.options.all_checked)
        taken, rows = taken + len(checked), rows + len(batch)
        yield ReadyBlock(checked, block.size)
    source, remedy = request.readings[entry].source, f"If every row was checked, give {option.all_checked(True)}"
    if rows and not taken and _has(columns.names, [_FOR_A_PROGRAM]):
        raise InputError(
            f"{source}: this review was for a program, whose answers may be wrong; give it with {option.weak}. If a "
            f"person has checked every row, give {option.all_checked(True)}"
        )
    if rows and not taken:
        raise InputError(
            f"{source}: no row is known to be corrected, or is marked with an x in a column `checked`, so its labels "
            f"are just the model's own. Correct or mark some, and keep all the columns; or name a column of your own "
            f"with {option.label}. {remedy}"
        )
    if taken < rows:
        log.info(
            "%s: %s of its %s were corrected, or marked in `checked`. %s",
            source,
            f"{taken:,}",
            f"{rows:,} rows",
            remedy,
        )


def _has_our_labels(columns: Columns, options: ReadOptions) -> bool:
    return review_options(columns.names, options, labelled=True) is not options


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
    retitled = dict[int, Labels]()
    for row in range(len(batch)):
        cells = {name: _as_typed(column[row]) for name, column in columns.items()}
        drawn = re.fullmatch(r"(\d{1,9}) of (\d{1,9})", cells.get("draw", ""))
        try:
            corrected = _is_corrected(cells) or _differs_from_mark(columns, row)
            if not corrected and (edited := _edited_titles(cells)) and cells.get("checked") not in _NO:
                names = unguarded(str(columns[edited][row]))
                retitled[row] = LabelSyntax().from_names(names.split(";") if edited == "meanings" else [names])
                corrected = True
            taken[row] = is_ticked(cells["checked"], "checked") if cells.get("checked") else corrected or all_checked
            draws[row] = (
                *(map(int, drawn.groups()) if drawn else (0, 0)),
                corrected,
                ("candidate_1" in cells or MARK in cells) and not corrected,
            )
        except BadRow as fault:
            taken[row], faults[row] = True, Reject(row, str(fault), "\t".join(cells.values()))
    batch.relabel({row: labels for row, labels in retitled.items() if row not in faults})
    batch.reject([faults[row] for row in faults.keys() - {one.row for one in batch.rejects}])
    return replace(batch.subset(taken), draws=draws[taken])


def _differs_from_mark(columns: Mapping[str, Sequence[Any]], row: int) -> bool:
    answer = next((columns[name][row] for name in _ANSWERS if name in columns), None)
    return MARK in columns and answer_mark(answer) != _as_typed(columns[MARK][row])


def _as_typed(cell: Any) -> str:
    return "" if is_missing(cell) else unguarded(str(cell).strip()).casefold()


def is_ticked(mark: str, column: str) -> bool:
    mark = mark.strip().casefold()
    if mark not in _YES + _NO:
        raise BadRow(f"the mark {shown(mark)} in `{column}` may mean yes or no; write x or no, or leave it empty")
    return mark in _YES


def _offered(cells: Mapping[str, str], kind: str) -> list[str]:
    return [cells[name] for name in (f"{kind}_1", f"{kind}_2", f"{kind}_3") if name in cells]


def _is_corrected(cells: Mapping[str, str]) -> bool:
    """As written, `path` held the first candidate or the given path, and `paths` the first few candidates."""
    offered = [cells["given_path"]] if "given_path" in cells else _offered(cells, "candidate")
    if not offered:
        return False
    if "paths" not in cells:
        return cells.get("path", "") not in ("", offered[0])
    given, is_list = [path.strip() for path in cells["paths"].split(";")], cells["paths"].startswith("[")
    if "given_path" in cells:  # It is the least likely of them.
        return offered[0] not in given and not is_list
    if not is_list and given[: len(offered)] != offered[: len(given)]:
        return True
    meanings, said = _offered(cells, "meaning"), cells.get("meanings", "")
    lacks_last = any(meanings[len(given) :]) and said.startswith("; ".join(meanings[: len(given) + 1]))
    return lacks_last and not _edited_titles(cells)


def _edited_titles(cells: Mapping[str, str]) -> str | None:
    """The column of titles, if a person has changed it."""
    meanings = _offered(cells, "meaning")
    if cells.get("meanings") and "paths" in cells:
        if MEANINGS_MARK in cells:
            return None if answer_mark(cells["meanings"]) == cells[MEANINGS_MARK] else "meanings"
        return (
            None
            if cells["meanings"].startswith("; ".join(meanings[: cells["paths"].count(";") + 1]).strip())
            else "meanings"
        )
    titles = cells.get("titles", "")
    if not (titles and meanings) or titles.startswith("["):  # A list has its titles quoted.
        return None
    return None if titles == meanings[0] or titles.endswith(f"> {meanings[0]}") else "titles"
