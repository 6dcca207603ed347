"""Records as JSON Lines or as delimited text, straight from the arrays of answers.

The bytes are those that `RecordMaker`'s records would give. This takes a tenth of the time, and leaves the GIL free.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import orjson

from streamhier.core.kernels.strings import Strings
from streamhier.core.kernels.text_columns import (
    holding,
    listed,
    replaced,
    side_by_side,
    spread,
    starting_with,
    taken,
    where,
)
from streamhier.core.options.labelling import SearchOptions
from streamhier.model.labelling.records import ACCEPTED, DECISIONS, SHOWN_CANDIDATES, Answers, OutputRecord
from streamhier.model.writing.tables import cell, json_bytes
from streamhier.reading.formats.own_tables import MARK, answer_mark
from streamhier.reading.formulas import FIRST_BYTES, guarded
from streamhier.taxonomy.tree import ROOT, Taxonomy

Kept = Mapping[str, Sequence[Any]]  # by the name that a column has in the output
_ESCAPED_IN_JSON = bytes(range(ord(" "))) + b'"\\'


class _Choices(NamedTuple):
    """Some classes for each row, end to end."""

    counts: np.ndarray
    nodes: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, answers: Answers, firsts: np.ndarray | int, stops: np.ndarray | int, least: float = 0) -> "_Choices":
        ranks = np.arange(answers.classes.shape[1])
        wanted = (np.reshape(firsts, (-1, 1)) <= ranks) & (ranks < np.reshape(stops, (-1, 1)))
        wanted = wanted & (answers.classes >= 0) & (answers.scores >= least)
        return cls(wanted.sum(1), answers.classes[wanted], answers.scores[wanted])


class ColumnWriter:
    """For rows that have an answer and no explanation. Safe to share among threads."""

    def __init__(
        self, taxonomy: Taxonomy, stamps: Sequence[OutputRecord], options: SearchOptions, code: str | None
    ) -> None:
        self._taxonomy, self._stamps, self._options, self._code = taxonomy, stamps, options, code
        untitled = np.flatnonzero(np.diff(taxonomy.titles.offsets) == 0)
        self._names = {"path": taxonomy.names}
        if taxonomy.has_titles:
            self._names["titles"] = replaced(taxonomy.titles, untitled, taken(taxonomy.names, untitled))
        self._marks = np.zeros(len(taxonomy), f"S{len(answer_mark(()))}")

    def json_lines(self, answers: Answers, ids: Strings, kept: Kept) -> Strings:
        options, (nodes, scores, level_scores) = self._options, self._given(answers, ",")
        parts: list[Strings | str] = [
            '{"id":"',
            _escaped(ids),
            '",',
            self._json_fields(nodes, scores),
            ',"level_scores":[',
            level_scores,
            "]",
        ]
        if options.threshold is not None:
            labels = _Choices.of(answers, 0, options.max_labels, options.threshold)
            parts += [',"labels":', self._json_list(labels)]
        elif options.top_k > 1:
            firsts = self._first_alternatives(answers)
            parts += [',"alternatives":', self._json_list(_Choices.of(answers, firsts, firsts + options.top_k - 1))]
        if options.precision is not None:
            decisions = taken(Strings.of(DECISIONS), answers.decisions)
            parts += [',"decision":"', decisions, '","candidates":', self._json_list(self._candidates(answers))]
        parts += [",", taken(self._json_stamps, answers.sources), where(~answers.evidence, ',"no_evidence":true')]
        if self._code:
            parts += [f',{_json(self._code)}:"', _escaped(self._codes(nodes)), '"']
        if kept:
            parts += [f',"{MARK}":"', self._marks_of(nodes), '"']
        for name, values in kept.items():
            parts += [f",{_json(name)}:", Strings.of_bytes(map(json_bytes, values))]
        return side_by_side(*parts, "}\n")

    def table(self, answers: Answers, ids: Strings, kept: Kept, header: Sequence[str], delimiter: str) -> Strings:
        """For single answers. It is wrong in the rows that `have_odd_names`."""
        nodes, scores, level_scores = self._given(answers, " > ")
        texts = {"id": ids, "note": where(~answers.evidence, "no evidence"), MARK: self._marks_of(nodes)}
        texts |= {field: self._paths(field, nodes) for field in self._names}
        texts |= {name: taken(values, answers.sources) for name, values in self._table_stamps.items()}
        numbers, firsts = {"score": _spelled(scores), "level_scores": level_scores}, self._first_alternatives(answers)
        if self._code:
            texts[self._code] = self._codes(nodes)
        for rank in range(2, 2 + sum(name.startswith("score_") and name not in kept for name in header)):
            one = _Choices.of(answers, firsts + rank - 2, firsts + rank - 1)
            texts |= {f"{field}_{rank}": spread(self._paths(field, one.nodes), one.counts) for field in self._names}
            numbers[f"score_{rank}"] = spread(_spelled(one.scores), one.counts)
        if self._options.precision is not None:
            some, columns = self._candidates(answers), {"path": "candidates", "titles": "candidate_titles"}
            texts["decision"] = taken(Strings.of(DECISIONS), answers.decisions)
            texts |= {
                columns[field]: listed(self._paths(field, some.nodes), some.counts, "; ") for field in self._names
            }
            numbers["candidate_scores"] = listed(_spelled(some.scores), some.counts, "; ")
        cells = numbers | {name: _quoted(_guarded(column), delimiter) for name, column in texts.items()}
        cells |= {name: _quoted(_cells(values), delimiter) for name, values in kept.items()}
        parts = [part for name in header for part in (delimiter, cells[name])]
        return side_by_side(*parts[1:], "\r\n")

    def have_odd_names(self, answers: Answers) -> np.ndarray:
        """bool: the rows in which a table may have to write a path as a list."""
        return np.asarray((self._is_odd[answers.classes] & (answers.classes >= 0)).any(1))

    def _given(self, answers: Answers, separator: str) -> tuple[np.ndarray, np.ndarray, Strings]:
        """Each answer as far as it is given: its node, its score, and the scores of its levels."""
        nodes, depths = answers.classes[:, 0].copy(), answers.depths
        while len(deeper := np.flatnonzero(self._taxonomy.depths[nodes] > depths)):
            nodes[deeper] = self._taxonomy.parents[nodes[deeper]]
        scores = np.where(depths > 0, answers.levels[np.arange(len(nodes)), depths - 1], 0.0)
        levels = answers.levels[np.arange(answers.levels.shape[1]) < depths[:, None]]
        return nodes, scores, listed(_spelled(levels), depths, separator)

    def _first_alternatives(self, answers: Answers) -> np.ndarray:
        """An answer that was cut short has its own class as the first."""
        return np.where(answers.depths == self._taxonomy.depths[answers.classes[:, 0]], 1, 0)

    def _candidates(self, answers: Answers) -> _Choices:
        shown = max(SHOWN_CANDIDATES, self._options.top_k)
        return _Choices.of(answers, 0, np.where(answers.decisions == ACCEPTED, 0, shown))

    def _steps(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The paths to these nodes, end to end, and the length of each."""
        depths = self._taxonomy.depths[nodes]
        steps, places = np.empty(depths.sum(), np.int32), np.cumsum(depths) - 1
        while (going := nodes != ROOT).any():
            nodes, places = nodes[going], places[going]
            steps[places] = nodes
            nodes, places = self._taxonomy.parents[nodes], places - 1
        return steps, depths

    def _paths(self, field: str, nodes: np.ndarray) -> Strings:
        return taken(self._names[field], *self._steps(nodes), " > ")

    def _codes(self, nodes: np.ndarray) -> Strings:
        return taken(self._taxonomy.names, nodes[nodes != ROOT], nodes != ROOT)

    def _marks_of(self, nodes: np.ndarray) -> Strings:
        for node in set(nodes[self._marks[nodes] == b""].tolist()):
            self._marks[node] = answer_mark(self._taxonomy.path(node))
        return Strings(self._marks[nodes].view(np.uint8), np.arange(len(nodes) + 1) * self._marks.itemsize)

    def _json_fields(self, nodes: np.ndarray, scores: np.ndarray) -> Strings:
        steps = self._steps(nodes)
        paths = {field: taken(names, *steps, ",") for field, names in self._json_names.items()}
        titles = (',"titles":[', paths["titles"], "]") if "titles" in paths else ()
        return side_by_side('"path":[', paths["path"], '],"score":', _spelled(scores), *titles)

    def _json_list(self, choices: _Choices) -> Strings:
        objects = side_by_side("{", self._json_fields(choices.nodes, choices.scores), "}")
        return side_by_side("[", listed(objects, choices.counts, ","), "]")

    @cached_property
    def _json_names(self) -> dict[str, Strings]:
        return {field: side_by_side('"', _escaped(names), '"') for field, names in self._names.items()}

    @cached_property
    def _json_stamps(self) -> Strings:
        return Strings.of(_json(stamp)[1:-1] for stamp in self._stamps)

    @cached_property
    def _table_stamps(self) -> dict[str, Strings]:
        names = {"rule", *self._stamps[0]} if "source" in self._stamps[0] else set(self._stamps[0])
        return {name: Strings.of(str(stamp.get(name, "")) for stamp in self._stamps) for name in names}

    @cached_property
    def _is_odd(self) -> np.ndarray:
        """By node: whether a name on its path would be misread among separators."""
        is_odd = np.any([holding(one, b">;") | starting_with(one, b"['") for one in self._names.values()], axis=0)
        is_odd[ROOT], parents = False, np.maximum(self._taxonomy.parents, ROOT)
        while (is_odd[parents] & ~is_odd).any():
            is_odd |= is_odd[parents]
        return np.asarray(is_odd)


