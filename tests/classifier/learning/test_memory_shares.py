"""How tasks share the memory."""

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

import streamhier
from streamhier.classifier.learning.memory import allot
from streamhier.corpus.records import KEYS, RecordFilter

TASKS = st.lists(st.tuples(st.integers(1, 200), st.integers(0, 2000), st.integers(1, 10_000)), max_size=12)


def test_the_task_with_most_of_the_work_gets_more_than_an_even_share():
    assert allot(1000, 2, [(50, 700), (50, 700), (50, 60)], [70, 20, 1]) == [700, 300, 60]


def test_equal_tasks_get_equal_shares():
    assert allot(1000, 2, [(50, 700)] * 3, [5, 5, 5]) == [500] * 3


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(-100, 3000), st.integers(1, 8), TASKS)
@example(3, 2, [(1, 0, 1), (1, 1, 1), (1, 1, 1)])
def test_tasks_that_could_run_together_on_even_shares_still_can(spare, threads, tasks):
    tasks.sort(key=lambda task: -task[2])
    needs = [(least, least + more) for least, more, _ in tasks]
    grants = allot(spare, threads, needs, [work for *_, work in tasks])
    assert all(least <= grant <= most for grant, (least, most) in zip(grants, needs, strict=True))
    if tasks and all(least <= spare // threads for least, _ in needs):
        assert sum(sorted(grants)[-threads:]) <= spare


def test_the_parts_of_a_sample_are_even_however_many_keys_it_skips():
    sample = RecordFilter(KEYS // 100, KEYS * 9 // 10)
    keys = np.arange(0, KEYS, KEYS // 100_000)
    keys = keys[(keys < sample.skip_low) | (keys >= sample.skip_high)]
    counts = [((keys - part.replay_low) % KEYS < part.replay_width).sum() for part in sample.parts(8, np.array([0]))]
    assert sum(counts) == len(keys) and max(counts) < 1.01 * min(counts)


def test_a_nodes_features_are_foreseen_where_most_are_rare(tmp_path):
    rows = [(" ".join(f"w{row}x{at} c{at}" for at in range(100)), "ab"[row % 2]) for row in range(3000)]
    vocabulary = streamhier.train(rows, tmp_path / "model", features="words", tune=False)._snapshot.spec.vocabulary
    assert 1 < vocabulary.distinct_among(1500 * 200) / (1500 * 100) < 1.5
