"""Learning a large node in parts, each a task with a share of the documents, and then adding up their weights.

This is one round of CoCoA+ (Ma et al., 2015), with a factor for each feature. Part k solves its own problem with the
values of feature f multiplied by √σ_f, and the node's weight is Σ_k v_kf / √σ_f. With σ = K parts, that is the mean of
K models, which suits a common feature: every part learns the same of it. With σ = 1 it is their sum, which suits a rare
one: each part learns something else. So σ rises from 1 to K with the number of documents that have the feature.

A mean underrates a child with only a few documents in each part. So a node with such children is divided by children
instead, which changes no weight. So is any node where documents have several labels, since a mean costs accuracy there.

To adjust stored weights, every part starts from them, and the changes are added up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamhier.classifier import blocks
from streamhier.classifier.learning.examples import Examples
from streamhier.classifier.learning.jobs import PANEL_CHILDREN, Job
from streamhier.classifier.learning.node import BlockMaker, NodeFit
from streamhier.classifier.learning.panel import Panel
from streamhier.classifier.settings import Settings
from streamhier.core.kernels.compiling import kernel
from streamhier.core.kernels.lanes import LANES, load, spread, store
from streamhier.core.sizes import Sizes
from streamhier.corpus.features.weighting import IDF_STEPS, Numbering
from streamhier_store.segment import Segment
from streamhier_store.writer import Outbox

_MOST_PARTS = 8  # More would cost accuracy.
_LEAST_A_PART = 100  # documents of a small child
_LEAST_PANELS = 2  # in a share of the children, for which all the documents are read again
_COMMON = 32  # documents in each part, at which a feature is about two thirds of the way from rare to common
_FINER = 3  # A part keeps weights this many times smaller than the node does, since they may add up;
# and changes this many times smaller again.
_ENTRIES_AT_ONCE = 1 << 19
_BELOW_FEATURE = (1 << 40) - 1


def in_parts(job: Job, settings: Settings, sizes: Sizes, *, several_labels: bool) -> list[Job]:
    """The number of parts depends on the data alone, and so the model does not depend on the workers."""
    wanted = min(job.work // sizes.part_work, _MOST_PARTS)
    if wanted < 2 or settings.solver != "sdca" or not job.count:
        return [job]
    count = min(wanted, job.size // (sizes.shard + 1))
    if several_labels:
        count = 1
    elif not job.old_blocks:
        count = min(count, job.small_child // _LEAST_A_PART)
    step = PANEL_CHILDREN * max(_LEAST_PANELS, -(-job.count // (PANEL_CHILDREN * wanted)))
    if count < 2:  # A node that cannot be divided otherwise is at least halved.
        step = min(step, LANES * -(-job.count // (2 * LANES)))
    if not job.old_blocks and count < -(-job.count // step):
        stop = job.first + job.count
        return [replace(job, first=first, count=min(step, stop - first)) for first in range(job.first, stop, step)]
    return (
        [replace(job, size=job.size // count, part=part, parts=count) for part in range(count)] if count > 1 else [job]
    )


def factors(parts: int, documents: int) -> np.ndarray:
    """√σ for each idf, in a corpus of so many documents. An idf of 0 stands for the bias."""
    frequencies = (1 + documents) * np.exp(1 - np.arange(256) / IDF_STEPS)
    rising = -np.expm1(-frequencies / (_COMMON * parts))
    return np.sqrt(1 + (parts - 1) * rising).round(2).astype(np.float32)


class PartFit(NodeFit):
    """The examples' values have been multiplied by the `factors`."""

    def __init__(
        self, job: Job, examples: Examples, settings: Settings, vocabulary: int, outbox: Outbox, factors: np.ndarray
    ) -> None:
        super().__init__(job, examples, settings, vocabulary, outbox)
        self._inverses = 1 / factors[examples.numbering.idf()]

    def segments(self, room: int) -> Iterator[Segment]:
        """One for each panel, with the weights or their changes, still to be divided by the factors."""
        job, old, constants = self.job, None, None
        if job.old_blocks:
            block = job.old_blocks[0].read()
            old, constants = blocks.take(block, self._met)[0], blocks.constants_of(block)
        for panel in self._solved(job.first, job.count, room, old, constants):
            lanes = slice(panel.first - job.first, panel.first - job.first + panel.count)
            if old is None or constants is None:
                squares = blocks.fold(panel.weights, np.zeros((1 << 10, panel.width), np.float32), 0)
                cutoffs, scales = self._cutoffs_and_scales(np.sqrt(job.parts * squares[: panel.count]))
            else:
                cutoffs, scales = self.statistics["cutoff"][lanes] / _FINER, constants[0, lanes]
                scale_rows(panel.weights, 1 / self._inverses)
                blocks.add_entries(old, -scales, panel.first, panel.weights)
                panel.weights[0, : panel.count] -= constants[1, lanes] / self.settings.bias
                scale_rows(panel.weights, self._inverses)
            arrays = {
                "entries": self._harvest(panel, np.maximum(cutoffs / _FINER, scales * blocks.SMALLEST), scales),
                "scales": scales.astype(np.float32),
                "biases": panel.weights[0, : panel.count].copy(),
                "objectives": panel.objectives,
            }
            attributes = {"first": panel.first, "count": panel.count, "epochs": panel.epochs}
            del panel
            yield self._outbox.write("part", arrays, attributes)

    def _solve(self, panels: list[Panel], room: int) -> None:
        for panel in panels:
            if panel.warm:
                scale_rows(panel.weights, self._inverses)
                panel.objectives = panel.objectives / self.job.parts
        super()._solve(panels, room)


