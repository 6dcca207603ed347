"""Records as the rows of a table that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import orjson

from streamhier.core.options.labelling import SearchOptions
from streamhier.model.labelling.records import OutputRecord
from streamhier.reading.formats.own_tables import MARK, answer_mark
from streamhier.reading.formulas import guarded

_LEVELS = " > "
_MISLEADING = "[", "'"  # the start of a list, and the guard against a formula
_ANY_VALUE = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS  # as kept columns may hold
_FIELDS = {"id", "path", "score", "titles", "level_scores", "alternatives", "labels", "label_scores", "explanation"}
_FIELDS |= {"model_version", "model_id", "no_evidence", "skipped", "note", "label_titles", MARK}
_SOURCE_FIELDS = ("source", "rule")
_PRECISION_FIELDS = ("decision", "candidates", "candidate_scores", "candidate_titles")


def is_field(name: str, options: SearchOptions, sources: bool) -> bool:
    """Whether the output has a field or a column of this name, or may have. `sources`: as `OutputColumns` has it."""
    if name in _SOURCE_FIELDS:
        return sources
    numbered = name.rstrip("0123456789") in ("path_", "score_", "titles_")
    return name in _FIELDS or numbered or (options.precision is not None and name in _PRECISION_FIELDS)


def kept_names(columns: Iterable[str], is_taken: Callable[[str], bool]) -> dict[str, str]:
    """The name under which each input column is carried through, which must not be one that is taken."""
    names = {column: column for column in columns}
    for column in filter(is_taken, names):
        name = f"input_{column}"
        while name in names.values() or is_taken(name):
            name = f"input_{name}"
        names[column] = name
    return names


def cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    if isinstance(value, list | dict):
        return json_bytes(value).decode()
    if type(value) is float and 1e-5 <= value < 1e-4:
        return _number(value)
    return guarded(value) if isinstance(value, str) else value


def path_cell(path: Sequence[str]) -> str:
    """A list, where a name would be read as something else. Readers take either form."""
    cell = _LEVELS.join(path)
    return repr(list(path)) if cell.startswith(_MISLEADING) or any(">" in name for name in path) else cell


def paths_cell(paths: Sequence[Sequence[str]]) -> str:
    """A list of lists, where a name holds either separator."""
    if any(">" in name or ";" in name or name.startswith(_MISLEADING) for path in paths for name in path):
        return repr(list(map(list, paths)))
    return "; ".join(map(_LEVELS.join, paths))


def mark_of(record: OutputRecord) -> str:
    """By which `update` can tell whether a person has changed the answer."""
    if "labels" in record:
        return answer_mark(record["labels"])
    return _mark_of_path(tuple(record["path"]))


_mark_of_path = lru_cache(1 << 15)(answer_mark)


def json_bytes(value: Any) -> bytes:
    return orjson.dumps(value, str, _ANY_VALUE)


def json_lines(records: Iterable[Any]) -> bytes:
    dumps, option = orjson.dumps, _ANY_VALUE | orjson.OPT_APPEND_NEWLINE
    return b"".join([dumps(record, str, option) for record in records])


def delimited(rows: Iterable[Sequence[Any]], delimiter: str = ",") -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(map(cell, row) for row in rows)
    return text.getvalue().encode("utf-8", "replace")


class OutputColumns:
    """The same columns for every row, whatever its record holds."""

    def __init__(self, options: SearchOptions, titles: bool, code: str | None, sources: bool) -> None:
        """`sources`: the model has checked rows or rules, so each answer says where it came from."""
        self._sources = *(_SOURCE_FIELDS if sources else ()), "model_id"
        self._options, self._code = options, [code] if code else []
        self._fields = ["path", "score", "titles"] if titles else ["path", "score"]
        self._has_decisions = options.precision is not None
        self._ranks = range(2, options.top_k + 1 if options.threshold is None else 0)

    def header(self, kept: Sequence[str]) -> list[str]:
        options, titled = self._options, "titles" in self._fields
        names = ["id", *self._code, *self._fields, *(f"{name}_{rank}" for rank in self._ranks for name in self._fields)]
        if options.threshold is not None:
            names += ["labels", "label_scores"]
            if titled:
                names.append("label_titles")
        if options.explain:
            names.append("explanation")
        names += ["level_scores", "note", "model_version", *kept]
        return [*names, *(_PRECISION_FIELDS[: 3 + titled] if self._has_decisions else ()), *self._sources, MARK]

    def row(self, record: OutputRecord, kept: Sequence[str]) -> list[Any]:
        row, others = (
            [record["id"], *map(record.get, self._code), *self._choice(record)],
            record.get("alternatives", ()),
        )
        for rank in self._ranks:
            row += self._choice(others[rank - 2]) if rank - 2 < len(others) else [None] * len(self._fields)
        if self._options.threshold is not None:
            row += self._several(record["labels"])
        if self._options.explain:
            row.append("; ".join(map(_reason, record.get("explanation", ()))))
        note = (
            f"skipped: {record['skipped']}"
            if "skipped" in record
            else ("no evidence" if "no_evidence" in record else "")
        )
        row += [
            _LEVELS.join(map(_number, record["level_scores"])),
            note,
            record["model_version"],
            *map(record.get, kept),
        ]
        if self._has_decisions:
            row += [record["decision"], *self._several(record["candidates"])]
        return [*row, *map(record.get, self._sources), record.get(MARK) or mark_of(record)]

    def _several(self, choices: Sequence[OutputRecord]) -> list[str]:
        cells = [paths_cell([one["path"] for one in choices]), "; ".join(_number(one["score"]) for one in choices)]
        return cells + ([paths_cell([one["titles"] for one in choices])] if "titles" in self._fields else [])

    def _choice(self, choice: OutputRecord) -> list[Any]:
        return [choice[name] if name == "score" else path_cell(choice.get(name, ())) for name in self._fields]


def _number(score: float) -> str:
    """As in JSON: 0.00001, and not 1e-05."""
    return orjson.dumps(score).decode()


def _reason(step: OutputRecord) -> str:
    shown = [(one["word"], one["weight"]) for one in step["words"][:5]]
    if "embedding" in step:
        shown.append(("embedding:", step["embedding"]))
    words = ", ".join(f"{word} {weight:+.2f}" for word, weight in shown)
    reason = f"{''.join(step['path'][-1:])} over {''.join(step['against'][-1:])} ({words})"
    if match := step.get("match"):
        reason += f'; "{match["text"]}" matches the name "{match["name"]}"'
    if not (shares := step.get("second_stage")):
        return reason
    terms = [f"{name.replace('_', ' ')} {share:+.2f}" for name, share in shares.items() if name != "against" and share]
    return f"{reason}; in all, over {path_cell(shares['against'])} ({', '.join(terms)})"
