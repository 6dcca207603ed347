"""Learning one node, or up to 128 children of a wider one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from streamhier.classifier import blocks, patches
from streamhier.classifier.learning import adagrad, bayes, centroids, sdca
from streamhier.classifier.learning.examples import Examples, SolverState
from streamhier.classifier.learning.jobs import Job
from streamhier.classifier.learning.panel import HINGE, SIGMOID, SOFTMAX, Panel, padded, zero_rows
from streamhier.classifier.settings import Settings
from streamhier.classifier.tree_model import STATISTICS
from streamhier.core.kernels.lanes import LANES
from streamhier.corpus.features.weighting import Numbering
from streamhier.corpus.records import KEYS
from streamhier_store.writer import Outbox

MANY_FEATURES = 1 << 20  # beyond this, panels are of 8 children rather than 16
_SOFTMAX_WEIGHTS = 1 << 23  # A softmax needs all children at once; a larger node is learned one against the rest.
_SKETCH_ROWS = 1 << 12  # A distance is then right to about 1%.
_BLOCK_ENTRIES = 1 << 20
_STORED_BYTES = 24  # of a feature's weights on their way into a block


def panel_lanes(settings: Settings, features: int, width: int, several_targets: bool = False) -> tuple[int, int]:
    """The children in a panel, and their link. These depend on the data alone, never on the memory."""
    lanes = LANES if features > MANY_FEATURES else 2 * LANES
    if settings.learner != "logistic":
        return lanes, HINGE if settings.learner == "svm" else SOFTMAX
    if width <= blocks.MOST_CHILDREN and features * padded(width) <= _SOFTMAX_WEIGHTS and not several_targets:
        return padded(width), SOFTMAX
    return lanes, SIGMOID


def panel_bytes(settings: Settings, features: int, width: int) -> int:
    """What learning and storing one panel takes, apart from its examples and their duals."""
    lanes = min(padded(width), panel_lanes(settings, features, width)[0])
    row_bytes = 4 * lanes * (2 if settings.solver == "adagrad" else 1) + 4  # with a part's factor
    # Where features are many, most are so rare that the cutoff drops their weights.
    stored = min(features, MANY_FEATURES) if settings.cutoff else features
    return features * row_bytes + stored * _STORED_BYTES


def has_centroids(job: Job, settings: Settings) -> bool:
    return bool(settings.centroid_length and not job.old_blocks and _leaves(job).any())


def centroid_block(job: Job, examples: Examples, settings: Settings) -> np.ndarray:
    lanes = LANES if examples.numbering.size > MANY_FEATURES else 2 * LANES
    return centroids.block_of(examples, job.first, _leaves(job), job.width, lanes, settings.centroid_length)


def _leaves(job: Job) -> np.ndarray:
    return np.asarray(np.bincount(job.children)[job.first : job.first + job.count] == 1)


def _likely_objectives(statistics: np.ndarray) -> np.ndarray:
    """Those of the last full fit, in proportion to the documents that each child has gained since."""
    growth = (statistics["records"] + 1.0) / (statistics["fitted"] + 1.0)
    return np.asarray(statistics["objective"] * np.maximum(growth, 1), float)


class BlockMaker(ABC):
    """Turns a job's panels into blocks. Iterate over `blocks()`; `statistics` is then complete."""

    def __init__(self, job: Job, numbering: Numbering, settings: Settings, several_targets: bool = False) -> None:
        self.job, self.settings = job, settings.at_node(job.records)
        self.statistics = np.zeros(job.count, STATISTICS) if job.old_statistics is None else job.old_statistics.copy()
        self._met, self._features = numbering.met, numbering.size
        self._lanes, self._link = panel_lanes(settings, self._features, job.width, several_targets)
        # The features of the old block that have changed; None if it is to be stored whole, as in a training.
        self._changed = np.empty(0, np.int64) if job.record_filter.fresh_batch >= 0 else None

    def patch(self, block: np.ndarray) -> np.ndarray | None:
        """What may be stored in place of a block that was adjusted."""
        old = self.job.old_blocks
        return old[0].patch_to(block, self._changed) if old and self._changed is not None else None

    def blocks(self, room: int) -> Iterator[np.ndarray]:
        """`room` is the memory for panels and duals."""
        for old in self.job.old_blocks:
            # Centroids need all the documents, so they wait for the node's next full fit.
            yield self._adjusted(old.read(), room) if old.first < self.job.width else old.read()
        if not self.job.old_blocks:
            yield from self._fitted(room)

    @abstractmethod
    def _solve(self, panels: list[Panel], room: int) -> None:
        """Fill their weights, or adjust those that they have."""

    def _panels_at_once(self, room: int, each: int) -> int:
        return 1

    def _fitted(self, room: int) -> Iterator[np.ndarray]:
        job, settings = self.job, self.settings
        sketch = np.zeros((min(self._features, _SKETCH_ROWS), padded(job.count)), np.float32)
        constants = np.empty((3, job.count), np.float32)
        entries: list[np.ndarray] = []
        start = 0
        for panel in self._solved(job.first, job.count, room):
            at, stop = panel.first - job.first, panel.first - job.first + panel.count
            norms = np.sqrt(blocks.fold(panel.weights, sketch, at))[: panel.count]
            cutoffs, scales = self._cutoffs_and_scales(norms)
            found = self.statistics[at:stop]
            found["objective"], found["norm"], found["cutoff"] = panel.objectives, norms, cutoffs
            found["features"], found["epochs"] = self._features - 1, panel.epochs
            constants[:, at:stop] = scales, panel.weights[0, : panel.count] * settings.bias, panel.slopes
            entries.append(self._harvest(panel, cutoffs, scales))
            del panel
            if stop == job.count or sum(map(len, entries)) > _BLOCK_ENTRIES:
                joined, entries = entries[0] if len(entries) == 1 else np.concatenate(entries), []
                yield blocks.pack(joined, job.first + start, self._link, constants[:, start:stop].copy())
                start = stop
        # In a wider node, the siblings in this job stand for all.
        self.statistics["distance"] = blocks.distances(sketch, job.count) * (job.width - 1) / max(job.count - 1, 1)

    def _cutoffs_and_scales(self, norms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        settings = self.settings
        scales = np.exp2(np.frexp(norms)[1] + 1.0)  # with room for updates to make a weight grow
        if settings.learner == "bayes":
            scales[:] = 32
        return np.maximum(np.minimum(settings.cutoff * norms, settings.cutoff_cap), scales * blocks.SMALLEST), scales

    def _adjusted(self, old: np.ndarray, room: int) -> np.ndarray:
        first, count, self._link = (int(old[field]) for field in (blocks.FIRST, blocks.CHILDREN, blocks.LINK))
        if self.settings.learner == "logistic":
            self._lanes = padded(count) if self._link == SOFTMAX else 2 * LANES
        constants = blocks.constants_of(old)
        numbered, *rest = blocks.take(old, self._met)
        entries, cutoffs = [], self.statistics["cutoff"][first - self.job.first :]
        for panel in self._solved(first, count, room, numbered, constants):
            part = slice(panel.first - first, panel.first - first + panel.count)
            constants[1, part] = panel.weights[0, : panel.count] * self.settings.bias
            entries.append(self._harvest(panel, cutoffs[part], constants[0, part]))
            del panel
        joined, few = np.concatenate(entries), len(numbered) + self._features <= patches.MOST_SHARE * len(old)
        if self._changed is not None:
            self._changed = patches.changed_features(numbered, self._met, joined) if few else None
        return blocks.merge(old, *rest, joined)

    def _solved(
        self, first: int, count: int, room: int, old: np.ndarray | None = None, constants: np.ndarray | None = None
    ) -> Iterator[Panel]:
        each = panel_bytes(self.settings, self._features, self.job.width)
        at_once, starts = self._panels_at_once(room, each), range(first, first + count, self._lanes)
        for group in range(0, len(starts), at_once):
            panels = []
            for start in starts[group : group + at_once]:
                size = min(self._lanes, first + count - start)
                panels.append(Panel(start, size, zero_rows(self._features, padded(size)), self._link, old is not None))
                if old is not None and constants is not None:
                    scales, biases, _ = constants[:, start - first : start - first + size]
                    blocks.add_entries(old, scales, start, panels[-1].weights)
                    panels[-1].weights[0, :size] = biases / self.settings.bias
                    panels[-1].objectives = _likely_objectives(self.statistics[start - self.job.first :][:size])
            self._solve(panels, room - each * len(panels))
            while panels:
                yield panels.pop(0)

    def _harvest(self, panel: Panel, cutoffs: np.ndarray, scales: np.ndarray) -> np.ndarray:
        lanes = np.full((2, panel.width), np.inf, np.float32)
        lanes[:, : panel.count] = cutoffs, scales
        return blocks.harvest(panel.weights, self._met, panel.first, lanes[0], lanes[1])


class NodeFit(BlockMaker):
    """Learns the panels from the node's documents."""

    def __init__(self, job: Job, examples: Examples, settings: Settings, vocabulary: int, outbox: Outbox) -> None:
        super().__init__(job, examples.numbering, settings, examples.several_targets)
        self.examples, self._vocabulary, self._outbox = examples, vocabulary, outbox

    def blocks(self, room: int) -> Iterator[np.ndarray]:
        yield from super().blocks(room)
        if has_centroids(self.job, self.settings):
            yield centroid_block(self.job, self.examples, self.settings)

    def _panels_at_once(self, room: int, each: int) -> int:
        """One at a time is kindest to the cache; but a streamed node shares each reading among all that fit."""
        return max(1, room // (each + 4 * self._lanes * self.examples.most_documents)) if self.examples.streamed else 1

    def _solve(self, panels: list[Panel], room: int) -> None:
        job, settings = self.job, self.settings
        seed = (job.signature + job.record_filter.replay_low + job.part + 0x9E3779B97F4A7C15 * settings.seed) % (
            1 << 62
        )
        replayed = job.record_filter.replay_width / KEYS
        if settings.solver == "sdca":
            kept = SolverState(self._outbox, room if len(self.examples) > 1 else 1 << 62)
            cautious = replayed < 1 and job.record_filter.fresh_batch >= 0 and not settings.C_exponent
            sdca.fit(self.examples, panels, settings, seed, kept, cautious=cautious, parts=job.parts)
            kept.clear()
        elif settings.solver == "adagrad":
            adagrad.fit(self.examples, panels, settings, seed, replayed)
        else:
            bayes.fit(self.examples, panels, self._vocabulary)
