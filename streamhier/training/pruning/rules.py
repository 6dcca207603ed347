"""The rules that choose nodes to prune from a routing tree and its statistics, without reading any document.

Each gives a reason for every routing node that it would prune.
"""

from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamhier.classifier.tree_model import TreeModel
from streamhier.taxonomy.routing import Routing
from streamhier.taxonomy.tree import Taxonomy

TOP_LEVELS = 2  # as in Babbar et al. 2016
RANDOM_NODES = 4  # the same

Reasons = dict[int, str]


class Cut(NamedTuple):
    reasons: Reasons  # by taxonomy node
    capped: int = 0  # nodes that were spared because their parent would have grown too wide


def gap_rule(values: Sequence[float], scale: float = 1.0) -> list[int]:
    """Positions of the greatest two values, and then of the next for as long as the steps between them shrink."""
    order = sorted(range(len(values)), key=lambda at: -values[at])
    steps = [values[higher] - values[lower] for higher, lower in pairwise(order)]
    count = min(2, len(order))
    while count < len(order) and steps[count - 1] < steps[count - 2] * scale:
        count += 1
    return order[:count]


def near_top(routing: Routing, taxonomy: Taxonomy) -> np.ndarray:
    """Whether each routing node can be pruned, and hangs from the taxonomy's top two levels."""
    return routing.prunable & (taxonomy.depths[routing.nodes[routing.parents]] < TOP_LEVELS)


def by_bound(tree_model: TreeModel, taxonomy: Taxonomy, scale: float) -> Reasons:
    """Babbar et al. 2016, algorithm 2: the siblings that add most to the generalisation bound."""
    return _ranked(tree_model, near_top(tree_model.routing, taxonomy), "distance", "C(v)", scale)


def by_margin(tree_model: TreeModel, scale: float) -> Reasons:
    """Babbar et al. 2013, algorithm 1: the siblings that are hardest to separate."""
    return _ranked(tree_model, tree_model.routing.prunable, "objective", "f*", scale)


def flattening(routing: Routing) -> Cut:
    return Cut(dict.fromkeys(routing.nodes[routing.prunable].tolist(), "every class goes under the root"))


def by_levels(routing: Routing, taxonomy: Taxonomy, levels: Sequence[int]) -> Reasons:
    depths = taxonomy.depths[routing.nodes]
    return {
        node: f"at level {depths[node]}" for node in np.flatnonzero(routing.prunable & np.isin(depths, levels)).tolist()
    }


def at_random(routing: Routing, taxonomy: Taxonomy, seed: int) -> Reasons:
    candidates = np.random.RandomState(seed % (1 << 32)).permutation(np.flatnonzero(near_top(routing, taxonomy)))
    return dict.fromkeys(candidates[:RANDOM_NODES].tolist(), "drawn at random")


def to_width(routing: Routing, records: np.ndarray, width: int) -> Reasons:
    """From the root down, prune each node's heaviest inner child for as long as the node has at most `width` children.
    Fewer decisions then lie on the paths that most documents take."""
    reasons: Reasons = {}
    owners = [0]
    for owner in owners:
        children, promoted = int(routing.widths[owner]), [owner]
        heap: list[tuple[int, int]] = []
        while promoted or heap:
            if promoted:
                for child in routing.children(promoted.pop()):
                    if routing.widths[child]:
                        heappush(heap, (-int(records[child]), child))
            if heap:
                _, child = heappop(heap)
                if routing.prunable[child] and children + routing.widths[child] - 1 <= width:
                    reasons[child] = f"heaviest child of a node with room for {width}"
                    children += int(routing.widths[child]) - 1
                    promoted.append(child)
                else:
                    owners.append(child)
    return reasons


def within_width(routing: Routing, reasons: Reasons, most: float) -> Cut:
    """Apply the decisions from the top down, sparing a node whose surviving ancestor would get too many children."""
    widths, owners, chosen, capped = routing.widths.tolist(), dict[int, int](), Reasons(), 0
    for node in sorted(reasons):
        parent = int(routing.parents[node])
        owner = owners.get(parent, parent)
        if widths[owner] + widths[node] - 1 > most:
            capped += 1
        else:
            widths[owner] += widths[node] - 1
            owners[node], chosen[int(routing.nodes[node])] = owner, reasons[node]
    return Cut(chosen, capped)


def _ranked(tree_model: TreeModel, eligible: np.ndarray, statistic: str, symbol: str, scale: float) -> Reasons:
    values, candidates, reasons = tree_model.statistics[statistic], np.flatnonzero(eligible), {}
    for siblings in np.split(candidates, np.flatnonzero(np.diff(tree_model.routing.parents[candidates])) + 1):
        for rank, at in enumerate(gap_rule(values[siblings].tolist(), scale), 1):
            reasons[int(siblings[at])] = (
                f"{symbol} = {values[siblings[at]]:.5g}, rank {rank} of {len(siblings)} inner siblings"
            )
    return reasons
