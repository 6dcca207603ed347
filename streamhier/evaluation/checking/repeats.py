"""Stored documents that share a text or an id, with the rows that they came from."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

import numpy as np

from streamhier.core.runtime.workers import Workers
from streamhier.corpus.identities import among, count_ids, distinct
from streamhier.corpus.records import BATCH, KEY, LABELS, TERMS, TITLE
from streamhier.corpus.shards import ShardSet
from streamhier.evaluation.checking.findings import EXAMPLES, Cases, Findings
from streamhier.taxonomy.lookup import Lookup


@dataclass
class TextCounts:
    terms: int = 0
    with_several_labels: int = 0
    duplicates: int = 0  # documents with an earlier one's text
    conflicts: int = 0  # texts that have different labels
    conflicting_keys: list[int] = field(default_factory=list)  # of the first few

    @classmethod
    def of(cls, shard_set: ShardSet) -> "TextCounts":
        """The shards are of one batch, so all the documents of a text are in one of them."""
        counts = cls()
        for shard in shard_set.shards:
            documents = shard_set.holding([shard]).read().documents()
            documents = documents.subset(documents.field(BATCH) != TITLE)
            counts.terms += int(documents.field(TERMS).sum())
            counts.with_several_labels += int(np.count_nonzero(documents.field(LABELS) > 1))
            keys = documents.pair(KEY)[documents.field(TERMS) > 0]
            counts.duplicates += len(keys) - len(distinct(keys))
            entries = shard.entries()
            pairs = np.unique(entries[among(entries["key"], keys)][["key", "labels"]])
            conflicting = distinct(pairs["key"][1:][pairs["key"][1:] == pairs["key"][:-1]])
            counts.conflicts += len(conflicting)
            counts.conflicting_keys += conflicting[: EXAMPLES - len(counts.conflicting_keys)].tolist()
        return counts


def conflicting_labels(counts: TextCounts, findings: Findings, lookup: Lookup) -> Cases:
    labels = list(findings.labels)

    def described(place: np.void) -> str:
        if place["label"] < 0:
            return "has several labels"
        return f'is "{lookup.taxonomy.describe(lookup.find(labels[place["label"]]).node)}"'

    pairs = _first_pairs(findings, "key", np.array(counts.conflicting_keys, np.uint64), described)
    return Cases(
        counts.conflicts, [" but ".join(f"{findings.where(one)} {described(one)}" for one in pair) for pair in pairs]
    )


def repeated_ids(shard_set: ShardSet, findings: Findings, workers: Workers) -> Cases:
    ids = count_ids(shard_set.shards, workers)
    pairs = _first_pairs(findings, "id", ids.repeated[:EXAMPLES], lambda place: int(place["key"]))
    return Cases(ids.repeats, [" and ".join(map(findings.where, pair)) for pair in pairs])


def _first_pairs(
    findings: Findings, name: str, values: np.ndarray, telling: Callable[[np.void], Hashable]
) -> list[list[np.void]]:
    """For each of these keys or ids: its first row, and the first that differs from that in what is `telling`."""
    found: dict[int, list[np.void]] = {}
    if not len(values):
        return []
    for places in findings.places(name, values):
        for place in places:
            pair = found.setdefault(int(place[name]), [place])
            if len(pair) == 1 and telling(place) != telling(pair[0]):
                pair.append(place)
    return list(found.values())
