"""JSON Lines: one object a line. An array of objects, or indented ones, are first made into that."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from streamhier.core.errors import InputError
from streamhier.core.kernels.strings import Strings
from streamhier.core.kernels.text_columns import replaced
from streamhier.core.options.limits import MAX_ROW_BYTES
from streamhier.core.options.reading import ReadOptions
from streamhier.reading.batch import Batch
from streamhier.reading.builder import BatchBuilder, Row, no_labels
from streamhier.reading.columns import LABEL_KEYS, UnknownColumns, plain_name
from streamhier.reading.formats import jsonl_scanner as scanner
from streamhier.reading.formats.jsonl_lists import listed_labels
from streamhier.reading.labels import Labels, LabelSyntax
from streamhier.reading.lines import Chunk, RecordEnds, TextStream
from streamhier.reading.records import RecordLayout
from streamhier.reading.request import Reading
from streamhier.reading.spellings import SpelledLabels
from streamhier.reading.values import BadRow, decoded

_SAMPLED_LINES = 1000
_MOST_SCANNED = 4  # kept columns. Each takes a scan of its own, and with more orjson is as quick.
_BETWEEN = re.compile(r"[\s,[\]]*(?=\{)")
_WRAPPER = re.compile(r"\s*\{(?:[^][{}]|\{[^][{}]*\}){1,2000}?(?=\[\s*\{)")
_INEXACT = re.compile(rb"\d{19}|\\u[dD][89a-fA-F]")  # orjson rounds a long integer, and we replace half a character


@dataclass(frozen=True)
class JsonLines:
    layout: RecordLayout
    loose: bool = False  # the objects are in an array, or indented
    wrapper_bytes: int = 0  # before that array, if it is a member of an object, as an API gives it

    @classmethod
    def of(cls, text: TextStream, options: ReadOptions, *, labelled: bool) -> "JsonLines":
        start = text.head.lstrip()
        line = text.head.count("\n", 0, len(text.head) - len(start)) + 1
        loose = start.startswith("[") or start.partition("\n")[0].strip() == "{"
        wrapper = _WRAPPER.match(text.head)
        try:
            found = cls(_layout(text, start, options, labelled=labelled, loose=loose), loose)
            if not wrapper or _keys(_first_lines(start, loose=loose)):
                return found
        except UnknownColumns as fault:
            if not wrapper:
                raise InputError(f"{text.name}:{line}: {fault}") from None
        try:
            layout = _layout(text, text.head[wrapper.end() :], options, labelled=labelled, loose=True)
        except UnknownColumns as fault:
            raise InputError(f"{text.name}:{line}: {fault}") from None
        return cls(layout, loose=True, wrapper_bytes=len(wrapper[0].encode()))

    def watched(self, source: str, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """The same chunks, and then a refusal if a key that is needed never came."""
        unseen = list(self.layout.awaited)
        for chunk in _rewritten(chunks, self.wrapper_bytes) if self.loose else chunks:
            data = chunk.data().tobytes() if unseen else b""
            unseen = [key for key in unseen if orjson.dumps(key) not in data and json.dumps(key).encode() not in data]
            yield chunk
        self.layout.check_seen(source, unseen)

    @property
    def record_ends(self) -> RecordEnds | None:
        return (lambda data, line_ends: np.array([len(data)])) if self.loose else None

    def reading(self, source: str) -> Reading:
        return Reading(source, "JSON" if self.loose else "JSON Lines", self.layout.columns)

    def parse(self, chunk: Chunk) -> Batch:
        layout = self.layout
        keys = [*layout.text, layout.id, *(key for key, _ in layout.labels)]
        ordinary = len(layout.text) == 1 and len(set(keys)) == len(keys) and layout.columns.dense is None
        if ordinary and not (len(layout.keep) > _MOST_SCANNED or layout.levels or layout.shape.vectors):
            return self._scan(chunk, keys)
        return self.parse_in_python(chunk)

    def parse_in_python(self, chunk: Chunk) -> Batch:
        return chunk.parsed(self.layout.shape, self._fill)

    def _fill(self, row: Row, line: bytes) -> None:
        record = _load(line)
        if self.layout.keep and _INEXACT.search(line):
            exact = _load_leniently(decoded(line.removeprefix(codecs.BOM_UTF8)), exact=True)
            record |= {key: exact.get(key) for key in self.layout.keep if key in record}
        self.layout.fill(row, record)

    def _scan(self, chunk: Chunk, keys: list[str]) -> Batch:
        data, line_count = chunk.terminated()
        table, texts, ids = _scanned(data, line_count, keys)
        lines = table[scanner.LINE] + chunk.first_line
        unsure = table[scanner.UNSURE] > 0
        if self.layout.known is not None and table[scanner.OTHER_KEYS].any():
            _, firsts, key_sets = np.unique(table[scanner.OTHER_KEYS], return_index=True, return_inverse=True)
            examples = (data[start:end].tobytes() for start, end in table[[scanner.START, scanner.END]].T[firsts])
            late = [bool(self.layout.late_key(_keys([line.decode("utf-8", "replace")]))) for line in examples]
            unsure |= np.array(late)[key_sets]
        kept: dict[str, list[Any]] = {}
        for name, key in zip(self.layout.shape.keep, self.layout.keep, strict=True):
            # A row in which it is not a string is unsure, as it would be for the text.
            other, values, _ = (table, texts, ids) if key == keys[0] else _scanned(data, line_count, [key, "\0"])
            kept[name], unsure = values.tolist(), unsure | (other[scanner.UNSURE] > 0)
        labels, arrays = None, no_labels(len(lines))
        if self.layout.shape.labelled:
            spans = table[scanner.LABEL_START], table[scanner.LABEL_END]
            if not unsure.any() and (listed := listed_labels(data, *spans, self.layout.syntax)):
                arrays = listed
            else:
                labels = SpelledLabels(data, *spans, _interpret_label, self.layout.syntax)
                unsure |= labels.unlabelled()
        again = BatchBuilder(chunk.source, self.layout.shape, self._fill)
        rows = np.flatnonzero(unsure).tolist()
        for row in rows:
            again.add(int(lines[row]), data[table[scanner.START, row] : table[scanner.END, row]].tobytes())
        if rows:
            texts = replaced(texts, rows, Strings.of(str(row.content or "") for row in again.rows))
            ids = replaced(ids, rows, Strings.of(row.id for row in again.rows))
            for at, cells in enumerate(kept.values()):
                for row, read in zip(rows, again.rows, strict=True):
                    cells[row] = read.kept[at] if read.kept else None
            if labels:
                labels.replace(rows, [row.labels for row in again.rows])
        rejects = [reject._replace(row=rows[reject.row]) for reject in again.rejects]
        ids = ids._replace(data=ids.data.copy())  # so as not to pin a buffer the size of the chunk
        return Batch(chunk.source, lines, texts, ids, *(labels.arrays() if labels else arrays), dict(kept), rejects)


def _layout(text: TextStream, start: str, options: ReadOptions, *, labelled: bool, loose: bool) -> RecordLayout:
    """Raises UnknownColumns."""
    lines = _first_lines(start, loose=loose)
    keys = _keys(lines[:_SAMPLED_LINES]) or dict.fromkeys(
        [*options.named_columns, *([] if options.text else ["text"]), "id"]
    )
    more = not text.head_is_all or len(lines) > _SAMPLED_LINES
    layout = RecordLayout.of(keys, options, labelled=labelled, more=more)
    layout.check_seen(text.name, () if more else layout.awaited)
    return layout


def _first_lines(start: str, *, loose: bool) -> list[str]:
    return (_as_lines(start, 1 << 30)[0] if loose else start).split("\n", _SAMPLED_LINES)


def _as_lines(text: str, ahead: int) -> tuple[str, int, int]:
    """The whole objects at the start, each on the line where it began, or else on the next free one. Also how much of
    the text they were, and by how many lines the output is now `ahead`."""
    decoder, lines, done = json.JSONDecoder(), [], 0
    with suppress(ValueError, RecursionError):
        while gap := _BETWEEN.match(text, done):
            end, breaks = decoder.raw_decode(text, gap.end())[1], gap[0].count("\n") - ahead
            lines += ["\n" * breaks, text[gap.end() : end].replace("\n", " "), "\n"]
            done, ahead = end, 1 - min(breaks, 0) - text.count("\n", gap.end(), end)
    return "".join(lines), done, ahead


def _rewritten(chunks: Iterator[Chunk], wrapper_bytes: int) -> Iterator[Chunk]:
    rest, line, ahead, unread = b"", 1, 0, wrapper_bytes
    for chunk in chunks:
        text = (rest + chunk.data().tobytes()).decode("latin-1")  # which keeps every byte, wherever the cut is
        text, unread = "\n" * text.count("\n", 0, unread) + text[unread:], max(0, unread - len(text))
        lines, done, ahead = _as_lines(text, ahead)
        yield Chunk(chunk.source, line, chunk.size, None, np.frombuffer(bytearray(lines, "latin-1"), np.uint8))
        rest, line = text[done:].encode("latin-1"), line + lines.count("\n")
        if len(rest) > MAX_ROW_BYTES:
            break
    has_ended = wrapper_bytes and rest.lstrip().startswith(b"]") and rest.rstrip().endswith(b"}")
    if rest.strip(b" \t\r\n]") and not (has_ended and not re.search(rb"\[\s*\{", rest)):
        line += rest.partition(b"{")[0].count(b"\n") - ahead
        raise InputError(f"{chunk.source}:{line}: the JSON here is not a whole object of at most 16 MB; mend it")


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


def _keys(lines: list[str]) -> dict[str, Any]:
    """Each with its greatest value, which tells whether it has only 0 and 1."""
    keys: dict[str, Any] = {}
    for line in lines:
        with suppress(BadRow):
            record = _load(line.encode("utf-8", "replace"))
            keys |= {key: max(value, keys.get(key, value), key=str) for key, value in record.items()}
    return keys


def _interpret_label(syntax: LabelSyntax, member: bytes) -> Labels:
    """`member` is such as `"path": ["Arts", "Music"]`, or empty."""
    for key, value in _load(b"{%b}" % member).items():
        return syntax.from_field(key if key in LABEL_KEYS else plain_name(key), value)
    return ()


def _strings(data: np.ndarray, ends: np.ndarray) -> Strings:
    offsets = np.zeros(len(ends) + 1, np.int64)
    offsets[1:] = ends
    return Strings(data[: offsets[-1]], offsets)


def _scanned(data: np.ndarray, line_count: int, keys: list[str]) -> tuple[np.ndarray, Strings, Strings]:
    """The scanner's table, and the values of the first two keys."""
    spelled_keys = bytearray().join(key.encode("utf-8", "replace") + bytes([scanner.KEY_END]) for key in keys)
    out, table = np.empty(3 * len(data), np.uint8), np.zeros((scanner.FIELDS, line_count), np.int64)
    table = table[:, : scanner.scan(data, np.frombuffer(spelled_keys, np.uint8), out, table)]
    return table, _strings(out, table[scanner.TEXT_END]), _strings(out[len(data) :], table[scanner.ID_END])
