"""What a model is to learn, and how."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamhier.classifier.settings import Settings
from streamhier.core.options.training import LearningOptions
from streamhier.core.sizes import Sizes
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.features.terms import FEATURES
from streamhier.corpus.features.vocabulary import Vocabulary
from streamhier.corpus.features.weighting import TFIDF, Weighting
from streamhier.corpus.records import COLUMNS, DIGEST, RECORDS
from streamhier.corpus.shards import ShardSet
from streamhier.corpus.stored import Corpus
from streamhier.model.scores.calibration import Calibration
from streamhier.model.scores.samples import Samples
from streamhier.taxonomy.routing import Routing, Shape, route
from streamhier.taxonomy.tree import Taxonomy
from streamhier_store.versions import fingerprint
from streamhier_store.writer import Outbox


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

    @classmethod
    def empty(
        cls, taxonomy: Taxonomy, ranks: np.ndarray, recipe: Recipe, options: LearningOptions, outbox: Outbox
    ) -> "TrainingSpec":
        """With no documents. The first will be sorted by `ranks`."""
        return cls(
            taxonomy=taxonomy,
            shape=Shape(),
            recipe=recipe,
            vocabulary=Vocabulary.write(Weighting(TFIDF, np.zeros(FEATURES, np.uint8), 1.0), outbox),
            options=options,
            settings=Settings.choose(options, features=recipe.features, dense=False),
            several_labels=False,
            stored_corpus=Corpus(ShardSet((), ranks, recipe.vectors), np.zeros((len(taxonomy), COLUMNS), np.uint64)),
        )

    @cached_property
    def corpus(self) -> Corpus:
        return self.stored_corpus if isinstance(self.stored_corpus, Corpus) else self.stored_corpus()

    def is_cheap(self, sizes: Sizes) -> bool:
        """Such a corpus is learned afresh with its held-out documents, and gets centroids on trial. Each gains some
        tenths of a point, for a second or two. With tuning off, speed is wanted, so the limit is a third."""
        return self.corpus.size <= (sizes.cheap_corpus if self.settings.second_stage else sizes.cheap_corpus // 3)

    def calibration(self, samples: Samples) -> Calibration:
        """Of a model of this spec, from how it did on fair documents."""
        return Calibration.fit(samples, not self.several_labels, self.corpus.labels_a_document)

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
