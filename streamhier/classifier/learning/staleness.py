"""Which nodes of a routing tree can keep their weights, which can adjust them, and which must be learned afresh.

A node's signature is a hash of the documents under each of its children, and nothing else. So training, updating,
pruning and editing the taxonomy are one question: is there a stored node with this signature, either now or as it
was before the fresh documents came?

A large node that gains children with few documents is not learned afresh at once. Its old children are adjusted, and
the new ones are learned against a sample of the old documents, in a block of their own. That is too rough for a child
that has many.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamhier.classifier.blocks import MOST_CHILDREN
from streamhier.classifier.learning.jobs import Job
from streamhier.classifier.settings import Settings
from streamhier.classifier.tree_model import TreeModel
from streamhier.core.sizes import Sizes
from streamhier.corpus.records import DIGEST, KEYS, RECORDS, SIZE, RecordFilter
from streamhier.taxonomy.routing import Routing

REPLAYED = 4  # old documents for each fresh one
_LEAST_REPLAYED = 32  # so that a node's other children are heard when one document comes
_AMPLE_CORPUS = 2.8  # times a cheap one. A smaller corpus can afford a least replay that is so many times larger.
# A node is learned afresh when this share of its documents came after its last full fit. Adjusting gains about half of
# what a document can teach where classes are small, so in a corpus that is cheap to learn again it is the lesser share.
_DEBT = 0.02, 0.2
_NEGLIGIBLE = 0.005  # of a node's documents
_MOST_BLOCKS = 10  # that a node may gain for new children, since each slows the search
_FEW_RECORDS = 64  # so few that adjusting saves nothing


class Change(NamedTuple):
    """What the routing tree has to have learned."""

    census: np.ndarray  # of all the chosen records
    record_filter: RecordFilter
    fresh: np.ndarray | None = None  # the census of those that the stored nodes have not seen
    lost: np.ndarray | None = None  # and of those that they have seen, which the fresh ones replace
    corrected: np.ndarray | None = None  # the low halves of the keys of those fresh ones whose texts had other labels
    stale: np.ndarray | None = None  # classes whose nodes must all be learned afresh
    adjust_only: bool = False  # A node is adjusted wherever it can be, however many documents it has gained.


@dataclass(frozen=True)
class Plan:
    jobs: list[Job]  # in depth-first order
    kept: dict[int, int]  # node -> the stored node whose weights it takes
    twins: dict[int, int]  # node -> an equal node of this tree, which has a job
    digests: np.ndarray
    records: np.ndarray

    @property
    def work(self) -> int:
        return sum(job.work for job in self.jobs)

    @property
    def fitted(self) -> int:
        return len({job.node for job in self.jobs}) - self.adjusted

    @property
    def adjusted(self) -> int:
        return len({job.node for job in self.jobs if job.old_blocks})


def signatures(routing: Routing, digests: np.ndarray, counted: np.ndarray | bool = True) -> np.ndarray:
    """For each of routing.inner, from those of its children that are `counted`."""
    if len(routing) == 1:
        return digests[:0]
    places = (np.arange(len(routing)) - routing.first_child[routing.parents]).astype(np.uint64)
    mixed = (digests + (places + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)) * np.uint64(0xD6E8FEB86659FD93)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return np.add.reduceat(mixed * counted, routing.first_child[routing.inner])


def plan(routing: Routing, change: Change, stored: TreeModel | None, settings: Settings, sizes: Sizes) -> Plan:
    return _Planner(routing, change, stored, settings, sizes).plan()


class _Planner:
    """Its arrays are censuses by routing node: of the records `now`, of the `fresh` ones, and of the `lost` ones."""

    def __init__(
        self, routing: Routing, change: Change, stored: TreeModel | None, settings: Settings, sizes: Sizes
    ) -> None:
        self.routing, self.change, self.stored, self.settings, self.sizes = routing, change, stored, settings, sizes
        self.now = routing.totals(change.census)
        self.fresh = np.zeros_like(self.now) if change.fresh is None else routing.totals(change.fresh)
        self.lost = np.zeros_like(self.now) if change.lost is None else routing.totals(change.lost)
        earlier = self.now[:, DIGEST] - self.fresh[:, DIGEST] + self.lost[:, DIGEST]
        had_records = self.now[:, RECORDS] + self.lost[:, RECORDS] > self.fresh[:, RECORDS]
        self.signatures_before = signatures(routing, earlier).tolist()
        self.signatures_without_new_children = signatures(routing, earlier, had_records).tolist()
        stale = np.arange(0) if change.stale is None else change.stale
        self.stale = routing.totals(np.bincount(stale, minlength=len(change.census)))
        self.known: dict[int, int] = {}  # the stored nodes, by signature
        if stored is not None:
            old = signatures(stored.routing, stored.statistics["digest"])
            self.known = dict(zip(old.tolist(), stored.routing.inner.tolist(), strict=True))

    def plan(self) -> Plan:
        routing, now = self.routing, signatures(self.routing, self.now[:, DIGEST]).tolist()
        result = Plan([], {}, {}, self.now[:, DIGEST], self.now[:, RECORDS])
        first_with, typical = dict[int, int](), _typical_records(routing, self.now[:, RECORDS])
        for at in np.argsort(routing.leaf_starts[routing.inner], kind="stable").tolist():
            node, signature = int(routing.inner[at]), now[at]
            if signature in self.known and not self.stale[node]:
                result.kept[node] = self.known[signature]
            elif first_with.setdefault(signature, node) != node:
                result.twins[node] = first_with[signature]
            elif (earlier := self._adjustable(node, at)) is not None and not self.fresh[node, RECORDS]:
                result.kept[node] = earlier
            else:
                jobs = self._jobs(node, signature, earlier)
                result.jobs.extend(replace(job, records=typical[node]) if node in typical else job for job in jobs)
        return result

    def _adjustable(self, node: int, at: int) -> int | None:
        """The stored node whose weights this one, which is routing.inner[at], may start from."""
        stored, size = self.stored, self.now[node, SIZE]
        if stored is None or not self.settings.adjustable or self.stale[node]:
            return None
        if self.lost[node, RECORDS] and size <= self.sizes.small_node:
            return None
        earlier = self.known.get(self.signatures_before[at])
        may_extend = earlier is None and self.settings.solver == "sdca" and size > self.sizes.large_node
        if may_extend and (self.change.adjust_only or self._share_in_new_children(node) <= _NEGLIGIBLE):
            earlier = _if_extensible(stored, self.known.get(self.signatures_without_new_children[at]))
        return None if earlier is None or self._is_due(node, stored, earlier) else earlier

    def _share_in_new_children(self, node: int) -> float:
        children = self.routing.children(node)
        now, came = (one[children.start : children.stop, RECORDS] for one in (self.now, self.fresh))
        return float(came[came == now].sum() / now.sum())

    def _is_due(self, node: int, stored: TreeModel, earlier: int) -> bool:
        """To be learned afresh."""
        children, old = self.routing.children(node), stored.routing.children(earlier)
        records = self.now[children.start : children.stop, RECORDS]
        fitted = stored.statistics["fitted"][old.start : old.stop]
        total, fitted_total = int(records.sum()), int(fitted.sum())
        allowed = np.clip(_DEBT[0] * (int(self.now[0, SIZE]) / self.sizes.cheap_corpus) ** 1.5, *_DEBT)
        allowed *= 1 + fitted_total * 0.6180339887 % 1 / 2  # so that a steady stream does not make all fall due at once
        if total <= _FEW_RECORDS or (total - fitted_total > allowed * total and not self.change.adjust_only):
            return True
        return bool(self.now[node, SIZE] <= self.sizes.shard and (records > 2 * fitted).any())

    def _jobs(self, node: int, signature: int, earlier: int | None) -> list[Job]:
        routing, stored, record_filter = self.routing, self.stored, self.change.record_filter
        children, classes = routing.children(node), routing.classes_of(node)
        order = np.argsort(classes, kind="stable")
        leaf_counts = routing.leaf_counts[children.start : children.stop]
        targets = np.repeat(np.arange(len(children), dtype=np.int32), leaf_counts)[order]
        records, size = int(self.now[node, RECORDS]), int(self.now[node, SIZE])
        job_of = partial(Job, node, signature, len(children), classes[order], targets, records, self._small_child(node))

        def afresh(start: int, size: int, chosen: RecordFilter) -> list[Job]:
            firsts = range(start, len(children), MOST_CHILDREN)
            return [job_of(first, min(MOST_CHILDREN, len(children) - first), size, chosen) for first in firsts]

        if stored is None or earlier is None:
            return afresh(0, size, RecordFilter(*record_filter[:2]))
        learned, fresh_size = int(stored.routing.widths[earlier]), int(self.fresh[node, SIZE])
        share = self._share_replayed(node, has_new_children=learned < len(children))
        record_filter = record_filter._replace(replay_width=max(1, int(share * KEYS)))
        size = fresh_size + int(share * (size - fresh_size))
        statistics, jobs = stored.statistics[stored.routing.first_child[earlier] :], []
        for block in stored.blocks_of(earlier):
            first, count = (block.first, block.children) if block.first < len(children) else (0, 0)  # centroids
            jobs.append(job_of(first, count, size, record_filter, (block,), statistics[first : first + count]))
        jobs += afresh(learned, size, record_filter)
        return [replace(job, corrected=self.change.corrected) for job in jobs] if self.lost[node, RECORDS] else jobs

    def _small_child(self, node: int) -> int:
        """See `Job`. Only a large node needs it."""
        if self.now[node, SIZE] <= self.sizes.shard:
            return 0
        children = self.routing.children(node)
        records = np.sort(self.now[children.start : children.stop, RECORDS])
        return int(records[np.searchsorted(records.cumsum(), _NEGLIGIBLE * self.now[node, RECORDS])])

    def _share_replayed(self, node: int, *, has_new_children: bool) -> float:
        """Of the node's old documents."""
        new, old = int(self.fresh[node, RECORDS]), int(self.now[node, RECORDS] - self.fresh[node, RECORDS])
        least = _LEAST_REPLAYED * max(1, int(_AMPLE_CORPUS * self.sizes.cheap_corpus) // int(self.now[0, SIZE]))
        share = max(REPLAYED * new, least) / max(old, 1)
        if has_new_children:
            share = max(share, self.sizes.shard / int(self.now[node, SIZE]))
        return min(1.0, share)


def _typical_records(routing: Routing, records: np.ndarray) -> dict[int, int]:
    """For each node whose children are groups, the records of a typical lowest group below it, by which its C is set.

    Groups are made of similar classes, so they are no harder to tell apart for being large.
    """
    groups = routing.inner[1:][~routing.prunable[routing.inner[1:]]]
    holders = np.unique(routing.parents[groups])
    lowest = np.setdiff1d(groups, holders)
    owners = routing.nodes[lowest]
    medians = {owner: int(np.median(records[lowest[owners == owner]])) for owner in np.unique(owners).tolist()}
    return {node: medians[int(routing.nodes[node])] for node in holders.tolist()}


def _if_extensible(stored: TreeModel, node: int | None) -> int | None:
    """The node, if it can take a further block for new children. Each block slows the search, and centroids are
    numbered from the node's width."""
    if node is None:
        return None
    blocks, width = stored.blocks_of(node), int(stored.routing.widths[node])
    return node if blocks[-1].first < width and len(blocks) < width // MOST_CHILDREN + _MOST_BLOCKS else None
