"""How often a source seems right, and its habits, going by the rows that a trusted model is sure of."""

from typing import Any

import numpy as np

from streamhier.taxonomy.tree import Taxonomy

_SURE_SHARE = 1 / 3  # of the rows. Among fewer the model is right more often, but they have fewer of the classes.
_LEAST_ROWS = 30  # for a share to mean anything
_HABITS, _LEAST_HABIT_ROWS, _LEAST_HABIT_SHARE = 10, 5, 0.4


def findings(weak: np.ndarray, held_out: np.ndarray, taxonomy: Taxonomy) -> dict[str, Any]:
    """Both are ANSWER, by models of the trusted rows: for the source's rows, and for trusted ones that were held out.

    The source agrees with a sure answer when both are right, and seldom otherwise. So its accuracy is about that
    agreement over the accuracy of such answers.
    """
    if not len(weak) or not len(held_out):
        return {}
    least = np.quantile(held_out["score"], 1 - _SURE_SHARE)
    weak, held_out = weak[weak["score"] >= least], held_out[held_out["score"] >= least]
    right = int(np.count_nonzero(held_out["answer"] == held_out["label"]))
    if min(len(weak), right) < _LEAST_ROWS:
        return {}
    agreement = np.mean(weak["answer"] == weak["label"])
    return {"seems_right": min(1.0, float(agreement * len(held_out) / right)), "habits": _habits(weak, taxonomy)}


def _habits(sure: np.ndarray, taxonomy: Taxonomy) -> list[dict[str, Any]]:
    """The classes whose rows it gives one other label much of the time, the commonest first."""
    pairs, counts = np.unique(sure[["answer", "label"]][sure["answer"] != sure["label"]], return_counts=True)
    shares = counts / np.bincount(sure["answer"])[pairs["answer"]]
    habits = np.flatnonzero((counts >= _LEAST_HABIT_ROWS) & (shares >= _LEAST_HABIT_SHARE))
    return [
        {
            "path": taxonomy.path(int(pairs["answer"][at])),
            "labelled": taxonomy.path(int(pairs["label"][at])),
            "share": float(shares[at]),
        }
        for at in habits[np.argsort(-counts[habits], kind="stable")][:_HABITS]
    ]
