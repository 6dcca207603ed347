import numpy as np

from streamhier.taxonomy.routing import Routing
from streamhier.training.pruning.meta import by_meta

# A full binary tree of depth 4: node i has the children 2i + 1 and 2i + 2.
BINARY = Routing(np.minimum(2 * np.arange(32) + 1, 31).astype(np.int32), np.arange(31, dtype=np.int32))


def walk(chances, max_width=1000):
    asked = []

    def judge(parent, members, candidates):
        asked.append((parent, sorted(members)))
        return np.array([chances.get(node, 0.5) for node in candidates])

    return by_meta(BINARY, judge, max_width), asked


def test_the_likeliest_child_goes_first_and_its_children_become_candidates():
    cut, asked = walk({1: 0.6, 2: 0.9, 5: 0.7, 8: 0.51})
    assert set(cut.reasons) == {1, 2, 5, 8}
    assert asked[:4] == [(0, [1, 2]), (0, [1, 5, 6]), (0, [1, 6, 11, 12]), (0, [3, 4, 6, 11, 12])]
    assert {parent for parent, _ in asked[4:]} == {3, 4, 6}


def test_the_width_is_capped_and_that_is_counted():
    cut, _ = walk({1: 0.6, 2: 0.9, 5: 0.7}, max_width=4)
    assert (set(cut.reasons), cut.capped) == ({2, 5}, 1)
