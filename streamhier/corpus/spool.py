"""The one pass over the input: workers parse, tokenise and write each block to a scratch file, sorted by key."""

import operator
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from streamhier.core.kernels.strings import Strings
from streamhier.corpus import records
from streamhier.corpus.features.names import NameFinder
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.features.terms import Terms
from streamhier.corpus.features.tokeniser import text_keys
from streamhier.corpus.groups import group_terms, with_groups
from streamhier.corpus.named import name_terms
from streamhier.corpus.records import KEY, KEYS, LABELS, LENGTH, TITLE
from streamhier.corpus.texts import TextFile, Texts
from streamhier.reading.batch import DRAW, InputBlock, Label, Reject
from streamhier_store.writer import Outbox

BIN_BITS = 12
BINS = 1 << BIN_BITS  # shards start and end at multiples of KEYS / BINS
BIN_KEYS = KEYS // BINS
CHECKED_ROW = np.dtype([("key", "<u8"), ("id", "<u8"), *DRAW.descr])
_TRIED_IDS = 200
_NUMBERED = re.compile(r"(.{0,100}?)([0-9]{1,18})")
KeyRanges = dict[Recipe, list[tuple[int, int]]]  # the ranges of keys that each recipe is to tokenise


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
    documents: int = 0

    def __add__(self, other: "Values") -> "Values":
        return Values(*map(operator.add, astuple(self), astuple(other)))


class Written(NamedTuple):
    file: SpoolFile
    bins: np.ndarray  # the 32-bit integers that each bin of keys will take in shards
    digest: int  # of the documents, whatever their order
    empty: int  # documents without terms


@dataclass
class Spooled:
    """What the driver needs to know of a block."""

    output: Written | TextFile
    size: int  # of the source
    source: str
    lines: np.ndarray
    keys: np.ndarray
    ids: np.ndarray  # hashes
    labels: list[Label]
    hashes: np.ndarray  # uint64, one for each of `labels`
    label_offsets: np.ndarray
    label_codes: np.ndarray
    rejects: list[Reject]
    values: Values
    text_bytes: int
    stored_sizes: np.ndarray  # by row, in 32-bit integers: its labels and terms are stored once for each label
    checked: np.ndarray  # CHECKED_ROW, if a person has checked these rows
    featureless: np.ndarray  # the rows without terms; none are known while texts wait to be tokenised
    ids_beyond: np.ndarray  # If its ids run in sequence: the hashes of those that lie as far again to either side.
    files: Sequence[str]


@lru_cache(1 << 16)
def label_hash(label: Label) -> int:
    return xxh3_64_intdigest("\0".join(label.parts).encode("utf-8", "replace"), label.bare)


def spool(
    outbox: Outbox,
    recipe: Recipe,
    finder: NameFinder | None,
    number: int,
    id_prefix: str,
    as_texts: bool,
    block: InputBlock,
) -> Spooled:
    """`number` is the batch that the documents belong to. `as_texts`: they are to be tokenised later."""
    batch = block.parse()
    hashes = np.fromiter(map(label_hash, batch.labels), np.uint64, len(batch.labels))
    embeddings, ids = recipe.embeddings(batch), records.hash_ids(*batch.ids, Strings.of([id_prefix]).data)
    labelled, counts = (ids, batch.label_offsets, hashes[batch.label_codes]), np.diff(batch.label_offsets)
    output: Written | TextFile
    if as_texts and isinstance(batch.content, Strings):
        keys = recipe.keys(batch, None, embeddings)
        texts = Texts(*batch.content, keys, *labelled, embeddings, group_terms(batch, recipe.group, keys))
        output, sizes, values = TextFile.write(outbox.scratch(), texts, number), np.diff(texts.offsets) // 4, Values()
        featureless = np.empty(0, np.int64)
    else:
        terms = recipe.terms(batch, embeddings)
        keys = recipe.keys(batch, terms, embeddings)
        names = (
            name_terms(recipe.readable(batch.content), finder)
            if finder and isinstance(batch.content, Strings)
            else None
        )
        output = _write(outbox.scratch(), terms, keys, *labelled, number, group_terms(batch, recipe.group, keys), names)
        sizes, values = np.diff(terms.offsets), _values(terms.values, int(np.count_nonzero(counts)))
        featureless = np.flatnonzero(sizes == 0)
    labels = batch.labels, hashes, batch.label_offsets, batch.label_codes
    rows = batch.source, batch.lines, keys, ids, *labels, batch.rejects
    checked = np.zeros(len(batch.draws), CHECKED_ROW)
    if len(checked):
        checked["key"], checked["id"], checked[list(DRAW.names or ())] = keys, ids, batch.draws
        checked = checked[counts > 0]
    text_bytes = int(batch.content.offsets[-1])
    beyond = records.hash_ids(*Strings.of(_ids_beyond(batch.ids)), Strings.of([id_prefix]).data)
    return Spooled(
        output,
        block.size,
        *rows,
        values,
        text_bytes,
        counts * (counts + sizes),
        checked,
        featureless,
        beyond,
        batch.files,
    )


