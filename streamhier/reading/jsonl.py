"""JSON Lines: one object a line."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from streamhier.errors import InputError
from streamhier.kernels.strings import Strings
from streamhier.options.reading import ReadOptions
from streamhier.reading import jsonl_scanner as scanner
from streamhier.reading.batch import Batch
from streamhier.reading.builder import BatchBuilder, Row, no_labels
from streamhier.reading.columns import LABEL_KEYS, UnknownColumns, plain_name
from streamhier.reading.labels import Labels, LabelSyntax
from streamhier.reading.lines import Chunk, RecordEnds, TextStream
from streamhier.reading.records import RecordLayout
from streamhier.reading.request import Reading
from streamhier.reading.spellings import SpelledLabels
from streamhier.reading.values import BadRow, decoded

_SAMPLED_LINES = 1000
_INEXACT = re.compile(rb"\d{19}|\\u[dD][89a-fA-F]")  # orjson rounds a long integer, and we replace half a character


@dataclass(frozen=True)
class JsonLines:
    layout: RecordLayout
    indented: bool = False  # the file is one object, over several lines

    @classmethod
    def of(cls, text: TextStream, options: ReadOptions, *, labelled: bool) -> "JsonLines":
        start = text.head.lstrip()
        line = text.head.count("\n", 0, len(text.head) - len(start)) + 1
        indented = start.partition("\n")[0].strip() in ("{", "[")
        keys = _keys([start] * text.head_is_all if indented else start.split("\n", _SAMPLED_LINES)[:_SAMPLED_LINES])
        if not keys and (indented or start.startswith("[")):
            raise InputError(
                f"{text.name}:{line}: this is not JSON Lines, which has one object a line; "
                "convert an array with jq -c '.[]', or indented objects with jq -c ."
            )
        keys = keys or list(dict.fromkeys([*options.named_columns, *["text"] * (not options.text), "id"]))
        more = not text.head_is_all or start.count("\n") > _SAMPLED_LINES
        try:
            layout = RecordLayout.of(keys, options, labelled=labelled, more=more)
        except UnknownColumns as fault:
            raise InputError(f"{text.name}:{line}: {fault}") from None
        layout.check_seen(text.name, () if more else layout.awaited)
        return cls(layout, indented)

    def watched(self, source: str, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """The same chunks, and then a refusal if a key that is needed never came."""
        unseen = list(self.layout.awaited)
        for chunk in chunks:
            data = chunk.data().tobytes() if unseen else b""
            unseen = [key for key in unseen if orjson.dumps(key) not in data and json.dumps(key).encode() not in data]
            yield chunk
        self.layout.check_seen(source, unseen)

    @property
    def record_ends(self) -> RecordEnds | None:
        return (lambda data, line_ends: line_ends[:0]) if self.indented else None

    def reading(self, source: str) -> Reading:
        return Reading(source, "JSON Lines", self.layout.columns)

    def parse(self, chunk: Chunk) -> Batch:
        layout = self.layout
        keys = [*layout.text, layout.id, *(key for key, _ in layout.labels)]
        ordinary = len(layout.text) == 1 and len(set(keys)) == len(keys) and layout.columns.dense is None
        if ordinary and not (layout.keep or layout.levels or layout.shape.vectors or self.indented):
            return self._scan(chunk, keys)
        return self.parse_in_python(chunk)

    def parse_in_python(self, chunk: Chunk) -> Batch:
        if not self.indented:
            return chunk.parsed(self.layout.shape, self._fill)
        builder = BatchBuilder(chunk.source, self.layout.shape, self._fill)
        builder.add(chunk.first_line, chunk.data().tobytes())
        return builder.finish()

    def _fill(self, row: Row, line: bytes) -> None:
        record = _load(line)
        if self.layout.keep and _INEXACT.search(line):
            exact = _load_leniently(decoded(line.removeprefix(codecs.BOM_UTF8)), exact=True)
            record |= {key: exact.get(key) for key in self.layout.keep if key in record}
        self.layout.fill(row, record)

    def _scan(self, chunk: Chunk, keys: list[str]) -> Batch:
        data, line_count = chunk.terminated()
        spelled_keys = bytearray().join(key.encode("utf-8", "replace") + bytes([scanner.KEY_END]) for key in keys)
        out = np.empty(3 * len(data), np.uint8)
        table = np.zeros((scanner.FIELDS, line_count), np.int64)
        table = table[:, : scanner.scan(data, np.frombuffer(spelled_keys, np.uint8), out, table)]
        lines = table[scanner.LINE] + chunk.first_line
        texts, ids = _strings(out, table[scanner.TEXT_END]), _strings(out[len(data) :], table[scanner.ID_END])
        unsure, labels = table[scanner.UNSURE] > 0, None
        if self.layout.shape.labelled:
            spans = table[scanner.LABEL_START], table[scanner.LABEL_END]
            labels = SpelledLabels(data, *spans, _interpret_label, self.layout.syntax)
            unsure |= labels.unlabelled()
        if self.layout.known is not None and table[scanner.OTHER_KEYS].any():
            _, firsts, key_sets = np.unique(table[scanner.OTHER_KEYS], return_index=True, return_inverse=True)
            examples = (data[start:end].tobytes() for start, end in table[[scanner.START, scanner.END]].T[firsts])
            late = [bool(self.layout.late_key(_keys([line.decode("utf-8", "replace")]))) for line in examples]
            unsure |= np.array(late)[key_sets]
        again = BatchBuilder(chunk.source, self.layout.shape, self._fill)
        rows = np.flatnonzero(unsure).tolist()
        for row in rows:
            again.add(int(lines[row]), data[table[scanner.START, row] : table[scanner.END, row]].tobytes())
        if rows:
            texts = _replaced(texts, rows, [str(row.content or "") for row in again.rows])
            ids = _replaced(ids, rows, [row.id for row in again.rows])
            if labels:
                labels.replace(rows, [row.labels for row in again.rows])
        rejects = [reject._replace(row=rows[reject.row]) for reject in again.rejects]
        ids = ids._replace(data=ids.data.copy())  # so as not to pin a buffer the size of the chunk
        arrays = labels.arrays() if labels else no_labels(len(lines))
        return Batch(chunk.source, lines, texts, ids, *arrays, {}, rejects)


def _load(line: bytes) -> dict[str, Any]:
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError:
        record = _load_leniently(decoded(line.removeprefix(codecs.BOM_UTF8)))
    if not isinstance(record, dict):
        raise BadRow('the line is not a JSON object; write each document as {"text": ..., "path": [...]}')
    return record


def _load_leniently(line: str, *, exact: bool = False) -> Any:
    """Python's own json module writes NaN for a missing value and halves of surrogate pairs; orjson refuses both."""
    try:
        record = json.loads(line, parse_constant=lambda word: None if word == "NaN" else float(word))
        return record if exact else json.loads(json.dumps(record, ensure_ascii=False).encode("utf-8", "replace"))
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at').lower()} at column {error.colno}"
    except (ValueError, RecursionError):
        cause = "it nests too deeply or has an enormous number"
    raise BadRow(f"the line is not valid JSON: {cause}; write one whole object a line")


