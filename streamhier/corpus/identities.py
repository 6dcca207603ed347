"""Which documents are the same: by id where they have one, and otherwise by text.

Shards' indexes are compared a part of the ids or keys at a time, so that memory does not grow with the corpus.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from streamhier.core.kernels.strings import Strings
from streamhier.core.runtime.workers import Workers
from streamhier.corpus import records
from streamhier.corpus.records import COLUMNS, hash_ids
from streamhier.corpus.sharding import Relabelling, rewritten
from streamhier.corpus.shards import ENTRY, Records, Shard, ShardSet
from streamhier_store.writer import Outbox

# How a model came by its column of ids. A guessed one that turned out to repeat is ignored from then on.
Ids = Literal["named", "guessed", "ignored"]

FOUND = np.dtype([*ENTRY.descr, ("shard", "<i4"), ("row", "<i4")])  # an entry, and where it is among some shards
_ENTRIES_AT_ONCE = 250_000


@dataclass
class Selection:
    """Some records of some shards."""

    _rows: dict[Shard, list[np.ndarray]] = field(default_factory=dict)

    @classmethod
    def of(cls, shards: Sequence[Shard], found: np.ndarray) -> "Selection":
        selection = cls()
        selection.add(shards, found)
        return selection

    def __bool__(self) -> bool:
        return bool(self._rows)

    def add(self, shards: Sequence[Shard], found: np.ndarray) -> None:
        for shard, part in by_shard(shards, found):
            self._rows.setdefault(shard, []).append(part["row"].copy())

    def __or__(self, other: "Selection") -> "Selection":
        return Selection({one: self._rows.get(one, []) + other._rows.get(one, []) for one in self._rows | other._rows})

    def has(self, shards: Sequence[Shard], found: np.ndarray) -> np.ndarray:
        places = [
            number << 32 | rows.astype(np.int64)
            for number, one in enumerate(shards)
            for rows in self._rows.get(one, ())
        ]
        return among(
            found["shard"].astype(np.int64) << 32 | found["row"], np.concatenate([np.empty(0, np.int64), *places])
        )

    def removed_from(self, shard_set: ShardSet) -> ShardSet:
        """No file is written: the records are passed over as they are read."""
        shards = [one.without(self._entries(one)) if one in self._rows else one for one in shard_set.shards]
        return shard_set.holding(shards)

    def late_in(self, shard_set: ShardSet) -> ShardSet:
        """No file is written: the records are read as those of the batch LATE."""
        shards = [one.with_late(self._entries(one)) if one in self._rows else one for one in shard_set.shards]
        return shard_set.holding(shards)

    def erased_from(self, shard_set: ShardSet, outbox: Outbox, workers: Workers) -> ShardSet:
        return rewritten(self.removed_from(shard_set), lambda shard: len(shard.gone) > 0, outbox, workers)

    def documents(self, shard_set: ShardSet) -> int:
        """How many are in these shards."""
        return sum(
            int(np.count_nonzero(self._entries(one)["place"] == 0)) for one in shard_set.shards if one in self._rows
        )

    def entries(self, shard_set: ShardSet) -> np.ndarray:
        found = [self._entries(one) for one in shard_set.shards if one in self._rows]
        return np.concatenate([np.empty(0, ENTRY), *found])

    def records(self, shard_set: ShardSet) -> Iterator[Records]:
        """The first of each document that is in these shards."""
        for shard in filter(self._rows.__contains__, shard_set.shards):
            entries = self._entries(shard)
            yield Records.of(shard_set.documents_at(shard, entries[entries["place"] == 0]), shard_set.vectors)

    def census(self, shard_set: ShardSet) -> np.ndarray:
        census, same = np.zeros((len(shard_set.ranks), COLUMNS), np.uint64), Relabelling.none(len(shard_set.ranks))
        for documents in self.records(shard_set):
            records.survey(records.refile(documents.data, False, *same), census, np.empty(0, np.uint32))
        return census

    def _entries(self, shard: Shard) -> np.ndarray:
        return np.asarray(shard.entries()[np.unique(np.concatenate(self._rows[shard]))])


@dataclass
class Overlap:
    """How a batch meets the stored documents."""

    unchanged: Selection = field(default_factory=Selection)  # of the batch: they are stored already
    learned: Selection = field(default_factory=Selection)  # of the batch: their texts are stored, under any label
    replaced: Selection = field(default_factory=Selection)  # of the stored documents
    named: int = 0  # stored documents whose ids the batch has
    edited: int = 0  # those of them whose id now comes with another text
    transformed: int = 0  # those of these that have other labels too
    merged: int = 0  # those of them that share their id, and would give way to fewer


def find_overlap(stored: Sequence[Shard], batch: Sequence[Shard], *, checked: bool) -> Overlap:
    """`checked`: a person has given the batch's labels as the last word on their texts."""
    overlap = Overlap()
    for new, old in _meetings(batch, stored, "id"):
        _match_ids(overlap, new, old, batch, stored)
    for new, old in _meetings(batch, stored, "key"):
        new = new[among(new["key"], old["key"])]
        overlap.learned.add(batch, new)
        # Rows that have met by their ids are settled.
        met = np.intersect1d(hashed(new[new["id"] != 0], "id", "key"), hashed(old, "id", "key"))
        new, old = (rows[~_in_sorted(hashed(rows, "id", "key"), met)] for rows in (new, old))
        _match_texts(overlap, new, old[~overlap.replaced.has(stored, old)], batch, stored, checked)
    return overlap


