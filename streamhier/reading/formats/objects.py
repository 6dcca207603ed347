"""Documents from Python: texts, embeddings, (text, label) pairs, dicts and ready batches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamhier.core.errors import InputError
from streamhier.core.kernels.strings import Strings
from streamhier.reading.batch import Batch, InputBlock
from streamhier.reading.builder import BatchBuilder, Contents, ReadyBlock, Row, no_ids, no_labels
from streamhier.reading.columns import UnknownColumns
from streamhier.reading.labels import LabelSyntax
from streamhier.reading.records import RecordLayout
from streamhier.reading.request import Reading, Request
from streamhier.reading.values import SEQUENCES, BadRow, as_embedding, as_text, as_vector, is_missing

NAME = "<documents>"


def few_texts(documents: Any, request: Request) -> InputBlock | None:
    """The short way for a list of texts that fits one block: someone is waiting for the answer."""
    if request.labelled or request.options.keeping or not isinstance(documents, list | tuple):
        return None
    rows = len(documents)
    if not 0 < rows <= request.block_rows or set(map(type, documents)) != {str}:
        return None
    if sum(map(len, documents)) > request.block_bytes:
        return None
    request.report(Reading(NAME, "texts"))
    lines = np.arange(1, rows + 1, dtype=np.int64)
    return ReadyBlock(Batch(NAME, lines, Strings.of(documents), no_ids(rows), *no_labels(rows)))


def object_blocks(documents: Iterable[Any], request: Request) -> Iterator[InputBlock]:
    """Each document is read as it comes, since a generator may reuse its objects."""
    reader: _ObjectReader | None = None
    builder: BatchBuilder | None = None
    for number, document in enumerate(documents, 1):
        if builder and (isinstance(document, Batch) or _is_full(builder, request)):
            yield ReadyBlock(builder.finish())
            builder = None
        if isinstance(document, Batch):
            yield ReadyBlock(document)
            continue
        reader = reader or _ObjectReader(document, request)
        builder = builder or BatchBuilder(NAME, reader.shape, reader.fill, repr)
        builder.add(number, document)
    if reader:
        reader.check_seen()
    if builder:
        yield ReadyBlock(builder.finish())


def _is_full(builder: BatchBuilder, request: Request) -> bool:
    return len(builder.rows) >= request.block_rows or builder.weight >= request.block_bytes


class _ObjectReader:
    """The first document says whether these are texts or vectors, and the dicts so far which keys hold what."""

    def __init__(self, first: Any, request: Request) -> None:
        self._request, self._entry = request, len(request.readings)
        self._seen: set[Any] = set()  # of the keys that are awaited
        self._syntax = LabelSyntax.of(request.options)
        self._layout = self._find_layout(first) if isinstance(first, Mapping) else None
        vectors = self._layout.shape.vectors if self._layout else _is_pair(first) and isinstance(first[0], Mapping)
        keep = self._layout.shape.keep if self._layout else request.options.keep
        self.shape = Contents(request.labelled, vectors, keep, request.options.vector_length)
        content, options = first[0] if _is_pair(first) else first, request.options
        is_printed = isinstance(content, str) and content.startswith("[")  # as Dask turns arrays into strings
        self._arrays = _is_array(content) or (is_printed and bool(options.vector_length) and not options.needs_text)
        if self._arrays and request.options.needs_text:
            raise InputError(f"{NAME}:1: this is a vector, and the model takes text; give dicts with what training had")
        kind = "pairs" if _is_pair(first) else "texts"
        request.report(Reading(NAME, "dicts", self._layout.columns) if self._layout else Reading(NAME, kind))

    def fill(self, row: Row, document: Any) -> None:
        if isinstance(document, Mapping):
            self._layout = self._layout or self._find_layout(document)
            if self._layout.shape.vectors != self.shape.vectors:
                raise BadRow("texts and vectors are mixed; give one kind")
            if self._layout.awaited:
                self._seen.update(key for key in self._layout.awaited if key in document)
            if (known := self._layout.known) and not known.issuperset(document) and self._layout.late_key(document):
                self._widen(self._layout, document)
            self._layout.fill(row, document)
            return
        if _is_pair(document):
            content, label = document
        elif isinstance(document, str | bytes) or is_missing(document) or _is_array(document):
            content, label = document, None
        else:
            raise BadRow(f"{type(document).__name__} is not a document; give a text, a (text, label) pair or a dict")
        if self._arrays:
            row.content, row.dense = "", as_embedding(content)
        else:
            row.content = as_vector(content) if self.shape.vectors else as_text(content)
        if self.shape.labelled:
            row.labels = self._syntax.from_cell("path" if isinstance(label, SEQUENCES) else "label", label)

    def check_seen(self) -> None:
        if self._layout:
            self._layout.check_seen(NAME, [key for key in self._layout.awaited if key not in self._seen])

    def _find_layout(self, seen: Mapping[Any, Any]) -> RecordLayout:
        keys = {key: value for key, value in seen.items() if isinstance(key, str)}
        try:
            return RecordLayout.of(keys, self._request.options, labelled=self._request.labelled, more=True)
        except UnknownColumns as fault:
            raise InputError(f"{NAME}:1: {fault}") from None

    def _widen(self, old: RecordLayout, document: Mapping[Any, Any]) -> None:
        """A further text or level is read from here on, since the earlier dicts would have been read the same."""
        new = self._find_layout({**dict.fromkeys(old.columns.names), **document})
        if new.shape == old.shape and {*old.columns.used} <= {*new.columns.used}:
            self._layout, readings = replace(new, awaited=old.awaited), self._request.readings
            readings[self._entry] = Reading(NAME, "dicts", new.columns)


def _is_array(value: Any) -> bool:
    """Of numbers, and so an embedding."""
    if isinstance(value, np.ndarray):
        return value.ndim == 1 and value.dtype.kind in "fiu"
    return isinstance(value, list | tuple) and len(value) > 2 and isinstance(value[0], float | np.floating)


def _is_pair(document: Any) -> bool:
    is_sequence = isinstance(document, Sequence | np.ndarray) and not isinstance(document, str | bytes)
    return is_sequence and len(document) == 2 and not _is_array(document)
