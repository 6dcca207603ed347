"""Vowpal Wabbit's text format: `label,label 'tag|namespace feature:value word |other ...`."""

import math
import re
from dataclasses import dataclass
from itertools import count

import xxhash

from streamhier.core.options.reading import ReadOptions
from streamhier.reading.batch import Batch
from streamhier.reading.builder import Contents, Features, Row
from streamhier.reading.labels import Labels, LabelSyntax
from streamhier.reading.lines import Chunk, TextStream
from streamhier.reading.request import Reading
from streamhier.reading.values import LARGEST_VALUE, BadRow, as_feature_value, decoded, shown

_NO_NAMESPACE = "|"
_WORD = re.compile(r"\S+", re.ASCII)


@dataclass(frozen=True)
class VowpalWabbit:
    """A file of bare words is text. One with values or numbered features is vectors."""

    shape: Contents
    syntax: LabelSyntax
    numbered: str  # the only namespace of the training data, whose numbered features keep their numbers

    @classmethod
    def of(cls, text: TextStream, options: ReadOptions, *, labelled: bool) -> "VowpalWabbit":
        groups = [_namespace(part) for line in text.head.split("\n") for part in line.split("|")[1:]]
        features = [feature for _, own in groups for feature in own]
        vectors = any(":" in feature for feature in features) or (bool(features) and all(map(str.isdigit, features)))
        names = {name.partition(":")[0] for name, _ in groups}
        numbered = names.pop() if len(names) == 1 else _NO_NAMESPACE
        if options.vw_namespace is not None:
            vectors, numbered = True, options.vw_namespace
        return cls(Contents(labelled, vectors), LabelSyntax.of(options), numbered)

    def reading(self, source: str) -> Reading:
        if self.shape.vectors:
            return Reading(source, "Vowpal Wabbit lines, as vectors", vw_namespace=self.numbered)
        return Reading(source, "Vowpal Wabbit lines, as text")

    def parse(self, chunk: Chunk) -> Batch:
        return chunk.parsed(self.shape, self._fill)

    def _fill(self, row: Row, line: bytes) -> None:
        start, *parts = decoded(line).split("|")
        if not parts:
            raise BadRow('the line has no "|"; write it as: label | features')
        words = _WORD.findall(start)
        if words and (words[-1].startswith("'") or (len(words) > 1 and not start[-1].isspace())):
            row.id = words.pop().removeprefix("'")
        groups = [_namespace(part) for part in parts]
        row.content = self._vector(groups) if self.shape.vectors else _text(groups)
        if self.shape.labelled and words:
            row.labels = self._labels(words)

    def _labels(self, words: list[str]) -> Labels:
        if ":" in words[0] or words[1:] not in ([], ["1"], ["1.0"]):
            raise BadRow(f"{shown(' '.join(words))} has costs or a weight, which are not supported; give labels only")
        return self.syntax.from_names(words[0].split(","))

    def _vector(self, groups: list[tuple[str, list[str]]]) -> Features:
        vector: dict[int, float] = {}
        for heading, features in groups:
            namespace, scale = _weighted(heading)
            unnamed = count()
            for feature in features:
                name, value = _weighted(feature)
                name = name or str(next(unnamed))
                if namespace == self.numbered and name.isascii() and name.isdigit() and len(name) <= 18:
                    index = int(name)
                else:
                    index = xxhash.xxh32_intdigest(f"{namespace}|{name}".encode()) >> 1
                vector[index] = as_feature_value(vector.get(index, 0.0) + scale * value)
        return list(vector), list(vector.values())


def _namespace(part: str) -> tuple[str, list[str]]:
    """A namespace's name touches its bar."""
    words = part.split() if part.isascii() else _WORD.findall(part)
    return (words[0], words[1:]) if words and not part[0].isspace() else ("", words)


def _weighted(word: str) -> tuple[str, float]:
    """A value that is a word, as in `city:paris`, is part of the name."""
    name, colon, value = word.partition(":")
    try:
        number = float(value) if colon else 1.0
    except ValueError:
        if value[:1].isalpha():
            return word, 1.0
        number = math.nan
    return name, number if abs(number) <= LARGEST_VALUE else as_feature_value(value)


def _text(groups: list[tuple[str, list[str]]]) -> str:
    text = "\n".join(" ".join(features) for _, features in groups)
    if ":" in text:
        raise BadRow("a feature has a value, but the first lines were bare words; move such a line to the top")
    return text
