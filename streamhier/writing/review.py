"""The rows most worth a person's time, as a table that can be corrected and passed to `update`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from streamhier.features.recipe import Recipe
from streamhier.kernels.strings import Strings
from streamhier.options.naming import Option, option
from streamhier.prediction.records import CANDIDATES, Answers
from streamhier.reading.batch import Batch
from streamhier.taxonomy.tree import Taxonomy
from streamhier.writing.corrections import Row, write_corrections
from streamhier.writing.tables import path_cell, paths_cell

_LEAST_POOL, _POOL = 10_000, 4  # rows to choose from, and as a multiple of those wanted
_POOL_BYTES = 32 << 20


@dataclass(slots=True)
class Doubt:
    """A document, with its best classes."""

    id: str
    text: str
    classes: list[int]
    scores: list[float]
    kept: Row = field(default_factory=dict)
    occurrences: int = 1

    @property
    def bytes(self) -> int:
        return 400 + len(self.text) + sum(100 + len(str(cell)) for cell in self.kept.values())


class Review:
    def __init__(self, size: int, threshold: float | None, most: int) -> None:
        """With a `threshold`, documents have several labels, and the answer is the `most` that score so much."""
        self._most = most
        self._size, self._wanted, self.threshold = size, max(_LEAST_POOL, _POOL * size), threshold
        self._rows: dict[int, Doubt] = {}
        self._bytes = 0

    def add(self, batch: Batch, kept: Mapping[str, Sequence[Any]], keys: np.ndarray, answers: Answers) -> None:
        """Texts with the same key are duplicates."""
        texts = batch.content
        assert isinstance(texts, Strings)
        usable = np.diff(texts.offsets) > 0
        usable[[reject.row for reject in batch.rejects]] = False
        for row in np.flatnonzero(usable).tolist():
            if (key := keys.item(row)) in self._rows:
                self._rows[key].occurrences += 1
                continue
            count = max(CANDIDATES, np.count_nonzero(answers.scores[row] >= (self.threshold or 1)))
            classes, scores = (array[row, :count].tolist() for array in (answers.classes, answers.scores))
            cells = {name: column[row] for name, column in kept.items()}
            self._rows[key] = Doubt(batch.ids.get(row), texts.get(row), classes, scores, cells)
            self._bytes += self._rows[key].bytes
        if len(self._rows) > 2 * self._wanted or self._bytes > _POOL_BYTES:
            self._keep(max(self._size, min(self._wanted, len(self._rows) // 2)))

    def write(self, path: Path, taxonomy: Taxonomy, recipe: Recipe, sources: Sequence[Path]) -> None:
        from streamhier.writing.coverage import most_instructive

        self._keep(self._wanted)
        rows = [row for _, row in sorted(self._rows.items())]
        doubts, occurrences = np.array([(1 - row.scores[0], row.occurrences) for row in rows]).reshape(-1, 2).T
        texts, answers = [row.text for row in rows], [row.classes[0] for row in rows]
        chosen = most_instructive(texts, doubts, occurrences, answers, recipe, self._size)
        write_review(
            option.review, path, taxonomy, [rows[at] for at in chosen], self.threshold, self._most, sources=sources
        )

    def _keep(self, count: int) -> None:
        """A sample, in which a row's chance goes with its doubt and its occurrences. Its key is the random number."""

        def priority(key: int) -> float:
            return (1 - self._rows[key].scores[0]) * self._rows[key].occurrences / (1 + key % (1 << 32))

        self._rows = {key: self._rows[key] for key in sorted(self._rows, key=priority, reverse=True)[:count]}
        self._bytes = sum(row.bytes for row in self._rows.values())


def write_review(
    flag: Option,
    path: Path,
    taxonomy: Taxonomy,
    doubts: Iterable[Doubt],
    threshold: float | None = None,
    most: int | None = None,
    *,
    sources: Sequence[Path] = (),
) -> None:
    """The column `path` holds the model's answer, to be corrected; with a `threshold`, `paths` holds its set."""
    answer, titled = "path" if threshold is None else "paths", taxonomy.has_titles
    header = ["id", "text", answer, "checked", "occurrences", *["titles" if threshold is None else "meanings"] * titled]
    for rank in range(1, CANDIDATES + 1):
        header += [f"candidate_{rank}", f"score_{rank}", *[f"meaning_{rank}"] * titled]
    rows = []
    for doubt in doubts:
        best, cells = doubt.classes[0], {"id": doubt.id, "text": doubt.text, "occurrences": doubt.occurrences}
        if threshold is None:
            cells |= {"path": path_cell(taxonomy.path(best)), "titles": path_cell(taxonomy.title_path(best))}
        else:
            others = zip(doubt.classes[1:], doubt.scores[1:], strict=True)
            nodes = [best, *(node for node, score in others if node >= 0 and score >= threshold)][:most]
            cells["paths"] = paths_cell(list(map(taxonomy.path, nodes)))
            cells["meanings"] = "; ".join(map(taxonomy.titles.get, nodes))
        for rank, (node, score) in enumerate(zip(doubt.classes[:CANDIDATES], doubt.scores, strict=False), 1):
            if node >= 0:
                cells[f"candidate_{rank}"], cells[f"score_{rank}"] = path_cell(taxonomy.path(node)), score
                cells[f"meaning_{rank}"] = taxonomy.titles.get(node)
        rows.append((cells, doubt.kept))
    write_corrections(flag, path, header, rows, sources)