def _match_ids(
    overlap: Overlap, new: np.ndarray, old: np.ndarray, batch: Sequence[Shard], stored: Sequence[Shard]
) -> None:
    """The batch's rows with an id take the place of the stored ones with that id, unless they are among those."""
    new = new[among(new["id"], old["id"])]
    sent, held = (hashed(rows, "id", "key", "labels") for rows in (new, old))
    relabelled = among(hashed(old, "id", "key"), hashed(new, "id", "key")) & ~among(held, sent)
    changed = np.append(new["id"][~among(sent, held)], old["id"][relabelled])
    overlap.unchanged.add(batch, new[~among(new["id"], changed)])
    overlap.replaced.add(stored, old[among(old["id"], changed)])
    _count_edits(overlap, new, old, changed)


def _count_edits(overlap: Overlap, new: np.ndarray, old: np.ndarray, changed: np.ndarray) -> None:
    new, old = (rows[np.unique(hashed(rows, "id", "key"), return_index=True)[1]] for rows in (new, old))
    edited = old[among(old["id"], changed) & ~among(hashed(old, "id", "key"), hashed(new, "id", "key"))]
    overlap.named += len(old)
    overlap.edited += len(edited)
    overlap.transformed += int(np.sum(~among(hashed(edited, "id", "labels"), hashed(new, "id", "labels"))))
    overlap.merged += int(np.sum(_counts(edited["id"], new["id"]) < _counts(edited["id"], old["id"])))


def _match_texts(
    overlap: Overlap, new: np.ndarray, old: np.ndarray, batch: Sequence[Shard], stored: Sequence[Shard], checked: bool
) -> None:
    """A row without an id is unchanged if a stored one has its text and labels, each stored one serving once.

    The stored rows without ids that are left over are replaced, if the batch has as many rows of their text as they
    are, as a sheet that is sent again does. Where it has fewer, the text is a common one, and only a person's word
    overrules them.
    """
    old = old[np.argsort(old["id"] != 0, kind="stable")]
    plain, old_plain = new[new["id"] == 0], old[old["id"] == 0]
    # A compact shard lists only the first record of a document, so it is those that are counted.
    sent, held = (hashed(rows[rows["place"] == 0], "key", "labels") for rows in (plain, old))
    overlap.unchanged.add(batch, plain[_repeats(plain) < _counts(hashed(plain, "key", "labels"), held)])

    matches = _counts(hashed(old_plain, "key", "labels"), sent)
    sent_texts, held_texts = (_counts(old_plain["key"], rows["key"][rows["place"] == 0]) for rows in (new, old_plain))
    overruled = (sent_texts >= held_texts) | (checked & (matches == 0))
    overlap.replaced.add(stored, old_plain[overruled & (_repeats(old_plain) >= matches)])