def _json(value: Any) -> str:
    return orjson.dumps(value).decode()


def _escaped(strings: Strings) -> Strings:
    """As they stand between the quotes of JSON."""
    present = bytes(set(_ESCAPED_IN_JSON).intersection(np.flatnonzero(np.bincount(strings.data)).tolist()))
    rows = np.flatnonzero(holding(strings, present))
    return replaced(strings, rows, Strings.of(_json(strings.get(row))[1:-1] for row in rows.tolist()))


def _spelled(numbers: np.ndarray) -> Strings:
    text = np.frombuffer(orjson.dumps(np.ascontiguousarray(numbers), option=orjson.OPT_SERIALIZE_NUMPY), np.uint8)[1:-1]
    is_comma = text == ord(",")
    ends = np.append(np.flatnonzero(is_comma), len(text))[: len(numbers)] - np.arange(len(numbers))
    return Strings(text[~is_comma], np.append(0, ends))


def _cells(values: Sequence[Any]) -> Strings:
    if set(map(type, values)) == {str}:
        return _guarded(Strings.of(values))
    return Strings.of("" if value is None else str(cell(value)) for value in values)


def _guarded(cells: Strings) -> Strings:
    rows = np.flatnonzero(starting_with(cells, FIRST_BYTES))
    return replaced(cells, rows, Strings.of(guarded(cells.get(row)) for row in rows.tolist()))


def _quoted(cells: Strings, delimiter: str) -> Strings:
    """As the csv module quotes them."""
    has_quote = holding(cells, b'"')
    needs_quotes = has_quote | holding(cells, delimiter.encode() + b"\r\n")
    if not needs_quotes.any():
        return cells
    rows, quotes = np.flatnonzero(has_quote), where(needs_quotes, '"')
    return side_by_side(
        quotes, replaced(cells, rows, Strings.of(cells.get(row).replace('"', '""') for row in rows.tolist())), quotes
    )