class Combination(BlockMaker):
    """Adds up the segments of all the parts of a job."""

    def __init__(
        self, job: Job, segments: Sequence[Segment], numbering: Numbering, settings: Settings, factors: np.ndarray
    ) -> None:
        self._segments, self._numbering = segments, numbering
        for segment in segments:
            for entries in _entries_of(segment):
                numbering.number(entries >> 40)
        self._factors = factors[numbering.idf()]
        super().__init__(job, numbering, settings)

    def _solve(self, panels: list[Panel], room: int) -> None:
        (panel,) = panels
        if panel.warm:
            scale_rows(panel.weights, self._factors)
        for segment in self._segments:
            first, count = segment.attributes["first"], segment.attributes["count"]
            low, high = max(first, panel.first), min(first + count, panel.first + panel.count)
            if low >= high:
                continue
            theirs, ours = slice(low - first, high - first), slice(low - panel.first, high - panel.first)
            scales = np.zeros(panel.count, np.float32)
            scales[ours] = segment.read("scales", np.float32)[theirs]
            for entries in _entries_of(segment):
                numbered = self._numbering.number(entries >> 40).astype(np.int64) << 40 | entries & _BELOW_FEATURE
                blocks.add_entries(numbered, scales, panel.first, panel.weights)
            panel.weights[0, ours] += segment.read("biases", np.float32)[theirs]
            panel.objectives[ours] += segment.read("objectives", np.float64)[theirs]
            panel.epochs = max(panel.epochs, segment.attributes["epochs"])
        scale_rows(panel.weights, 1 / self._factors)


def _entries_of(segment: Segment) -> Iterator[np.ndarray]:
    size = segment.size("entries", np.int64)
    for start in range(0, size, _ENTRIES_AT_ONCE):
        yield segment.read("entries", np.int64, start, min(size, start + _ENTRIES_AT_ONCE))


@kernel
def scale_rows(weights: np.ndarray, by: np.ndarray) -> None:
    """weights[r] *= by[r]"""
    width = weights.shape[1]
    for row in range(len(weights)):
        for at in range(row * width, (row + 1) * width, LANES):
            store(weights, at, load(weights, at) * spread(by[row]))
