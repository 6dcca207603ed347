"""Vowpal Wabbit's text format: `label,label 'tag|namespace feature:value word |other ...`."""

from dataclasses import dataclass

import xxhash

from streamhier.reading.batch import Batch
from streamhier.reading.builder import BatchBuilder, Features, Row, Shape
from streamhier.reading.labels import Labels, LabelSyntax
from streamhier.reading.lines import Chunk, TextStream
from streamhier.reading.options import ReadOptions
from streamhier.reading.request import Reading
from streamhier.reading.values import BadRow, as_feature_value, decoded, shown


@dataclass(frozen=True)
class VowpalWabbit:
    """A file of bare words is text. One with values or numbered features is vectors."""

    shape: Shape
    syntax: LabelSyntax
    numbered: str | None  # the file's only namespace, whose numbered features keep their numbers

    @classmethod
    def of(cls, text: TextStream, options: ReadOptions, *, labelled: bool) -> "VowpalWabbit":
        groups = [_namespace(part) for line in text.head.split("\n") for part in line.split("|")[1:]]
        features = [feature for _, own in groups for feature in own]
        vectors = any(":" in feature for feature in features) or (bool(features) and all(map(str.isdigit, features)))
        names = {name.partition(":")[0] for name, _ in groups}
        return cls(Shape(labelled, vectors), LabelSyntax.of(options), names.pop() if len(names) == 1 else None)

    def reading(self, source: str) -> Reading:
        return Reading(source, f"Vowpal Wabbit lines, as {'vectors' if self.shape.vectors else 'text'}")

    def parse(self, chunk: Chunk) -> Batch:
        builder = BatchBuilder(chunk.source, self.shape, self._fill)
        for number, line in chunk.lines():
            if line.strip():
                builder.add(number, line)
        return builder.finish()

    def _fill(self, row: Row, line: bytes) -> None:
        start, *parts = decoded(line).split("|")
        if not parts:
            raise BadRow('the line has no "|"; write it as: label | features')
        words = start.split()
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
            for feature in features:
                name, value = _weighted(feature)
                if namespace == self.numbered and name.isascii() and name.isdigit() and len(name) <= 18:
                    index = int(name)
                else:
                    index = xxhash.xxh32_intdigest(f"{namespace}|{name}".encode()) >> 1
                vector[index] = as_feature_value(vector.get(index, 0.0) + scale * value)
        return list(vector), list(vector.values())


def _namespace(part: str) -> tuple[str, list[str]]:
    """A namespace's name touches its bar."""
    words = part.split()
    return (words[0], words[1:]) if words and not part[0].isspace() else ("", words)


def _weighted(word: str) -> tuple[str, float]:
    name, colon, value = word.partition(":")
    return name, as_feature_value(value) if colon else 1.0


def _text(groups: list[tuple[str, list[str]]]) -> str:
    text = "\n".join(" ".join(features) for _, features in groups)
    if ":" in text:
        raise BadRow("a feature has a value, but the first lines were bare words; move such a line to the top")
    return text
