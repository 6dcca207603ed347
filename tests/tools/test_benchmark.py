import gzip
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.metrics import f1_score

pytest.importorskip("resource")

from tools.benchmark import corpora, entrants, results, shared_vectors, table, timing
from tools.benchmark.__main__ import main
from tools.benchmark.corpora import CorpusSettings
from tools.benchmark.peers.documents import read_documents
from tools.benchmark.results import Result

TOPICS = {"red apple": ["food", "other"], "fresh bread": ["food"], "steel hammer": ["tools", "other"]}


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "corpora" / "shop"
    folder.mkdir(parents=True)
    lines = "".join(json.dumps({"text": text, "path": path}) + "\n" for text, path in TOPICS.items())
    (folder / "train.jsonl.gz").write_bytes(gzip.compress(lines.encode() * 20))
    (folder / "test.jsonl").write_text(lines)
    return folder


@pytest.fixture
def raw(source, tmp_path):
    return corpora.lay_out(source, CorpusSettings(), tmp_path / "raw")


def result(system, **figures):
    return Result("shop", "raw", system, "defaults", "words", "2 cores", **figures)


def test_scores_equal_scikit_learns():
    truth, answers = list("aaabbcd"), list("aabbecc")
    expected = f1_score(truth, answers, labels=list("abcd"), average="macro")
    assert results.score(truth, answers) == pytest.approx((4 / 7, expected))


def test_every_format_holds_the_same_vectors(raw, tmp_path):
    inputs = shared_vectors.prepare(raw, ["streamhier", "omikuji"], tmp_path / "vectors")
    binary = sparse.load_npz(inputs.train.with_suffix(".npz"))
    text, labels = load_svmlight_file(str(inputs.for_streamhier(inputs.train)), zero_based=True, dtype=np.float32)
    assert raw.features == ["words", "pairs", "chars:4"]
    np.testing.assert_allclose(text.toarray(), binary.toarray(), rtol=1e-6)
    np.testing.assert_allclose(sparse.linalg.norm(binary, axis=1), 1, atol=1e-4)
    assert labels[:3].tolist() == [2, 1, 4]
    assert inputs.taxonomy.read_text().split() == ["id,parent", "1,", "2,1", "3,", "4,3"]
    assert inputs.train.with_suffix(".omikuji").read_text().startswith(f"60 {binary.shape[1]} 3\n")


def test_svmlight_corpora_lose_their_ignored_features(tmp_path):
    for name, text in [("train.txt", "7 0:1 9:2 4:1\n"), ("test.txt", "2 0:5 4:3\n"), ("cat_hier.txt", "1 2 7\n")]:
        (tmp_path / name).write_text(text)
    inputs = corpora.lay_out(tmp_path, CorpusSettings(ignored_features=[0]), tmp_path / "raw")
    documents = read_documents(inputs.train, inputs.ignored_features)
    assert (documents.paths, documents.counts) == ([("1", "2", "7")], [{"9": 2, "4": 1}])
    assert "--ignore-feature 0" in " ".join(entrants.streamhier(inputs, [], 1, tmp_path).train)


def test_a_peer_is_trained_measured_and_scored(raw, tmp_path):
    pytest.importorskip("vowpalwabbit")
    setting = {"tree": "ect", "step": 0.5, "passes": 2}
    entrant = entrants.peer("vw-own-hashing", setting, Path(sys.executable), raw, 1, tmp_path / "run")
    row = result("vw")
    timing.run(entrant, raw, row, 60, tmp_path / "run.log")
    assert (row.problem, row.accuracy, row.test_documents) == ("", 1, 3)
    assert row.model_bytes > 0


@pytest.mark.slow
def test_several_labels_are_scored_by_precision_at_1_3_and_5(tmp_path):
    rows = [{"text": text, "labels": [*text.split(), "all"]} for text in TOPICS]
    for name, copies in [("train", 20), ("test", 1)]:
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows * copies))
    inputs, row = corpora.lay_out(tmp_path, CorpusSettings(), tmp_path / "raw"), result("streamhier")
    entrant = replace(entrants.streamhier(inputs, [], 1, tmp_path / "run"), warm_up=(), export=None)
    timing.run(entrant, inputs, row, 120, tmp_path / "run.log")
    assert (row.problem, row.precisions) == ("", [1, 1, pytest.approx(3 / 5)])
    assert read_documents(inputs.train).label_sets[0] == [5, 1, 0]


def test_a_peer_that_splits_at_spaces_still_gets_the_character_grams(tmp_path):
    pytest.importorskip("vowpalwabbit")
    for name, ending, copies in [("train", "T", 20), ("test", "G", 1)]:
        rows = [{"text": motif * 5 + ending, "path": [motif]} for motif in ("AAC", "CCG", "ATG")]
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows * copies))
    genes = corpora.lay_out(tmp_path, CorpusSettings(features="chars:4"), tmp_path / "raw")
    setting, row = {"tree": "ect", "step": 0.5, "passes": 2}, result("vw")
    entrant = entrants.peer("vw-own-hashing", setting, Path(sys.executable), genes, 1, tmp_path / "run")
    timing.run(entrant, genes, row, 60, tmp_path / "run.log")
    assert (row.problem, row.accuracy) == ("", 1)


@pytest.mark.parametrize(
    ("train", "limit", "problem"),
    [(["sleep", "60"], 0.1, "training ran over the limit"), (["false"], 60, "failed"), (["true"], 60, "0 of 3")],
)
def test_a_run_that_goes_wrong_says_how(raw, tmp_path, train, limit, problem):
    row = result("peer")
    timing.run(entrants.Entrant("peer", "", tmp_path / "run", train, ["true"]), raw, row, limit, tmp_path / "run.log")
    assert problem in row.problem
    assert row.accuracy is None


def test_the_report_compares_the_latest_results_with_streamhier(tmp_path):
    for system, seconds in [("pecos", 99), ("streamhier", 4), ("pecos", 10)]:
        results.append(tmp_path / "results.json", result(system, accuracy=0.5, training_seconds=seconds))
    done = CliRunner().invoke(main, ["--report-only", "--output", str(tmp_path)])
    rows = [line.split(" | ") for line in done.stdout.splitlines() if "defaults" in line]
    training = table.COLUMNS.index("Training, s")
    assert [(row[0], row[training]) for row in rows] == [("| streamhier", "4.0"), ("| pecos", "10.0 (2.50×)")]
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")


def test_a_missing_fasttext_is_reported_with_its_remedy(source, tmp_path):
    arguments = [str(source.parent), "--systems", "fasttext", "--output", str(tmp_path / "out")]
    done = CliRunner().invoke(main, arguments, env={"PATH": str(tmp_path)})
    assert done.exit_code == 0
    assert "apt-get install fasttext" in done.stdout


@pytest.mark.parametrize(("option", "choices"), [("--corpora", "icd10cm, shop"), ("--systems", "streamhier, pecos")])
def test_an_unknown_name_lists_the_choices(source, tmp_path, option, choices):
    done = CliRunner().invoke(main, [str(source.parent), option, "nothing", "--output", str(tmp_path / "out")])
    assert done.exit_code == 2
    assert choices in done.stderr
