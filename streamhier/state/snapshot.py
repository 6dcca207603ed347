"""All that one version of a model holds."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from streamhier.corpus.identities import Ids
from streamhier.features.recipe import Recipe
from streamhier.learning.tree_model import TreeModel
from streamhier.options.reading import ColumnSchema
from streamhier.options.taxonomy import TaxonomyLayout
from streamhier.prediction.calibration import SAMPLE, Calibration
from streamhier.prediction.predictor import Predictor
from streamhier.prediction.second_stage import SecondStage
from streamhier.results import HeldOutEstimate
from streamhier.state.spec import TrainingSpec
from streamhier_store.segment import Segment
from streamhier_store.versions import Version


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """What training makes of a spec."""

    spec: TrainingSpec
    tree_model: TreeModel
    second_stage: SecondStage
    calibration: Calibration
    stored_samples: np.ndarray | tuple[Segment, str]  # for refitting the calibration; or the array that holds them
    held_out: HeldOutEstimate | None  # the last estimate of accuracy on documents that had not been learned

    @property
    def centroid_weight(self) -> float:
        """The weight of the cosine to a class's centroid."""
        return self.spec.settings.centroid_length * self.second_stage.centroid

    @property
    def samples(self) -> np.ndarray:
        source = self.stored_samples
        return source if isinstance(source, np.ndarray) else source[0].read(source[1], SAMPLE)


@dataclass(frozen=True, kw_only=True)
class InputSchema:
    """How the training input was read. Later commands read theirs in the same way."""

    columns: ColumnSchema
    taxonomy: TaxonomyLayout
    titles: bool  # the titles of classes count as documents
    names_teach: bool = False  # so do their names and ancestors, since the model began with no documents
    ids: Ids = "guessed"


@dataclass(frozen=True, eq=False, kw_only=True)
class Snapshot(Fit):
    inputs: InputSchema
    history: list[dict[str, Any]]
    version: Version | None = None  # Holding it keeps its files on the disk.

    @classmethod
    def of(cls, fit: Fit, inputs: InputSchema, history: list[dict[str, Any]]) -> "Snapshot":
        return cls(**{field.name: getattr(fit, field.name) for field in fields(Fit)}, inputs=inputs, history=history)

    @property
    def number(self) -> int:
        return int(self.history[-1]["version"])

    def predictor(self, cache_bytes: int, recipe: Recipe | None = None) -> Predictor:
        """`recipe` is the spec's, with its encoder found."""
        return Predictor(
            version=self.number,
            taxonomy=self.spec.taxonomy,
            recipe=recipe or self.spec.recipe,
            vocabulary=self.spec.vocabulary,
            tree_model=self.tree_model,
            second_stage=self.second_stage,
            calibration=self.calibration,
            several_labels=self.spec.several_labels,
            cache_bytes=cache_bytes,
        )
