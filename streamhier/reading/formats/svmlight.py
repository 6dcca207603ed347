"""svmlight, also as LSHTC and the Extreme Classification repository write it."""

import re
from dataclasses import dataclass

import numpy as np

from streamhier.core.options.reading import ReadOptions
from streamhier.reading.batch import Batch, Vectors
from streamhier.reading.builder import BatchBuilder, Contents, Row, no_ids, no_labels
from streamhier.reading.formats import svmlight_scanner as scanner
from streamhier.reading.labels import Labels, LabelSyntax
from streamhier.reading.lines import Chunk, TextStream
from streamhier.reading.request import Reading
from streamhier.reading.spellings import SpelledLabels
from streamhier.reading.values import BadRow, decoded, shown

# "documents features labels", or the word that LSHTC's Wikipedia files start with.
_HEADER = re.compile(r"\s*(?:#.*\n\s*){0,99}(\d+[ \t]+\d+[ \t]+\d+|Data)[ \t\r]*(?=\n|$)")


@dataclass(frozen=True)
class Svmlight:
    syntax: LabelSyntax
    labelled: bool
    header_line: int  # 0 if there is none

    @classmethod
    def of(cls, text: TextStream, options: ReadOptions, *, labelled: bool) -> "Svmlight":
        header = _HEADER.match(text.head)
        return cls(LabelSyntax.of(options), labelled, header[0].count("\n") + 1 if header else 0)

    def reading(self, source: str) -> Reading:
        header = f" after a header on line {self.header_line}" if self.header_line else ""
        return Reading(source, f"svmlight vectors{header}")

    def parse(self, chunk: Chunk) -> Batch:
        data, line_count = chunk.terminated()
        colons = np.count_nonzero(data == ord(":"))
        indices, values = np.empty(colons, np.int64), np.empty(colons, np.float32)
        table = np.zeros((scanner.FIELDS, line_count), np.int64)
        rows = scanner.scan(data, indices, values, table)
        table = table[:, int(table[scanner.LINE, 0] + chunk.first_line == self.header_line) : rows]
        lines = table[scanner.LINE] + chunk.first_line
        offsets = np.append(0, table[scanner.FEATURES_END])
        vectors = Vectors(offsets, indices[: offsets[-1]], values[: offsets[-1]])
        bad, labels = table[scanner.FAULT] > 0, no_labels(len(lines))
        if self.labelled:
            spelled = SpelledLabels(data, table[scanner.START], table[scanner.LABEL_END], _labels, self.syntax)
            bad |= spelled.unlabelled()
            labels = spelled.arrays()
        batch = Batch(chunk.source, lines, vectors, no_ids(len(lines)), *labels)
        if bad.any():
            batch.content = _emptied(vectors, bad)
            self._explain(batch, np.flatnonzero(bad).tolist(), data, table)
        return batch

    def _explain(self, batch: Batch, rows: list[int], data: np.ndarray, table: np.ndarray) -> None:
        def text(start: int, end: int) -> str:
            return data[start:end].tobytes().decode("utf-8", "backslashreplace").rstrip("\r")

        def find_fault(_: Row, row: int) -> None:
            if table[scanner.FAULT, row]:
                token = re.split("[ \t]", text(table[scanner.FAULT, row] - 1, table[scanner.END, row]), maxsplit=1)[0]
                raise BadRow(
                    f"{shown(token)} is not index:value, with a whole index and a finite 32-bit value; "
                    "correct it, and join several labels with commas"
                )
            _labels(self.syntax, data[table[scanner.START, row] : table[scanner.LABEL_END, row]].tobytes())

        def written(row: int) -> str:
            return text(table[scanner.START, row], table[scanner.END, row])

        faults = BatchBuilder(batch.source, Contents(labelled=True), find_fault, written)
        for row in rows:
            faults.add(int(batch.lines[row]), row)
        batch.rejects = [reject._replace(row=rows[reject.row]) for reject in faults.rejects]


def _labels(syntax: LabelSyntax, spelling: bytes) -> Labels:
    return syntax.from_names(decoded(spelling).lstrip("\ufeff").split(","))


def _emptied(vectors: Vectors, rows: np.ndarray) -> Vectors:
    lengths = np.diff(vectors.offsets)
    stays = np.repeat(~rows, lengths)
    return Vectors(np.append(0, (lengths * ~rows).cumsum()), vectors.indices[stays], vectors.values[stays])
