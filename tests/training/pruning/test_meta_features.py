from itertools import permutations

import numpy as np
import pytest

from streamhier.corpus.records import SIZE
from streamhier.training.pruning import counts as counting
from streamhier.training.pruning.meta_features import MOST_PAIRED, Describer
from streamhier.training.pruning.meta_method import describing
from tests.corpora import documents, tree
from tests.training.pruning.support import bytes_read, prepared, write_svmlight

PATHS = [*tree(3, 3, 2), ["d"], ["e", "ea"], ["e", "eb"]]


def dense_nine(classes):
    """classes: a (documents, words) matrix of counts for each."""
    n = np.array([rows.sum(0) for rows in classes])
    sizes, lengths, d = [len(rows) for rows in classes], n.sum(1), np.count_nonzero(n.sum(0))
    p = (n + 1) / (lengths[:, None] + d)
    pairs = list(permutations(range(len(n)), 2))
    cosines = [n[u] @ n[v] / np.linalg.norm(n[u]) / np.linalg.norm(n[v]) for u, v in pairs]
    cosine = np.average(cosines, weights=[sizes[u] * sizes[v] for u, v in pairs])
    both_ways = [(p[u] * np.log(p[u] / p[v]) + p[v] * np.log(p[v] / p[u]))[n[u] + n[v] > 0].sum() for u, v in pairs]
    m, least, most = sum(sizes), lengths.min(), lengths.max()
    return [len(n), d, m, least, most, m / (d + most) ** 2, least / (d + most) ** 2, cosine, np.mean(both_ways)]


def random_counts(paths, count, words=400):
    chance = np.random.default_rng(0)
    classes = np.concatenate([np.arange(len(paths)), chance.zipf(1.5, count) % len(paths)])
    rates = chance.gamma(0.03, 1, (len(paths), words))
    return chance.poisson(rates[classes]) + np.eye(1, words), [paths[class_] for class_ in classes]


class Case:
    def __init__(self, folder, paths=PATHS, count=300):
        self.rows, self.labels = random_counts(paths, count)
        self.options, self.names = write_svmlight(folder / "train.svm", self.rows, self.labels)
        self.opened = prepared(folder / "train.svm", folder / "store", **self.options)

    def nodes(self, spec):
        names = [self.names.get(spec.taxonomy.names.get(node), "") for node in spec.routing().nodes]
        return {name: at for at, name in enumerate(names)}

    def nine(self, names):
        return dense_nine([self.rows[[name in label for label in self.labels]] for name in names])


def count(spec, session, at_once=1 << 21):
    sizes = spec.corpus.census[:, SIZE].astype(int)
    return counting.count_terms(
        spec.corpus.shard_set, spec.routing(), sizes, session.writer.outbox, at_once=at_once, words_only=False
    )


@pytest.mark.parametrize(
    ("parent", "members", "node", "children"),
    [
        ("", "a b c d e", "a", "aa ab ac"),
        ("", "a b c d e", "e", "ea eb"),
        ("b", "ba bb bc", "bc", "bca bcb"),
        ("", "aa ab ac b c d e", "ab", "aba abb"),  # after a has gone
    ],
)
@pytest.mark.parametrize(("shard_ints", "room"), [(1 << 21, 1 << 30), (1500, 0)])
def test_the_27_features_equal_a_dense_computation(tmp_path, parent, members, node, children, shard_ints, room):
    case, members, children = Case(tmp_path), members.split(), children.split()
    with case.opened as (spec, session):
        at, describer = case.nodes(spec), Describer(count(spec, session, shard_ints), spec.routing(), room)
        found = describer.describe(at[parent], [at[name] for name in members], [at[node]])
    after = [name for name in members if name != node] + children
    assert found[0] == pytest.approx(case.nine(members) + case.nine(children) + case.nine(after), rel=1e-9)


def test_in_a_wide_set_only_the_means_over_pairs_are_estimates(tmp_path):
    paths = [[top, f"{top}{leaf}"] for top in "ab" for leaf in range(2 * MOST_PAIRED)]
    case = Case(tmp_path, paths, 0)
    with case.opened as (spec, session), describing(spec, spec.routing(), session) as describer:
        at = case.nodes(spec)
        found = describer.describe(0, [at["a"], at["b"]], [at["a"]])[0, 9:18]
    expected = case.nine([leaf for top, leaf in paths if top == "a"])
    assert found[:7] == pytest.approx(expected[:7])
    assert found[7:] == pytest.approx(expected[7:], rel=0.5)


def test_counts_are_read_a_node_at_a_time(tmp_path, monkeypatch):
    case = Case(tmp_path)
    with case.opened as (spec, session):
        at, read = case.nodes(spec), bytes_read(monkeypatch)
        counts = count(spec, session)
        assert read["records"] == 4 * spec.corpus.shard_set.size
        read.clear()
        describer = Describer(counts, spec.routing(), 1 << 30)
        for _ in range(2):
            describer.describe(at["b"], [at["ba"], at["bb"], at["bc"]], [at["bc"]])
    words = sum(case.nine([name, name])[1] for name in ("ba", "bb", "bc", "bca", "bcb"))
    assert read.keys() == {"totals", "counts"}
    assert read["counts"] == words * counting.COUNT.itemsize


def test_pairs_and_ngrams_leave_the_features_as_words_have_them(tmp_path):
    found = []
    for features in ("words", "words,pairs,chars:4"):
        with (
            prepared(documents(200), tmp_path / str(len(found)), features=features) as (spec, session),
            describing(spec, spec.routing(), session) as describer,
        ):
            found.append(describer.describe(0, [1, 2, 3], [1, 2, 3]))
    assert found[1] == pytest.approx(found[0], rel=0.02)  # Hashes may collide.
