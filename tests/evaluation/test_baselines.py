import logging
import re

import numpy as np
import pytest

from streamhier.core.errors import InputError, OptionError, StreamhierError
from streamhier.evaluation import baselines
from streamhier.evaluation.baselines import BASELINES, Baselines, LabelledVectors

pytestmark = pytest.mark.skipif(not baselines.available(), reason="needs the baselines extra")

MEMORY = 256 << 20


def examples(rows, classes, held_out=None):
    """`rows` are dictionaries from feature to value."""
    return LabelledVectors(
        np.cumsum([0, *map(len, rows)], dtype=np.int64),
        np.array([feature for row in rows for feature in row], np.int32),
        np.array([value for row in rows for value in row.values()], np.float32),
        np.array(classes, np.int32),
        np.zeros(len(rows), bool) if held_out is None else held_out,
    )


def separable(classes, each, hold_out=False):
    """Rows sorted by class. The classes' features differ only in high bits, so they collide unless renumbered."""
    labels = np.repeat(np.arange(classes), each)
    rows = [{(label + 1) << 18: 0.9, row % 7: 0.1} for row, label in enumerate(labels)]
    return examples(rows, labels, (np.arange(len(rows)) % 5 == 0) & hold_out)


def lines(file):
    return file.read_text().splitlines()


@pytest.mark.parametrize("name", BASELINES)
def test_the_best_trial_labels_the_test_rows(tmp_path, caplog, name):
    test = separable(6, 2)
    with caplog.at_level(logging.INFO, "streamhier"):
        result = Baselines(tmp_path, iter([separable(6, 40, True)]), iter([test]), 6, MEMORY, 0).run(name, 2)
    trials = {options: float(share) for share, options in re.findall(r"([\d.]+)% .* with (.*)", caplog.text)}
    assert len(trials) == 2
    assert trials[result.settings] == max(trials.values())
    assert result.predicted.dtype == np.int32
    assert result.predicted.tolist() == test.classes.tolist()
    assert result.model_bytes == (tmp_path / "model").stat().st_size


@pytest.mark.parametrize("name", BASELINES)
def test_two_classes_with_nothing_held_out_and_test_rows_with_no_known_feature(tmp_path, name):
    test = examples([{2 << 18: 1}, {}, {12345: 1}, {1 << 18: 1}], [1, -1, -1, 0])
    predicted = Baselines(tmp_path / "a b", [separable(2, 30)], [test], 2, MEMORY, 0).run(name, 6).predicted
    assert predicted[[0, 3]].tolist() == [1, 0]
    assert predicted[1] == predicted[2]


def test_one_class(tmp_path):
    result = Baselines(tmp_path, [separable(1, 5)], [separable(1, 3)], 1, MEMORY, 0).run("lomtree", 6)
    assert result.predicted.tolist() == [0, 0, 0]


@pytest.mark.parametrize("entries_at_once", [1, 3, 1000])
def test_rows_are_written_exactly(tmp_path, monkeypatch, entries_at_once):
    monkeypatch.setattr(baselines, "_ENTRIES_AT_ONCE", entries_at_once)
    train = examples([{}, {2**22 - 1: 10, 0: -0.25}, {5: 0.5}], [2, 0, 1])
    test = examples([{5: 2, 77: 1, 0: 0.125}, {}, {77: 1}], [0, 1, -1])
    Baselines(tmp_path, [train, examples([], [])], [test], 3, MEMORY, 0)
    assert sorted(lines(tmp_path / "all.vw")) == ["1 | 3:10.0 1:-0.25", "2 | 2:0.5", "3 |"]
    assert lines(tmp_path / "test.vw") == ["| 2:2.0 1:0.125", "|", "|"]


def test_rows_are_shuffled_and_trials_never_learn_the_held_out_ones(tmp_path):
    train = examples([{row: 1} for row in range(50)], np.arange(50), np.arange(50) < 10)
    Baselines(tmp_path, [train], [], 50, MEMORY, 0)
    everything, fitted, held_out = (
        [int(line.split()[0]) - 1 for line in lines(tmp_path / f"{name}.vw")] for name in ("all", "fitted", "held_out")
    )
    assert everything != sorted(everything) == list(range(50))
    assert sorted(held_out) == list(range(10))
    assert sorted(fitted) == list(range(10, 50))


def test_the_weights_fit_in_memory(tmp_path):
    train = examples([dict.fromkeys(range(5000), 0.01)], [0])
    result = Baselines(tmp_path, [train], [], 1000, 100 << 20, 0).run("filtertree", 1)
    assert result.settings.endswith("--bit_precision 21")  # 32 MB; the data would use 23 bits.


@pytest.mark.parametrize("name", BASELINES)
def test_the_search_climbs_to_a_distant_best(name):
    accuracies = {}
    for _ in range(16):
        setting = baselines._next_trial(name, accuracies)
        assert setting not in accuracies
        accuracies[setting] = setting.step + setting.passes / 100
    assert (8, 32) in [(setting.step, setting.passes) for setting in accuracies]


def test_errors(tmp_path):
    with pytest.raises(InputError, match="training document"):
        Baselines(tmp_path, [], [], 2, MEMORY, 0)
    prepared = Baselines(tmp_path, [separable(2, 5)], [], 2, MEMORY, 0)
    with pytest.raises(OptionError, match="lomtree, filtertree"):
        prepared.run("oaa", 1)
    (tmp_path / "all.vw").unlink()
    with pytest.raises(StreamhierError, match="Vowpal Wabbit failed"):
        prepared.run("lomtree", 1)
