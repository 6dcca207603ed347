"""All that one version of a model holds."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest

from streamhier.classifier.opinion import Opinion
from streamhier.classifier.search.naming import Naming
from streamhier.classifier.search.second_stage import SecondStage
from streamhier.classifier.tree_model import TreeModel
from streamhier.core.options.reading import ColumnSchema
from streamhier.core.options.taxonomy import TaxonomyLayout
from streamhier.core.results.training import Estimate, HeldOutEstimate
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.identities import Ids
from streamhier.corpus.origins import Origins
from streamhier.corpus.records import labels_in
from streamhier.model.labelling.overrides import Overrides, Rule
from streamhier.model.labelling.predictor import Predictor
from streamhier.model.migrations import IDENTITY_LENGTH
from streamhier.model.scores.calibration import TERMS, Calibration
from streamhier.model.scores.drift import Profile
from streamhier.model.scores.estimate import estimated
from streamhier.model.scores.samples import KINDS, Samples, likely_gains
from streamhier.model.scores.weak_texts import WeakTexts
from streamhier.model.spec import TrainingSpec
from streamhier_store.versions import Version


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
class Snapshot:
    spec: TrainingSpec
    tree_model: TreeModel
    second_stage: SecondStage
    opinion: Opinion | None = None  # if the second stage has a weight for one
    naming: Naming | None = None  # if the names of classes in a text are weighed
    calibration: Calibration
    stored_samples: Samples | Callable[[], Samples]  # A loaded model reads them only to calibrate again.
    held_out: HeldOutEstimate | None  # the last estimate of accuracy on documents that had not been learned
    contradicted_by: HeldOutEstimate | None = None  # a later batch, on which the model did clearly worse
    inputs: InputSchema
    history: list[dict[str, Any]]
    checked: np.ndarray = field(default_factory=lambda: Origins().checked)  # for labelling, which reads no corpus
    weak_texts: Sequence[WeakTexts] = ()  # the same
    stored_identity: str | None = None  # None for one that has yet to be committed
    version: Version | None = None  # Holding it keeps its files on the disk.

    @classmethod
    def empty(cls, spec: TrainingSpec, inputs: InputSchema) -> "Snapshot":
        """A model that has learned nothing, which is where a training starts."""
        return cls(
            spec=spec,
            tree_model=TreeModel.empty(),
            second_stage=SecondStage(),
            calibration=Calibration(np.zeros((KINDS, TERMS))),
            stored_samples=Samples.joined([]),
            held_out=None,
            inputs=inputs,
            history=[],
        )

    @property
    def is_empty(self) -> bool:
        return not self.history

    def calibrated_on(self, samples: Samples) -> "Snapshot":
        return replace(self, calibration=self.spec.calibration(samples), stored_samples=samples)

    @property
    def centroid_weight(self) -> float:
        """The weight of the cosine to a class's centroid."""
        return self.spec.settings.centroid_length * self.second_stage.centroid

    @property
    def samples(self) -> Samples:
        return self.stored_samples if isinstance(self.stored_samples, Samples) else self.stored_samples()

    def typical(self) -> np.ndarray:
        """TESTED, of the samples that a batch is held against, with their scores."""
        samples = self.samples
        if not len(samples.claims):  # An export has just those, with the scores in place of the claims.
            return samples.documents.copy()
        if len(samples.typical().documents) < len(samples.counted().documents):
            samples = samples.typical()
        tested = samples.documents.copy()
        tested["score"] = self.calibration.scores(samples)
        return tested

    def profile(self) -> Profile:
        tested = self.typical()
        gains = likely_gains(tested, 1 + labels_in(self.spec.corpus.census))
        return Profile(tested, self.spec.taxonomy, float(gains.mean()) if len(gains) else 0.0)

    @property
    def number(self) -> int:
        return int(self.history[-1]["version"])

    @property
    def estimate(self) -> Estimate:
        corpus, rules = self.spec.corpus, self.inputs.rules
        found = estimated(self.samples, self.calibration, rules, 1 + labels_in(corpus.census), corpus.origins.documents)
        if self.contradicted_by:
            found["contradicted_by"] = self.contradicted_by
        return found

    @property
    def identity(self) -> str:
        """A hash of what it has learned, and how. An export keeps its folder's."""
        if self.stored_identity:
            return self.stored_identity
        spec, corpus = self.spec, self.spec.corpus
        arrays = (
            corpus.census,
            corpus.origins.checked,
            self.tree_model.statistics["norm"],
            self.calibration.coefficients,
        )
        digests = [xxh3_64_hexdigest(array.tobytes()) for array in arrays]
        return spec.fingerprint(digests, spec.taxonomy.digest, asdict(self.second_stage), self.inputs.rules)[
            :IDENTITY_LENGTH
        ]

    def predictor(self, cache_bytes: int, recipe: Recipe | None = None) -> Predictor:
        """`recipe` is the spec's, with its encoder found."""
        return Predictor(
            version=self.number,
            identity=self.identity,
            profile_of=self.profile,
            taxonomy=self.spec.taxonomy,
            recipe=recipe or self.spec.recipe,
            vocabulary=self.spec.vocabulary,
            tree_model=self.tree_model,
            second_stage=self.second_stage,
            opinion=self.opinion,
            naming=self.naming,
            calibration=self.calibration,
            weak_texts=self.weak_texts,
            overrides=Overrides(self.spec.taxonomy, self.checked, self.inputs.rules, self.spec.several_labels),
            several_labels=self.spec.several_labels,
            cache_bytes=cache_bytes,
        )
