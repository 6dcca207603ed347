"""One file or pipe of documents, as blocks."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from streamhier.core.errors import InputError
from streamhier.core.options.reading import Encodings
from streamhier.reading.batch import InputBlock
from streamhier.reading.builder import BatchBuilder, Contents, ReadyBlock
from streamhier.reading.detection import binary_format, text_format
from streamhier.reading.formats.delimited import Delimited
from streamhier.reading.formats.sentences import Annif, FastText, PlainText
from streamhier.reading.lines import Chunk, ChunkBlock, Parser, TextStream
from streamhier.reading.request import Reading, Request, settled_namespace
from streamhier.reading.streams import STDIN, Stream, open_stream

_WITH_COLUMNS = "jsonl", "csv", "tsv"  # of the text formats


def file_blocks(name: str, request: Request) -> Iterator[InputBlock]:
    with open_stream(name, live=not request.labelled) as stream:
        kind = binary_format(stream, request.options)
        if kind == "xlsx":
            from streamhier.reading.formats.workbooks import workbook_blocks

            yield from workbook_blocks(stream, request)
        elif kind == "parquet":
            from streamhier.reading.formats.parquet import parquet_blocks

            yield from parquet_blocks(stream, request)
        else:
            yield from _text_blocks(stream, request)


def _text_blocks(stream: Stream, request: Request) -> Iterator[InputBlock]:
    options, blanks = request.options, b""
    for lines in stream.early_blanks():
        if options.format in (None, "text") and not (options.keeping or options.text):  # So far it is plain text.
            chunk = Chunk(stream.name, blanks.count(b"\n") + 1, 0, None, np.frombuffer(lines, np.uint8))
            blanks += lines
            yield ChunkBlock(chunk, PlainText(), before_pause=True)
    # One line is too little to tell an encoding by, and a wrong guess would end a process that was told to go on.
    goes_on = stream.name == STDIN and options.on_error == "skip" and not request.labelled
    text = TextStream(stream, Encodings(options.encoding or "utf-8") if goes_on else options.encodings)
    if stream.head_is_all and not text.head.strip():
        request.report(Reading(text.name, "empty"))
        if stream.stored_bytes_read:
            nothing = BatchBuilder(text.name, Contents(request.labelled, keep=options.keep), lambda row, record: None)
            yield ReadyBlock(nothing.finish(), stream.stored_bytes_read)
        return
    kind = text_format(text.name, text.head, options, labelled=request.labelled)
    if options.keeping and kind not in _WITH_COLUMNS:
        raise InputError(f"{text.name}:1: the {kind} format has no columns to keep; leave out {options.keeping}")
    if kind == "vw" and options.vw_namespace is None:
        options = replace(options, vw_namespace=settled_namespace(request.readings))
    parser = _parser_maker(kind)(text, options, labelled=request.labelled)
    if kind == "text":  # The other formats pass over blank lines by themselves.
        stream.line += stream.read(len(blanks)).count(b"\n")
    entry = len(request.readings)
    request.report(parser.reading(text.name))
    chunks = text.chunks(request.block_bytes, request.block_rows, getattr(parser, "record_ends", None))
    for chunk in parser.watched(text.name, chunks) if hasattr(parser, "watched") else chunks:
        # Said afresh each time, since the encoding may show itself only late in the file.
        storage = ", ".join(filter(None, (stream.compression, text.encoding or "utf-8")))
        request.readings[entry] = request.readings[entry]._replace(storage=storage)
        yield ChunkBlock(chunk, parser, stream.paused)


def _parser_maker(kind: str) -> Callable[..., Parser]:
    """Imported late, because two of them bring in numba."""
    if kind == "jsonl":
        from streamhier.reading.formats.jsonl import JsonLines

        return JsonLines.of
    if kind == "svmlight":
        from streamhier.reading.formats.svmlight import Svmlight

        return Svmlight.of
    from streamhier.reading.formats.vowpal import VowpalWabbit

    others: dict[str, Any] = {"fasttext": FastText, "annif": Annif, "text": PlainText, "vw": VowpalWabbit}
    return (others | {"csv": Delimited, "tsv": Delimited})[kind].of
