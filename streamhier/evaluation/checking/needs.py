"""The memory and disk that training will need, from the engine's own estimates and the corpus's counts."""

from dataclasses import dataclass

import numpy as np

from streamhier.classifier.blocks import MOST_CHILDREN
from streamhier.classifier.learning.memory import least_for_node, to_keep
from streamhier.classifier.settings import Settings
from streamhier.core.runtime.workers import BASE_BYTES, NODE_BYTES, WORKER_BYTES, Workers, least_budget
from streamhier.core.sizes import Sizes
from streamhier.corpus.editing import MANY_LABELS
from streamhier.corpus.held_out import fold_ranges
from streamhier.corpus.spool import BINS
from streamhier.taxonomy.routing import Routing

_INT_BYTES = 4
_LARGEST_NODES = 256  # No smaller node decides the memory.
# Fitted to the default learner on five corpora, of 4,000 to 200,000 documents.
_WEIGHT_SCALE, _WEIGHT_POWER = 0.95, 0.9


@dataclass(frozen=True)
class Workload:
    routing: Routing
    documents: np.ndarray  # by class
    sizes: np.ndarray  # by class: the size of its records
    vocabulary: int
    blocks: int
    settings: Settings
    labels_a_document: float

    def needs(self, workers: Workers) -> dict[str, int]:
        """In bytes. Training refuses to run in less than `least_memory`, and has no use for more than `memory`."""
        held = NODE_BYTES * len(self.routing)
        tasks = self._task_needs(workers.sizes)
        least = held + max([WORKER_BYTES, *(least for least, _ in tasks)])
        share = (workers.spare - held) // workers.threads
        running = sorted(max(least, min(most, share)) for least, most in tasks)[-workers.threads :]
        corpus, weights = _INT_BYTES * int(self.sizes.sum()), self._weight_bytes()
        spool = corpus + _INT_BYTES * (int(self.documents.sum()) + (BINS + 1) * self.blocks)
        learned = weights + _INT_BYTES * self.vocabulary
        compact = self.labels_a_document >= MANY_LABELS and corpus > _INT_BYTES * workers.sizes.shard // 2
        return {
            "least_memory": least_budget(least),
            "memory": max(BASE_BYTES + least, min(workers.resources.bytes, BASE_BYTES + held + sum(running))),
            "memory_budget": workers.resources.bytes,
            "workers": workers.threads,
            "corpus_bytes": corpus,
            "model_bytes": learned + int(corpus / self.labels_a_document if compact else corpus),
            "disk": max(corpus + spool, corpus + learned + weights * self._folds()),
        }

    def _task_needs(self, limits: Sizes) -> list[tuple[int, int]]:
        """The least and the most of use, for each task of the largest nodes."""
        sizes, inner, needs = self.routing.totals(self.sizes), self.routing.inner, []
        for node in inner[np.argsort(-sizes[inner])[:_LARGEST_NODES]].tolist():
            width, size = int(self.routing.widths[node]), int(sizes[node])
            least = least_for_node(self.settings, min(size, self.vocabulary), width)
            needs += [(least, least + to_keep(size, limits))] * -(-width // MOST_CHILDREN)
        return needs

    def _weight_bytes(self) -> int:
        """A child keeps no more weights than there are features, and otherwise a power of its documents' size."""
        sizes = self.routing.totals(self.sizes)[1:].astype(float)
        return int(_INT_BYTES * np.minimum(_WEIGHT_SCALE * sizes**_WEIGHT_POWER, self.vocabulary).sum())

    def _folds(self) -> int:
        """Each leaves a model on the disk until the training ends."""
        return len(fold_ranges(int(self.documents.sum()), int(self.sizes.sum())))
