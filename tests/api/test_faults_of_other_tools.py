"""Kinds of fault that users have reported in other tools."""

import json
import math
import os
import pickle
import random
import subprocess
import sys
import tracemalloc

import pytest

import streamhier
from streamhier import InputError
from streamhier.reading.batch import MAX_BLOCK_ROWS
from tests.corpora import PATHS, PROBES, answers, best, contents, documents, finds, tree, typical, write_jsonl

TEST = documents(1800, seed=77, noise=0.3)


@pytest.fixture
def train(tmp_path):
    return lambda source, **options: streamhier.train(source, tmp_path / "trained", force=True, **options)


def size(model):
    return sum(map(len, contents(model.path).values()))


# Taxonomies and labels


def test_a_shallow_leaf_is_predicted_with_a_real_score(train):
    record = train(documents(30, [["a"], ["b", "c"], ["b", "d"]])).predict([typical(["a"])])[0]
    assert (record["path"], record["level_scores"]) == (["a"], [record["score"]])
    assert 0.5 < record["score"] <= 1


def test_a_document_gets_the_same_answer_alone_as_in_a_batch(stock):
    together = stock.predict([{"id": "x", "text": text} for text in PROBES], top_k=3)
    assert [stock.predict({"id": "x", "text": text}, top_k=3)[0] for text in PROBES] == together


def test_one_name_under_two_parents_is_two_nodes(train):
    paths = [["A", "Other"], ["B", "Other"], ["B", "Rest"]]
    model = train(documents(30, paths), taxonomy=paths)
    assert finds(model, paths)
    figures = model.evaluate([(typical(paths[0]), paths[1])])
    assert (figures["accuracy"], figures["hierarchical_f1"], figures["tree_distance"]) == (0, 0, 4)
    for verb in (model.update, model.evaluate):
        with pytest.raises(InputError, match=r'ambiguous.*"A > Other" or "B > Other"'):
            verb([{"text": "which one", "label": "Other"}])


def test_a_node_without_documents_is_kept_and_learned_when_they_come(train):
    model = train(documents(32, PATHS[:-2]), taxonomy=PATHS)
    untrained = [row["path"] for row in model.inspect(depth=None)["tree"] if row["state"] == "untrained"]
    assert untrained == [["c", "cc"], *PATHS[-2:]]
    model.update(documents(8, PATHS[-2:], seed=1))
    assert model.inspect()["nodes_untrained"] == 0
    assert finds(model, PATHS[-2:])


def test_an_inner_node_with_documents_can_be_the_answer(train):
    paths = [["a"], ["a", "b"], ["a", "c"]]
    assert finds(train(documents(30, paths)), paths)


def test_nodes_with_no_one_or_two_trained_children_and_labels_that_are_numbers(train):
    taxonomy = {"1": {"4": {}, "5": {}}, "2": {"6": {}, "7": {}}, "3": {"8": {}, "9": {}}}
    rows = [{"text": text, "label": label} for text, label in [("seven", 7), ("sept", "7"), ("huit", 8), ("neuf", 9)]]
    model = train(rows, taxonomy=taxonomy)
    assert best(model, rows) == [["2", "7"], ["2", "7"], ["3", "8"], ["3", "9"]]


def test_a_class_that_is_never_predicted_counts_as_zero_in_macro_f1(stock):
    rows = [(typical(PATHS[0]), PATHS[0])] * 2 + [(typical(PATHS[0]), PATHS[1])]
    assert stock.evaluate(rows)["macro_f1"] == pytest.approx((0.8 + 0) / 2)


def test_labels_are_kept_as_typed(train, tmp_path):
    labels = {"one": "0117", "two": "117", "three": "NA", "four": "null", "five": "117.0"}
    (tmp_path / "a.csv").write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in labels.items()))
    with pytest.raises(InputError, match=r'"117" and "117.0" are one number.*as_is=True'):
        train(tmp_path / "a.csv")
    assert best(train(tmp_path / "a.csv", as_is=True), list(labels)) == [[label] for label in labels.values()]


def test_when_no_label_matches_one_message_has_counts_examples_and_the_cause(train):
    with pytest.raises(InputError, match=r'none of the 3 labels of the first 30 documents.*"L0".*"ccb".*most likely'):
        train([("text", f"L{number % 3}") for number in range(30)], taxonomy=PATHS)


# Updating


def test_a_class_first_seen_in_a_later_batch_is_learned_and_the_rest_is_kept(model, stock):
    new = [["a", "aa", "late"], ["later"]]
    model.update(documents(20, new, seed=1))
    assert finds(model, new)
    assert model.evaluate(TEST)["accuracy"] > stock.evaluate(TEST)["accuracy"] - 0.01


def test_many_batches_from_one_branch_do_not_erase_the_others(model, stock):
    for seed in range(1, 9):
        model.update(documents(30, PATHS[:2], seed=seed, noise=0.3))
    others = [row for row in TEST if row["path"][0] != "a"]
    assert model.evaluate(others)["accuracy"] > stock.evaluate(others)["accuracy"] - 0.015


