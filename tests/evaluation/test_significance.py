import math

import numpy as np
import pytest
from scipy import stats

from streamhier.core.errors import InputError
from streamhier.evaluation.significance import macro_t_test, sign_test


@pytest.mark.parametrize(("wins", "losses"), [(0, 1), (5, 0), (9, 2), (3, 4), (460, 540)])
def test_sign_test_sums_both_binomial_tails_and_ignores_agreement(wins, losses):
    a = np.repeat([True, False, True, False], [wins, losses, 30, 7])
    b = np.repeat([False, True, True, False], [wins, losses, 30, 7])
    n = wins + losses
    as_uneven = sum(math.comb(n, k) for k in range(n + 1) if abs(2 * k - n) >= abs(wins - losses))
    assert sign_test(a, b) == sign_test(b, a) == pytest.approx(as_uneven / 2**n)


def test_macro_t_test_uses_the_classes_that_differ():
    a = np.array([0.9, 0.5, 0.7, 0.0, 1.0, 0.4, 0.8])
    b = np.array([0.6, 0.6, 0.5, 0.0, 1.0, 0.1, 0.6])
    differences = [0.3, -0.1, 0.2, 0.3, 0.2]
    mean = sum(differences) / 5
    t = mean / math.sqrt(sum((difference - mean) ** 2 for difference in differences) / 4 / 5)
    assert macro_t_test(a, b) == macro_t_test(b, a) == pytest.approx(2 * stats.t.sf(t, 4))


def test_no_evidence_gives_one():
    assert sign_test(np.array([True, False]), np.array([True, False])) == 1
    assert macro_t_test(np.array([0.5, 0.2]), np.array([0.5, 0.2])) == 1
    assert macro_t_test(np.array([0.5, 0.2]), np.array([0.5, 0.9])) == 1


def test_the_same_gain_in_every_class_gives_zero():
    assert macro_t_test(np.ones(4), np.zeros(4)) == 0


@pytest.mark.parametrize("test", [sign_test, macro_t_test])
def test_unpaired_results_are_refused(test):
    with pytest.raises(InputError, match="same items"):
        test(np.ones(3), np.ones(1))
