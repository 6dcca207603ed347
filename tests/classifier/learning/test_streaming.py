"""What must not change the model, on corpora of many shards and nodes of many chunks."""

import numpy as np
import pytest

import streamhier
from streamhier.classifier.learning import examples, memory, sdca, trainer
from streamhier.core.sizes import Sizes
from streamhier.corpus import identities, shards
from streamhier.corpus.records import KEYS, RecordFilter
from tests import corpora, engine

PATHS = corpora.tree(20, 2)
ROWS = corpora.documents(4000, PATHS, noise=0.4)
SMALL = Sizes(shard=8000, cheap_corpus=8000)


@pytest.fixture(autouse=True)
def _small_buffers(monkeypatch):
    monkeypatch.setattr(shards, "_FENCE_INTS", 64)
    monkeypatch.setattr(identities, "_ENTRIES_AT_ONCE", 150)


def train(rows, path, **options):
    return streamhier.train(rows, path, **{"features": "words", "sizes": SMALL} | options)


OTHER_LEARNERS = [{"solver": "adagrad"}, {"learner": "logistic"}, {"learner": "bayes"}]


@pytest.mark.parametrize(
    "options", [{}, *(pytest.param(one, marks=pytest.mark.slow) for one in OTHER_LEARNERS)], ids=str
)
def test_a_streamed_node_has_the_weights_of_one_in_memory(tmp_path, monkeypatch, options):
    streamed, spilled, stream, put = [], [], examples.Examples.streamed.fget, examples.SolverState.clear
    monkeypatch.setattr(
        examples.Examples, "streamed", property(lambda self: streamed.append(stream(self)) or stream(self))
    )
    monkeypatch.setattr(examples.SolverState, "clear", lambda self: spilled.extend(self._places.values()) or put(self))
    roomy = train(ROWS, tmp_path / "roomy", **options)
    assert len(roomy._snapshot.spec.corpus.shard_set.shards) > 5
    assert not any(streamed)
    monkeypatch.setattr(trainer, "allot", lambda _, *rest: memory.allot(0, *rest))
    tight = train(ROWS, tmp_path / "tight", workers=1, **options)
    assert any(streamed)
    assert options or any(hasattr(place, "unlink") for place in spilled)
    assert engine.all_weights(tight) == engine.all_weights(roomy)


def test_a_file_sorted_by_label_gives_the_very_same_model(tmp_path):
    ordered = train(sorted(ROWS, key=lambda row: row["path"]), tmp_path / "sorted")
    assert engine.all_weights(ordered) == engine.all_weights(train(ROWS, tmp_path / "shuffled"))


def test_each_chunk_is_a_fair_sample_even_when_the_recent_shards_are_of_one_class(tmp_path, monkeypatch):
    rows = corpora.documents(8000, corpora.tree(2))
    first, second = ([row for row in rows if row["path"] == [name]] for name in "ab")
    model, shares, fit = train(first + second[:1000], tmp_path / "model"), [], sdca.fit

    def watched(chunks, *more, **named):
        shares.extend(np.mean(chunks[index].targets == 1) for index in range(len(chunks)))
        assert chunks.documents == 5480
        fit(chunks, *more, **named)

    monkeypatch.setattr(sdca, "fit", watched)
    model.update([*second[1000:1440], *corpora.documents(40, [["c"]], seed=1)])
    assert model._snapshot.spec.corpus.recent
    assert len(shares) > 5
    assert shares == pytest.approx([1440 / 5480] * len(shares), abs=0.07)


def test_a_mass_of_duplicates_is_learned_in_shards_of_bounded_size(tmp_path):
    copies = [{"text": "out of stock", "path": ["z"]}] * 40_000
    model = train([*copies, *ROWS], tmp_path / "model")
    sizes = [shard.size for shard in model._snapshot.spec.corpus.shard_set.shards]
    assert max(sizes) < sum(sizes) / 2
    assert model.inspect()["documents"] == 44_000
    assert corpora.best(model, ["out of stock"]) == [["z"]]
    assert corpora.finds(model, PATHS)


def test_ids_are_matched_across_many_shards_and_parts(tmp_path):
    model = train(ROWS, tmp_path / "model")
    moved = [row | {"path": PATHS[0]} for row in ROWS[1:1001:40]]
    report = model.update(
        [*moved, *ROWS[2000:2700], *corpora.documents(300, PATHS, seed=1)], remove=["0-3999", "0-3998"]
    )
    assert [report[count] for count in ("added", "replaced", "unchanged", "removed")] == [300, 25, 700, 2]
    assert model.inspect()["documents"] == 4298
    assert model.verify()["versions"] == [2, 1]


def test_a_node_of_very_many_documents_gets_few_passes_unless_the_user_counts_them(tmp_path, monkeypatch):
    def passes(model):
        return {node["epochs"] for node in model.inspect(depth=1)["tree"]}

    test = corpora.documents(2000, PATHS, seed=1, noise=0.4)
    converged = train(ROWS, tmp_path / "converged", validation=test, C=6)
    monkeypatch.setattr(sdca, "MOST_VISITS", 1000)
    adjusted = train(ROWS, tmp_path / "adjusted", validation=test, C=6)
    assert max(passes(adjusted)) == 3 < max(passes(converged))
    assert adjusted.evaluate(test)["accuracy"] > converged.evaluate(test)["accuracy"] - 0.01
    assert passes(train(ROWS, tmp_path / "counted", epochs=6)) == {6}


def held_out_texts(tmp_path, count):
    """Texts whose keys fall in the first fold of any corpus of this size."""
    rows = corpora.documents(100 * count, [[f"new {number}"] for number in range(100 * count)], seed=5)
    spec = train(rows, tmp_path / "keys")._snapshot.spec
    classes = spec.corpus.shard_set.read(None, RecordFilter.only(0, KEYS // 30)).classes
    names = {spec.taxonomy.path(class_)[0] for class_ in classes}
    return [row for row in rows if row["path"][0] in names][:count]


def test_a_class_that_is_all_held_out_is_learned_without_retraining_a_large_node(tmp_path):
    rare = held_out_texts(tmp_path, 2)
    model = train([*ROWS, *rare, *rare], tmp_path / "model")
    tree_model = model._snapshot.tree_model
    top = tree_model.statistics[tree_model.routing.children(0)]
    assert top["fitted"].sum() < 0.97 * top["records"].sum()
    assert corpora.best(model, corpora.texts(rare)) == [row["path"] for row in rare]
    assert corpora.finds(model, PATHS)
    assert model.verify()["versions"] == [1]


def test_a_large_node_may_be_all_held_out(tmp_path):
    text = held_out_texts(tmp_path, 1)[0]["text"]
    copies = [{"text": text, "path": ["z", name]} for name in "wxxxxxxxx"] * 100
    model = train([*ROWS, *copies], tmp_path / "model")
    assert corpora.best(model, [text]) == [["z", "x"]]
    assert corpora.finds(model, PATHS)
