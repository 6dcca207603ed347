"""Making a batch in Python, one row at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
import orjson

from streamhier.core.errors import InputError
from streamhier.core.kernels.strings import Strings
from streamhier.core.options.limits import MAX_ROW_BYTES
from streamhier.core.options.naming import option
from streamhier.reading.batch import Batch, Label, Reject, Vectors
from streamhier.reading.labels import Labels
from streamhier.reading.values import BadLabel, BadRow, OverLimit

NO_LABEL = "the row has no label; give it one"
TOO_LONG = f"this document is over the limit of {MAX_ROW_BYTES >> 20} MB; shorten or split it"

Features = tuple[list[int], list[float]]


class Row:
    """What a format has made of one record so far. A rejected row keeps its id and its kept columns."""

    __slots__ = ("content", "dense", "id", "kept", "labels")

    def __init__(self) -> None:
        self.id = ""
        self.kept: Sequence[Any] = ()
        self.content: str | Features | None = None
        self.dense: np.ndarray | None = None
        self.labels: Labels = ()


class Contents(NamedTuple):
    """What the batches of a source hold."""

    labelled: bool
    vectors: bool = False
    keep: tuple[str, ...] = ()
    dimensions: int | None = None  # of each row's embedding, if it has one; 0 for the commonest in the batch


def _written(record: Any) -> str:
    return record.decode("utf-8", "backslashreplace").rstrip("\r") if isinstance(record, bytes) else str(record)


class BatchBuilder:
    """`fill(row, record)` is the format's part: it sets the row's fields, or raises BadRow."""

    def __init__(
        self, source: str, shape: Contents, fill: Callable[[Row, Any], None], written: Callable[[Any], str] = _written
    ) -> None:
        self.rows: list[Row] = []
        self.rejects: list[Reject] = []
        self.weight = 0  # about the bytes of content so far
        self._lines: list[int] = []
        self._embedded: dict[int, Any] = {}  # by row: the record, until its vector's length has been checked
        self._source, self._shape, self._fill, self._written = source, shape, fill, written

    def add(self, line: int, record: Any, file: str = "") -> None:
        """file: the record's, if it is a whole one."""
        row = Row()
        try:
            try:
                self._fill(row, record)
            finally:
                if row.kept:
                    _check_kept(row)
            if self._shape.labelled and not row.labels:
                raise BadLabel(NO_LABEL)
            self.weight += _weight(row.content)
            if row.dense is not None:
                self._embedded[len(self.rows)] = record
                self.weight += row.dense.nbytes
        except BadRow as fault:
            row.content, row.dense, row.labels = None, None, ()
            self.rejects.append(Reject(len(self.rows), str(fault), self._written(record), isinstance(fault, BadLabel)))
            self.weight += len(self.rejects[-1].content)
        except OverLimit as fault:
            place = file or f"{self._source}:{line}"
            raise InputError(f"{place}: {fault}") from None
        self.rows.append(row)
        self._lines.append(line)

    def finish(self) -> Batch:
        rows, dense = self.rows, self._embeddings() if self._embedded else None
        contents: list[Any] = [row.content for row in rows]
        codes: dict[Label, int] = {}
        label_codes = [codes.setdefault(label, len(codes)) for row in rows for label in row.labels]
        return Batch(
            self._source,
            np.array(self._lines, np.int64),
            _vectors(contents) if self._shape.vectors else Strings.of([text or "" for text in contents]),
            Strings.of([row.id for row in rows]),
            list(codes),
            _offsets([len(row.labels) for row in rows]),
            np.array(label_codes, np.int32),
            {name: [row.kept[at] if row.kept else None for row in rows] for at, name in enumerate(self._shape.keep)},
            self.rejects,
            dense=dense,
        )

    def _embeddings(self) -> np.ndarray:
        """Rejects the rows whose vectors have another length."""
        vectors = {at: row.dense for at, row in enumerate(self.rows) if row.dense is not None}
        length = self._shape.dimensions or mode(map(len, vectors.values()))
        dense = np.zeros((len(self.rows), length), np.float32)
        for at, vector in vectors.items():
            if len(vector) == length:
                dense[at] = vector
                continue
            self.rows[at].content, self.rows[at].labels = None, ()
            reason = f"the vector has {len(vector):,} numbers, and should have {length:,}; make all with one encoder"
            self.rejects.append(Reject(at, reason, self._written(self._embedded[at])))
        self.rejects.sort()
        return dense


def _check_kept(row: Row) -> None:
    try:
        orjson.dumps([row.kept], str, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    except TypeError as error:
        row.kept = ()
        raise BadRow(
            f"a {option.keep} value cannot be written out unchanged ({error}); store it as plain text"
        ) from None


def _weight(content: str | Features | None) -> int:
    if isinstance(content, str):
        if len(content) > MAX_ROW_BYTES:
            raise OverLimit(TOO_LONG)
        return len(content)
    return 16 * len(content[0]) if content else 0


def _offsets(lengths: list[int]) -> np.ndarray:
    return np.array([0, *lengths], np.int64).cumsum()


def _vectors(contents: list[Features | None]) -> Vectors:
    rows = [features or ([], []) for features in contents]
    return Vectors(
        _offsets([len(indices) for indices, _ in rows]),
        np.array([index for indices, _ in rows for index in indices], np.int64),
        np.array([value for _, values in rows for value in values], np.float32),
    )


def no_ids(rows: int) -> Strings:
    return Strings(np.empty(0, np.uint8), np.zeros(rows + 1, np.int64))


def no_labels(rows: int) -> tuple[list[Label], np.ndarray, np.ndarray]:
    return [], np.zeros(rows + 1, np.int64), np.empty(0, np.int32)


@dataclass(frozen=True)
class ReadyBlock:
    """A batch that the driver has made itself: as a sample, or from objects that may not pickle or may not last."""

    batch: Batch
    size: int = 0

    def parse(self) -> Batch:
        return self.batch
