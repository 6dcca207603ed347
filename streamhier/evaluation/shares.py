"""Each class's share of an unlabelled batch, with a margin that includes the model's errors.

The count of answers is put right by the errors that the samples show, as in prediction-powered inference (Angelopoulos
et al., 2023). The batch may have another mix of classes than the samples, so those are weighted by their true class to
match it (Saerens et al., 2002), which is repeated until it settles. A class with few samples takes its parent's weight.
A correction that is small beside its own noise would do more harm than good, so it is shrunk.
"""

from typing import NamedTuple

import numpy as np

from streamhier.model.scores.matching import common_ancestors
from streamhier.taxonomy.tree import ROOT, Taxonomy

_ERRORS = 1.96  # standard errors, for 95%
_ROUNDS = 10
_IMAGINED = 3  # samples of each node, that are like those of its parent
LEAST_SAMPLES = 30  # With fewer, the correction adds more noise than it takes away.


class Shares(NamedTuple):
    """By node, of the rows at or below it."""

    shares: np.ndarray
    margins: np.ndarray


def estimated_shares(taxonomy: Taxonomy, counts: np.ndarray, tested: np.ndarray) -> Shares:
    """counts: the model's answers, by class. tested: TESTED."""

    def below(nodes: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        return taxonomy.below(np.bincount(nodes, amounts, len(taxonomy)))

    answers, truths, rows, size = tested["answer"], tested["truth"], max(counts.sum(), 1), len(tested)
    forks, ones = common_ancestors(taxonomy, answers, truths), np.ones(size)
    answered, sampled, weights = taxonomy.below(counts.astype(float)) / rows, below(truths, ones), ones
    levels = [
        np.flatnonzero((taxonomy.depths == level) & (sampled > 0)) for level in range(1, taxonomy.depths.max() + 1)
    ]
    for _ in range(_ROUNDS):
        shares = np.maximum(answered + (below(truths, weights) - below(answers, weights)) / size, 0)
        by_node = np.ones(len(taxonomy))
        for nodes in levels:
            inherited = _IMAGINED * by_node[taxonomy.parents[nodes]]
            by_node[nodes] = (shares[nodes] * size + inherited) / (sampled[nodes] + _IMAGINED)
        weights = by_node[truths] / by_node[truths].mean()
    agreed = below(forks, ones)
    recall = (agreed + _IMAGINED * tested["right"].mean() + 0.5) / (sampled + _IMAGINED + 1)
    errors = below(truths, weights**2) + below(answers, weights**2) - 2 * below(forks, weights**2)
    # The samples may lack some errors, and those would weigh as much as the others.
    unseen = np.maximum(below(truths, weights**2) / np.maximum(sampled, 1), np.mean(weights**2))
    unseen += shares * size * (1 - recall) * _IMAGINED / (sampled + _IMAGINED)
    variances = (errors + unseen) / size * (1 / size + 1 / rows)
    deviations = np.sqrt(variances) / np.maximum(recall, 0.25) ** (sampled / (sampled + _IMAGINED))
    kept = np.maximum(0, 1 - deviations**2 / np.maximum((shares - answered) ** 2, 1e-18))
    settled = _adding_up(taxonomy, answered + kept * (shares - answered), counts / rows)
    return Shares(settled, _ERRORS * deviations + np.abs(settled - shares) / 2)


def _adding_up(taxonomy: Taxonomy, shares: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Scaled from the top down, so that each node's share is its `own` and its children's."""
    nodes, settled = taxonomy.nodes, shares.copy()
    parts = own + np.bincount(taxonomy.parents[nodes], shares[nodes], len(shares))
    settled[ROOT] = 1
    for level in range(1, taxonomy.depths.max() + 1):
        children = nodes[taxonomy.depths[nodes] == level]
        parents = taxonomy.parents[children]
        settled[children] *= settled[parents] / np.maximum(parts[parents], 1e-18)
    return settled