def test_batches_that_come_class_by_class_end_as_good_as_one_training(train, stock, stock_documents):
    rows = sorted(stock_documents, key=lambda row: row["path"])
    model = train(rows[:900], features="words")
    for start in range(900, len(rows), 100):
        model.update(rows[start : start + 100])
    assert model.evaluate(TEST)["accuracy"] > stock.evaluate(TEST)["accuracy"] - 0.015


def test_a_file_sorted_by_label_gives_the_model_of_the_shuffled_one(train, stock, stock_documents):
    assert answers(train(sorted(stock_documents, key=lambda row: row["path"]), features="words")) == answers(stock)


def test_an_interrupted_training_skips_its_finished_tasks_and_gives_the_same_model(train, stock_documents, interrupt):
    tasks = interrupt(None)
    unbroken = answers(train(stock_documents, features="words"))
    interrupt(len(tasks) - 2)
    with pytest.raises(KeyboardInterrupt):
        train(stock_documents, features="words")
    rest = interrupt(None)
    assert answers(train(stock_documents, features="words")) == unbroken
    assert len(rest) <= 2 < len(tasks) // 2  # One that ran beside the interrupted one may have finished too.


def test_predicting_never_writes_to_the_model(model, stock, tmp_path):
    paths = [model.path, *model.path.rglob("*")]
    for path in paths:
        path.chmod(0o555)
        os.utime(path, ns=(10**9, 10**9))  # Permissions do not bind every user, but any write would change these.
    opened = streamhier.load(model.path)
    assert answers(opened) == answers(stock)
    opened.evaluate(TEST[:10]), opened.inspect(), opened.verify(), opened.export(tmp_path / "model.h5")
    assert {path.stat().st_mtime_ns for path in [model.path, *model.path.rglob("*")]} == {10**9}
    for path in paths:
        path.chmod(0o755)


@pytest.mark.parametrize("count", [0, 1, MAX_BLOCK_ROWS - 1, MAX_BLOCK_ROWS, MAX_BLOCK_ROWS + 1])
@pytest.mark.slow
def test_a_batch_of_any_size_is_learned_and_labelled(train, count):
    model, rows = train([("red", "a"), ("blue", "b")]), [(f"w{number}", "ab"[number % 2]) for number in range(count)]
    assert (model.update(rows)["added"], model.inspect()["documents"]) == (count, count + 2)
    assert [one["id"] for one in model.predict(["red"] * count)] == [str(row + 1) for row in range(count)]


def test_nodes_keep_their_identity_in_an_edition_in_another_order(model, stock):
    report = model.update(taxonomy=[["unused"], *PATHS[::-1]])
    assert (report["edition"]["added"], sum(report["edition"].values()), report["nodes_retrained"]) == (1, 1, 0)
    assert answers(model) == answers(stock)


@pytest.mark.slow
def test_after_a_hundred_updates_the_stores_size_follows_its_content(train, tmp_path):
    rows = documents(700, tree(2, 2), noise=0.3)
    model = train(rows[:200], features="words")
    for start in range(200, 700, 5):
        model.update(rows[start : start + 5])
    fresh = streamhier.train(rows, tmp_path / "fresh", features="words")
    assert (model.version, model.inspect()["documents"]) == (101, 700)
    assert model.inspect()["bytes"] < 1.5 * fresh.inspect()["bytes"]
    assert size(model) < 3.5 * size(fresh)
    assert len(contents(model.path)) < 30


# Text and vectors


def test_empty_text_and_unknown_words_give_a_row_marked_as_without_evidence(stock):
    records = stock.predict(["", " \n", "?!", "unheard of", typical(PATHS[0])])
    assert [one.get("no_evidence") for one in records] == [True, True, True, True, None]
    assert max(one["score"] for one in records[:4]) < 0.1


def test_line_endings_make_no_difference(stock, tmp_path):
    for name, text in {"a.txt": "\n".join(PROBES) + "\n", "b.txt": "\r\n".join(PROBES)}.items():
        (tmp_path / name).write_bytes(text.encode())
        assert answers(stock, tmp_path / name) == answers(stock)


@pytest.mark.parametrize(
    ("learned", "asked"),
    [
        (["明日の東京は雨が降るでしょう", "昨日の野球の試合は延長戦でした"], ["大阪も雨が降る", "今日の野球中継"]),
        (["猫", "狗", "我买了鱼"], ["我的猫", "他的狗", "鱼"]),
        (["कि", "की", "का", "కి", "కా"], ["कि", "की", "का", "కి", "కా"]),
        (["UK", "B12", "C", "made in"], ["the uk", "vitamin B12", "vitamin C", "made"]),
    ],
    ids=["Japanese without spaces", "Chinese words of one character", "combining marks", "short tokens"],
)
def test_the_default_features_tell_these_apart(train, learned, asked):
    model = train([(text, str(number)) for number, text in enumerate(learned)])
    assert best(model, asked) == [[str(number)] for number in range(len(asked))]
    assert not any("no_evidence" in one for one in model.predict(asked))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_a_table_saved_on_windows_trains_the_same_classes(train, tmp_path, encoding):
    (tmp_path / "a.tsv").write_bytes("text\tlabel\r\ncrème brûlée\tPâtisserie\r\nrosé\tVin\r\n".encode(encoding))
    assert best(train(tmp_path / "a.tsv", features="words"), ["brûlée", "rosé"]) == [["Pâtisserie"], ["Vin"]]


