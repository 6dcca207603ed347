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

from streamhier.corpus.records import DIGEST, KEYS, RECORDS, SIZE, RecordFilter
from streamhier.learning.blocks import MOST_CHILDREN
from streamhier.learning.jobs import Job
from streamhier.learning.memory import CHUNK_INTS
from streamhier.learning.settings import Settings
from streamhier.learning.tree_model import TreeModel
from streamhier.taxonomy.routing import Routing

REPLAYED = 4  # old documents for each fresh one
_LEAST_REPLAYED = 32
_AMPLE_INTS = 1 << 25  # A smaller corpus can afford a least replay that is so many times larger.
# A node is learned afresh when this share of its documents came after its last full fit. Adjusting gains about half of
# what a document can teach where classes are small, so in a corpus that is cheap to learn again it is the lesser share.
_DEBT, _CHEAP_INTS = (0.02, 0.2), 12_000_000
_NEGLIGIBLE = 0.005  # of a node's documents
_SMALL_INTS = CHUNK_INTS // 16
_LARGE_INTS = 2 * CHUNK_INTS
_MOST_BLOCKS = 10
_FEW_RECORDS = 64  # so few that adjusting saves nothing


class Change(NamedTuple):
    """What the routing tree has to have learned."""

    census: np.ndarray  # of all the chosen records
    record_filter: RecordFilter
    fresh: np.ndarray | None = None  # the census of those that the stored nodes have not seen
    lost: np.ndarray | None = None  # and of those that they have seen, which the fresh ones replace
    corrected: np.ndarray | None = None  # the low halves of the keys of those fresh ones whose texts had other labels
    stale: np.ndarray | None = None  # classes whose nodes must all be learned afresh
    hurried: bool = False  # A node is adjusted wherever it can be, however many documents it has gained.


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


