"""Choosing a review's rows from an input of any size: some to teach the model, and some at random to measure it.

If the first kind could be any rows, each review would leave an easier input for the next one to draw from. So a third
of the texts, told by their keys, are set aside for draws. A text that repeats may be taken either way.
"""

import logging
import pickle
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from xxhash import xxh3_64_intdigest

from streamhier.core.kernels.strings import Strings
from streamhier.core.options.naming import option
from streamhier.core.wording import counted
from streamhier.model.labelling.predictor import Predictor
from streamhier.model.labelling.records import MODEL, SHOWN_CANDIDATES, Answers
from streamhier.reading.batch import Batch
from streamhier.review.questions import drawn_rows_of, is_for_a_program, write_questions
from streamhier.review.table import ReviewRow, write_review
from streamhier.taxonomy.tree import Taxonomy

log = logging.getLogger("streamhier")
_LEAST_POOL, _POOL = 10_000, 2  # rows to choose from, and as a multiple of those wanted
_POOL_BYTES = 16 << 20  # that may be added before it is thinned again
_HELD_CHARACTERS = 1000  # The rest of a long row waits in a file.
_SET_ASIDE = 1 / 3  # of the texts, for draws
_LEAST_WITH_DRAWS = 10  # A smaller review is too precious for them.


class ReviewPool:
    def __init__(self, predictor: Predictor, size: int, threshold: float | None, most: int) -> None:
        """With a `threshold`, documents have several labels, and the answer is the `most` that score so much."""
        self._predictor, self._size, self.threshold, self._most = predictor, size, threshold, most
        self._wanted = max(_LEAST_POOL, _POOL * size)
        self._rows: dict[int, ReviewRow] = {}
        self._places: dict[int, int] = {}  # of the long rows, in the file
        self._file: IO[bytes] | None = None
        self._bytes, self._is_whole = 0, True

    def add(self, batch: Batch, kept: Mapping[str, Sequence[Any]], keys: np.ndarray, answers: Answers) -> None:
        """Texts with the same key are duplicates. One that a person or a rule has settled is not asked about."""
        texts = batch.content
        assert isinstance(texts, Strings)
        usable = (np.diff(texts.offsets) > 0) & (answers.sources == MODEL)
        usable[[reject.row for reject in batch.rejects]] = False
        self._is_whole &= bool((answers.sources == MODEL).all())
        for row in np.flatnonzero(usable).tolist():
            if (key := keys.item(row)) in self._rows:
                self._rows[key].occurrences += 1
                continue
            count = max(SHOWN_CANDIDATES, np.count_nonzero(answers.scores[row] >= (self.threshold or 1)))
            classes, scores = (array[row, :count].tolist() for array in (answers.classes, answers.scores))
            cells = {name: column[row] for name, column in kept.items()}
            self._rows[key] = ReviewRow(batch.ids.get(row), texts.get(row), classes, scores, cells)
            self._bytes += _bytes(self._rows[key])
        if len(self._rows) > 2 * (self._wanted + self._size) or self._bytes > _POOL_BYTES:
            self._keep()

    def write(self, path: Path, taxonomy: Taxonomy, sources: Sequence[Path]) -> None:
        self._keep()
        chosen, drawn = self._chosen(drawn_whole=not is_for_a_program(path))
        for rank, key in enumerate(sorted(drawn, key=lambda key: (-self._rows[key].scores[0], key)), 1):
            self._rows[key].draw = f"{rank} of {len(drawn)}"

        with self._file or nullcontext():
            if is_for_a_program(path):
                picked = [key for key in chosen if not self._rows[key].draw]
                rows, several = map(self._in_full, picked), self.threshold is not None
                write_questions(path, taxonomy, rows, sources, several_labels=several)
                log.info("Wrote %s to ask about into %s", counted(len(picked), "row"), path)
                path, chosen = drawn_rows_of(path), [key for key in chosen if self._rows[key].draw]
            table = partial(map, self._in_full, chosen)
            write_review(option.review, path, taxonomy, table, self.threshold, self._most, sources=sources)
        log.info("Wrote %s to check into %s", counted(len(chosen), "row"), path)

    def _chosen(self, *, drawn_whole: bool) -> tuple[list[int], list[int]]:
        """The review's rows, and those that are drawn, which are spread evenly for a person who stops early.

        drawn_whole: an input that fits in the review counts as one draw.
        """
        rows, size = self._rows, min(self._size, len(self._rows))
        if len(rows) == size and drawn_whole:
            return self._most_instructive(list(rows), size), list(rows) if self._is_whole else self._drawn(size)
        if size < _LEAST_WITH_DRAWS:
            return self._most_instructive(list(rows), size), []
        pickable = {key for key, row in rows.items() if row.occurrences > 1 or not _is_set_aside(key)}
        drawn = self._drawn(size // self._predictor.calibration.drawn_one_in)
        picked = self._most_instructive(list(pickable.difference(drawn)), size - len(drawn))
        taken = set(picked)
        drawn = [key for key in self._drawn(len(rows)) if key not in taken][: size - len(picked)]
        places = {key: at / len(picked) for at, key in enumerate(picked)}
        places |= {key: (at + 0.9) / len(drawn) for at, key in enumerate(drawn)}
        return sorted(places, key=places.__getitem__), drawn

    def _most_instructive(self, keys: list[int], count: int) -> list[int]:
        from streamhier.review.active_learning import most_instructive

        keys.sort()
        rows = [self._rows[key] for key in keys]
        uncertainties, occurrences = np.array([(1 - row.scores[0], row.occurrences) for row in rows]).reshape(-1, 2).T
        texts, answers = [row.text for row in rows], [row.classes[0] for row in rows]
        return [
            keys[at]
            for at in most_instructive(texts, uncertainties, occurrences, answers, self._predictor.recipe, count)
        ]

    def _drawn(self, count: int) -> list[int]:
        """A text's chance goes with its occurrences. Each version of the model draws anew."""

        def luck(key: int) -> float:
            occurrences = self._rows[key].occurrences
            share = occurrences * _SET_ASIDE if occurrences > 1 else 1
            return xxh3_64_intdigest(key.to_bytes(8), self._predictor.version) / share

        eligible = (key for key, row in self._rows.items() if row.occurrences > 1 or _is_set_aside(key))
        return sorted(eligible, key=luck)[:count]

    def _keep(self) -> None:
        """The draws, and a sample in which a row's chance goes with its doubt and its occurrences."""

        def priority(key: int) -> float:
            return (1 - self._rows[key].scores[0]) * self._rows[key].occurrences / (1 + key % (1 << 32))

        kept = [*sorted(self._rows, key=priority, reverse=True)[: self._wanted], *self._drawn(self._size)]
        self._rows = {key: self._rows[key] for key in kept}
        self._places = {key: place for key, place in self._places.items() if key in self._rows}
        for key, row in self._rows.items():
            if _bytes(row) > 2 * _HELD_CHARACTERS:
                self._file = self._file or TemporaryFile()  # noqa: SIM115
                self._places[key] = self._file.tell()
                pickle.dump((row.text, row.kept), self._file)
                row.text, row.kept = row.text[:_HELD_CHARACTERS], {}
        self._bytes = 0

    def _in_full(self, key: int) -> ReviewRow:
        if self._file is None or key not in self._places:
            return self._rows[key]
        self._file.seek(self._places[key])
        text, kept = pickle.load(self._file)
        return replace(self._rows[key], text=text, kept=kept)


def _is_set_aside(key: int) -> bool:
    return key % (1 << 32) > (1 << 32) * (1 - _SET_ASIDE)  # These are also the least likely to be in the pool.


def _bytes(row: ReviewRow) -> int:
    return 400 + len(row.text) + sum(100 + len(str(cell)) for cell in row.kept.values())
