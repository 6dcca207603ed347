import numpy as np
from click.testing import CliRunner

from streamhier.training.pruning.meta_classifier import MetaClassifier
from tests.corpora import documents, tree, write_jsonl
from tools import fit_meta


def run(*arguments):
    result = CliRunner().invoke(fit_meta.main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_trial_pruning_finds_a_level_that_does_harm(tmp_path):
    """Exclusive or: x has the classes with both or neither of two words, and y those with just one."""
    words = {("x", "both"): "up left", ("x", "none"): "down right", ("y", "p"): "up right", ("y", "q"): "down left"}
    rows = [{"text": f"{text} n{number}", "path": path} for path, text in words.items() for number in range(60)]
    source = write_jsonl(tmp_path / "xor.jsonl", rows)
    run("collect", source, "--output", tmp_path / "xor.npz", "--features", "words", "--learner", "svm")
    first = np.load(tmp_path / "xor.npz")["examples"][0]
    assert first["gain"] > 0.1
    assert first["features"][[0, 9, 18]].tolist() == [2, 2, 3]


def test_subtrees_are_further_taxonomies():
    examples = fit_meta.collect_examples(documents(720, tree(2, 3, 2), noise=0.5), ["bayes"], 2, 400, features="words")
    assert examples["taxonomy"].tolist() == [0, 0, 1, 1, 2, 2]
    assert examples["features"][2:, 2].max() < 400 < examples["features"][0, 2]


def test_rates_come_from_a_model_that_has_not_seen_the_corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(fit_meta, "_SHAPES", ({"trees": 5, "rounds": 2, "depth": 3},))
    examples = np.zeros(60, fit_meta.EXAMPLE)
    examples["learner"], examples["features"] = "svm", np.arange(1, 61)[:, None]
    for name, sign in (("one", 1), ("opposite", -1)):
        examples["gain"] = sign * np.repeat([-0.01, 0.0005, 0.01], 20)
        np.savez(tmp_path / f"{name}.npz", examples=np.tile(examples, 2 - sign))
    table = run("fit", tmp_path / "one.npz", tmp_path / "opposite.npz", "--output", tmp_path, "--learner", "svm")
    assert ["svm", "one", "20", "20", "0.00", "1.00"] in map(str.split, table.splitlines())
    table = run(
        "fit", tmp_path / "one.npz", "--judge", tmp_path / "opposite.npz", "--output", tmp_path, "--learner", "svm"
    )
    assert table.splitlines()[-1].split() == ["svm", "opposite", "60", "60", "0.00", "1.00"]
    assert MetaClassifier.load(tmp_path / "meta_svm.npz").probabilities(examples["features"][-1:]) > 0.5
