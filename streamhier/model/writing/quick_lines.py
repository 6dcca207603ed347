"""The usual records as JSON Lines, straight from the arrays of answers.

The bytes are those of `RecordMaker`'s records. Making those as objects holds the GIL, and so stops all the workers.
"""

from collections.abc import Sequence

import numpy as np
import orjson

from streamhier.core.kernels.compiling import callee, kernel
from streamhier.core.kernels.strings import Strings
from streamhier.core.options.labelling import SearchOptions
from streamhier.model.labelling.records import Answers, OutputRecord
from streamhier.taxonomy.tree import Taxonomy

_ID, _PATH, _SCORE, _TITLES, _LEVELS, _CHOICES, _CHOICE, _COMMA, _QUOTE, _CLOSE, _CHOSEN, _ENDINGS = range(12)
_CHOICE_BYTES, _LEVEL_BYTES = 200, 40  # at most, apart from the names


class QuickLines:
    """For whole answers, with or without alternatives or a set, and no other fields."""

    def __init__(self, taxonomy: Taxonomy, stamps: Sequence[OutputRecord], options: SearchOptions) -> None:
        choices = "labels" if options.threshold is not None else "alternatives" if options.top_k > 1 else ""
        parts = ['{"id":"', '","path":[', '],"score":', ',"titles":[', ',"level_scores":[']
        parts += [f'],"{choices}":[' if choices else "", '{"path":[', ",", '"', "]", "}"]
        endings = [f"],{orjson.dumps(stamp).decode()[1:]}\n" for stamp in (stamps[0] | {"no_evidence": True}, *stamps)]
        parts += endings
        self._parts, self._options, self._taxonomy = Strings.of(parts), options, taxonomy
        self._names, self._titles = _escaped(taxonomy.names), _escaped(taxonomy.titles)
        own = _LEVEL_BYTES + 2 * np.diff(self._names.offsets) + np.diff(self._titles.offsets)
        self._sizes, above = own + _CHOICE_BYTES, np.maximum(taxonomy.parents, 0)  # room for each node as an answer
        self._ending_sizes, steps = np.diff(Strings.of(endings).offsets), above
        while steps.any():
            self._sizes, steps = self._sizes + own[steps], above[steps]

    def lines(self, answers: Answers, ids: Strings, rows_before: int) -> bytes:
        options, taxonomy, ids = self._options, self._taxonomy, _escaped(ids)
        listed = (answers.classes >= 0) & (answers.scores >= (options.threshold or 0))
        listed[:, options.top_k if options.threshold is None else options.max_labels :] = False
        listed[:, 0] &= options.threshold is not None
        best, choices = answers.classes[:, 0].copy(), answers.classes[listed]
        on_path = np.arange(answers.levels.shape[1]) < taxonomy.depths[best][:, None]
        endings = np.where(answers.evidence, 1 + answers.sources, 0).astype(np.int32)
        size = len(ids.data) + self._sizes[best].sum() + self._sizes[choices].sum() + self._ending_sizes[endings].sum()
        out = np.empty(size, np.uint8)
        numbers = _spelled(answers.levels[on_path]), _spelled(answers.scores[listed])
        tree = self._names, self._titles, taxonomy.parents, taxonomy.depths
        rows = ids, rows_before, best, endings, listed.sum(1), choices
        return out[: _write(*rows, *numbers, *tree, self._parts, out)].tobytes()


def _escaped(strings: Strings) -> Strings:
    """As they stand between the quotes."""
    if ((strings.data < ord(" ")) | (strings.data == ord('"')) | (strings.data == ord("\\"))).any():
        return Strings.of(orjson.dumps(text)[1:-1].decode() for text in strings.tolist())
    return strings


def _spelled(numbers: np.ndarray) -> Strings:
    """Each begins with the bracket or comma that comes before it in their list."""
    data = np.frombuffer(bytearray(orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)), np.uint8)
    return Strings(data, np.concatenate([[0], np.flatnonzero(data == ord(",")), [len(data) - 1]]))


@callee
def _put(strings: Strings, index: int, skip: int, out: np.ndarray, at: int) -> int:
    for place in range(strings.offsets[index] + skip, strings.offsets[index + 1]):
        out[np.uint64(at)] = strings.data[np.uint64(place)]
        at += 1
    return at


@callee
def _put_path(
    node: int, depth: int, shown: Strings, names: Strings, parents: np.ndarray, parts: Strings, out: np.ndarray, at: int
) -> int:
    """A node that has nothing to be `shown` by has its name."""
    for level in range(depth):
        step = node
        for _ in range(depth - 1 - level):
            step = parents[step]
        at = _put(parts, _QUOTE, 0, out, _put(parts, _COMMA, 0, out, at) if level else at)
        at = _put(shown if shown.offsets[step + 1] > shown.offsets[step] else names, step, 0, out, at)
        at = _put(parts, _QUOTE, 0, out, at)
    return at


@kernel
def _write(
    ids: Strings,
    rows_before: int,
    best: np.ndarray,
    endings: np.ndarray,
    counts: np.ndarray,
    choices: np.ndarray,
    levels: Strings,
    scores: Strings,
    names: Strings,
    titles: Strings,
    parents: np.ndarray,
    depths: np.ndarray,
    parts: Strings,
    out: np.ndarray,
) -> int:
    """Returns the number of bytes. Row i has the next counts[i] of the `choices` and their `scores`."""
    at = level = choice = 0
    for row in range(len(best)):
        at = _put(ids, row, 0, out, _put(parts, _ID, 0, out, at))
        if ids.offsets[row] == ids.offsets[row + 1]:
            number, power = rows_before + row + 1, 1
            while 10 * power <= number:
                power *= 10
            while power:
                out[at], at, power = ord("0") + number // power % 10, at + 1, power // 10
        for rank in range(-1, counts[row]):  # The answer itself comes first.
            node = best[row] if rank < 0 else choices[choice]
            depth = depths[node]
            at = _put(parts, _COMMA, 0, out, at) if rank > 0 else at
            at = _put(parts, _PATH if rank < 0 else _CHOICE, 0, out, at)
            at = _put(parts, _SCORE, 0, out, _put_path(node, depth, names, names, parents, parts, out, at))
            at = _put(levels, level + depth - 1, 1, out, at) if rank < 0 else _put(scores, choice, 1, out, at)
            if len(titles.data):
                at = _put_path(node, depth, titles, names, parents, parts, out, _put(parts, _TITLES, 0, out, at))
                at = _put(parts, _CLOSE, 0, out, at)
            if rank < 0:
                at = _put(parts, _LEVELS, 0, out, at)
                for step in range(depth):
                    at = _put(levels, level + step, int(step == 0), out, at)
                at, level = _put(parts, _CHOICES, 0, out, at), level + depth
            else:
                at, choice = _put(parts, _CHOSEN, 0, out, at), choice + 1
        at = _put(parts, _ENDINGS + endings[row], 0, out, at)
    return at
