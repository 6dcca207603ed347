"""The rows most worth a person's time, as a table that can be corrected and passed to `update`."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamhier.prediction.answers import Answers
from streamhier.prediction.output import drafted
from streamhier.prediction.tables import delimited, path_cell
from streamhier.strings import Strings
from streamhier.taxonomy.tree import Taxonomy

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
    def __init__(self, size: int) -> None:
        self._size = size
        self._rows: dict[int, _Row] = {}
        self._bytes = 0

    def add(self, texts: Strings, ids: Strings, keys: np.ndarray, answers: Answers) -> None:
        """Texts with the same key are duplicates."""
        for row in np.flatnonzero(np.diff(texts.offsets)).tolist():
            key = keys.item(row)
            if key not in self._rows:
                choices = answers.classes[row, :CANDIDATES].tolist(), answers.scores[row, :CANDIDATES].tolist()
                self._rows[key] = _Row(ids.get(row), texts.get(row), *choices)
                self._bytes += len(self._rows[key].text) + 400
            self._rows[key].occurrences += 1
        if len(self._rows) > 2 * _POOL * self._size or self._bytes > _POOL_BYTES:
            ranked = sorted(self._rows.items(), key=lambda item: -item[1].worth)
            self._rows = dict(ranked[: max(self._size, min(_POOL * self._size, len(ranked) // 2))])
            self._bytes = sum(len(row.text) + 400 for row in self._rows.values())

    def write(self, path: Path, taxonomy: Taxonomy) -> None:
        """`path` holds the model's answer, to be corrected. The byte-order mark tells Excel that this is UTF-8."""
        header = ["id", "text", "path", "occurrences"]
        for rank in range(1, CANDIDATES + 1):
            header += [f"candidate_{rank}", f"score_{rank}", *[f"meaning_{rank}"] * taxonomy.has_titles]
        table: list[list[object]] = [list(header)]
        for row in sorted(self._rows.values(), key=lambda row: -row.worth)[: self._size]:
            cells: list[object] = [row.id, row.text, path_cell(taxonomy.path(row.classes[0])), row.occurrences]
            for node, score in zip(row.classes, row.scores, strict=True):
                if node >= 0:
                    cells += [path_cell(taxonomy.path(node)), score, *[taxonomy.titles.get(node)] * taxonomy.has_titles]
            table.append(cells + [""] * (len(header) - len(cells)))
        with drafted(path) as draft:
            draft.write_bytes(b"\xef\xbb\xbf" + delimited(table, "\t" if path.suffix.lower() == ".tsv" else ","))
