import random

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

import streamhier
from streamhier import InputError
from tests.corpora import PATHS, documents, typical, write_jsonl

UNEVEN = [["a"], ["a", "x"], ["a", "y", "z"], ["a", "y", "w"], ["b", "x"], ["b", "y", "z", "q"], ["c"]]
UNSEEN = [["a", "y", "new"], ["d", "e", "f", "g", "h"], ["b"]]


def ancestors(path):
    return {tuple(path[: depth + 1]) for depth in range(len(path))}


@pytest.fixture(scope="module")
def holdout(tmp_path_factory):
    """A model, its test documents in several files, their true paths, and its records for them."""
    folder = tmp_path_factory.mktemp("holdout")
    model = streamhier.train(documents(350, UNEVEN, noise=0.5), folder / "model", features="words")
    rows = documents(700, UNEVEN[:3] * 3 + UNEVEN + UNSEEN, seed=1, noise=0.5)
    rows.sort(key=lambda row: row["path"])
    files = [write_jsonl(folder / f"{at}.jsonl", rows[at : at + 250]) for at in range(0, 700, 250)]
    return model, files, [row["path"] for row in rows], model.predict(rows, top_k=3)


def test_flat_figures_are_scikit_learns(holdout):
    model, files, truth, records = holdout
    figures = model.evaluate(files, top_k=3)
    true, given = list(map(str, truth)), [str(one["path"]) for one in records]
    ranked = [[choice["path"] for choice in (one, *one["alternatives"])] for one in records]
    assert 0.3 < figures["accuracy"] < figures["top_k_accuracy"] < 0.9
    assert figures["documents"] == 700
    assert figures["accuracy"] == pytest.approx(accuracy_score(true, given))
    assert figures["macro_f1"] == pytest.approx(f1_score(true, given, average="macro"))
    assert figures["micro_f1"] == pytest.approx(f1_score(true, given, average="micro"))
    assert figures["top_k_accuracy"] == pytest.approx(np.mean(list(map(list.__contains__, ranked, truth))))


def test_hierarchical_figures_follow_their_definitions(holdout):
    model, files, truth, records = holdout
    figures = model.evaluate(files)
    pairs = [(ancestors(path), ancestors(one["path"])) for path, one in zip(truth, records, strict=True)]
    shared = sum(len(true & given) for true, given in pairs)
    precision, recall = shared / sum(len(given) for _, given in pairs), shared / sum(len(true) for true, _ in pairs)
    assert figures["hierarchical_precision"] == pytest.approx(precision)
    assert figures["hierarchical_recall"] == pytest.approx(recall)
    assert figures["hierarchical_f1"] == pytest.approx(2 / (1 / precision + 1 / recall))
    assert figures["tree_distance"] == pytest.approx(np.mean([len(true ^ given) for true, given in pairs]))
    levels = [np.mean([len(a & b) >= level for a, b in pairs if len(a) >= level]) for level in range(1, 6)]
    assert figures["accuracy_by_level"] == pytest.approx(levels)


def test_the_calibration_error_is_that_of_fifteen_bins(holdout):
    model, files, truth, records = holdout
    scores = np.array([one["score"] for one in records])
    gaps = scores - [one["path"] == path for one, path in zip(records, truth, strict=True)]
    error = sum(abs(gaps[np.minimum(scores * 15, 14).astype(int) == bin_].sum()) for bin_ in range(15)) / len(gaps)
    assert model.evaluate(files)["calibration_error"] == pytest.approx(error, abs=1e-4)


def test_classes_that_training_never_saw_are_errors_and_are_reported(holdout, caplog):
    model, files, truth, _ = holdout
    figures = model.evaluate(files)
    assert (figures["unseen_classes"], figures["unseen_documents"]) == (3, sum(path in UNSEEN for path in truth))
    assert sorted(figures["unseen_examples"]) == sorted(" > ".join(path) for path in UNSEEN)
    assert "The model lacks" in caplog.text
    assert model.evaluate([(typical(UNEVEN[0]), path) for path in UNSEEN])["accuracy"] == 0


def test_figures_do_not_depend_on_order_files_or_workers(holdout):
    model, files, *_ = holdout
    rows = documents(700, UNEVEN[:3] * 3 + UNEVEN + UNSEEN, seed=1, noise=0.5)
    random.Random(0).shuffle(rows)
    one, other = model.evaluate(files, workers=2), model.evaluate(rows, workers=1)
    assert sorted(one.pop("unseen_examples")) == sorted(other.pop("unseen_examples"))
    assert all(one[name] == pytest.approx(other[name], abs=1e-6) for name in one)


def test_a_bare_name_does_for_a_path_and_k_may_pass_the_number_of_classes(stock):
    figures = stock.evaluate([(typical(path), path[-1]) for path in PATHS], top_k=100)
    assert (figures["accuracy"], figures["top_k_accuracy"], figures["unseen_classes"]) == (1, 1, 0)


def test_documents_without_labels_are_refused_or_left_out(stock, tmp_path):
    rows = [{"text": typical(PATHS[0]), "path": PATHS[0]}, {"text": "unlabelled"}]
    with pytest.raises(InputError, match=r":2: .*no label"):
        stock.evaluate(rows)
    figures = stock.evaluate(rows, on_error="skip", rejects=tmp_path / "bad")
    assert (figures["documents"], figures["accuracy"]) == (1, 1)
    with pytest.raises(InputError, match="no labelled documents"):
        stock.evaluate([])
