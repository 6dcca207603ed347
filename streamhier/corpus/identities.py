"""Matching documents by id, a part of the ids at a time so that memory does not grow with them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from streamhier.corpus.records import hash_ids
from streamhier.corpus.sharding import without
from streamhier.corpus.shards import IDENTITY, Shard, ShardSet
from streamhier.strings import Strings
from streamhier.workers import Workers
from streamhier_store.writer import Outbox

_IDS_AT_ONCE = 600_000


@dataclass
class Removals:
    """The ids to take out of each shard, gathered in scratch files."""

    outbox: Outbox
    _files: dict[Shard, Path] = field(default_factory=dict)

    def add(self, shards: Sequence[Shard], owners: np.ndarray, ids: np.ndarray) -> None:
        """ids[i] leaves shards[owners[i]]; `owners` is sorted."""
        found, starts = np.unique(owners, return_index=True)
        for owner, part in zip(found.tolist(), np.split(ids, starts[1:]), strict=False):
            with open(self._files.setdefault(shards[owner], self.outbox.scratch()), "ab") as file:
                file.write(np.ascontiguousarray(part).data)

    def apply(self, shard_set: ShardSet, workers: Workers) -> list[Shard]:
        """The shards of the set, rewritten where they lose documents."""
        touched = [(shard, str(self._files[shard])) for shard in shard_set.shards if shard in self._files]
        made = workers.map(partial(without, shard_set.holding(()), self.outbox), touched)
        return [new for shard in shard_set.shards for new in (next(made) if shard in self._files else [shard])]


class IdList:
    """Ids that the user gave, as hashes. Their spellings wait in a scratch file, for messages."""

    def __init__(self, parts: Iterable[list[str]], prefix: str, scratch: Path) -> None:
        self._prefix, self._scratch, hashes = Strings.of([prefix]).data, scratch, bytearray()
        with open(scratch, "wb") as file:
            for ids in parts:
                hashes += hash_ids(*Strings.of(ids), self._prefix).data
                file.write(json.dumps(ids).encode() + b"\n")
        ordered = np.frombuffer(hashes, np.uint64)
        ordered.sort()
        self.hashes = ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]

    def spellings(self, chosen: np.ndarray) -> Iterator[str]:
        """In the user's order. chosen: bool, by position in `hashes`."""
        with open(self._scratch, "rb") as file:
            for ids in map(json.loads, file):
                yield from compress(ids, chosen[self.hashes.searchsorted(hash_ids(*Strings.of(ids), self._prefix))])


@dataclass
class Overlap:
    """How a batch's ids meet the stored ones, in ids."""

    unchanged: int = 0
    relabelled: int = 0
    rewritten: int = 0  # the text differs


def count_repeats(shards: Sequence[Shard], ids: int) -> int:
    """The documents whose id another document has too."""
    repeats = 0
    for bounds in _parts(ids):
        found = _gather(shards, bounds)[0]
        repeats += int(np.count_nonzero(np.diff(np.sort(found["id"][found["text"] != 0])) == 0))
    return repeats


def find_overlap(stored: Sequence[Shard], batch: Sequence[Shard], ids: int, removals: Removals) -> Overlap:
    """A document that has changed leaves the stored shards, and one that has not leaves the batch."""
    overlap = Overlap()
    for bounds in _parts(ids):
        new, new_owners = _gather(batch, bounds)
        new_ids, new_sums = _sums(new)
        old, old_owners = _gather(stored, bounds, new_ids)
        old_ids, old_sums = _sums(old)
        same = old_sums == new_sums[np.searchsorted(new_ids, old_ids)]
        overlap.unchanged += int(same.all(1).sum())
        overlap.relabelled += int((same[:, 0] & ~same[:, 1]).sum())
        overlap.rewritten += int((~same[:, 0]).sum())
        replaced, repeated = _among(old["id"], old_ids[~same.all(1)]), _among(new["id"], old_ids[same.all(1)])
        removals.add(stored, old_owners[replaced], old["id"][replaced])
        removals.add(batch, new_owners[repeated], new["id"][repeated])
    return overlap


def find_ids(stored: Sequence[Shard], ids: np.ndarray, removals: Removals) -> np.ndarray:
    """Have the documents with these ids (sorted) removed, and return whether each id was found."""
    present = np.zeros(len(ids), bool)
    for bounds in _parts(len(ids)):
        found, owners = _gather(stored, bounds, ids)
        removals.add(stored, owners, found["id"])
        present[np.searchsorted(ids, found["id"])] = True
    return present


def _parts(ids: int) -> Iterator[np.ndarray]:
    count = -(-ids // _IDS_AT_ONCE)
    for part in range(count):
        yield np.array([(part << 64) // count, ((part + 1) << 64) // count - 1], np.uint64)


def _gather(
    shards: Sequence[Shard], bounds: np.ndarray, only: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    pieces = []
    for shard in shards:
        found = shard.identities()
        ids = np.ascontiguousarray(found["id"])
        part = slice(ids.searchsorted(bounds[0]), ids.searchsorted(bounds[1], "right"))
        pieces.append(found[part].copy() if only is None else found[part][_among(ids[part], only)])
    owners = np.repeat(np.arange(len(pieces), dtype=np.int32), [len(piece) for piece in pieces])
    return np.concatenate([np.empty(0, IDENTITY), *pieces]), owners


def _among(ids: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    if not len(ordered):
        return np.zeros(len(ids), bool)
    return ordered[np.minimum(ordered.searchsorted(ids), len(ordered) - 1)] == ids


def _sums(identities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ids, and for each the sums of its records' text and label hashes."""
    order = np.argsort(identities["id"])
    ids = identities["id"][order]
    starts = np.flatnonzero(np.append(True, ids[1:] != ids[:-1])[: len(ids)])
    hashes = np.column_stack([identities["text"][order], identities["labels"][order]])
    return ids[starts], np.add.reduceat(hashes, starts, dtype=np.uint32) if len(ids) else hashes
