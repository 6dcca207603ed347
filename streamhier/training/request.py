"""What the user asks of a training or an update."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.taxonomy import TaxonomyOptions
from streamhier.core.options.training import (
    FeatureOptions,
    LearningOptions,
    PruningOptions,
    TrainingOptions,
    UpdateOptions,
)
from streamhier.corpus.choices import Choices
from streamhier.model.spec import TrainingSpec

OnSplit = Callable[[Choices, TrainingSpec], None]


@dataclass(frozen=True, kw_only=True)
class Request:
    data: Any  # None if there are no documents
    reading: ReadOptions
    structure: TaxonomyOptions
    learning: LearningOptions
    options: UpdateOptions = field(default_factory=UpdateOptions)
    encoder: Any = None  # the model's own, as the user gave it to `load`
    on_split: OnSplit | None = None  # is shown where the documents of split classes are about to go
    # These are for a new model only.
    features: FeatureOptions = field(default_factory=FeatureOptions)
    validation: Any = None  # documents that measure the model, and are never learned
    pruning: PruningOptions | None = None

    @classmethod
    def to_train(cls, data: Any, given: TrainingOptions, **more: Any) -> "Request":
        return cls(
            data=data,
            reading=given.reading,
            structure=given.structure,
            learning=given.learning,
            features=given.features,
            **more,
        )
