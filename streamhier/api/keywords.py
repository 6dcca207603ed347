"""The types of each call's keyword arguments, for editors and type checkers, which cannot read `core/options/verbs.py`.

Defaults, help and checks are in the option classes. A test holds the names here equal to those.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from streamhier.core.results.labelling import Summary

PathLike = str | os.PathLike[str]
# The name of a model on the Hugging Face hub, a folder, or a function from a list of texts to a row for each.
EncoderLike = PathLike | Callable[[list[str]], Any]
Requirements = str | Iterable[str] | Mapping[str, float] | None


class ResourceKeywords(TypedDict, total=False):
    memory: int | str | None
    workers: int | None
    scheduler: Any
    device: str | None
    quiet: bool


class ReadKeywords(TypedDict, total=False):
    text: str | Sequence[str] | None
    label: str | Sequence[str] | None
    id: str | None
    vector: str | None
    format: str | None
    encoding: str | None
    delimiter: str | None
    quote: str
    separator: str | None
    label_separator: str | None
    code_levels: str | Sequence[int] | None
    code_separator: str | None
    padded_codes: bool
    skip_empty_levels: bool
    nowhere: str | None
    header: int | None
    sheet: str | None
    on_error: Literal["stop", "skip"]
    rejects: PathLike | None


class TaxonomyKeywords(TypedDict, total=False):
    taxonomy: PathLike | Iterable[Any] | Mapping[Any, Any] | None
    taxonomy_format: str | None
    taxonomy_id: str | None
    taxonomy_parent: str | None
    taxonomy_title: str | None
    taxonomy_description: str | None
    taxonomy_path: str | None
    taxonomy_depth: str | None
    taxonomy_level: str | Sequence[str] | None
    taxonomy_header: int | None
    taxonomy_sheet: str | None
    taxonomy_encoding: str | None
    taxonomy_delimiter: str | None
    language: str | None


class _Solving(ReadKeywords, TaxonomyKeywords, ResourceKeywords, total=False):
    as_is: bool
    all_checked: bool
    features: str | Sequence[str]
    solver: Literal["sdca", "adagrad", "auto"] | None
    C: float | Literal["auto"] | None
    epochs: int | Literal["auto"] | None
    seed: int
    tune: bool


class _Training(_Solving, total=False):
    titles: bool
    ignore_feature: int | Iterable[int]
    encoder: EncoderLike | None


class _Learner(TypedDict, total=False):
    learner: Literal["svm", "logistic", "bayes"]


class _Pruning(ResourceKeywords, total=False):
    budget: float | None
    gap_scale: float
    max_width: int
    meta_model: PathLike | None


class PruneKeywords(_Pruning, total=False):
    beam: int
    seed: int | None


class CheckKeywords(_Training, _Learner, total=False):
    group: str | None


class _Lasting(TypedDict, total=False):
    weak: Any  # a source of documents; a list of files, each a source; or a dict from names to sources
    unlabelled: Any
    fine_tune: bool
    rules: PathLike | Mapping[str, Any] | Iterable[Any] | None


class TrainKeywords(CheckKeywords, _Pruning, _Lasting):
    pass


class AuditKeywords(_Training, _Learner, total=False):
    output: PathLike | None
    top: int
    force: bool
    keep: str | Sequence[str] | None


class CompareKeywords(_Training, _Pruning, total=False):
    beam: int
    baseline_trials: int


class InspectKeywords(ReadKeywords, ResourceKeywords):
    pass


class _Searching(InspectKeywords, total=False):
    top_k: int
    beam: int
    threshold: float | Literal["auto"] | None
    max_labels: int
    precision: float | None
    level: int | Literal["full"] | None
    within: str | None
    branch: str | int | Sequence[str] | None


class ReportKeywords(_Searching, total=False):
    against: Any  # a Model, its path, or "previous"


class EvaluateKeywords(ReportKeywords, total=False):
    require: Requirements
    per_class: bool
    output: PathLike | None
    force: bool


class PredictKeywords(_Searching, total=False):
    summary: PathLike | Callable[[Summary], Any] | None
    explain: bool
    output: PathLike | None
    review: PathLike | None
    review_size: int
    keep: str | Sequence[str] | None
    keep_all: bool
    code_column: str | None
    uris: bool
    language: str | None
    force: bool


class AdviseKeywords(ReadKeywords, ResourceKeywords, total=False):
    output: PathLike | None
    top: int
    force: bool


class UpdateKeywords(_Solving, _Learner, _Lasting, total=False):
    remove: PathLike | Iterable[str | int] | None
    erase: bool
    validation: Any
    require: Requirements
    refit: bool
    defer: bool
    mapping: PathLike | Mapping[Any, Any] | Iterable[Any] | None
    mapping_column: Sequence[str] | None
    vanished: Literal["refuse", "parent", "drop"]
    review: PathLike | None
    originals: Any
    keep: str | Sequence[str] | None
    force: bool
    id_prefix: str
    dry_run: bool
