"""Records as the rows of a table that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import orjson

from streamhier.options import SearchOptions
from streamhier.prediction.records import Record
from streamhier.reading.formulas import guarded

_LEVELS = " > "
_ANY_VALUE = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS  # as kept columns may hold
_FIELDS = {"id", "path", "score", "titles", "level_scores", "alternatives", "labels", "label_scores", "explanation"}
_FIELDS |= {"model_version", "no_evidence", "skipped", "note", "label_titles"}


def kept_name(column: str) -> str:
    """The name under which an input column is carried through, which must not be that of an output field."""
    taken = column in _FIELDS or column.rstrip("0123456789") in ("path_", "score_", "titles_")
    return f"input_{column}" if taken else column


def cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    if isinstance(value, list | dict):
        return json_bytes(value).decode()
    return guarded(value) if isinstance(value, str) else value


def path_cell(path: Sequence[str]) -> str:
    """A list, where a name holds the separator. Readers take either form."""
    return repr(list(path)) if any(">" in name for name in path) else _LEVELS.join(path)


def paths_cell(paths: Sequence[Sequence[str]]) -> str:
    """A list of lists, where a name holds either separator."""
    if any(mark in name for path in paths for name in path for mark in ">;"):
        return repr(list(map(list, paths)))
    return "; ".join(map(_LEVELS.join, paths))


def json_bytes(value: Any) -> bytes:
    return orjson.dumps(value, str, _ANY_VALUE)


def json_lines(records: Iterable[Mapping[str, Any]]) -> bytes:
    dumps, option = orjson.dumps, _ANY_VALUE | orjson.OPT_APPEND_NEWLINE
    return b"".join([dumps(record, str, option) for record in records])


def delimited(rows: Iterable[Sequence[Any]], delimiter: str = ",") -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(map(cell, row) for row in rows)
    return text.getvalue().encode("utf-8", "replace")


class Columns:
    """The same columns for every row, whatever its record holds."""

    def __init__(self, options: SearchOptions, titles: bool, kept: Sequence[str]) -> None:
        self._options, self._kept = options, kept
        self._fields = ["path", "score", "titles"] if titles else ["path", "score"]
        self._ranks = range(2, options.top_k + 1 if options.threshold is None else 0)

    @property
    def header(self) -> list[str]:
        names = ["id", *self._fields, *(f"{name}_{rank}" for rank in self._ranks for name in self._fields)]
        if self._options.threshold is not None:
            names += ["labels", "label_scores", *["label_titles"] * ("titles" in self._fields)]
        return [*names, *["explanation"] * self._options.explain, "level_scores", "note", "model_version", *self._kept]

    def row(self, record: Record) -> list[Any]:
        row, others = [record["id"], *self._choice(record)], record.get("alternatives", ())
        for rank in self._ranks:
            row += self._choice(others[rank - 2]) if rank - 2 < len(others) else [None] * len(self._fields)
        if self._options.threshold is not None:
            labels = record.get("labels", ())
            row += [
                paths_cell([one["path"] for one in labels]),
                "; ".join(str(one["score"]) for one in labels),
            ]
            if "titles" in self._fields:
                row.append(paths_cell([one["titles"] for one in labels]))
        if self._options.explain:
            row.append("; ".join(map(_reason, record.get("explanation", ()))))
        note = f"skipped: {record['skipped']}" if "skipped" in record else "no evidence" * ("no_evidence" in record)
        levels = _LEVELS.join(map(str, record["level_scores"]))
        return [*row, levels, note, record["model_version"], *(record[name] for name in self._kept)]

    def _choice(self, choice: Record) -> list[Any]:
        return [choice[name] if name == "score" else path_cell(choice.get(name, ())) for name in self._fields]


def _reason(step: Record) -> str:
    shown = [(one["word"], one["weight"]) for one in step["words"][:5]]
    shown += [("embedding:", step["embedding"])] if "embedding" in step else []
    words = ", ".join(f"{word} {weight:+.2f}" for word, weight in shown)
    reason = f"{''.join(step['path'][-1:])} over {''.join(step['against'][-1:])} ({words})"
    if not (shares := step.get("second_stage")):
        return reason
    terms = [f"{name.replace('_', ' ')} {share:+.2f}" for name, share in shares.items() if name != "against" and share]
    return f"{reason}; in all, over {path_cell(shares['against'])} ({', '.join(terms)})"
