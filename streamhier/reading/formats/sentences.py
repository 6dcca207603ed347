"""A text a line: plain, with fastText's `__label__` words, or with Annif's subjects."""

import re
from dataclasses import dataclass
from functools import lru_cache

from streamhier.core.errors import InputError
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.reading.batch import Batch, Label
from streamhier.reading.builder import Contents, Row
from streamhier.reading.labels import URI, LabelSyntax, bare_uri
from streamhier.reading.lines import Chunk, TextStream
from streamhier.reading.request import Reading
from streamhier.reading.values import BadRow, decoded, shown

_LABEL = re.compile(r"(?<![^\s\ufeff])__label__(\S*)\s*", re.ASCII)


@dataclass(frozen=True)
class FastText:
    syntax: LabelSyntax
    labelled: bool

    @classmethod
    def of(cls, text: TextStream, options: ReadOptions, *, labelled: bool) -> "FastText":
        return cls(LabelSyntax.of(options), labelled)

    def reading(self, source: str) -> Reading:
        return Reading(source, "fastText lines")

    def parse(self, chunk: Chunk) -> Batch:
        return chunk.parsed(Contents(self.labelled), self._fill)

    def _fill(self, row: Row, line: bytes) -> None:
        """As in fastText, a label may stand anywhere in the line."""
        pieces = _LABEL.split(decoded(line))
        row.content = "".join(pieces[::2]).strip()
        if self.labelled:
            row.labels = self.syntax.from_names(name for word in pieces[1::2] for name in word.split("__label__"))


class Annif(FastText):
    """A text, a tab, and the URIs of its subjects."""

    def reading(self, source: str) -> Reading:
        return Reading(source, "Annif lines: a text, a tab and subjects")

    def _fill(self, row: Row, line: bytes) -> None:
        row.content, _, subjects = decoded(line).rstrip("\r").partition("\t")
        if self.labelled:
            row.labels = tuple(dict.fromkeys(map(_subject, subjects.split())))


@lru_cache(1 << 16)
def _subject(word: str) -> Label:
    if not re.fullmatch(URI, word):
        raise BadRow(f"{shown(word)} follows the tab and is not a subject's URI; remove it, or any tab in the text")
    return Label((bare_uri(word),), bare=True)


@dataclass(frozen=True)
class PlainText:
    """A blank line is an empty document, so that the answers line up with the file."""

    @classmethod
    def of(cls, text: TextStream, options: ReadOptions, *, labelled: bool) -> "PlainText":
        if labelled:
            raise InputError(f"{text.name}:1: plain text has no labels; give another {option.format}")
        return cls()

    def reading(self, source: str) -> Reading:
        return Reading(source, "plain text, a document a line")

    def parse(self, chunk: Chunk) -> Batch:
        return chunk.parsed(Contents(labelled=False), self._fill, blanks=True)

    def _fill(self, row: Row, line: bytes) -> None:
        row.content = decoded(line).rstrip("\r")
