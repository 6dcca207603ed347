"""What a model is to learn, and how."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamhier.corpus.records import DIGEST, RECORDS
from streamhier.corpus.stored import Corpus
from streamhier.features.recipe import Recipe
from streamhier.features.vocabulary import Vocabulary
from streamhier.learning.settings import Settings
from streamhier.options.training import LearningOptions
from streamhier.taxonomy.routing import Routing, Shape, route
from streamhier.taxonomy.tree import Taxonomy
from streamhier_store.versions import fingerprint


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSpec:
    taxonomy: Taxonomy
    shape: Shape
    recipe: Recipe
    vocabulary: Vocabulary
    options: LearningOptions  # as the user gave them
    settings: Settings  # with every choice made
    several_labels: bool
    tuning: dict[str, Any] | None = None  # what was chosen on held-out documents, and the trials
    stored_corpus: Corpus | Callable[[], Corpus]  # A loaded model reads it on first use, which prediction never makes.

    @cached_property
    def corpus(self) -> Corpus:
        return self.stored_corpus if isinstance(self.stored_corpus, Corpus) else self.stored_corpus()

    @property
    def small_size(self) -> int:
        """A corpus up to this size is learned afresh with its held-out documents, and gets centroids on trial. Each
        gains some tenths of a point, for a second or two."""
        return 12_000_000 if self.settings.second_stage else 4_000_000

    def fingerprint(self, *more: object) -> str:
        """Equal for two specs of one job if they would learn the same, given the same shape."""
        digest = int(self.corpus.census[:, DIGEST].sum())
        return fingerprint(self.recipe.stored(), asdict(self.settings), self.vocabulary.dense_share, digest, *more)

    def with_corpus(self, **changes: Any) -> "TrainingSpec":
        return replace(self, stored_corpus=replace(self.corpus, **changes))

    def with_settings(self, **changes: Any) -> "TrainingSpec":
        return replace(self, settings=replace(self.settings, **changes))

    def pruned(self, nodes: list[int]) -> "TrainingSpec":
        return replace(self, shape=self.shape.pruning(nodes))

    def unpruned(self, *, flat: bool = False) -> "TrainingSpec":
        return replace(self, shape=replace(self.shape, pruned=self.shape.pruned[:0], flat=flat))

    def routing(self, classes: np.ndarray | None = None) -> Routing:
        """Over these classes (bool, by node), by default those that have records."""
        return route(self.taxonomy, self.corpus.census[:, RECORDS] > 0 if classes is None else classes, self.shape)
