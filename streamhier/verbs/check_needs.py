"""The memory and disk that training will need, from the engine's own estimates and the corpus's counts."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from streamhier.corpus.records import COLUMNS, DOCUMENTS, SIZE, Choice
from streamhier.corpus.shards import Shelf
from streamhier.corpus.spool import BINS
from streamhier.learning.blocks import MOST_CHILDREN
from streamhier.learning.node import Job
from streamhier.learning.settings import Settings
from streamhier.learning.tasks import NodeTask
from streamhier.options import LEAST_MEMORY, MB
from streamhier.taxonomy.routing import Routing
from streamhier.verbs.held_out import fold_ranges
from streamhier.verbs.snapshot import Corpus
from streamhier.workers import BASE_BYTES, NODE_BYTES, Workers

_WORD = 4
_LARGEST_NODES = 256  # No smaller node decides the memory.
_MEMORY_STEP = 16 * MB
# Fitted to the default learner on five corpora, of 4,000 to 200,000 documents.
_WEIGHT_SCALE, _WEIGHT_POWER = 0.95, 0.9


@dataclass(frozen=True)
class Workload:
    routing: Routing
    documents: np.ndarray  # by class
    words: np.ndarray  # by class: the size of its records
    vocabulary: int
    blocks: int
    settings: Settings

    def needs(self, workers: Workers) -> dict[str, int]:
        """In bytes. Training refuses to run in less than `least_memory`, and has no use for more than `memory`."""
        held = NODE_BYTES * len(self.routing)
        tasks = self._task_needs()
        least = BASE_BYTES + held + max((least for least, _ in tasks), default=0)
        share = (workers.spare - held) // workers.threads
        running = sorted(max(least, min(most, share)) for least, most in tasks)[-workers.threads :]
        corpus, weights = _WORD * int(self.words.sum()), self._weight_bytes()
        spool = corpus + _WORD * (int(self.documents.sum()) + (BINS + 1) * self.blocks)
        model = corpus + weights + _WORD * self.vocabulary
        return {
            "least_memory": max(LEAST_MEMORY, -(-least // _MEMORY_STEP) * _MEMORY_STEP),
            "memory": max(least, min(workers.resources.bytes, BASE_BYTES + held + sum(running))),
            "memory_budget": workers.resources.bytes,
            "workers": workers.threads,
            "corpus_bytes": corpus,
            "model_bytes": model,
            "disk": max(corpus + spool, model + weights * self._folds()),
        }

    def _task_needs(self) -> list[tuple[int, int]]:
        """As the engine will work them out; it needs only sizes for that, so stand-ins do for the stored parts."""
        sizes, inner = self.routing.totals(self.words), self.routing.inner
        stored: Any = SimpleNamespace(size=self.vocabulary)
        needs, nothing = [], np.empty(0, np.int32)
        for node in inner[np.argsort(-sizes[inner])[:_LARGEST_NODES]].tolist():
            width, size = int(self.routing.widths[node]), int(sizes[node])
            job = Job(node, 0, width, 0, min(width, MOST_CHILDREN), nothing, nothing, size, Choice())
            needs += [NodeTask([job], stored, size, self.settings, stored, stored).needs()] * -(-width // MOST_CHILDREN)
        return needs

    def _weight_bytes(self) -> int:
        """A child keeps no more weights than there are features, and otherwise a power of its documents' words."""
        sizes = self.routing.totals(self.words)[1:].astype(float)
        return int(_WORD * np.minimum(_WEIGHT_SCALE * sizes**_WEIGHT_POWER, self.vocabulary).sum())

    def _folds(self) -> int:
        """Each leaves a model on the disk until the training ends."""
        census = np.zeros((1, COLUMNS), np.uint64)
        census[0, [DOCUMENTS, SIZE]] = self.documents.sum(), self.words.sum()
        return len(fold_ranges(Corpus(Shelf((), np.zeros(1, np.int32), False), census)))
