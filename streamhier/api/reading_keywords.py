"""The types of the keyword arguments that say how documents and taxonomies are read. See docs/formats.md."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

PathLike = str | os.PathLike[str]


class ReadKeywords(TypedDict, total=False):
    text: str | Sequence[str] | None
    label: str | Sequence[str] | None
    id: str | None
    format: str | None
    encoding: str | None
    delimiter: str | None
    separator: str | None
    label_separator: str | None
    code_levels: str | Sequence[int] | None
    sheet: str | None
    on_error: Literal["stop", "skip"]
    rejects: PathLike | None
    keep: str | Sequence[str] | None


class TaxonomyKeywords(TypedDict, total=False):
    taxonomy: PathLike | Iterable[Any] | Mapping[Any, Any] | None
    taxonomy_format: str | None
    titles: bool
