import pytest

import streamhier
from streamhier import InputError, OptionError
from streamhier.classifier.learning.trainer import Trainer
from streamhier.core.sizes import Sizes
from streamhier.review import suspects
from tests import corpora
from tests.corpora import PATHS, documents, read_table, write_jsonl, write_table

CLEAN = documents(900, noise=0.1)
ROWS = corpora.mislabelled(CLEAN, 0.02)
WRONG = {row["id"]: true["path"] for row, true in zip(ROWS, CLEAN, strict=True) if row != true}


def test_wrong_labels_come_first_and_the_corrected_table_mends_the_model(cli, tmp_path):
    write_table(tmp_path / "train.csv", [row | {"shelf": f"s{row['id']}"} for row in ROWS])
    said = cli("audit", "train.csv", "--top", 30, "--output", "audit.csv", "--keep", "shelf").output
    assert "Judged 900 documents" in said
    table = read_table(tmp_path / "audit.csv")
    found = [row for row in table if row["id"] in WRONG]
    assert len(table) <= 30 and len(found) == len(WRONG) > 10 and table[:10] == found[:10]
    by_id = {row["id"]: (line, row) for line, row in enumerate(ROWS, 2)}
    for row in found:
        line, given = by_id[row["id"]]
        assert (row["text"], row["source"], row["shelf"]) == (given["text"], f"train.csv:{line}", f"s{row['id']}")
        assert row["path"] == row["given_path"] == " > ".join(given["path"])
        assert float(row["given_score"]) <= float(row["suggested_score"])
    assert sum(row["suggested_path"] == " > ".join(WRONG[row["id"]]) for row in found) > 0.85 * len(found)
    mended = [
        row | ({"path": WRONG[row["id"]], "checked": "x"} if row in found else {"path": [row["path"]]}) for row in table
    ]
    model = streamhier.train(ROWS, tmp_path / "model")
    assert model.update(write_table(tmp_path / "audit.csv", mended))["replaced"] == len(WRONG)
    assert model.update(CLEAN, dry_run=True)["unchanged"] == len(CLEAN)


def test_it_reads_a_generator_once_and_does_not_depend_on_the_workers():
    assert streamhier.audit(iter(ROWS), workers=1) == streamhier.audit(ROWS, workers=2)


def test_classes_that_cannot_be_told_apart_are_named():
    twins = [row | {"path": ["a", "aa", "twin"]} for row in documents(50, PATHS[:1], seed=1)]
    (pair,) = streamhier.audit([*CLEAN, *twins])["confused_classes"]
    assert sorted(pair["paths"]) == [PATHS[0], ["a", "aa", "twin"]]
    assert 0.3 < pair["confused"] / pair["documents"] < 0.7


def test_a_misspelt_class_in_another_branch_is_suspect():
    result = streamhier.audit([*CLEAN, {"id": "odd", "text": corpora.typical(PATHS[0]), "path": ["c", "ca", "caz"]}])
    assert (result["suspects"][0]["id"], result["in_unlearned_classes"]) == ("odd", 1)


def test_of_several_labels_the_wrong_one_is_named(tmp_path):
    pairs = zip(CLEAN, CLEAN[7:], strict=False)
    rows = [{"id": a["id"], "text": f"{a['text']} {b['text']}", "paths": [a["path"], b["path"]]} for a, b in pairs]
    right, rows[0]["paths"][1] = rows[0]["paths"][1], PATHS[15]
    first = streamhier.audit(rows, output=tmp_path / "audit.xlsx")["suspects"][0]
    assert (first["id"], first["given_path"], first["suggested_path"]) == (rows[0]["id"], PATHS[15], right)
    assert streamhier.train(rows, tmp_path / "model").update(tmp_path / "audit.xlsx", all_checked=True)["replaced"] == 0


def test_what_cannot_work_is_refused(tmp_path):
    file = write_table(tmp_path / "train.csv", ROWS)
    for options, message in [
        ({"output": file}, "also an input"),
        ({"output": "a.txt"}, "end the name"),
        ({"top": 10**7}, "too little"),
    ]:
        with pytest.raises(OptionError, match=message):
            streamhier.audit(file, **options)
    with pytest.raises(InputError, match="at least 10 documents"):
        streamhier.audit(write_jsonl(tmp_path / "few.jsonl", ROWS[:3]))


def test_a_large_corpus_is_judged_whole_in_fewer_folds(monkeypatch):
    trained, train = [], Trainer.train
    monkeypatch.setattr(Trainer, "train", lambda *given: trained.append(given[-1]) or train(*given))
    monkeypatch.setattr(suspects, "_AMPLE_A_CLASS", 20)
    report = streamhier.audit(ROWS, top=30, sizes=Sizes(large_corpus=900))
    assert (trained[-1], report["documents"]) == ("Training 3 of 3", 900)
    assert WRONG.keys() <= {row["id"] for row in report["suspects"]}
