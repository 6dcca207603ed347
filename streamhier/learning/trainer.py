"""Running the tasks of the stale nodes, and putting their output together as a tree model."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from streamhier.corpus.records import DOCUMENTS, SIZE, mean_labels
from streamhier.corpus.shards import ShardSet
from streamhier.features.vocabulary import Vocabulary
from streamhier.learning.memory import allot
from streamhier.learning.parts import in_parts
from streamhier.learning.settings import Settings
from streamhier.learning.staleness import Change, Plan, plan
from streamhier.learning.tasks import CombiningTask, NodeTask, PartTask, bundles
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
        return plan(routing, change, stored, self.settings)

    def train(
        self, routing: Routing, change: Change, stored: TreeModel | None = None, name: str = "Training"
    ) -> tuple[TreeModel, Plan]:
        """`stored` must have been learned with the same settings and idf."""
        todo = self.plan(routing, change, stored)
        self.workers.hold(len(routing))
        whole, divided = self._tasks(todo, change)
        combining = {task: self.writer.recall(self._key(task)) for task in divided}
        parts = {task: divided[task] for task, output in combining.items() if output is None}
        outputs = self._run([*whole, *(part for tasks in parts.values() for part in tasks)], name)
        learned = {task: [segment for part in tasks for segment in outputs.pop(part)] for task, tasks in parts.items()}
        outputs |= {task: output for task, output in combining.items() if output is not None}
        if learned:
            outputs |= self._run([replace(task, learned=found) for task, found in learned.items()], "Combining")
            self.writer.discard(segment for found in learned.values() for segment in found)
        ordered = sorted(outputs, key=lambda task: (task.jobs[0].node, task.jobs[0].first, -task.jobs[0].count))
        return _assemble(routing, todo, stored, ordered, [outputs[task] for task in ordered]), todo

    def _tasks(self, todo: Plan, change: Change) -> tuple[list[NodeTask], dict[CombiningTask, list[NodeTask]]]:
        """Those of whole jobs; and for each job that is learned in parts, the tasks of those."""
        whole, divided = [], dict[CombiningTask, list[NodeTask]]()
        common, documents = (self.settings, self.vocabulary, self.writer.outbox), int(change.census[:, DOCUMENTS].sum())
        labels = max(1.0, mean_labels(change.census))
        for jobs, size in bundles(todo.jobs, change.census[:, SIZE]):
            parts = in_parts(jobs[0], self.settings, labels)
            if len(parts) == 1:
                whole.append(NodeTask(jobs, self.shard_set, size, *common))
                continue
            task = CombiningTask(jobs, self.shard_set, size, *common, documents=documents, count=parts[0].parts)
            divided[task] = [PartTask([part], self.shard_set, size, *common, documents=documents) for part in parts]
        self.workers.require(
            max([WORKER_BYTES, *(task.needs()[0] for task in [*whole, *divided])]), "the tree and its largest node"
        )
        return whole, divided

    def _run(self, tasks: Sequence[NodeTask], name: str) -> dict[NodeTask, list[Segment]]:
        """The output of each task, whether from now or from an interrupted run."""
        keys = {task: self._key(task) for task in tasks}
        outputs = {task: output for task in tasks if (output := self.writer.recall(keys[task])) is not None}
        waiting = sorted((task for task in tasks if task not in outputs), key=lambda task: -task.work)
        work = [task.work for task in waiting]
        with self.workers.stage(name, sum(work), " terms") as advance:

            def finished(position: int, segments: list[Segment]) -> None:
                outputs[waiting[position]] = segments
                self.writer.remember(keys[waiting[position]], segments)
                advance(work[position])

            if waiting:
                grants = allot(self.workers.spare, self.workers.threads, [task.needs() for task in waiting], work)
                granted = [replace(task, memory=memory) for task, memory in zip(waiting, grants, strict=True)]
                self.workers.run([Task(task.run, task.memory) for task in granted], finished)
        return outputs

    def _key(self, task: NodeTask) -> str:
        jobs = [
            (
                job.signature,
                job.first,
                job.count,
                job.record_filter,
                [(b.segment.checksum, b.start) for b in job.old_blocks],
            )
            for job in task.jobs
        ]
        shards = [(shard.low, shard.high, shard.size) for shard in self.shard_set.shards]
        vocabulary = self.vocabulary.segment.checksum, self.vocabulary.dense_share
        return fingerprint(jobs, task.jobs[0].part, task.jobs[0].parts, shards, asdict(self.settings), *vocabulary)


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
