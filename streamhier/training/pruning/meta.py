"""Babbar et al. 2016, algorithm 3: from the root down, prune the child that a meta-classifier thinks likeliest to be
worth it, until no child of that parent is likelier than not."""

from collections.abc import Callable, Sequence

import numpy as np

from streamhier.taxonomy.routing import Routing
from streamhier.training.pruning.rules import Cut, Reasons, within_width

# (parent, its children as they stand, the candidates among them) -> a probability for each candidate
Judge = Callable[[int, Sequence[int], Sequence[int]], np.ndarray]


def by_meta(routing: Routing, judge: Judge, max_width: int) -> Cut:
    reasons: Reasons = {}
    parents, capped = [0], 0
    for parent in parents:
        members = list(routing.children(parent))
        capped += _prune_children(routing, parent, members, judge, max_width, reasons)
        parents += [member for member in members if routing.widths[member]]
    return within_width(routing, reasons, max_width)._replace(capped=capped)


def _prune_children(
    routing: Routing, parent: int, members: list[int], judge: Judge, max_width: int, reasons: Reasons
) -> int:
    """Changes `members` and `reasons`. Returns how many children only the width has spared."""
    while len(candidates := np.array(members, np.int64)[routing.prunable[np.array(members, np.int64)]]):
        chances = judge(parent, members, candidates.tolist())
        allowed = np.where(len(members) + routing.widths[candidates] - 1 <= max_width, chances, 0)
        if allowed.max() <= 0.5:
            return int(np.count_nonzero(chances > 0.5))
        node = int(candidates[allowed.argmax()])
        reasons[node] = f"the meta-classifier gives pruning it a probability of {allowed.max():.3f}"
        members.remove(node)
        members += routing.children(node)
    return 0