def with_texts_of(shards: Sequence[Shard], others: Sequence[Shard]) -> Selection:
    """The documents of `shards` whose text is in `others` too."""
    selection = Selection()
    for own, theirs in _meetings(shards, others, "key"):
        selection.add(shards, own[among(own["key"], theirs["key"])])
    return selection


def with_keys(shards: Sequence[Shard], keys: np.ndarray) -> np.ndarray:
    """FOUND, for the documents with these keys (sorted)."""
    return _gather(shards, "key", (0, (1 << 64) - 1), keys)


def with_keys_between(shards: Sequence[Shard], low: int, high: int) -> np.ndarray:
    """FOUND, for the documents in this range of keys."""
    return _gather(shards if low < high else (), "key", (low << 32, (high << 32) - 1))


def are_stored(shards: Sequence[Shard], keys: np.ndarray) -> np.ndarray:
    """Whether a document has each of these keys."""
    wanted = distinct(keys)
    found = [distinct(with_keys([shard], wanted)["key"]) for shard in shards]
    return among(keys, np.concatenate([wanted[:0], *found]))


def with_ids(shards: Sequence[Shard], ids: np.ndarray) -> tuple[Selection, np.ndarray]:
    """The documents with these ids (sorted), and whether each id was found."""
    selection, present = Selection(), np.zeros(len(ids), bool)
    for shard in shards:
        found = _gather([shard], "id", (1, (1 << 64) - 1), ids)
        selection.add([shard], found)
        present[ids.searchsorted(found["id"])] = True
    return selection, present


class IdCounts(NamedTuple):
    documents: int  # that have an id
    repeats: int  # those of them whose id an earlier one has, with another text
    repeated: np.ndarray  # some of those ids


def count_ids(shards: Sequence[Shard], workers: Workers) -> IdCounts:
    parts = list(workers.map(partial(_count_ids, shards), _ranges(shards), here=True))
    repeated = next((part.repeated for part in parts if part.repeats), np.empty(0, np.uint64))
    return IdCounts(sum(part.documents for part in parts), sum(part.repeats for part in parts), repeated)


def _count_ids(shards: Sequence[Shard], bounds: tuple[int, int]) -> IdCounts:
    found = _gather(shards, "id", bounds)
    texts = len(distinct(hashed(found, "id", "key")))
    repeats = texts - len(distinct(found["id"]))
    ids = np.unique(found[["id", "key"]])["id"] if repeats else found["id"][:0]
    return IdCounts(texts, repeats, distinct(ids[1:][ids[1:] == ids[:-1]]))


def by_shard(shards: Sequence[Shard], found: np.ndarray) -> Iterator[tuple[Shard, np.ndarray]]:
    found = found[np.argsort(found["shard"], kind="stable")]
    owners, starts = np.unique(found["shard"], return_index=True)
    return zip([shards[owner] for owner in owners], np.split(found, starts[1:]), strict=False)


class IdList:
    """Ids that the user gave, as hashes. Their spellings wait in a scratch file, for messages."""

    def __init__(self, parts: Iterable[list[str]], prefix: str, scratch: Path) -> None:
        self._prefix, self._scratch, hashes = Strings.of([prefix]).data, scratch, bytearray()
        with open(scratch, "wb") as file:
            for ids in parts:
                hashes += hash_ids(*Strings.of(ids), self._prefix).data
                file.write(json.dumps(ids).encode() + b"\n")
        self.hashes = distinct(np.frombuffer(hashes, np.uint64))

    def spellings(self, chosen: np.ndarray) -> Iterator[str]:
        """In the user's order. chosen: bool, by position in `hashes`."""
        with open(self._scratch, "rb") as file:
            for ids in map(json.loads, file):
                yield from compress(ids, chosen[self.hashes.searchsorted(hash_ids(*Strings.of(ids), self._prefix))])


