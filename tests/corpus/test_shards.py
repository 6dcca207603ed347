import math
import random
from functools import partial

import numpy as np
import pytest

import streamhier
from streamhier.core.sizes import Sizes
from streamhier.corpus import editing, shards
from streamhier.corpus.records import KEYS, LENGTH, RecordFilter
from streamhier_store.errors import Damaged
from streamhier_store.segment import write_segment
from tests.corpora import PATHS, documents, finds


def test_the_order_of_duplicates_reaches_no_stored_byte(tmp_path):
    """So no sort is left to order them, which it would do differently on each kind of processor."""
    rows = [row | {"id": f"{copy}/{row['id']}"} for copy in range(20) for row in documents(6)]
    stored = []
    for name in ("first", "second"):
        model = streamhier.train(rows, tmp_path / name, features="words")
        stored.append([path.read_bytes() for path in model.path.glob("segments/shard-*")])
        random.Random(0).shuffle(rows)
    assert stored[0] == stored[1] != []


def with_labels(rows):
    """One to three for each."""
    return [
        {"id": row["id"], "text": row["text"], "paths": [row["path"], *random.Random(at).sample(PATHS, at % 3)]}
        for at, row in enumerate(rows)
    ]


def shard_set_of(model):
    return model._snapshot.spec.corpus.shard_set


def listed(shard_set, classes=None, record_filter=shards.EVERYTHING):
    found = shard_set.read(classes, record_filter)
    return sorted(found.data[start : start + found.data[start + LENGTH]].tobytes() for start in found.starts)


@pytest.fixture
def plain_and_compact(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_FENCE_INTS", 32)
    rows = with_labels(documents(1200))
    train = partial(streamhier.train, rows, features="words", sizes=Sizes(shard=8000))
    compact = train(tmp_path / "compact")
    with monkeypatch.context() as patch:
        patch.setattr(editing, "MANY_LABELS", math.inf)
        return train(tmp_path / "plain"), compact


def test_compact_shards_give_the_same_records_from_less_room(plain_and_compact):
    plain, compact = map(shard_set_of, plain_and_compact)
    assert [{shard.is_compact for shard in one.shards} for one in (plain, compact)] == [{False}, {True}]
    sizes = [sum(shard.segment.size("records", np.uint32) for shard in one.shards) for one in (plain, compact)]
    assert sizes[1] < 0.55 * sizes[0] < compact.size == plain.size
    classes, draw = plain_and_compact[0]._snapshot.tree_model.routing.classes, np.random.default_rng(0)
    for count in (1, 2, 5, len(classes)):
        chosen = draw.choice(classes, count, replace=False)
        for keys in (shards.EVERYTHING, RecordFilter(KEYS // 3, KEYS // 2), RecordFilter.only(0, KEYS // 2)):
            assert listed(compact, chosen, keys) == listed(plain, chosen, keys) != []


@pytest.mark.slow
def test_both_kinds_of_shard_take_the_same_changes_and_end_compact(plain_and_compact):
    for model in plain_and_compact:
        model.update(with_labels(documents(30, seed=1)), remove=["0-2", "0-5"])
        model.update(with_labels(documents(300, seed=2)))
        model.update(refit=True)
        assert model.inspect()["documents"] == 1528
        assert all(shard.is_compact for shard in shard_set_of(model).shards)
        assert finds(model, PATHS)
    assert listed(shard_set_of(plain_and_compact[0])) == listed(shard_set_of(plain_and_compact[1]))


@pytest.fixture(scope="module")
def compact(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compact") / "model"
    return streamhier.train(with_labels(documents(1200)), folder, features="words", sizes=Sizes(shard=8000))


@pytest.mark.parametrize("field", ["class", "start", "length"])
@pytest.mark.parametrize("value", [1, 2**32 - 1])
def test_a_false_table_of_copies_is_refused(compact, tmp_path, field, value):
    shard_set = shard_set_of(compact)
    segment = shard_set.shards[0].segment
    kinds = {"records": np.uint32, "fences": shards.FENCE, "copies": shards.COPY}
    arrays = {name: segment.read(name, kind).copy() for name, kind in kinds.items()}
    arrays["copies"][field][3] = value
    false = shards.Shard.of(write_segment(tmp_path / "false.h5", arrays, segment.attributes))
    with pytest.raises(Damaged):
        shard_set.holding([false]).read()
