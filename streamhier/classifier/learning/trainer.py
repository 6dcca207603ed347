"""Running the tasks of the stale nodes, and putting their output together as a tree model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from streamhier.classifier.learning.memory import allot
from streamhier.classifier.learning.parts import in_parts
from streamhier.classifier.learning.staleness import Change, Plan, plan
from streamhier.classifier.learning.tasks import CombiningTask, NodeTask, PartTask, bundles, shared_out
from streamhier.classifier.settings import Settings
from streamhier.classifier.tree_model import BLOCK, STATISTICS, TreeModel
from streamhier.core.kernels.runs import run_positions
from streamhier.core.runtime.workers import WORKER_BYTES, Task, Workers
from streamhier.corpus.features.vocabulary import Vocabulary
from streamhier.corpus.records import DOCUMENTS, LATE, SIZE, mean_labels
from streamhier.corpus.shards import ShardSet
from streamhier.taxonomy.routing import Routing
from streamhier_store.segment import Segment
from streamhier_store.versions import fingerprint
from streamhier_store.writer import Writer

_BRIEF_WORK = 100_000_000  # a second or so, as most of it is then the copying of old blocks

_SEVERAL_LABELS = 1.25  # for a document, on average. A few with two make no difference to how a node is divided.


@dataclass(frozen=True)
class Trainer:
    shard_set: ShardSet
    vocabulary: Vocabulary
    settings: Settings
    writer: Writer
    workers: Workers

    def plan(self, routing: Routing, change: Change, stored: TreeModel | None) -> Plan:
        return plan(routing, change, stored, self.settings, self.workers.sizes)

    def train(
        self,
        routing: Routing,
        change: Change,
        stored: TreeModel | None = None,
        name: str = "Training",
        *,
        resumable: bool = True,
    ) -> tuple[TreeModel, Plan]:
        """`stored` must have been learned with the same settings and idf."""
        return train_together([Training(self, routing, change, stored)], name, resumable=resumable)[0]

    def tasks(self, todo: Plan, change: Change) -> dict[NodeTask, list[NodeTask]]:
        """Those whose outputs make up the model, each with the tasks of the parts that it combines, if any."""
        tasks = dict[NodeTask, list[NodeTask]]()
        sizes, documents = self.workers.sizes, int(change.census[:, DOCUMENTS].sum())
        common = self.settings, self.vocabulary, self.writer.outbox, sizes
        several_labels = mean_labels(change.census) > _SEVERAL_LABELS
        for some in shared_out(list(bundles(todo.jobs, change.census[:, SIZE], sizes.shard)), sizes):
            parts = in_parts(some[0].jobs[0], self.settings, sizes, several_labels=several_labels)
            if len(parts) == 1:
                tasks[NodeTask(some, self.shard_set, *common)] = []
            else:
                whole = CombiningTask(some, self.shard_set, *common, documents=documents, count=parts[0].parts)
                tasks[whole] = [
                    PartTask([some[0]._replace(jobs=[part])], self.shard_set, *common, documents=documents)
                    for part in parts
                ]
        return tasks


class Training(NamedTuple):
    trainer: Trainer
    routing: Routing
    change: Change
    stored: TreeModel | None = None


def train_together(trainings: Sequence[Training], name: str, *, resumable: bool = True) -> list[tuple[TreeModel, Plan]]:
    """As one graph of tasks. They share their writer and workers.

    resumable: the output of each task is kept for a rerun, in case this one is interrupted.
    """
    if not trainings:
        return []
    writer, workers = trainings[0].trainer.writer, trainings[0].trainer.workers
    plans = [one.trainer.plan(*one[1:]) for one in trainings]
    groups = [one.trainer.tasks(todo, one.change) for one, todo in zip(trainings, plans, strict=True)]
    tasks = {task: parts for group in groups for task, parts in group.items()}
    workers.hold(max(len(one.routing) for one in trainings))
    # Held-out documents join a tree that has been learned within this budget, and a refusal now would waste all that.
    if not (trainings[0].change.record_filter.fresh_high or trainings[0].change.record_filter.fresh_batch == LATE):
        workers.require(max([WORKER_BYTES, *(task.needs()[0] for task in tasks)]), "the tree and its largest node")
    outputs = _run(tasks, writer, workers, name, resumable)
    return [
        (_assemble(one.routing, todo, one.stored, {task: outputs[task] for task in group}), todo)
        for one, todo, group in zip(trainings, plans, groups, strict=True)
    ]


def _run(
    tasks: Mapping[NodeTask, list[NodeTask]], writer: Writer, workers: Workers, name: str, resumable: bool
) -> dict[NodeTask, list[Segment]]:
    """The output of each task, whether from now or from an interrupted run."""
    outputs: dict[NodeTask, list[Segment]] = {}

    def undone(some: Iterable[NodeTask]) -> list[NodeTask]:
        outputs.update({task: found for task in some if resumable and (found := writer.recall(_key(task)))})
        return [task for task in some if task not in outputs]

    waiting = undone(tasks)
    waiting += [part for task in waiting for part in undone(tasks[task])]
    waiting.sort(key=lambda task: -task.work)
    work, places = [task.work for task in waiting], {task: at for at, task in enumerate(waiting)}
    grants = allot(workers.spare, workers.threads, [task.needs() for task in waiting], work)

    def granted(task: NodeTask, memory: int) -> Task:
        parts = tasks.get(task, [])
        # The sum of the parts must not depend on which of them had finished before an interruption.
        run = partial(_with_outputs, replace(task, memory=memory), [outputs.get(part) for part in parts])
        return Task(run, memory, tuple(places[part] for part in parts if part in places))

    with workers.stage(name, sum(work), " terms") as advance:

        def finished(position: int, segments: list[Segment]) -> None:
            task = waiting[position]
            outputs[task] = segments
            if resumable:
                writer.remember(_key(task), segments)
            writer.discard(segment for part in tasks.get(task, ()) for segment in outputs.pop(part))
            advance(work[position])

        if waiting:
            workers.run(list(map(granted, waiting, grants)), finished, is_brief=sum(work) < _BRIEF_WORK)
    return outputs


def _with_outputs(task: NodeTask, recalled: list[list[Segment] | None], *others: list[Segment]) -> list[Segment]:
    rest = iter(others)
    return task.run(*(output or next(rest) for output in recalled))


def _key(task: NodeTask) -> str:
    jobs = [
        (
            job.signature,
            job.first,
            job.count,
            job.record_filter,
            [(b.piece.segment.checksum, b.piece.start) for b in job.old_blocks],
        )
        for job in task.jobs
    ]
    shards = [(shard.low, shard.high, shard.size) for shard in task.shard_set.shards]
    vocabulary = task.vocabulary.segment.checksum, task.vocabulary.dense_share
    return fingerprint(jobs, task.jobs[0].part, task.jobs[0].parts, shards, asdict(task.settings), *vocabulary)


def _assemble(
    routing: Routing, todo: Plan, stored: TreeModel | None, outputs: Mapping[NodeTask, list[Segment]]
) -> TreeModel:
    statistics, tables = np.zeros(len(routing), STATISTICS), [np.empty(0, BLOCK)]
    segments = list(stored.segments) if stored is not None else []
    numbers = {segment.name: number for number, segment in enumerate(segments)}
    for task, output in outputs.items():
        nodes = np.array([job.node for job in task.jobs])
        for segment in output:
            table = segment.read("blocks", BLOCK)
            for at in np.flatnonzero(table["stop"] - table["start"] < table["size"]):
                row, (old,) = table[at], task.jobs[table["node"][at]].old_blocks
                base = old.base or old.piece
                row["base_segment"], row["base_start"], row["base_stop"] = (
                    numbers[base.segment.name],
                    base.start,
                    base.stop,
                )
            table["node"], table["segment"] = nodes[table["node"]], len(segments)
            tables.append(table)
            segments.append(segment)
        firsts, counts = np.array([(job.first, job.count) for job in task.jobs]).T
        children = run_positions(routing.first_child[nodes] + firsts, counts)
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
    borrowed = lender.statistics[run_positions(lender.routing.first_child[theirs], widths)]
    statistics[run_positions(routing.first_child[ours], widths)] = borrowed
    table = lender.blocks[run_positions(lender.first_block[theirs], counts)]
    table["node"] = np.repeat(ours, counts)
    return table


def _sorted(tables: list[np.ndarray]) -> np.ndarray:
    table = np.concatenate(tables, dtype=BLOCK)
    return table[np.lexsort((table["first"], table["node"]))]