def plan(routing: Routing, change: Change, stored: TreeModel | None, settings: Settings) -> Plan:
    totals = routing.totals(change.census)
    fresh = np.zeros_like(totals) if change.fresh is None else routing.totals(change.fresh)
    now = signatures(routing, totals[:, DIGEST]).tolist()
    lost = np.zeros_like(totals) if change.lost is None else routing.totals(change.lost)
    earlier_digests = totals[:, DIGEST] - fresh[:, DIGEST] + lost[:, DIGEST]
    before = signatures(routing, earlier_digests).tolist()
    without_new = signatures(routing, earlier_digests, totals[:, RECORDS] + lost[:, RECORDS] > fresh[:, RECORDS])
    stale = routing.totals(
        np.bincount(np.arange(0) if change.stale is None else change.stale, minlength=len(change.census))
    )
    known: dict[int, int] = {}
    if stored is not None:
        old = signatures(stored.routing, stored.statistics["digest"])
        known = dict(zip(old.tolist(), stored.routing.inner.tolist(), strict=True))
    result = Plan([], {}, {}, totals[:, DIGEST], totals[:, RECORDS])
    least = _LEAST_REPLAYED * max(1, _AMPLE_INTS // int(totals[0, SIZE]))
    first_with: dict[int, int] = {}
    typical = _typical_records(routing, totals[:, RECORDS])
    for at in np.argsort(routing.leaf_starts[routing.inner], kind="stable").tolist():
        node, signature = int(routing.inner[at]), now[at]
        if signature in known and not stale[node]:
            result.kept[node] = known[signature]
        elif first_with.setdefault(signature, node) != node:
            result.twins[node] = first_with[signature]
        else:
            # Adjusting weights does not quite undo what a lost document taught, so a small node is learned afresh.
            size, earlier = totals[node, SIZE], None
            if stored and settings.adjustable and not stale[node] and (size > _SMALL_INTS or not lost[node, RECORDS]):
                earlier = known.get(before[at])
                extends = earlier is None and settings.solver == "sdca" and size > _LARGE_INTS
                if extends and (change.hurried or _in_new_children(routing, node, totals, fresh) <= _NEGLIGIBLE):
                    earlier = _if_extensible(stored, known.get(int(without_new[at])))
                if earlier is not None and _is_due(routing, node, totals, stored, earlier, change.hurried):
                    earlier = None
            if earlier is not None and not fresh[node, RECORDS]:
                result.kept[node] = earlier
                continue
            jobs = _jobs(routing, node, signature, totals, fresh[node], change.record_filter, stored, earlier, least)
            if earlier is not None and lost[node, RECORDS]:
                jobs = [replace(job, corrected=change.corrected) for job in jobs]
            result.jobs.extend(replace(job, records=typical[node]) if node in typical else job for job in jobs)
    return result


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


def _in_new_children(routing: Routing, node: int, totals: np.ndarray, fresh: np.ndarray) -> float:
    """The share of the node's records."""
    now, came = (one[routing.first_child[node] : routing.first_child[node + 1], RECORDS] for one in (totals, fresh))
    return float(came[came == now].sum() / now.sum())


def _if_extensible(stored: TreeModel, node: int | None) -> int | None:
    """The node, if it can take a further block for new children. Each block slows the search, and centroids are
    numbered from the node's width."""
    if node is None:
        return None
    blocks, width = stored.blocks_of(node), int(stored.routing.widths[node])
    return node if blocks[-1].first < width and len(blocks) < width // MOST_CHILDREN + _MOST_BLOCKS else None


def _is_due(routing: Routing, node: int, totals: np.ndarray, stored: TreeModel, earlier: int, hurried: bool) -> bool:
    children, old = routing.children(node), stored.routing.children(earlier)
    records, fitted = totals[children.start : children.stop, RECORDS], stored.statistics["fitted"][old.start : old.stop]
    total, fitted_total = int(records.sum()), int(fitted.sum())
    allowed = np.clip(_DEBT[0] * (int(totals[0, SIZE]) / _CHEAP_INTS) ** 1.5, *_DEBT)
    allowed *= 1 + fitted_total * 0.6180339887 % 1 / 2  # so that a steady stream does not make all fall due at once
    if total <= _FEW_RECORDS or (total - fitted_total > allowed * total and not hurried):
        return True
    return bool(totals[node, SIZE] <= CHUNK_INTS and (records > 2 * fitted).any())


def _jobs(
    routing: Routing,
    node: int,
    signature: int,
    all_totals: np.ndarray,
    fresh: np.ndarray,
    record_filter: RecordFilter,
    stored: TreeModel | None,
    earlier: int | None,
    least_replayed: int,
) -> list[Job]:
    totals = all_totals[node]
    children, size = routing.children(node), int(totals[SIZE])
    classes = routing.classes_of(node)
    order = np.argsort(classes, kind="stable")
    leaf_counts = routing.leaf_counts[children.start : children.stop]
    targets = np.repeat(np.arange(len(children), dtype=np.int32), leaf_counts)[order]
    small = 0
    if size > CHUNK_INTS:
        sizes = np.sort(all_totals[children.start : children.stop, RECORDS])
        small = int(sizes[np.searchsorted(sizes.cumsum(), _NEGLIGIBLE * totals[RECORDS])])
    job_of = partial(Job, node, signature, len(children), classes[order], targets, int(totals[RECORDS]), small)

    def afresh(start: int, size: int, chosen: RecordFilter) -> list[Job]:
        firsts = range(start, len(children), MOST_CHILDREN)
        return [job_of(first, min(MOST_CHILDREN, len(children) - first), size, chosen) for first in firsts]

    if stored is None or earlier is None:
        return afresh(0, size, RecordFilter(*record_filter[:2]))
    new, old = int(fresh[RECORDS]), int(totals[RECORDS] - fresh[RECORDS])
    learned = int(stored.routing.widths[earlier])
    share = min(
        1.0,
        max(max(REPLAYED * new, least_replayed) / max(old, 1), (CHUNK_INTS / size if learned < len(children) else 0.0)),
    )
    record_filter = record_filter._replace(replay_width=max(1, int(share * KEYS)))
    size = int(fresh[SIZE]) + int(share * (size - int(fresh[SIZE])))
    statistics, jobs = stored.statistics[stored.routing.first_child[earlier] :], []
    for block in stored.blocks_of(earlier):
        part = (block.first, block.children) if block.first < len(children) else (0, 0)  # centroids
        found = statistics[part[0] : part[0] + part[1]]
        jobs.append(job_of(*part, size, record_filter, (block,), found))
    return jobs + afresh(learned, size, record_filter)
