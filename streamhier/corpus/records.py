"""Documents as records in an array of 32-bit integers, and the kernels that walk them.

A record is a header, its labels, its terms and, in a corpus of vectors, a float32 value for each term. In a shard a
label is a class, and a document has one record for each of its labels. In the spool a label is a 64-bit hash of its
spelling, and a document has one record.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamhier.core.kernels.compiling import allocating_kernel, callee, kernel
from streamhier.core.kernels.lanes import prefetch
from streamhier.corpus.features.terms import FEATURE_SHIFT, KINDS

# The header. KEY and its low half are a hash of the text: duplicates share it, and any range of it is a fair sample.
LENGTH, CLASS, LABELS, TERMS, BATCH, KEY, KEY_LOW, ID, ID_LOW, HEADER = range(10)
KEYS = 1 << 32
TITLE = 0xFFFFFFFF  # the batch of a record made from a class's title
GONE = 0xFFFFFFFE  # the batch that a record is given as it is read, if it has been replaced
LATE = 0xFFFFFFFD  # and if it is learned after the others, having been withheld from them
TITLE_KEYS = 3 << 30  # titles take keys from here up, which are never held out

# The columns of a census, which has a row for each class.
RECORDS, SIZE, DIGEST, TITLES, DOCUMENTS, COLUMNS = range(6)

_STEP = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def documents_by_class(census: np.ndarray) -> np.ndarray:
    """A document counts under each of its labels, and titles do not count."""
    return np.asarray(census[:, RECORDS] - census[:, TITLES])


def labels_in(census: np.ndarray) -> int:
    return int(documents_by_class(census).sum())


def texts_in(census: np.ndarray, uncounted: int = 0) -> int:
    """For the idf: the documents, less those that came since it was counted; or the titles, while those are more."""
    return max(int(census[:, DOCUMENTS].sum()) - uncounted, int(census[:, TITLES].sum()))


def mean_labels(census: np.ndarray) -> float:
    """Of a document; 0 if there are no documents."""
    return labels_in(census) / max(int(census[:, DOCUMENTS].sum()), 1)


def has_sets(census: np.ndarray) -> bool:
    """Whether a document has several labels, or none; then it is filed under the root."""
    return mean_labels(census) > 1 or bool(census[0, RECORDS])


class RecordFilter(NamedTuple):
    """Which records to use. Ranges are of keys, without their upper ends."""

    skip_low: int = 0  # Records in this range are left out, unless they are titles.
    skip_high: int = 0
    fresh_low: int = 0  # Records in this range, or of this batch, are the ones being added to a model.
    fresh_high: int = 0
    fresh_batch: int = -1
    replay_low: int = 0  # The others are used if they are in this range, which wraps around.
    replay_width: int = KEYS
    part_low: int = 0  # The fresh ones are used if they are in this range.
    part_high: int = KEYS

    @classmethod
    def only(cls, low: int = 0, high: int = 0, batch: int = -1) -> "RecordFilter":
        return cls(fresh_low=low, fresh_high=high, fresh_batch=batch, replay_width=0)

    def array(self) -> np.ndarray:
        return np.array(self, np.int64)

    def may_take(self, low: int, high: int, last_batch: int) -> bool:
        """Whether a shard with this range of keys can hold a chosen record."""
        replayed = (low - self.replay_low) % KEYS < self.replay_width or (
            self.replay_width > 0 and low <= self.replay_low < high
        )
        fresh = 0 <= self.fresh_batch <= last_batch or (low < self.fresh_high and self.fresh_low < high)
        skipped = self.skip_low <= low and high <= min(self.skip_high, TITLE_KEYS)
        return not skipped and (replayed or (fresh and low < self.part_high and self.part_low < high))

    def parts(self, count: int, seams: np.ndarray) -> list["RecordFilter"]:
        """Split the chosen records into fair samples. A cut moves to one of the `seams` (keys) if that is near."""
        low, high = (0, KEYS) if self.fresh_batch >= 0 else (self.fresh_low, self.fresh_high)
        fresh = np.linspace(low, high, count + 1).astype(np.int64).tolist()
        # Keys that are skipped hold nothing, so they take no share. A filter that skips some replays all the others.
        skipped = min(self.skip_high - self.skip_low, self.replay_width)
        taken = self.replay_width - skipped
        cuts = np.linspace(0, taken, count + 1).astype(np.int64)
        cuts[1:] += np.where(cuts[1:] >= self.skip_low, skipped, 0)
        offsets = np.sort((seams - self.replay_low) % KEYS)
        nearest = offsets[np.searchsorted((offsets[1:] + offsets[:-1]) // 2, cuts[1:-1])]
        cuts[1:-1] = np.where(np.abs(nearest - cuts[1:-1]) < taken / count / 4, nearest, cuts[1:-1])
        return [
            RecordFilter(*self[:5], (self.replay_low + start) % KEYS, stop - start, *part)
            for (start, stop), part in zip(pairwise(cuts.tolist()), pairwise(fresh), strict=True)
        ]


@callee
def _mix(state: np.uint64, value: np.uint64) -> np.uint64:
    state = (np.uint64(state) ^ np.uint64(value)) * _STEP
    return state ^ (state >> np.uint64(29))


@callee
def _pair(data: np.ndarray, at: int) -> np.uint64:
    return np.uint64(data[at]) << _HALF | np.uint64(data[at + 1])


@callee
def _is_fresh(data: np.ndarray, at: int, record_filter: np.ndarray) -> bool:
    return (data[at + BATCH] == record_filter[4]) | (
        (record_filter[2] <= data[at + KEY]) & (data[at + KEY] < record_filter[3])
    )


@callee
def _is_chosen(data: np.ndarray, at: int, record_filter: np.ndarray) -> bool:
    key = np.int64(data[at + KEY])
    if data[at + BATCH] == GONE or (record_filter[0] <= key < record_filter[1] and data[at + BATCH] != TITLE):
        return False
    if _is_fresh(data, at, record_filter):
        return record_filter[7] <= key < record_filter[8]
    return (key - record_filter[5]) & (KEYS - 1) < record_filter[6]


@callee
def position(ordered: np.ndarray, value: int) -> int:
    """The first position whose item is not less than `value`."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) >> 1
        if ordered[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@callee
def _copy(source: np.ndarray, start: int, count: int, target: np.ndarray, at: int) -> None:
    for k in range(np.uint64(count)):
        target[np.uint64(at) + k] = source[np.uint64(start) + k]


@allocating_kernel
def hash_ids(text: np.ndarray, offsets: np.ndarray, prefix: np.ndarray) -> np.ndarray:
    """A hash of the prefix (uint8) and each string, which is 0 only for an empty string."""
    hashes, start = np.zeros(len(offsets) - 1, np.uint64), _STEP
    for byte in prefix:
        start = _mix(start, byte)
    for row in range(len(hashes)):
        state = start
        for at in range(offsets[row], offsets[row + 1]):
            state = _mix(state, text[at])
        if offsets[row + 1] > offsets[row]:
            hashes[row] = max(_mix(state, 0), np.uint64(1))
    return hashes


@allocating_kernel
def pack(
    offsets: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    keys: np.ndarray,
    ids: np.ndarray,
    label_offsets: np.ndarray,
    labels: np.ndarray,
    batch: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Spool records for the documents that have labels, and where each starts. `values` holds float32 bits."""
    rows = len(ids)
    data = np.empty(HEADER * rows + 2 * len(labels) + len(terms) + len(values), np.uint32)
    starts, count, at = np.empty(rows, np.int64), 0, 0
    for row in range(rows):
        first, size, tags = offsets[row], offsets[row + 1] - offsets[row], label_offsets[row + 1] - label_offsets[row]
        if tags == 0:
            continue
        key = keys[row] | (np.uint64(TITLE_KEYS if batch == TITLE else 0) << _HALF)
        body = at + HEADER + 2 * tags
        data[at + CLASS], data[at + LABELS], data[at + TERMS], data[at + BATCH] = 0, 2 * tags, size, batch
        data[at + KEY], data[at + KEY_LOW] = key >> _HALF, key
        data[at + ID], data[at + ID_LOW] = ids[row] >> _HALF, ids[row]
        for k in range(tags):
            label = labels[label_offsets[row] + k]
            data[at + HEADER + 2 * k], data[at + HEADER + 2 * k + 1] = label >> _HALF, label
        _copy(terms, first, size, data, body)
        if len(values):
            _copy(values, first, size, data, body + size)
        data[at + LENGTH] = body - at + (2 * size if len(values) else size)
        starts[count] = at
        at, count = at + data[at + LENGTH], count + 1
    return data[:at], starts[:count]


@kernel
def are_whole(data: np.ndarray) -> bool:
    """Whether the records' lengths and labels can be followed without leaving the array."""
    at = 0
    while at + HEADER <= len(data) and 0 < data[at + LABELS] <= np.int64(data[at + LENGTH]) - HEADER:
        at += data[at + LENGTH]
    return at == len(data)


@allocating_kernel
def find_starts(data: np.ndarray) -> np.ndarray:
    count = at = fetched = 0
    while at < len(data):
        while fetched < at + 512:  # Each length says where the next is, so the processor cannot read ahead by itself.
            prefetch(data, fetched)
            fetched += 16
        at, count = at + data[at + LENGTH], count + 1
    starts, at = np.empty(count, np.int64), 0
    for row in range(count):
        starts[row] = at
        at += data[at + LENGTH]
    return starts


@allocating_kernel
def gather(data: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The records at `starts`, in that order."""
    size = at = 0
    for start in starts:
        size += data[start + LENGTH]
    gathered = np.empty(size, np.uint32)
    for start in starts:
        _copy(data, start, data[start + LENGTH], gathered, at)
        at += data[start + LENGTH]
    return gathered


@kernel
def sift(
    data: np.ndarray,
    wanted: np.ndarray,
    record_filter: np.ndarray,
    vectors: bool,
    kinds: np.ndarray,
    kept: np.ndarray,
    size: int,
) -> int:
    """Append to kept[:size] the chosen records of the classes that are `wanted` (bool, by class), with just the terms
    of these `kinds` (bool, by a term's low bits) unless that is empty.

    Returns the new size, or -1 if a record is not valid. Everything read from a shard passes through here, so the
    other kernels can trust it. `kept` has room for all of `data`.
    """
    at = 0
    while at < len(data):
        if at + HEADER > len(data):
            return -1
        length, labels, filed = data[at + LENGTH], data[at + LABELS], False
        if at + length > len(data) or length != HEADER + labels + data[at + TERMS] * (1 + vectors):
            return -1
        for k in range(at + HEADER, at + HEADER + labels):
            filed |= data[k] == data[at + CLASS]
            if data[k] >= len(wanted):
                return -1
        if not filed:
            return -1
        if wanted[data[at + CLASS]] and _is_chosen(data, at, record_filter):
            start, whole = size, HEADER + labels if len(kinds) else length
            _copy(data, at, whole, kept, size)
            end = np.uint64(size + whole)
            for k in range(np.uint64(at + whole), np.uint64(at + length)):
                kept[end] = data[k]
                end += np.uint64(kinds[data[k] & np.uint32(KINDS - 1)])
            size = int(np.int64(end))
            kept[start + LENGTH], kept[start + TERMS] = size - start, data[at + TERMS] - (length - (size - start))
        at += length
    return size


@allocating_kernel
def refile(data: np.ndarray, spooled: bool, labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Shard records for each document, with the label labels[i] (uint64, sorted) as the class classes[i].

    A label whose class is negative goes, and so does a document with none left.
    """
    filed, size, at = np.empty(len(data), np.uint32), 0, 0
    while at < len(data):
        start, body = at, at + HEADER + data[at + LABELS]
        at += data[start + LENGTH]
        if not spooled and data[start + CLASS] != data[start + HEADER]:
            continue
        if size + (at - start) * (body - start - HEADER) // (1 + spooled) > len(filed):
            grown = np.empty(2 * size + (at - start) * (body - start - HEADER), np.uint32)
            _copy(filed, 0, size, grown, 0)
            filed = grown
        first, count = size + HEADER, 0
        for k in range(start + HEADER, body, 1 + spooled):
            class_ = classes[position(labels, _pair(data, k) if spooled else np.uint64(data[k]))]
            place = 0
            while place < count and filed[first + place] < class_:
                place += 1
            if class_ >= 0 and (place == count or filed[first + place] != class_):
                for later in range(count, place, -1):
                    filed[first + later] = filed[first + later - 1]
                filed[first + place] = class_
                count += 1
        for k in range(count):
            _copy(data, start, HEADER, filed, size)
            _copy(filed, first, count, filed, size + HEADER)
            _copy(data, body, at - body, filed, size + HEADER + count)
            filed[size + LENGTH], filed[size + LABELS] = HEADER + count + at - body, count
            filed[size + CLASS] = filed[first + k]
            size += filed[size + LENGTH]
    return filed[:size]


@kernel
def survey(data: np.ndarray, census: np.ndarray, frequencies: np.ndarray) -> None:
    """Add the records to census (uint64, (classes, COLUMNS)) and, unless it is empty, to document frequencies.

    A digest is a sum, so the digest of any set of classes or documents follows from those of its parts.
    """
    at = 0
    while at < len(data):
        class_, body = data[at + CLASS], at + HEADER + data[at + LABELS]
        title, first = data[at + BATCH] == TITLE, class_ == data[at + HEADER]
        census[class_, RECORDS] += np.uint64(1)
        census[class_, SIZE] += np.uint64(data[at + LENGTH])
        census[class_, DIGEST] += _mix(_pair(data, at + KEY), 1)
        census[class_, TITLES] += np.uint64(title)
        census[class_, DOCUMENTS] += np.uint64(first and not title)
        for k in range(body, body + data[at + TERMS] if first and len(frequencies) else body):
            frequencies[data[np.uint64(k)] >> FEATURE_SHIFT] += 1
        at += data[at + LENGTH]


@allocating_kernel
def assign(
    data: np.ndarray,
    starts: np.ndarray,
    filed: np.ndarray,
    classes: np.ndarray,
    children: np.ndarray,
    record_filter: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A node's documents, each once, and the children that each belongs to.

    The records at `starts` are in order of their class, `filed`. The node sends classes[i] (sorted) to children[i].
    Returns where each document's terms start and stop, whether it is fresh, and the offsets and values of its targets.
    """
    most = 0
    for class_ in classes:
        most += position(filed, class_ + 1) - position(filed, class_)
    first_terms, last_terms, fresh = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, np.bool_)
    offsets, targets = np.empty(most + 1, np.int64), np.empty(most, np.int32)
    offsets[0] = count = size = 0
    for index in range(len(classes)):
        if index and classes[index] == classes[index - 1]:
            continue
        for row in range(position(filed, classes[index]), position(filed, classes[index] + 1)):
            at = starts[row]
            body, wanted = at + HEADER + data[at + LABELS], _is_chosen(data, at, record_filter)
            for k in range(at + HEADER, body if wanted else at):
                place = index if data[k] == classes[index] else position(classes, np.int32(data[k]))
                while wanted and place < len(classes) and classes[place] == data[k]:
                    wanted, known = place >= index, False  # A document is taken under the least of its classes here.
                    for target in range(offsets[count], size):
                        known |= targets[target] == children[place]
                    if wanted and not known and size < most:
                        targets[size] = children[place]
                        size += 1
                    place += 1
            if wanted:
                first_terms[count], last_terms[count] = body, body + data[at + TERMS]
                fresh[count] = _is_fresh(data, at, record_filter)
                count += 1
                offsets[count] = size
    return first_terms[:count], last_terms[:count], fresh[:count], offsets[: count + 1], targets[:size]
