"""The rows most worth a person's time, as a table that can be corrected and passed to `update`."""

import itertools
import logging
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamhier.prediction.records import Answers
from streamhier.strings import Strings
from streamhier.taxonomy.tree import Taxonomy
from streamhier.writing.tables import delimited, path_cell, paths_cell
from streamhier.writing.targets import copy_access, destination, drafted

log = logging.getLogger("streamhier")
CANDIDATES = 3
_POOL = 20  # times the rows wanted: room for a text to come up again and show that it is frequent
_POOL_BYTES = 32 << 20


@dataclass(slots=True)
class _Row:
    id: str
    text: str
    classes: list[int]
    scores: list[float]
    occurrences: int = 0

    @property
    def worth(self) -> float:
        return (1 - self.scores[0]) * math.sqrt(self.occurrences)


class Review:
    def __init__(self, size: int, threshold: float | None = None) -> None:
        """With a `threshold`, documents have several labels, and the answer is all that score so much."""
        self._size, self.threshold = size, threshold
        self._rows: dict[int, _Row] = {}
        self._bytes = 0

    def add(self, texts: Strings, ids: Strings, keys: np.ndarray, answers: Answers) -> None:
        """Texts with the same key are duplicates."""
        for row in np.flatnonzero(np.diff(texts.offsets)).tolist():
            key = keys.item(row)
            if key not in self._rows:
                count = max(CANDIDATES, np.count_nonzero(answers.scores[row] >= (self.threshold or 1)))
                choices = [array[row, :count].tolist() for array in (answers.classes, answers.scores)]
                self._rows[key] = _Row(ids.get(row), texts.get(row), choices[0], choices[1])
                self._bytes += len(self._rows[key].text) + 400
            self._rows[key].occurrences += 1
        if len(self._rows) > 2 * _POOL * self._size or self._bytes > _POOL_BYTES:
            ranked = sorted(self._rows.items(), key=lambda item: -item[1].worth)
            self._rows = dict(ranked[: max(self._size, min(_POOL * self._size, len(ranked) // 2))])
            self._bytes = sum(len(row.text) + 400 for row in self._rows.values())

    def write(self, path: Path, taxonomy: Taxonomy) -> None:
        """`path` holds the model's answer, to be corrected. The byte-order mark tells Excel that this is UTF-8."""
        header = ["id", "text", "path" if self.threshold is None else "paths", "occurrences"]
        with_titles = taxonomy.has_titles and self.threshold is not None
        header += ["meanings"] * with_titles
        for rank in range(1, CANDIDATES + 1):
            header += [f"candidate_{rank}", f"score_{rank}", *[f"meaning_{rank}"] * taxonomy.has_titles]
        table: list[list[object]] = [list(header)]
        for row in sorted(self._rows.values(), key=lambda row: -row.worth)[: self._size]:
            answer = self._answer(row)
            paths = list(map(taxonomy.path, answer))
            cell = path_cell(paths[0]) if self.threshold is None else paths_cell(paths)
            cells: list[object] = [row.id, row.text, cell, row.occurrences]
            cells += ["; ".join(map(taxonomy.titles.get, answer))] * with_titles
            for node, score in zip(row.classes[:CANDIDATES], row.scores, strict=False):
                if node >= 0:
                    cells += [path_cell(taxonomy.path(node)), score, *[taxonomy.titles.get(node)] * taxonomy.has_titles]
            table.append(cells + [""] * (len(header) - len(cells)))
        content = b"\xef\xbb\xbf" + delimited(table, "\t" if path.suffix.lower() == ".tsv" else ",")
        with drafted(path) as draft:
            draft.write_bytes(content)
            if path.is_file() and path.read_bytes() not in (content, b""):
                _set_aside(destination(path), draft)

    def _answer(self, row: _Row) -> list[int]:
        """The best class, and with several labels the others that reach the threshold."""
        if self.threshold is None:
            return row.classes[:1]
        others = zip(row.classes[1:], row.scores[1:], strict=True)
        return [row.classes[0], *(node for node, score in others if node >= 0 and score >= self.threshold)]


def _set_aside(path: Path, draft: Path) -> None:
    """An earlier review may hold someone's corrections."""
    copy_access(path, draft, writable=True)
    names = (path.with_stem(f"{path.stem}-old-{number}") for number in itertools.count(1))
    log.warning("The earlier %s is kept as %s", path, path.rename(next(name for name in names if not name.exists())))