def _ids_beyond(ids: Strings) -> list[str]:
    """Empty, unless the first few end in numbers that leave hardly a gap, as the numbers of rows do."""
    endings = [_NUMBERED.fullmatch(ids.get(row)) for row in range(min(ids.size, _TRIED_IDS))]
    numbers = {int(ending[2]): ending for ending in endings if ending}
    if not numbers or len(numbers) < 0.9 * max(len(endings), max(numbers) - min(numbers) + 1):
        return []
    start, digits = numbers[min(numbers)].groups()
    return [f"{start}{number:0{len(digits)}}" for number in (min(numbers) - ids.size, max(numbers) + ids.size)]


def spool_texts(
    outbox: Outbox, finder: NameFinder | None, samples: KeyRanges, labels: np.ndarray | None, file: TextFile
) -> list[Written]:
    """`labels` are the hashes of those that the samples are of; None stands for the whole file."""
    whole, written = file.read(), []
    for recipe, ranges in samples.items():
        texts = whole if labels is None else whole.within(ranges, labels)
        terms = recipe.storing.text_terms(texts.strings, texts.embeddings)
        names = name_terms(recipe.readable(texts.strings), finder) if finder else None
        written.append(_write(outbox.scratch(), terms, *texts[2:6], file.batch, texts.groups, names))
    return written


def spool_titles(outbox: Outbox, recipe: Recipe, titles: tuple[Strings, np.ndarray]) -> Written:
    """`titles` are texts, and the hash of each one's label."""
    texts, hashes = titles
    terms, ids = recipe.text_terms(texts, recipe.encoded(texts)), np.zeros(len(hashes), np.uint64)
    keys = text_keys(texts, recipe.tokeniser)
    labelled = ids, np.arange(len(hashes) + 1), hashes
    return _write(outbox.scratch(), terms, keys, *labelled, TITLE, np.empty(0, np.uint32))._replace(empty=0)


def _write(
    path: Path,
    terms: Terms,
    keys: np.ndarray,
    ids: np.ndarray,
    label_offsets: np.ndarray,
    labels: np.ndarray,
    number: int,
    groups: np.ndarray,
    names: Terms | None = None,
) -> Written:
    empty = int(np.count_nonzero((np.diff(terms.offsets) == 0) & (np.diff(label_offsets) > 0)))
    terms = with_groups(names.followed_by(terms.offsets, terms.terms) if names else terms, groups)
    values = terms.values.view(np.uint32)
    data, starts = records.pack(terms.offsets, terms.terms, values, keys, ids, label_offsets, labels, number)
    bins = (data[starts + KEY] >> (32 - BIN_BITS)).astype(np.uint16)
    lengths, counts = data[starts + LENGTH], data[starts + LABELS] // 2
    offsets = np.concatenate([[0], np.cumsum(np.bincount(bins, lengths, BINS))]).astype(np.uint32)
    with open(path, "wb") as file:
        file.write(offsets.data)
        file.write(records.gather(data, starts[np.argsort(bins, kind="stable")]).data)
    rows = np.repeat(np.arange(len(starts)), counts)
    ids = ids + groups if len(groups) else ids
    marks = data[starts + records.KEY_LOW].astype(np.uint64) + ids[np.diff(label_offsets) > 0]
    digest = int(((marks[rows] * np.uint64(2) + np.uint64(1)) * (labels ^ marks[rows] >> np.uint64(7))).sum())
    sizes = np.bincount(bins, (lengths - counts) * counts.astype(float), BINS)
    return Written(SpoolFile(str(path)), sizes, digest, empty)


def _values(values: np.ndarray, documents: int) -> Values:
    fractions, negatives = int(np.count_nonzero(values != np.rint(values))), int(np.count_nonzero(values < 0))
    return Values(fractions, negatives, float(np.square(values, dtype=np.float64).sum()), documents)
