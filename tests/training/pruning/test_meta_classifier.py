from dataclasses import replace

import numpy as np
import pytest

from streamhier import InputError
from streamhier.core.options.training import LEARNERS
from streamhier.training.pruning.meta_classifier import MetaClassifier, boost, scaled
from tests.training.pruning.support import stump


def examples(count, seed):
    chance = np.random.default_rng(seed)
    features = chance.lognormal(size=(count, 27)) * 10.0 ** np.linspace(-10, 5, 27)
    return features, np.log(features[:, 0] * features[:, 26] * 1e5) + chance.normal(0, 0.5, count) > 0


def test_stored_arrays_predict_as_scikit_learn_does(tmp_path):
    boosted = boost(*examples(400, 0), trees=6, rounds=8, depth=3, seed=0)
    MetaClassifier.of(boosted).save(tmp_path / "meta.npz")
    features, positive = examples(500, 1)
    found = MetaClassifier.load(tmp_path / "meta.npz").probabilities(features)
    assert len(boosted.estimators_) == 8
    assert found == pytest.approx(boosted.predict_proba(scaled(features))[:, 1], abs=1e-12)
    assert np.mean((found > 0.5) == positive) > 0.77  # Without the feature near 1e-10, at most about 0.73.


@pytest.mark.parametrize("learner", LEARNERS)
def test_each_learner_has_a_boosted_model(learner):
    assert len(MetaClassifier.shipped(learner).weights) > 1


@pytest.mark.parametrize(
    ("name", "array"),
    [
        ("left", np.int32([0, -1, -1])),  # a loop
        ("right", np.int32([3, -1, -1])),
        ("right", np.int32([-1, -1, -1])),
        ("feature", np.int32([27, 0, 0])),
        ("roots", np.int32([-1])),
        ("first_tree", np.int32([0, 2])),
        ("weights", np.array([np.nan])),
        ("weights", np.ones(2)),
        ("lean", np.zeros(2)),
        ("lean", np.zeros((3, 1))),
        ("lean", np.array([{}, {}, {}])),  # pickled
        ("lean", np.zeros(1 << 20)),
    ],
)
def test_arrays_that_cannot_be_followed_safely_are_refused(tmp_path, name, array):
    replace(stump(0, 1), **{name: array}).save(tmp_path / "meta.npz")
    with pytest.raises(InputError, match=r"meta\.npz: not a meta-classifier"):
        MetaClassifier.load(tmp_path / "meta.npz")


def test_other_files_are_refused(tmp_path):
    (tmp_path / "text.npz").write_text("words")
    np.savez(tmp_path / "other.npz", weights=np.ones(1))
    for name in ("text.npz", "other.npz", "missing.npz"):
        with pytest.raises(InputError, match=name):
            MetaClassifier.load(tmp_path / name)