def test_indices_are_never_shifted_and_unseen_ones_only_lower_the_score(train, tmp_path):
    (tmp_path / "train.svm").write_text("10 0:1\n11 1:1\n12 2:1\n")
    (tmp_path / "test.svm").write_text("11 1:1\n12 2:1\n11 1:1 99999999999:7\n")
    records = train(tmp_path / "train.svm").predict(tmp_path / "test.svm")
    assert [one["path"] for one in records] == [["11"], ["12"], ["11"]]
    assert 0.9 < records[2]["score"] < records[0]["score"]


def test_labels_that_differ_only_in_case_are_one_class(train):
    model = train([("red bricks", "Toys"), ("kite", "Toys"), ("rag doll", "toys"), ("crime novel", "Books")])
    assert best(model, ["red bricks", "rag doll"]) == [["Toys"], ["Toys"]]


def test_a_row_number_that_gives_the_label_away_is_refused(train, tmp_path, caplog):
    lines = [f"{row // 10} {row // 10 + 50}:2 0:{row + 1} {row % 7 + 1}:1\n" for row in range(100)]
    (tmp_path / "lshtc.txt").write_text("".join(lines))
    with pytest.raises(InputError, match="ignore_feature=0"):
        train(tmp_path / "lshtc.txt")
    model = train(tmp_path / "lshtc.txt", ignore_feature=0)
    assert "ignore_feature" not in caplog.text
    assert model.predict({"vector": {"0": 5}})[0]["no_evidence"]
    assert model.evaluate(tmp_path / "lshtc.txt")["accuracy"] == 1


def test_a_bad_label_deep_in_a_large_file_is_reported_with_its_line(train, tmp_path):
    rows = [{"text": "some words " * 5, "path": ["a"]}] * 60_000
    with pytest.raises(InputError, match=r"large.jsonl:60001: "):
        train(write_jsonl(tmp_path / "large.jsonl", [*rows, {"text": "x", "path": {"a": 1}}, *rows[:10]]))


# Numbers and resources


@pytest.mark.parametrize("learner", ["svm", "logistic"])
@pytest.mark.parametrize("scale", [0.5, 1e30, 1e-30])
def test_scores_are_finite_whatever_the_values(train, learner, scale):
    rows = [{"vector": {str(at): 1.5 * scale, "9": -scale}, "path": PATHS[at]} for at in range(4)]
    model = train(rows * 3, learner=learner)
    assert best(model, rows) == PATHS[:4]
    extremes = [{"vector": dict.fromkeys("01239", value)} for value in (3e38, -3e38, 1e-45)]
    for record in model.predict(extremes, top_k=4):
        assert record["path"] in PATHS[:4]
        assert all(math.isfinite(one["score"]) and 0 <= one["score"] <= 1 for one in [record, *record["alternatives"]])


def test_nan_is_refused_with_its_line(train, tmp_path):
    (tmp_path / "a.svm").write_text("1 1:1\n2 2:nan\n")
    with pytest.raises(InputError, match=r"a.svm:2: "):
        train(tmp_path / "a.svm")


@pytest.mark.slow
def test_memory_follows_the_features_that_a_node_sees(train):
    chance = random.Random(0)
    rows = [{"vector": {str(chance.randrange(10**9)): 1 for _ in range(9)}, "path": path} for path in tree(10, 10, 10)]
    train(rows[::50])  # so that loading the kernels is not counted
    tracemalloc.start()
    try:
        model = train(rows, workers=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 160 << 20
    assert size(model) < 4 << 20
    assert model.evaluate(rows)["accuracy"] > 0.99


def test_the_seed_decides_the_model_and_the_threads_do_not(train, stock, stock_documents):
    assert answers(train(stock_documents, features="words", workers=4)) == answers(stock)
    assert answers(train(stock_documents, features="words", workers=4, seed=1)) != answers(stock)


def test_a_model_pickles_as_its_path_and_version(stock):
    expected = answers(stock)
    assert len(pickle.dumps(stock)) < 200 + len(str(stock.path))
    assert answers(pickle.loads(pickle.dumps(stock))) == expected


def test_a_script_needs_no_main_guard_and_a_model_needs_no_scikit_learn(tmp_path):
    write_jsonl(tmp_path / "data.jsonl", documents(180))
    (tmp_path / "script.py").write_text(
        "import json, sys\n"
        "sys.modules['sklearn'] = None\n"
        "import streamhier\n"
        "streamhier.train('data.jsonl', 'model', workers=2).update([('quokka', 'new')])\n"
        "print(json.dumps(streamhier.load('model').predict('quokka')))\n"
    )
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)[0]["path"] == ["new"]
