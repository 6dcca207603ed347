"""What the user asks of a training or an update."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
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

    @property
    def weak(self) -> list[tuple[str, Any]]:
        """Each source of `--weak`. A file is known by its name, unless it is given as NAME=FILE, or in a dict."""
        given = self.options.weak
        if given is None or isinstance(given, Mapping):
            return list(given.items()) if given else []
        paths = [given] if isinstance(given, str | os.PathLike) else given
        if not (isinstance(paths, list | tuple) and all(isinstance(one, str | os.PathLike) for one in paths)):
            return [("weak", given)]
        named = []
        for path in paths:
            name, mark, file = os.fsdecode(path).partition("=")
            named.append((name, file) if mark and not os.path.exists(path) else (Path(path).name, path))
        return named

    @property
    def unlabelled(self) -> Any:
        """The command line gives a tuple of paths. In a list, a str is a text."""
        given = self.options.unlabelled
        is_paths = isinstance(given, tuple) and all(isinstance(one, str) for one in given)
        return list(map(Path, given)) if is_paths else given

    @property
    def inputs(self) -> list[Any]:
        """All that the model is made from."""
        weak = [data for _, data in self.weak]
        unlabelled = [] if _is_texts(self.unlabelled) else [self.unlabelled]
        return [self.data, self.validation, self.structure.taxonomy, self.options.rules, *weak, *unlabelled]


def _is_texts(data: Any) -> bool:
    return isinstance(data, list) and all(isinstance(one, str) for one in data)
