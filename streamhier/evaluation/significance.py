"""Whether two classifiers really differ: two tests from Yang and Liu (1999), with two-sided p-values."""

import numpy as np
from scipy import stats

from streamhier.core.errors import InputError


def sign_test(right_a: np.ndarray, right_b: np.ndarray) -> float:
    """The micro sign test (s-test), given for each document whether each classifier was right.

    If neither is better, each document on which just one is right is a fair coin. The binomial tail is exact at every
    size, where the paper approximates it above 12 documents.
    """
    a, b = _paired(right_a, right_b, bool)
    return sign_test_of(int(np.count_nonzero(a & ~b)), int(np.count_nonzero(b & ~a)))


def sign_test_of(wins: int, losses: int) -> float:
    return 1.0 if wins == losses else float(stats.binomtest(wins, wins + losses).pvalue)


def macro_t_test(f1_a: np.ndarray, f1_b: np.ndarray) -> float:
    """The macro t-test (T-test), given each classifier's F1 for each class.

    As in the paper, only the n classes whose F1 differs count: t = mean / standard error of their differences, with
    n - 1 degrees of freedom. Fewer than two such classes are no evidence.
    """
    a, b = _paired(f1_a, f1_b, float)
    differences = (a - b)[a != b]
    if len(differences) < 2:
        return 1.0
    if np.allclose(differences, differences[0], rtol=1e-12, atol=0):  # t is infinite, of which SciPy would warn.
        return 0.0
    return float(stats.ttest_1samp(differences, 0).pvalue)


def _paired(first: np.ndarray, second: np.ndarray, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    a: np.ndarray = np.asarray(first, dtype)
    b: np.ndarray = np.asarray(second, dtype)
    if a.shape != b.shape:
        raise InputError(f"a paired test needs results for the same items, but got shapes {a.shape} and {b.shape}")
    return a, b
