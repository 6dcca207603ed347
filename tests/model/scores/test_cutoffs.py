"""A promise rests on outcomes, whatever the scores say."""

import numpy as np
import pytest
from scipy.stats import binomtest

import streamhier
from streamhier.model.scores.promises import NEVER, Promises, lower_bound
from streamhier.model.scores.samples import CLAIM
from tests.corpora import documents


def cutoff(scores, right, precision=0.9):
    claims = np.zeros(len(scores), CLAIM)
    claims["right"] = claims["covers"] = right
    return Promises.fit(claims, scores).cutoff(precision, "full")


@pytest.mark.parametrize(("right", "count"), [(22, 22), (90, 100), (0, 5), (1, 2), (4600, 5000)])
def test_the_bound_is_clopper_and_pearsons(right, count):
    expected = binomtest(right, count, alternative="greater").proportion_ci(0.9).low
    assert lower_bound(right, count) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("truth", [0.88, 0.895])
@pytest.mark.slow
def test_scores_that_flatter_prove_a_precision_in_at_most_one_trial_of_ten(truth):
    random, trials = np.random.default_rng(0), 300
    found = [cutoff(random.uniform(0.85, 1, 400), random.random(400) < truth) for _ in range(trials)]
    assert np.count_nonzero(np.array(found) < NEVER) <= 0.1 * trials


def test_true_scores_are_accepted_nearly_as_far_as_they_could_be():
    random = np.random.default_rng(0)
    scores = random.uniform(0, 1, (20, 5000))
    found = [cutoff(own, random.random(5000) < own) for own in scores]
    assert np.quantile(found, 0.1) > 0.795 and np.median(found) < 0.84  # Scores over 0.8 are right 90% of the time.


def test_to_ask_for_more_never_accepts_more():
    random = np.random.default_rng(1)
    scores = random.beta(3, 1, 300)
    right = random.random(300) < scores
    found = [cutoff(scores, right, precision) for precision in np.linspace(0.5, 0.99, 25)]
    assert found == sorted(found) and found[0] < found[-1] == NEVER


def test_a_calibration_that_came_from_updates_outlasts_a_pruning(tmp_path):
    model = streamhier.train(documents(36), tmp_path / "model", validation=documents(30, seed=2))
    model.update(documents(130, seed=1), defer=True)
    assert model.inspect()["calibrated"] and model.prune("flat")["changed"]
    assert model.inspect()["calibrated"]
