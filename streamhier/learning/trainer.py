"""Running the tasks of the stale nodes, and putting their output together as a tree model."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from streamhier.corpus.records import SIZE
from streamhier.corpus.shards import ShardSet
from streamhier.features.vocabulary import Vocabulary
from streamhier.learning.memory import allot
from streamhier.learning.settings import Settings
from streamhier.learning.staleness import Change, Plan, plan
from streamhier.learning.tasks import NodeTask, bundles
from streamhier.learning.tree_model import BLOCK, STATISTICS, TreeModel
from streamhier.taxonomy.routing import Routing
from streamhier.workers import WORKER_BYTES, Task, Workers
from streamhier_store.segment import Segment
from streamhier_store.versions import fingerprint
from streamhier_store.writer import Writer


@dataclass(frozen=True)
class Trainer:
    shard_set: ShardSet
    vocabulary: Vocabulary
    settings: Settings
    writer: Writer
    workers: Workers

    def plan(self, routing: Routing, change: Change, stored: TreeModel | None) -> Plan:
        return plan(routing, change, stored, adjustable=self.settings.adjustable)

    def train(
        self, routing: Routing, change: Change, stored: TreeModel | None = None, name: str = "Training"
    ) -> tuple[TreeModel, Plan]:
        """`stored` must have been learned with the same settings and idf."""
        todo = self.plan(routing, change, stored)
        self.workers.hold(len(routing))
        tasks = self._tasks(todo, change)
        keys = [self._key(task) for task in tasks]
        outputs = [self.writer.recall(key) for key in keys]
        waiting = [at for at, output in enumerate(outputs) if output is None]
        with self.workers.stage(name, sum(tasks[at].work for at in waiting), " terms") as advance:

            def finished(position: int, segments: list[Segment]) -> None:
                at = waiting[position]
                outputs[at] = segments
                self.writer.remember(keys[at], segments)
                advance(tasks[at].work)

            if waiting:
                self.workers.run([Task(tasks[at].run, tasks[at].memory) for at in waiting], finished)
        return _assemble(routing, todo, stored, tasks, [output or [] for output in outputs]), todo

    def _tasks(self, todo: Plan, change: Change) -> list[NodeTask]:
        tasks = [
            NodeTask(jobs, self.shard_set, size, self.settings, self.vocabulary, self.writer.outbox)
            for jobs, size in bundles(todo.jobs, change.census[:, SIZE])
        ]
        tasks.sort(key=lambda task: -task.work)
        needs = [task.needs() for task in tasks]
        self.workers.require(max([WORKER_BYTES, *(least for least, _ in needs)]), "the tree and its largest node")
        grants = allot(self.workers.spare, self.workers.threads, needs, [task.work for task in tasks])
        return [replace(task, memory=memory) for task, memory in zip(tasks, grants, strict=True)]

    def _key(self, task: NodeTask) -> str:
        jobs = [
            (job.signature, job.first, job.record_filter, [(b.segment.checksum, b.start) for b in job.old_blocks])
            for job in task.jobs
        ]
        shards = [(shard.low, shard.high, shard.size) for shard in self.shard_set.shards]
        return fingerprint(
            jobs, shards, asdict(self.settings), self.vocabulary.segment.checksum, self.vocabulary.dense_share
        )


def _assemble(
    routing: Routing, todo: Plan, stored: TreeModel | None, tasks: list[NodeTask], outputs: list[list[Segment]]
) -> TreeModel:
    statistics, tables = np.zeros(len(routing), STATISTICS), [np.empty(0, BLOCK)]
    segments = list(stored.segments) if stored is not None else []
    for task, output in zip(tasks, outputs, strict=True):
        nodes = np.array([job.node for job in task.jobs])
        for segment in output:
            table = segment.read("blocks", BLOCK)
            table["node"], table["segment"] = nodes[table["node"]], len(segments)
            tables.append(table)
            segments.append(segment)
        firsts, counts = np.array([(job.first, job.count) for job in task.jobs]).T
        children = _ranges(routing.first_child[nodes] + firsts, counts)
        statistics[children] = output[-1].read("statistics", STATISTICS)
    afresh = statistics["fitted"] == 0
    statistics["fitted"][afresh] = todo.records[afresh]
    if stored is not None:
        tables.append(_borrow(routing, statistics, todo.kept, stored))
    tables.append(_borrow(routing, statistics, todo.twins, TreeModel(routing, _sorted(tables), segments, statistics)))
    statistics["digest"], statistics["records"] = todo.digests, todo.records
    return TreeModel(routing, _sorted(tables), segments, statistics)


def _borrow(routing: Routing, statistics: np.ndarray, pairs: dict[int, int], lender: TreeModel) -> np.ndarray:
    """Copy the statistics of the lender's nodes to ours, and return their blocks as ours."""
    ours, theirs = np.array(list(pairs.items()), np.int64).reshape(-1, 2).T
    widths, counts = routing.widths[ours], np.diff(lender.first_block)[theirs]
    borrowed = lender.statistics[_ranges(lender.routing.first_child[theirs], widths)]
    statistics[_ranges(routing.first_child[ours], widths)] = borrowed
    table = lender.blocks[_ranges(lender.first_block[theirs], counts)]
    table["node"] = np.repeat(ours, counts)
    return table


def _sorted(tables: list[np.ndarray]) -> np.ndarray:
    table = np.concatenate(tables, dtype=BLOCK)
    return table[np.lexsort((table["first"], table["node"]))]


def _ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
