"""The types of the keyword arguments that say how documents and taxonomies are read. See docs/formats.md."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

PathLike = str | os.PathLike[str]


class ReadKeywords(TypedDict, total=False):
    text: str | Sequence[str] | None
    label: str | Sequence[str] | None
    id: str | None
    vector: str | None
    format: str | None
    encoding: str | None
    delimiter: str | None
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
    keep: str | Sequence[str] | None
    as_is: bool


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
    titles: bool