def _keys(lines: list[str]) -> list[str]:
    keys: dict[str, Any] = {}
    for line in lines:
        try:
            keys.update(_load(line.encode("utf-8", "replace")))
        except BadRow:
            continue
    return list(keys)


def _interpret_label(syntax: LabelSyntax, member: bytes) -> Labels:
    """`member` is such as `"path": ["Arts", "Music"]`, or empty."""
    for key, value in _load(b"{%b}" % member).items():
        return syntax.from_field(key if key in LABEL_KEYS else plain_name(key), value)
    return ()


def _strings(data: np.ndarray, ends: np.ndarray) -> Strings:
    offsets = np.zeros(len(ends) + 1, np.int64)
    offsets[1:] = ends
    return Strings(data[: offsets[-1]], offsets)


def _replaced(strings: Strings, rows: list[int], replacements: list[str]) -> Strings:
    data, offsets = strings.data.data, strings.offsets.tolist()
    lengths = np.diff(strings.offsets)
    joined, copied = bytearray(), 0
    for row, replacement in zip(rows, replacements, strict=True):
        encoded = replacement.encode("utf-8", "replace")
        joined += data[copied : offsets[row]]
        joined += encoded
        lengths[row], copied = len(encoded), offsets[row + 1]
    joined += data[copied:]
    return _strings(np.frombuffer(joined, np.uint8), lengths.cumsum())
