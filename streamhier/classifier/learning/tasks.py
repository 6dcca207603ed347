"""Node tasks: each reads its own documents, learns one large node or many small ones, and writes its own output."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from streamhier.classifier.blocks import CHILDREN, FIRST
from streamhier.classifier.learning import parts
from streamhier.classifier.learning.examples import Examples, free_numbering, fresh_numbering
from streamhier.classifier.learning.jobs import Job
from streamhier.classifier.learning.memory import OLD_INT_BYTES, WORKING_BYTES, least_for_node, to_keep
from streamhier.classifier.learning.node import NodeFit, centroid_block, has_centroids, panel_bytes
from streamhier.classifier.settings import Settings
from streamhier.classifier.tree_model import BLOCK, SEGMENT_INTS, STATISTICS
from streamhier.core.sizes import Sizes
from streamhier.corpus.features.vocabulary import Vocabulary
from streamhier.corpus.features.weighting import NO_FACTORS
from streamhier.corpus.shards import Records, ShardSet
from streamhier_store.segment import Segment
from streamhier_store.writer import Outbox

_TASK_WORK = 12  # at most, in passes over a shard
_LEAST_TASKS = 8


class Bundle(NamedTuple):
    """Consecutive jobs, in depth-first order, whose documents are read together."""

    jobs: list[Job]
    size: int  # of the records of all their classes

    @property
    def work(self) -> int:
        return sum(job.work for job in self.jobs)


@dataclass(frozen=True, eq=False)
class NodeTask:
    """Its output is segments with `weights`, and `blocks` whose node is a position in `jobs`; the last one also has
    the `statistics` of all the jobs' children. A block that is stored in less than its size is a patch."""

    bundles: Sequence[Bundle]
    shard_set: ShardSet
    settings: Settings
    vocabulary: Vocabulary
    outbox: Outbox
    sizes: Sizes
    memory: int = 0

    @cached_property
    def jobs(self) -> list[Job]:
        return [job for bundle in self.bundles for job in bundle.jobs]

    @property
    def work(self) -> int:
        return sum(bundle.work for bundle in self.bundles)

    def needs(self) -> tuple[int, int]:
        """The least memory that will do, and the most that is of use."""
        size, width = max(job.size for job in self.jobs), max(job.width for job in self.jobs)
        least = least_for_node(self.settings, min(self.vocabulary.distinct_among(size), size), width)
        least += OLD_INT_BYTES * max(job.old_size for job in self.jobs)
        return least, least + to_keep(size, self.sizes)

    def run(self, *outputs: Sequence[Segment]) -> list[Segment]:
        segments = self._learned(*outputs)
        if self.jobs[0].size > self.sizes.shard:
            free_numbering()
        return segments

    def _learned(self, *outputs: Sequence[Segment]) -> list[Segment]:
        output, first = _Output(self.outbox), 0
        for bundle in self.bundles:
            self._learn(bundle, first, output)
            first += len(bundle.jobs)
        return output.finish()

    def _learn(self, bundle: Bundle, first: int, output: "_Output") -> None:
        """`first` is the position of its first job among the task's."""
        shared = self._read_once(bundle)
        for _, group in groupby(enumerate(bundle.jobs, first), lambda item: item[1].node):
            jobs = list(group)
            job = jobs[0][1]
            examples = self._examples(job, [lambda: shared] if shared is not None else self._chunks(job))
            for index, job in jobs:
                fit = NodeFit(job, examples, self.settings, self.vocabulary.size, self.outbox)
                for block in fit.blocks(self.memory - WORKING_BYTES - examples.kept_bytes):
                    output.add(index, block, fit.patch(block))
                output.statistics.append(fit.statistics)
            del examples, fit

    def _examples(self, job: Job, sources: list[Callable[[], Records]], factors: np.ndarray = NO_FACTORS) -> Examples:
        room = partial(self._room_for_chunks, job, self.memory - WORKING_BYTES)
        weighting, bias = self.vocabulary.weighting, self.settings.bias
        return Examples(
            sources, job.classes, job.children, job.record_filter, weighting, bias, room, factors, job.corrected
        )

    def _room_for_chunks(self, job: Job, spare: int, features: int) -> int:
        """Leaves a quarter for the duals, which are cheaper to keep than chunks."""
        return (spare - panel_bytes(self.settings, features, job.width) - OLD_INT_BYTES * job.old_size) * 3 // 4

    def _read_once(self, bundle: Bundle) -> Records | None:
        if bundle.jobs[0].size > self.sizes.shard:
            return None
        classes = np.concatenate([job.classes for job in bundle.jobs])
        choice = max((job.record_filter for job in bundle.jobs), key=lambda choice: choice.replay_width)
        return self.shard_set.read(classes, choice, min(bundle.size, self.sizes.shard) + (1 << 15))

    def _chunks(self, job: Job) -> list[Callable[[], Records]]:
        """Each is a fair sample of the job's documents, however they came to be in their shards."""
        shard_set, sources = self.shard_set.taking(job.record_filter), list[Callable[[], Records]]()
        count = -(-job.size // self.sizes.shard)
        choices = job.record_filter.parts(count * job.parts, np.unique([shard.low for shard in shard_set.shards]))
        for choice in choices[job.part :: job.parts]:
            for layer in shard_set.taking(choice).layers(self.sizes.shard):
                sources.append(partial(layer.read, job.classes, choice, job.size // count * 9 // 8))
        return sources


@dataclass(frozen=True, eq=False)
class PartTask(NodeTask):
    """Of one job, which is a part. Its output is for a `CombiningTask`."""

    documents: int = 0  # in the corpus

    def _learned(self, *outputs: Sequence[Segment]) -> list[Segment]:
        (job,) = self.jobs
        by_idf = parts.factors(job.parts, self.documents)
        examples = self._examples(job, self._chunks(job), by_idf)
        fit = parts.PartFit(job, examples, self.settings, self.vocabulary.size, self.outbox, by_idf)
        return list(fit.segments(self.memory - WORKING_BYTES - examples.kept_bytes))


@dataclass(frozen=True, eq=False)
class CombiningTask(NodeTask):
    """Of one job, whose parts have been learned. Its output is that of a `NodeTask`."""

    documents: int = 0
    count: int = 0  # of the parts that its documents were in

    @property
    def work(self) -> int:
        return self.jobs[0].work // 20

    def needs(self) -> tuple[int, int]:
        return (super().needs()[0],) * 2

    def _learned(self, *outputs: Sequence[Segment]) -> list[Segment]:
        """`outputs` are the parts'."""
        (job,), output, learned = self.jobs, _Output(self.outbox), [segment for one in outputs for segment in one]
        numbering, by_idf = fresh_numbering(self.vocabulary.weighting), parts.factors(self.count, self.documents)
        combination = parts.Combination(job, learned, numbering, self.settings, by_idf)
        for block in combination.blocks(self.memory - WORKING_BYTES):
            output.add(0, block, combination.patch(block))
        output.statistics.append(combination.statistics)
        if has_centroids(job, self.settings):
            output.add(0, centroid_block(job, self._examples(job, self._chunks(job)), self.settings))
        return output.finish()


def bundles(jobs: Sequence[Job], class_sizes: np.ndarray, chunk: int) -> Iterator[Bundle]:
    most_work = min(_TASK_WORK * chunk, max(sum(job.work for job in jobs) // _LEAST_TASKS, chunk))
    counted = np.full(len(class_sizes), -1)
    bundle: list[Job] = []
    size = work = number = 0
    for job in jobs:
        more = int(class_sizes[job.classes[counted[job.classes] != number]].sum())
        if bundle and (size + more > chunk or job.size > chunk or work + job.work > most_work):
            yield Bundle(bundle, size)
            bundle, size, work, number = [], 0, 0, number + 1
            more = int(class_sizes[job.classes].sum())
        bundle.append(job)
        counted[job.classes] = number
        size, work = max(size + more, job.size), work + job.work
    if bundle:
        yield Bundle(bundle, size)


def shared_out(bundles: Sequence[Bundle], sizes: Sizes) -> Iterator[list[Bundle]]:
    """The bundles of each task. Those that are little work share one, since every task writes a file."""
    most_work = min(sum(bundle.work for bundle in bundles) // (2 * _LEAST_TASKS), sizes.part_work)
    some: list[Bundle] = []
    work = 0
    for bundle in bundles:
        is_streamed = bundle.jobs[0].size > sizes.shard
        if some and (is_streamed or work + bundle.work > most_work):
            yield some
            some, work = [], 0
        some.append(bundle)
        work += most_work if is_streamed else bundle.work
    if some:
        yield some


class _Output:
    def __init__(self, outbox: Outbox) -> None:
        self.statistics: list[np.ndarray] = []
        self._outbox = outbox
        self._segments: list[Segment] = []
        self._blocks: list[np.ndarray] = []
        self._table: list[tuple[int, ...]] = []
        self._size = 0

    def add(self, job: int, block: np.ndarray, patch: np.ndarray | None = None) -> None:
        if self._size >= SEGMENT_INTS:
            self._write()
        self._blocks.append(block if patch is None else patch)
        start, self._size = self._size, self._size + len(self._blocks[-1])
        self._table.append((job, block[FIRST], block[CHILDREN], 0, start, self._size, len(block), 0, 0, 0))

    def finish(self) -> list[Segment]:
        self._write(statistics=np.concatenate(self.statistics, dtype=STATISTICS))
        return self._segments

    def _write(self, **more: np.ndarray) -> None:
        weights = self._blocks[0] if len(self._blocks) == 1 else np.concatenate(self._blocks)
        self._blocks = []
        arrays = {"weights": weights, "blocks": np.array(self._table, BLOCK), **more}
        self._segments.append(self._outbox.write("weights", arrays))
        self._table, self._size = [], 0
