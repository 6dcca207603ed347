"""Reading a corpus into memory, as the peers need it."""

import random
import string
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import orjson

_PUNCTUATION_TO_SPACES = bytes.maketrans(string.punctuation.encode() + b"\r\n", b" " * (len(string.punctuation) + 2))


@dataclass
class Documents:
    """Texts, or svmlight's counts, or neither when the vectors were prepared beforehand."""

    ids: list[object] = field(default_factory=list)
    paths: list[tuple[str, ...]] = field(default_factory=list)  # of each document's first label
    others: dict[int, list[tuple[str, ...]]] = field(default_factory=dict)  # by row: the paths of its further labels
    texts: list[str] = field(default_factory=list)
    counts: list[dict[str, float]] = field(default_factory=list)

    @cached_property
    def classes(self) -> list[tuple[str, ...]]:
        return sorted(set(self.paths).union(*self.others.values()))

    @cached_property
    def labels(self) -> list[int]:
        """The index in `classes` of each document's first label."""
        return [numbers[0] for numbers in self.label_sets]

    @cached_property
    def label_sets(self) -> list[list[int]]:
        numbers = {path: number for number, path in enumerate(self.classes)}
        return [[numbers[path] for path in self.paths_of(row)] for row in range(len(self.paths))]

    def paths_of(self, row: int) -> list[tuple[str, ...]]:
        return [self.paths[row], *self.others.get(row, ())]

    def shuffled_rows(self) -> list[int]:
        """An order for online learners, which fail on a file that is sorted by class."""
        return random.Random(0).sample(range(len(self.ids)), len(self.ids))

    def take_words(self) -> list[bytes]:
        """Each document as one line of lower-case words, for peers that split at spaces."""
        lines = [text.lower().encode().translate(_PUNCTUATION_TO_SPACES) for text in self.texts] or [
            "".join(f"{feature} " * round(count) for feature, count in row.items()).encode() for row in self.counts
        ]
        self.release()
        return lines

    def release(self) -> None:
        """Free the raw input, so that it does not count in the peak of training."""
        self.texts, self.counts = [], []


def read_documents(file: Path, ignored_features: Collection[int] = ()) -> Documents:
    """Read JSON Lines, the ids and paths of prepared vectors, or svmlight with a taxonomy of paths beside it."""
    if file.suffix == ".vectors":
        ids, paths = orjson.loads(file.read_bytes())
        return Documents(ids, [tuple(path) for path in paths])
    if file.suffix == ".svm":
        return _read_counts(file, {str(feature) for feature in ignored_features})
    documents = Documents()
    for row, line in enumerate(_lines(file)):
        record = orjson.loads(line)
        documents.ids.append(record.get("id", row))
        first, *others = (
            [record["path"]] if "path" in record else [[label] for label in dict.fromkeys(record["labels"])]
        )
        documents.paths.append(tuple(map(str, first)))
        if others:
            documents.others[row] = [tuple(map(str, path)) for path in others]
        documents.texts.append(record["text"])
    return documents


def _read_counts(file: Path, ignored: set[str]) -> Documents:
    lineages = [tuple(line.decode().split()) for line in _lines(file.with_name("taxonomy.txt"))]
    path_of = {node: lineage[: depth + 1] for lineage in lineages for depth, node in enumerate(lineage)}
    documents = Documents()
    for row, line in enumerate(_lines(file)):
        label, *numbers = line.decode().replace(":", " ").split()
        counts = dict(zip(numbers[0::2], map(float, numbers[1::2]), strict=True))
        for feature in ignored:
            counts.pop(feature, None)
        documents.ids.append(row)
        documents.paths.append(path_of[label])
        documents.counts.append(counts)
    return documents


def _lines(file: Path) -> Iterator[bytes]:
    with file.open("rb") as stream:
        yield from (line for line in stream if not line.isspace())
