"""AdaBoost over random forests: fitted by scikit-learn, then stored and evaluated as plain arrays."""

import zipfile
import zlib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from streamhier.core.errors import InputError
from streamhier.core.kernels.compiling import allocating_kernel
from streamhier.training.pruning.meta_features import NODE_FEATURES

LEAF = -1
_MOST_BYTES = 4 << 20  # of one array
_WHOLE = ("first_tree", "roots", "left", "right", "feature")


def scaled(features: np.ndarray) -> np.ndarray:
    """What the trees see. Some features are near 1e-9, and scikit-learn never splits values within 1e-7."""
    return np.log(features + 1e-30).astype(np.float32)


@dataclass(frozen=True, eq=False)
class MetaClassifier:
    weights: np.ndarray  # of each round's forest
    first_tree: np.ndarray  # (rounds + 1): a forest is roots[first_tree[r] : first_tree[r + 1]]
    roots: np.ndarray
    left: np.ndarray  # by tree node, as are the rest: a later node, or LEAF
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray  # go left if the feature is at most this
    lean: np.ndarray  # at a leaf: the share of positive examples, less that of negative ones

    @classmethod
    def of(cls, boosted: Any) -> "MetaClassifier":
        """From a fitted AdaBoostClassifier whose classes are False and True."""
        forests = boosted.estimators_
        trees = [tree.tree_ for forest in forests for tree in forest.estimators_]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        left, right, feature, threshold, value = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("children_left", "children_right", "feature", "threshold", "value")
        )
        left, right = (np.where(side < 0, LEAF, side + np.repeat(roots, sizes)) for side in (left, right))
        first_tree = np.cumsum([0, *(len(forest.estimators_) for forest in forests)])
        wholes = [array.astype(np.int32) for array in (first_tree, roots, left, right, np.maximum(feature, 0))]
        lean = (value[:, 0, 1] - value[:, 0, 0]) / value[:, 0].sum(1)
        return cls(*[boosted.estimator_weights_[: len(forests)].copy(), *wholes, threshold, lean])

    @classmethod
    def shipped(cls, learner: str) -> "MetaClassifier":
        return cls.load(Path(__file__).with_name(f"meta_{learner}.npz"))

    @classmethod
    def load(cls, path: Path) -> "MetaClassifier":
        """The file may come from a stranger, and the kernel checks no bounds."""
        try:
            with zipfile.ZipFile(path) as archive:
                classifier = cls(**{field.name: _read_array(archive, field.name) for field in fields(cls)})
            classifier._check()
        except OSError as error:
            raise InputError(f"{path}: {error.strerror or error}; check the path of the meta-classifier") from None
        except (ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{path}: not a meta-classifier ({error}); make one with tools/fit_meta.py") from None
        return classifier

    def save(self, path: Path) -> None:
        with open(path, "wb") as file:
            np.savez_compressed(file, **vars(self))

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """That pruning helps, for each row of (nodes, NODE_FEATURES). As with all AdaBoost, they stay near a half."""
        votes = _votes(scaled(features).reshape(-1, NODE_FEATURES), *vars(self).values())
        return 1 / (1 + np.exp(-2 * votes / self.weights.sum()))

    def _check(self) -> None:
        size, first_tree = len(self.left), self.first_tree
        if any(len(array) != size for array in (self.right, self.feature, self.threshold, self.lean)):
            raise ValueError("its arrays differ in length")
        if len(first_tree) != len(self.weights) + 1 or not 0 < self.weights.sum() < np.inf:
            raise ValueError("its rounds are not valid")
        inner = np.flatnonzero(self.left != LEAF)
        ranges: list[tuple[np.ndarray, Any, int]] = [(first_tree, 0, len(self.roots) + 1), (self.roots, 0, size)]
        ranges += [(self.feature, 0, NODE_FEATURES)]
        ranges += [(side[inner], inner + 1, size) for side in (self.left, self.right)]  # so every walk ends
        if not all(((low <= array) & (array < high)).all() for array, low, high in ranges):
            raise ValueError("an index in it is out of range")


def boost(features: np.ndarray, positive: np.ndarray, *, trees: int, rounds: int, depth: int, seed: int) -> Any:
    """The depth is limited because a forest that fits every example ends the boosting after one round."""
    from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier

    forest = RandomForestClassifier(trees, max_depth=depth, min_samples_leaf=3)
    return AdaBoostClassifier(forest, n_estimators=rounds, random_state=seed).fit(scaled(features), positive)


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """Not np.load, which would allocate whatever size a header declares."""
    dtype = np.dtype("<i4" if name in _WHOLE else "<f8")
    with archive.open(f"{name}.npy") as file:
        if np.lib.format.read_magic(file) != (1, 0):
            raise ValueError(f"{name} has an unusual header")
        shape, _, found = np.lib.format.read_array_header_1_0(file)
        if found != dtype or len(shape) != 1 or not 0 < shape[0] * dtype.itemsize <= _MOST_BYTES:
            raise ValueError(f"{name} has the wrong type or size")
        return np.frombuffer(file.read(shape[0] * dtype.itemsize), dtype, shape[0]).copy()


@allocating_kernel
def _votes(
    rows: np.ndarray,
    weights: np.ndarray,
    first_tree: np.ndarray,
    roots: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    lean: np.ndarray,
) -> np.ndarray:
    """For each row, Σ ±weights[r]: plus where the leaves that it reaches in forest r lean positive on the whole."""
    votes = np.zeros(len(rows))
    for row in range(len(rows)):
        for forest in range(len(weights)):
            total = 0.0
            for tree in range(first_tree[forest], first_tree[forest + 1]):
                at = roots[tree]
                while left[at] != LEAF:
                    at = left[at] if rows[row, feature[at]] <= threshold[at] else right[at]
                total += lean[at]
            votes[row] += weights[forest] if total > 0 else -weights[forest]
    return votes