def _meetings(own: Sequence[Shard], others: Sequence[Shard], by: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each range of ids or keys: the entries of `own`, and those of `others` that share one with them."""
    for bounds in _ranges(own):
        if len(found := _gather(own, by, bounds)):
            yield found, _gather(others, by, bounds, distinct(found[by]))


def _ranges(shards: Sequence[Shard]) -> list[tuple[int, int]]:
    """Of ids or keys, each with a part of the shards' entries. An id of 0 is none."""
    count = -(-sum(shard.count for shard in shards) // _ENTRIES_AT_ONCE)
    return [(max(1, (part << 64) // count), ((part + 1) << 64) // count - 1) for part in range(count)]


def _gather(shards: Sequence[Shard], by: str, bounds: tuple[int, int], only: np.ndarray | None = None) -> np.ndarray:
    """FOUND, for the entries within the bounds, and if `only` (sorted) is given, among those."""
    pieces = [np.empty((0, FOUND.itemsize // 8), np.uint64)]  # Copying plain numbers is quicker than copying fields.
    for number, shard in enumerate(shards):
        wanted = only
        if by == "key":
            low, high = max(bounds[0], shard.low << 32), min(bounds[1], (shard.high << 32) - 1)
            if only is not None:
                wanted = only[only.searchsorted(np.uint64(low)) : only.searchsorted(np.uint64(high), "right")]
            if low > high or (wanted is not None and not len(wanted)):
                continue
        entries = shard.entries()
        values = np.ascontiguousarray(entries[by])
        chosen = (values >= bounds[0]) & (values <= bounds[1]) if wanted is None else _in_sorted(values, wanted)
        rows = np.flatnonzero(chosen)
        places = (rows << 32 | number).view(np.uint64)
        pieces.append(np.column_stack([entries.view(np.uint64).reshape(-1, ENTRY.itemsize // 8)[rows], places]))
    return np.concatenate(pieces).view(FOUND).ravel()


def _in_sorted(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    if not len(ordered):
        return np.zeros(len(values), bool)
    # The values are hashes, so a table of their low bits rules out most of them without a search.
    found = np.zeros(1 << min(22, 6 + len(ordered).bit_length()), bool)
    found[ordered.view(np.int64) & len(found) - 1] = True
    found = found[values.view(np.int64) & len(found) - 1]
    rest = values[found]
    found[found] = ordered[np.minimum(ordered.searchsorted(rest), len(ordered) - 1)] == rest
    return found


def distinct(hashes: np.ndarray) -> np.ndarray:
    """Sorted. `np.unique` takes several times as long."""
    ordered = np.sort(hashes)
    return np.asarray(ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]])


def among(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    return _in_sorted(np.ascontiguousarray(values), np.sort(others))


def _counts(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How often each value is among the others."""
    ordered = np.sort(others)
    return np.asarray(ordered.searchsorted(values, "right") - ordered.searchsorted(values))


def _repeats(found: np.ndarray) -> np.ndarray:
    """For each record, how many before it are the same record of an identical document."""
    hashes = hashed(found, "key", "labels", "place")
    order = np.argsort(hashes, kind="stable")
    repeats = np.empty(len(found), np.int64)
    repeats[order] = np.arange(len(found)) - hashes[order].searchsorted(hashes[order])
    return repeats


def hashed(found: np.ndarray, *fields: str) -> np.ndarray:
    hashes = np.zeros(len(found), np.uint64)
    for name in fields:
        hashes = (hashes ^ hashes >> np.uint64(29) ^ found[name]) * np.uint64(0x9E3779B97F4A7C15)
    return hashes
