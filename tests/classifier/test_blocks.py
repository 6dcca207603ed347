import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamhier.classifier import blocks, packing
from streamhier.classifier.learning import node
from streamhier.classifier.learning.panel import padded
from streamhier.classifier.search.beam import Documents, add_margins
from streamhier.corpus.features.terms import FEATURES


def met(features):
    return np.append(len(features), features).astype(np.uint32)


def every_entry(block, features):
    numbered = blocks.take(block, met(features))[0]
    return sorted(met(features)[numbered >> 40].astype(np.int64) << 40 | numbered % (1 << 40))


def block_of(weights, features, cutoff=0.0, first=0):
    count = weights.shape[1]
    rows = np.zeros((len(weights) + 1, padded(count)), np.float32)
    rows[1:, :count] = weights
    lanes = np.full((2, padded(count)), np.inf, np.float32)
    lanes[:, :count] = [[cutoff], [16]]
    entries = blocks.harvest(rows, np.append(0, features).astype(np.uint32), first, *lanes)
    return entries, blocks.pack(entries, first, 0, np.array([[16] * count, range(count), [0] * count], np.float32))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 400), st.integers(1, 128), st.sampled_from([0.001, 0.5]), st.integers(0, 1000))
def test_a_block_scores_as_its_matrix_does_and_gives_back_its_entries(rows, children, cutoff, seed):
    random = np.random.default_rng(seed)
    features = random.choice(FEATURES, rows + 20, replace=False).astype(np.uint32)
    weights, values = random.normal(size=(rows, children)), random.normal(size=rows + 20).astype(np.float32)
    entries, block = block_of(weights, features[:rows], cutoff, first=128)
    assert blocks.is_valid(block, 128, children)
    found = np.zeros((1, 128 + children), np.float32)
    add_margins(block, np.zeros(1, np.int64), Documents(np.array([0, rows + 20]), features, values), found, 128)
    kept = weights * (np.abs(weights.astype(np.float32)) > np.float32(cutoff))
    error = np.abs(found[0, 128:] - values[:rows] @ kept - np.arange(children))
    assert np.all(error <= np.abs(values[:rows]) @ np.abs(kept) / 250 + 1e-4)
    assert every_entry(block, features) == sorted(entries)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 300), st.integers(0, 300), st.integers(0, 300), st.integers(1, 20), st.integers(0, 1000))
def test_merging_replaces_the_weights_of_the_features_taken(kept, replaced, added, children, seed):
    random = np.random.default_rng(seed)
    features = random.choice(FEATURES, kept + replaced + added, replace=False)
    old, block = block_of(random.normal(size=(kept + replaced, children)), features[: kept + replaced], 1.0)
    new, _ = block_of(random.normal(size=(replaced + added, children)), features[kept:], 1.0)
    merged = blocks.merge(block, *blocks.take(block, met(features[kept:]))[1:], new)
    assert blocks.is_valid(merged, 0, children)
    assert every_entry(merged, features) == sorted([*old[np.isin(old >> 40, features[:kept])], *new])
    assert len(merged) - len(block) == len(every_entry(merged, features)) - len(old)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from([0, 1, 7, 300, 20_000]), st.integers(1, 128), st.sampled_from([9, FEATURES]), st.integers(0, 99))
def test_a_packed_block_is_smaller_and_unpacks_to_the_same_words(rows, children, spread, seed):
    random = np.random.default_rng(seed)
    features = FEATURES - 1 - random.choice(max(spread, rows), rows, replace=False)
    _, block = block_of(random.normal(size=(rows, children)), features, 1.0)
    data = packing.packed(block)
    assert len(data) == packing.packed_size(block) < len(block)
    assert np.array_equal(packing.unpacked(data), block)


def test_any_words_unpack_to_a_block_that_is_safe_to_search_or_is_known_not_to_be():
    random = np.random.default_rng(0)
    _, block = block_of(random.normal(size=(200, 5)), np.arange(200) * 20_000)
    data, verdicts = packing.packed(block), set()
    for at in range(len(data)):
        for wrong in (0, 40, 0xFFFFFFFF):
            found = packing.unpacked(np.where(np.arange(len(data)) == at, np.uint32(wrong), data))
            assert len(found) in (0, len(block))
            verdicts.add(blocks.is_valid(found, 0, 5))
        assert not len(packing.unpacked(data[:at]))
    assert verdicts == {True, False}


def test_storing_weights_again_changes_nothing():
    features = np.arange(1, 51)
    entries, _ = block_of(np.random.default_rng(0).normal(size=(50, 8)), features, 0.001)
    loaded = np.zeros((51, 8), np.float32)
    blocks.add_entries(entries, np.full(8, 16, np.float32), 0, loaded)
    assert np.array_equal(block_of(loaded[1:], features, 0.0005)[0], entries)


@pytest.mark.parametrize("stored", [0, 1, 2, 3, 5, 20, 30])
def test_a_block_that_would_lead_a_kernel_astray_is_not_valid(stored):
    _, block = block_of(np.ones((200, 5)), np.arange(200) * 20_000)
    block[stored] = 0x7FFFFFFF
    assert not blocks.is_valid(block, 0, 5)


def test_the_sketch_of_many_features_keeps_distances():
    weights = np.random.default_rng(0).laplace(size=(200_000, 8)).astype(np.float32) + 1
    sketch = np.zeros((node._SKETCH_ROWS, 8), np.float32)
    assert blocks.fold(weights, sketch, 0) == pytest.approx((weights.astype(float) ** 2).sum(0), rel=1e-4)
    exact = [sum(np.linalg.norm(one - other) for other in weights.T) for one in weights.T]
    assert blocks.distances(sketch, 8) == pytest.approx(exact, rel=0.015)
