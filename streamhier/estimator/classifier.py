"""`HierarchicalClassifier`: scikit-learn's conventions over `train`, `update` and `predict`."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from streamhier.core.errors import InputError
from streamhier.core.options.labelling import SearchOptions
from streamhier.core.options.taxonomy import TaxonomyOptions
from streamhier.core.options.training import FeatureOptions, LearningOptions
from streamhier.estimator.documents import as_texts, batches
from streamhier.estimator.targets import Classes, Targets, check_alike, path_of
from streamhier.estimator.temporary import TemporaryModel
from streamhier.model.encoding import open_snapshot
from streamhier.taxonomy.lookup import Lookup

_TRAINING = (
    "taxonomy",
    "titles",
    "separator",
    "features",
    "learner",
    "solver",
    "C",
    "epochs",
    "seed",
    "prune",
    "tune",
    "encoder",
)
_JUST_UNDER = 1 - 1e-6
_LEAST_SCORE = 1e-6


class HierarchicalClassifier(ClassifierMixin, BaseEstimator):
    """Sorts texts, or the rows of a matrix, into a taxonomy. The parameters are the options of `streamhier.train`.

    y holds paths (sequences, or strings such as "A > B"), a table with a column for each level, or plain labels,
    which `taxonomy` may arrange in a tree. Predictions have the form that y had.

    class_paths: the paths that whole numbers in y stand for. Where scikit-learn numbers the labels before it calls
        `fit`, as `VotingClassifier` does, give `np.unique(y)`.

    Attributes:
        classes_: the classes, in the form that y had and the order of `predict_proba`'s columns.
        paths_: the path of each of `classes_`.
        model_: the `streamhier.Model`. Its folder is temporary, and goes when nothing refers to the model.
        n_features_in_: the columns of X, if it was a matrix.
        feature_names_in_: their names, if it was a data frame.
    """

    # For a classifier that was pickled before there were these parameters:
    tune: bool = False
    encoder: Any = None
    class_paths: Any = None

    def __init__(
        self,
        taxonomy: Any = None,
        *,
        titles: bool = TaxonomyOptions.titles,
        separator: str | None = None,
        features: str = FeatureOptions.features,
        encoder: Any = None,
        learner: str = LearningOptions.learner,
        solver: str | None = LearningOptions.solver,
        C: float | None = LearningOptions.C,
        epochs: int | None = LearningOptions.epochs,
        seed: int = LearningOptions.seed,
        prune: str | None = None,
        tune: bool = LearningOptions.tune,
        beam: int = SearchOptions.beam,
        memory: int | str | None = None,
        workers: int | None = None,
        class_paths: Any = None,
    ) -> None:
        self.taxonomy = taxonomy
        self.titles = titles
        self.separator = separator
        self.features = features
        self.encoder = encoder
        self.learner = learner
        self.solver = solver
        self.C = C
        self.epochs = epochs
        self.seed = seed
        self.prune = prune
        self.tune = tune
        self.beam = beam
        self.memory = memory
        self.workers = workers
        self.class_paths = class_paths

    def fit(self, X: Any, y: Any) -> Self:
        """Learn these documents, and forget any earlier ones."""
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        return self.partial_fit(X, y)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn these documents too. New classes may come at any time; `classes` only gives them columns early."""
        fitted, targets = self.__sklearn_is_fitted__(), self._targets(y)
        documents = self._documents(X, reset=not fitted)
        check_consistent_length(documents, targets.labels)
        parts = [self._classes.targets, targets] if fitted else [targets]
        if classes is not None and len(classes):
            parts.append(self._targets(classes))
        if self.class_paths is not None and targets.are_numbers:
            parts.append(self._targets(np.arange(len(self.class_paths))))
        for part in parts[1:]:
            check_alike(parts[0], part)
        source = batches(documents, targets.labels, encoded=self.encoder is not None)
        if fitted:
            self.model_.update(source, id_prefix=f"{self.model_.version}/", force=True, as_is=True, **self._resources)
        else:
            SearchOptions(beam=self.beam)  # refused now rather than after the training
            options = {name: getattr(self, name) for name in _TRAINING}
            self.model_: TemporaryModel = TemporaryModel.trained(source, as_is=True, **options, **self._resources)
        self._list_classes(parts)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each document's best class."""
        best = self._best(X)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """(documents, classes). The best `beam` classes have their calibrated scores, and what these leave of 1 is
        shared evenly among all but the best."""
        candidates = list(self._candidates(X, self.beam))
        trained = self._classes.trained
        chances = np.zeros((len(candidates), len(trained)))
        for row, (columns, scores) in zip(chances, candidates, strict=True):
            best = max(scores[0], _LEAST_SCORE)
            row[trained] = max(0, 1 - sum(scores)) / max(1, trained.sum() - 1)
            row[columns] += scores
            np.minimum(row, best * _JUST_UNDER, out=row)  # so that the largest is always what `predict` says
            row[columns[0]] = best
        chances /= chances.sum(1, keepdims=True)
        return chances

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy: the share of documents whose whole path is right."""
        best, labels = self._best(X), self._targets(y).labels
        check_consistent_length(best, labels, sample_weight)
        lookup = Lookup(open_snapshot(self.model_.path).spec.taxonomy)
        paths = {label: path_of(label, lookup) for label in set(labels)}
        right = [self.paths_[column] == paths[label] for column, label in zip(best, labels, strict=True)]
        return float(np.average(right, weights=sample_weight))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def _resources(self) -> dict[str, Any]:
        return {"memory": self.memory, "workers": self.workers, "quiet": True}

    def _targets(self, y: Any) -> Targets:
        read = partial(Targets.of, separator=self.separator, named=self.taxonomy is not None)
        targets = read(y)
        if self.class_paths is None or not targets.are_numbers:
            return targets
        return targets.standing_for(read(self.class_paths).labels)

    def _documents(self, X: Any, *, reset: bool) -> Any:
        X = list(X) if isinstance(X, Iterator) else X
        texts = as_texts(X)
        if not reset and (texts is None) != hasattr(self, "n_features_in_"):
            learned, given = ("texts", "does not hold texts") if texts is None else ("a matrix", "holds texts")
            raise InputError(f"the classifier was fitted on {learned}, and X {given}; give input of one kind")
        if texts is not None:
            validate_data(self, X, skip_check_array=True, ensure_2d=False, reset=reset)  # only the columns' names
            return texts
        return validate_data(self, X, accept_sparse="csr", dtype=[np.float64, np.float32], reset=reset)

    def _list_classes(self, parts: list[Targets]) -> None:
        snapshot = open_snapshot(self.model_.path)
        nodes = snapshot.tree_model.routing.classes.tolist()
        self._classes: Classes = Classes.of(parts, snapshot.spec.taxonomy, nodes, self.separator)
        self.classes_, self.paths_ = self._classes.values, self._classes.paths

    def _best(self, X: Any) -> list[int]:
        return [columns[0] for columns, _ in self._candidates(X, 1)]

    def _candidates(self, X: Any, count: int) -> Iterator[tuple[list[int], list[float]]]:
        """For each document, the positions in `classes_` of its best classes, and their scores."""
        check_is_fitted(self)
        source = batches(self._documents(X, reset=False), encoded=self.encoder is not None)
        columns = {path: column for column, path in enumerate(self.paths_)}
        for record in self.model_.stream(source, top_k=count, beam=self.beam, **self._resources):
            choices = [record, *record.get("alternatives", ())]
            yield [columns[tuple(choice["path"])] for choice in choices], [choice["score"] for choice in choices]
