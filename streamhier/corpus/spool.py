"""The one pass over the input: workers parse, tokenise and write each block to a scratch file, sorted by key."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from streamhier.corpus import records
from streamhier.corpus.records import KEY, KEYS, LABELS, LENGTH, TITLE
from streamhier.corpus.texts import TextFile, Texts
from streamhier.features.recipe import Recipe
from streamhier.features.terms import Terms
from streamhier.reading.batch import Block, Label, Reject
from streamhier.strings import Strings
from streamhier_store.writer import Outbox

BIN_BITS = 12
BINS = 1 << BIN_BITS  # shards start and end at multiples of KEYS / BINS
BIN_KEYS = KEYS // BINS


class SpoolFile(NamedTuple):
    """BINS + 1 offsets, in 32-bit integers, and then the records."""

    path: str

    def read(self, low: int, high: int) -> np.ndarray:
        with open(self.path, "rb", buffering=0) as file:
            offsets = np.frombuffer(file.read(4 * (high // BIN_KEYS + 1)), np.uint32)
            start, stop = int(offsets[low // BIN_KEYS]), int(offsets[-1])
            file.seek(4 * (BINS + 1 + start))
            data = np.empty(stop - start, np.uint32)
            if file.readinto(data.data) != data.nbytes:
                raise OSError(f"{self.path}: a scratch file is shorter than it was written")
            return data

    def remove(self) -> None:
        Path(self.path).unlink(missing_ok=True)


@dataclass(frozen=True)
class Values:
    """What decides how vectors are weighted."""

    fractions: int = 0  # values that are not whole
    negatives: int = 0
    square: float = 0.0

    def __add__(self, other: "Values") -> "Values":
        return Values(self.fractions + other.fractions, self.negatives + other.negatives, self.square + other.square)


@dataclass
class Spooled:
    """What the driver needs to know of a block."""

    file: SpoolFile
    size: int  # of the source
    source: str
    lines: np.ndarray
    labels: list[Label]
    hashes: np.ndarray  # uint64, one for each of `labels`
    label_offsets: np.ndarray
    label_codes: np.ndarray
    rejects: list[Reject]
    late_keys: dict[str, int]
    bins: np.ndarray  # the 32-bit integers that each bin of keys will take in shards
    digest: int  # of the documents, whatever their order
    with_ids: int
    empty: int
    values: Values
    texts: TextFile | None
    stored_sizes: np.ndarray  # by row, in 32-bit integers: its labels and terms are stored once for each label


@lru_cache(1 << 16)
def label_hash(label: Label) -> int:
    return xxh3_64_intdigest("\0".join(label.parts).encode("utf-8", "replace"), label.bare)


def spool(outbox: Outbox, recipe: Recipe, number: int, id_prefix: str, keep_texts: bool, block: Block) -> Spooled:
    """`number` is the batch that the documents belong to."""
    batch = block.parse()
    hashes = np.fromiter(map(label_hash, batch.labels), np.uint64, len(batch.labels))
    embeddings = recipe.embeddings(batch)
    terms, ids = recipe.terms(batch, embeddings), records.hash_ids(*batch.ids, Strings.of([id_prefix]).data)
    labels_a_row = np.diff(batch.label_offsets)
    file, bins, digest = write_spool(
        outbox.scratch(), terms, ids, batch.label_offsets, hashes[batch.label_codes], number, recipe.encoded_terms
    )
    labelled = labels_a_row > 0
    empty = int(np.count_nonzero(labelled & (np.diff(terms.offsets) == 0)))
    labels = batch.labels, hashes, batch.label_offsets, batch.label_codes
    counts = int(np.count_nonzero(ids[labelled])), empty, _values(terms.values)
    texts = None
    if keep_texts and isinstance(batch.content, Strings):
        kept = Texts(*batch.content, ids, batch.label_offsets, hashes[batch.label_codes], embeddings)
        texts = TextFile.write(outbox.scratch(), kept, number)
    return Spooled(
        file,
        block.size,
        batch.source,
        batch.lines,
        *labels,
        batch.rejects,
        batch.late_keys,
        bins,
        digest,
        *counts,
        texts,
        labels_a_row * (labels_a_row + np.diff(terms.offsets)),
    )


def respool(outbox: Outbox, recipe: Recipe, file: TextFile) -> tuple[SpoolFile, np.ndarray, int]:
    texts = file.read()
    terms = recipe.text_terms(texts.strings, texts.embeddings)
    return write_spool(
        outbox.scratch(), terms, texts.ids, texts.label_offsets, texts.labels, file.batch, recipe.encoded_terms
    )


def spool_titles(
    outbox: Outbox, recipe: Recipe, titles: tuple[Strings, np.ndarray]
) -> tuple[SpoolFile, np.ndarray, int]:
    """`titles` are texts, and the hash of each one's label."""
    texts, hashes = titles
    terms, ids = recipe.text_terms(texts, recipe.encoded(texts)), np.zeros(len(hashes), np.uint64)
    return write_spool(outbox.scratch(), terms, ids, np.arange(len(hashes) + 1), hashes, TITLE, recipe.encoded_terms)


def write_spool(
    path: Path, terms: Terms, ids: np.ndarray, label_offsets: np.ndarray, labels: np.ndarray, number: int, unkeyed: int
) -> tuple[SpoolFile, np.ndarray, int]:
    values = terms.values.view(np.uint32)
    data, starts = records.pack(terms.offsets, terms.terms, values, ids, label_offsets, labels, number, unkeyed)
    bins = (data[starts + KEY] >> (32 - BIN_BITS)).astype(np.uint16)
    lengths, counts = data[starts + LENGTH], data[starts + LABELS] // 2
    offsets = np.concatenate([[0], np.cumsum(np.bincount(bins, lengths, BINS))]).astype(np.uint32)
    with open(path, "wb") as file:
        file.write(offsets.data)
        file.write(records.gather(data, starts[np.argsort(bins, kind="stable")]).data)
    rows = np.repeat(np.arange(len(starts)), counts)
    marks = data[starts + records.KEY_LOW].astype(np.uint64) + ids[np.diff(label_offsets) > 0]
    digest = int(((marks[rows] * np.uint64(2) + np.uint64(1)) * (labels ^ marks[rows] >> np.uint64(7))).sum())
    return SpoolFile(str(path)), np.bincount(bins, (lengths - counts) * counts.astype(float), BINS), digest


def _values(values: np.ndarray) -> Values:
    square = float(np.square(values, dtype=np.float64).sum())
    return Values(int(np.count_nonzero(values != np.rint(values))), int(np.count_nonzero(values < 0)), square)
