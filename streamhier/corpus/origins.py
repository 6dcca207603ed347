"""Where the stored documents' labels came from. All are learned, but only a fair sample of texts can measure a model.

A document is taken to be one of a fair sample, unless it is listed here or its batch is.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from streamhier.corpus.identities import Selection, among, hashed, with_keys
from streamhier.corpus.records import BATCH, ID, KEY, KEYS
from streamhier.corpus.shards import ENTRY, Records, ShardSet

# A person has checked the row: which a review had picked for being hard; or had drawn at random; or which was stored
# already, as one of a fair sample.
PICKED, DRAWN, CORRECTED = range(3)
MARK = np.dtype([("key", "<u8"), ("id", "<u8"), ("origin", "<u4"), ("untouched", "?")])  # of a checked row
# A row for each label of a checked document. `overruled` is the hash of the labels that it had before, as in ENTRY.
CHECKED = np.dtype([*MARK.descr[:3], ("overruled", "<u4"), ("class", "<i4")])
_NO_ENTRIES = np.empty(0, ENTRY)
NO_CLASS = -1  # The class that the person gave has been split, or has gone.


class IncomingBatch(NamedTuple):
    """A batch, and how it meets the stored documents."""

    sent: ShardSet
    marks: np.ndarray  # MARK, for its checked rows
    learned: np.ndarray = _NO_ENTRIES  # ENTRY, for its documents whose texts are stored already
    replaced: np.ndarray = _NO_ENTRIES  # and for the stored documents that give way to it


@dataclass(frozen=True, eq=False)
class Origins:
    checked: np.ndarray = field(default_factory=lambda: np.empty(0, CHECKED))  # in the order in which they came
    unfair_batches: tuple[int, ...] = ()  # those that the model had next to all wrong
    untuned_keys: int = KEYS  # A fine-tuned encoder has seen the documents with keys from here on.

    def keys(self, *origins: int) -> np.ndarray:
        """Sorted."""
        return np.unique(self.checked["key"][np.isin(self.checked["origin"], origins)])

    @property
    def documents(self) -> int:
        """That people have checked."""
        return len(np.unique(hashed(self.checked, "key", "id")))

    def are_fair(self, records: Records) -> np.ndarray:
        return ~among(records.pair(KEY), self.keys(PICKED)) & ~np.isin(records.field(BATCH), self.unfair_batches)

    def untuned(self, ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        """As much of these ranges of keys as the encoder has not seen."""
        return [(low, min(high, self.untuned_keys)) for low, high in ranges if low < max(self.untuned_keys, 1)]

    def picked_after(self, keys: np.ndarray) -> np.ndarray:
        """For each text, the labels that reviews have picked since it was drawn; if it never was, all of them."""
        picked = np.cumsum(self.checked["origin"] == PICKED)
        when_drawn = np.where(self.checked["origin"] == DRAWN, picked, 0)
        before = dict(zip(self.checked["key"].tolist(), when_drawn.tolist(), strict=True))
        return np.asarray(picked[-1:].sum() - np.array([before.get(key, 0) for key in keys.tolist()], np.int64))

    def without(self, entries: np.ndarray) -> "Origins":
        gone = among(hashed(self.checked, "key", "id"), hashed(entries, "key", "id"))
        return replace(self, checked=self.checked[~gone])

    def relabelled(self, classes: np.ndarray) -> "Origins":
        checked = self.checked.copy()
        checked["class"] = np.append(classes, NO_CLASS)[checked["class"]]
        return replace(self, checked=checked)

    def overruled_in(self, sent: ShardSet) -> Selection:
        """The documents that bring back labels which a person has corrected, as the sheet that was audited does."""
        corrected = self.checked[self.checked["overruled"] != 0]
        found = with_keys(sent.shards, np.unique(corrected["key"]))
        stale = among(hashed(found, "key", "labels"), hashed(corrected, "key", "overruled"))
        return Selection.of(sent.shards, found[stale])

    def outdated_in(self, sent: ShardSet, marks: np.ndarray, stored: ShardSet) -> Selection:
        """The rows of an old copy of a review: they have the model's answer still, where a person has given another."""
        keys = np.intersect1d(marks["key"][marks["untouched"]], self.checked["key"])
        found, known = with_keys(sent.shards, keys), with_keys(stored.shards, keys)
        return Selection.of(sent.shards, found[~among(hashed(found, "key", "labels"), hashed(known, "key", "labels"))])

    def after(self, incoming: IncomingBatch) -> "Origins":
        """A row that takes the place of a checked one, with the same text, is a later word on that text."""
        sent, marks, learned, replaced = incoming
        kept = self.without(replaced)
        succeeded = self.checked["key"][among(hashed(self.checked, "key", "id"), hashed(replaced, "key", "id"))]
        found = with_keys(sent.shards, np.union1d(marks["key"], succeeded))
        is_marked = among(hashed(found, "key", "id"), hashed(marks, "key", "id"))
        is_marked |= (found["id"] == 0) & among(found["key"], marks["key"])  # Its column of ids may be ignored.
        taken = Selection.of(sent.shards, found[is_marked | among(found["key"], succeeded)])
        rows = np.concatenate([self.checked[:0], *map(_rows_of, taken.records(sent))])
        was_fair = (
            among(rows["key"], learned["key"]) & ~among(rows["key"], self.keys(PICKED)) & (not self.unfair_batches)
        )
        is_drawn = among(rows["key"], np.append(self.keys(DRAWN), marks["key"][marks["origin"] == DRAWN]))
        rows["origin"] = np.select([is_drawn, was_fair], [DRAWN, CORRECTED], PICKED)
        earlier = dict(self.checked[["key", "overruled"]].tolist())
        reviewed = replaced[among(replaced["key"], marks["key"])]
        earlier |= dict(reviewed[["key", "labels"]].tolist())
        rows["overruled"] = [earlier.get(key, 0) for key in rows["key"].tolist()]
        rows["overruled"][among(hashed(rows, "key", "overruled"), hashed(found, "key", "labels"))] = 0
        if among(_whole(rows), _whole(kept.checked)).all():
            return kept if len(kept.checked) < len(self.checked) else self
        checked = np.concatenate([kept.without(rows).checked, np.sort(rows, order=["origin", "key", "id", "class"])])
        checked["origin"][among(checked["key"], rows["key"][is_drawn])] = DRAWN
        return replace(kept, checked=checked)


def _rows_of(records: Records) -> np.ndarray:
    offsets, classes = records.labels()
    rows = np.zeros(len(classes), CHECKED)
    rows["key"], rows["id"] = (np.repeat(records.pair(field), np.diff(offsets)) for field in (KEY, ID))
    rows["class"] = classes
    return rows


def _whole(rows: np.ndarray) -> np.ndarray:
    return hashed(rows, "key", "id", "origin") + rows["class"].astype(np.uint64)
