"""What every reader produces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from streamhier.core.kernels.strings import Strings

MAX_BLOCK_ROWS = 16_384
USUAL_BLOCK_BYTES = 2 << 20
_EXCERPT_LETTERS = 200
# A review's row that was drawn at random has this `rank` by score `of` so many; any other has zeros. A row is
# neither `corrected` nor `untouched` if the columns that would tell have been deleted.
DRAW = np.dtype([("rank", "<u4"), ("of", "<u4"), ("corrected", "?"), ("untouched", "?")])


class Label(NamedTuple):
    """A label as the document gave it: a path from the top level down, or one bare id or name.

    The empty path is the label of a document that has an empty set of them.
    """

    parts: tuple[str, ...]
    bare: bool = False
    number: str = ""  # that the file gave for this name, and that a model or a taxonomy may have in its place

    def __str__(self) -> str:
        return " > ".join(self.parts)


class Vectors(NamedTuple):
    """Sparse rows with finite values. Indices are as the source gave them: never shifted, perhaps unsorted."""

    offsets: np.ndarray  # int64, (rows + 1)
    indices: np.ndarray  # int64, not negative
    values: np.ndarray  # float32


class Reject(NamedTuple):
    """A row that could not be used."""

    row: int  # within the batch
    reason: str  # cause and remedy, without the file and line
    content: str  # the row as it was written
    is_of_label: bool = False  # All else in the row is sound.


@dataclass
class Batch:
    """Consecutive records of one source. A rejected record keeps its row, with no text, vector or label."""

    source: str  # the name to use in messages
    lines: np.ndarray  # int64, (rows): the line, from 1, where each record starts
    content: Strings | Vectors
    ids: Strings  # empty where a record has none
    labels: list[Label]  # the distinct labels of this batch
    label_offsets: np.ndarray  # int64, (rows + 1)
    label_codes: np.ndarray  # int32: positions in `labels`, distinct within a row
    kept: dict[str, Sequence[Any]] = field(default_factory=dict)  # the columns named by `keep`
    rejects: list[Reject] = field(default_factory=list)
    dense: np.ndarray | None = None  # float32, (rows, dimensions): from --vector; zeros in a rejected row
    draws: np.ndarray = field(default_factory=lambda: np.empty(0, DRAW))  # by row, if a person has checked the rows
    files: Sequence[str] = ()  # by row, if each is a file

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int) -> str:
        return place_of(self, row)

    def excerpt(self, row: int) -> str:
        text = self.content.get(row) if isinstance(self.content, Strings) else ""
        return text if len(text) <= _EXCERPT_LETTERS else text[: _EXCERPT_LETTERS - 1] + "…"

    def subset(self, rows: np.ndarray) -> "Batch":
        """rows: bool. The batch must be one of texts."""
        from streamhier.core.kernels import text_columns  # It brings in numba, which `metrics` does without.

        assert isinstance(self.content, Strings)
        counts, places, taken = np.diff(self.label_offsets), np.cumsum(rows) - 1, np.flatnonzero(rows).tolist()
        used, codes = np.unique(self.label_codes[np.repeat(rows, counts)], return_inverse=True)
        return Batch(
            self.source,
            self.lines[rows],
            text_columns.taken(self.content, np.flatnonzero(rows)),
            text_columns.taken(self.ids, np.flatnonzero(rows)),
            [self.labels[code] for code in used.tolist()],
            np.append(0, np.cumsum(counts[rows])),
            codes.astype(np.int32),
            {name: [cells[row] for row in taken] for name, cells in self.kept.items()},
            [reject._replace(row=int(places[reject.row])) for reject in self.rejects if rows[reject.row]],
            dense=None if self.dense is None else self.dense[rows],
            files=[self.files[row] for row in taken] if self.files else (),
        )

    def relabel(self, labels: Mapping[int, Sequence[Label]]) -> None:
        """Give these rows other labels, unless they are bad rows."""
        if not (rows := labels.keys() - {reject.row for reject in self.rejects}):
            return
        by_row = [codes.tolist() for codes in np.split(self.label_codes, self.label_offsets[1:-1])]
        known = {label: code for code, label in enumerate(self.labels)}
        for row in sorted(rows):
            by_row[row] = [known.setdefault(label, len(known)) for label in labels[row]]
        self.labels, self.label_offsets = list(known), np.cumsum([0, *map(len, by_row)])
        self.label_codes = np.array([code for codes in by_row for code in codes], np.int32)

    def reject(self, rejects: list[Reject]) -> None:
        """Add rows that have turned out to be bad since they were read. They lose their labels."""
        counts, good = np.diff(self.label_offsets), np.ones(len(self), bool)
        good[[reject.row for reject in rejects]] = False
        self.label_codes = self.label_codes[np.repeat(good, counts)]
        self.label_offsets = np.append(0, np.cumsum(counts * good))
        self.rejects = sorted(self.rejects + rejects)


class Placed(Protocol):
    """Rows that know where they came from, as a `Batch` has it."""

    source: str
    lines: np.ndarray
    files: Sequence[str]


def place_of(rows: Placed, row: int) -> str:
    return rows.files[row] if rows.files else f"{rows.source}:{rows.lines[row]}"


class InputBlock(Protocol):
    """A piece of a source that any thread or process can parse."""

    @property
    def size(self) -> int:
        """The bytes of the source, as stored, that this block accounts for."""

    def parse(self) -> Batch: ...
