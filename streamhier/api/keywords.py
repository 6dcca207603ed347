"""The types of each call's keyword arguments. Their defaults and checks are in the option classes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from streamhier.api.reading_keywords import PathLike, ReadKeywords, TaxonomyKeywords

__all__ = [
    "AuditKeywords",
    "CheckKeywords",
    "CompareKeywords",
    "EvaluateKeywords",
    "InspectKeywords",
    "PredictKeywords",
    "PruneKeywords",
    "ResourceKeywords",
    "TrainKeywords",
    "UpdateKeywords",
]

# The name of a model on the Hugging Face hub, a folder, or a function from a list of texts to a row for each.
EncoderLike = PathLike | Callable[[list[str]], Any]


class ResourceKeywords(TypedDict, total=False):
    memory: int | str | None
    workers: int | None
    scheduler: Any
    quiet: bool


class _Features(TypedDict, total=False):
    features: str | Sequence[str]
    ignore_feature: int | Iterable[int]
    encoder: EncoderLike | None


class _Solving(TypedDict, total=False):
    solver: Literal["sdca", "adagrad", "auto"] | None
    C: float | Literal["auto"] | None
    epochs: int | Literal["auto"] | None
    seed: int
    tune: bool


class _Learning(_Solving, total=False):
    learner: Literal["svm", "logistic", "bayes"]


class PruneKeywords(ResourceKeywords, total=False):
    budget: float | None
    gap_scale: float
    max_width: int
    meta_model: PathLike | None


class CheckKeywords(ReadKeywords, TaxonomyKeywords, _Features, _Learning, ResourceKeywords):
    pass


class TrainKeywords(CheckKeywords, PruneKeywords):
    pass


class AuditKeywords(CheckKeywords, total=False):
    output: PathLike | None
    top: int
    force: bool


class CompareKeywords(ReadKeywords, TaxonomyKeywords, _Features, _Solving, PruneKeywords, total=False):
    beam: int
    baseline_trials: int


class InspectKeywords(ReadKeywords, ResourceKeywords):
    pass


class EvaluateKeywords(ReadKeywords, ResourceKeywords, total=False):
    top_k: int
    beam: int
    threshold: float | Literal["auto"] | None
    max_labels: int
    precision: float | None
    explain: bool
    level: int | Literal["full"] | None
    within: str | None
    branch: str | int | Sequence[str] | None


class PredictKeywords(EvaluateKeywords, total=False):
    output: PathLike | None
    review: PathLike | None
    review_size: int
    keep_all: bool
    code_column: str | None
    force: bool


class UpdateKeywords(ReadKeywords, TaxonomyKeywords, _Learning, ResourceKeywords, total=False):
    remove: PathLike | Iterable[str | int] | None
    erase: bool
    refit: bool
    defer: bool
    features: str | Sequence[str]
    mapping: PathLike | Mapping[Any, Any] | Iterable[Any] | None
    mapping_column: Sequence[str] | None
    vanished: Literal["refuse", "parent", "drop"]
    review: PathLike | None
    originals: Any
    force: bool
    id_prefix: str
    dry_run: bool
