"""All that one version of a model holds."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from streamhier.corpus.identities import Ids
from streamhier.corpus.origins import Origins
from streamhier.features.recipe import Recipe
from streamhier.learning.tree_model import TreeModel
from streamhier.options.reading import ColumnSchema
from streamhier.options.taxonomy import TaxonomyLayout
from streamhier.prediction.calibration import Calibration
from streamhier.prediction.estimate import estimated
from streamhier.prediction.overrides import Overrides, Rule
from streamhier.prediction.predictor import Predictor
from streamhier.prediction.samples import Samples
from streamhier.prediction.second_stage import SecondStage
from streamhier.results import Estimate, HeldOutEstimate
from streamhier.state.spec import TrainingSpec
from streamhier_store.versions import Version


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """What training makes of a spec."""

    spec: TrainingSpec
    tree_model: TreeModel
    second_stage: SecondStage
    calibration: Calibration
    stored_samples: Samples | Callable[[], Samples]  # A loaded model reads them only to calibrate again.
    held_out: HeldOutEstimate | None  # the last estimate of accuracy on documents that had not been learned

    @property
    def centroid_weight(self) -> float:
        """The weight of the cosine to a class's centroid."""
        return self.spec.settings.centroid_length * self.second_stage.centroid

    @property
    def samples(self) -> Samples:
        return self.stored_samples if isinstance(self.stored_samples, Samples) else self.stored_samples()

    @property
    def estimate(self) -> Estimate:
        corpus = self.spec.corpus
        learned = int(self.tree_model.statistics["records"][0])
        return estimated(self.samples, self.calibration, learned, corpus.origins.documents)


@dataclass(frozen=True, kw_only=True)
class InputSchema:
    """How the training input was read, which is how later commands read theirs; and the user's rules."""

    columns: ColumnSchema
    taxonomy: TaxonomyLayout
    titles: bool  # the titles of classes count as documents
    names_teach: bool = False  # so do their names and ancestors, since the model began with no documents
    ids: Ids = "guessed"
    rules: tuple[Rule, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Snapshot(Fit):
    inputs: InputSchema
    history: list[dict[str, Any]]
    checked: np.ndarray = field(default_factory=lambda: Origins().checked)  # for labelling, which reads no corpus
    version: Version | None = None  # Holding it keeps its files on the disk.

    @classmethod
    def of(cls, fit: Fit, inputs: InputSchema, history: list[dict[str, Any]]) -> "Snapshot":
        return cls(**{one.name: getattr(fit, one.name) for one in fields(Fit)}, inputs=inputs, history=history)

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
            overrides=Overrides(self.spec.taxonomy, self.checked, self.inputs.rules, self.spec.several_labels),
            several_labels=self.spec.several_labels,
            cache_bytes=cache_bytes,
        )
