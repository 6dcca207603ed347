"""The loop of reviews: which rows come back, which of them measure the model, and what it then promises."""

import random

import numpy as np
import pytest

import streamhier
from streamhier import InputError, OptionError
from streamhier.model.scores.samples import CLAIM, Samples
from tests.corpora import PATHS, documents, read_table, texts, tree, typical, write_table

NEW, TEST = documents(1500, seed=21, noise=0.3), documents(3000, seed=22, noise=0.3)


def review(model, folder, rows=NEW, size=150):
    """As a person would fill it in, who is always right."""
    model.predict(rows, review=folder / "review.csv", review_size=size)
    truth = {row["text"]: row["path"] for row in rows}
    return [row | {"path": truth[row["text"]], "checked": "x"} for row in read_table(folder / "review.csv")]


def sent(model, folder, table, **options):
    return model.update(write_table(folder / "checked.csv", table), **options)


def as_written(row):
    return row | {"path": row["candidate_1"].split(" > "), "checked": ""}


def test_only_the_drawn_rows_measure_the_model_even_after_a_refit(model, tmp_path):
    table, truth = review(model, tmp_path, size=450), model.evaluate(TEST)["accuracy"]
    assert np.mean([" > ".join(row["path"]) == row["candidate_1"] for row in table]) < truth - 0.08
    assert [bool(row["draw"]) for row in table[:30]].count(True) == 10
    done = sent(model, tmp_path, table)
    assert done["scored"] == 150 and done["accuracy_before"] == pytest.approx(truth, abs=0.06)
    for estimate in done["estimate"], model.update(refit=True)["estimate"]:
        assert estimate["checked"] == 450
        assert abs(estimate["accuracy"] - model.evaluate(TEST)["accuracy"]) < estimate["margin"] < 0.04


def test_half_of_a_review_is_drawn_while_nothing_can_be_accepted(tmp_path):
    model = streamhier.train(documents(36), tmp_path / "model")
    assert sum(bool(row["draw"]) for row in review(model, tmp_path, size=120)) == 60


def test_from_titles_a_promise_is_declined_and_then_kept(tmp_path):
    paths = tree(6, 6)
    taxonomy = [{"id": path[1], "parent": path[0], "title": typical(path).split()[-1]} for path in paths]
    taxonomy += [{"id": top, "parent": "", "title": ""} for top in "abcdef"]
    model = streamhier.train(None, tmp_path / "model", taxonomy=write_table(tmp_path / "taxonomy.csv", taxonomy))
    new, test = (documents(2500, paths, seed=seed, noise=0.4) for seed in (1, 2))
    with pytest.raises(OptionError, match="200 more checked rows"):
        model.predict(test, precision=0.8)
    for size in 50, 400, 500:
        estimate = sent(model, tmp_path, review(model, tmp_path, new, size))["estimate"]
        records = model.predict(test)
        right = np.array([one["path"] == row["path"] for one, row in zip(records, test, strict=True)])
        scores = np.array([one["score"] for one in records])
        assert abs(estimate["accuracy"] - right.mean()) < estimate["margin"]
        assert np.mean(scores[right, None] > scores[~right]) > 0.7
    figures = model.evaluate(test, precision=0.8, level="full")
    assert figures["precision"] > 0.78 and figures["coverage"] > 0.3
    assert [point["checked"] for point in model.inspect()["curve"]] == [0, 50, 450, 950]
    model.report(test, tmp_path / "report.html")
    assert "950 checked" in (tmp_path / "report.html").read_text("utf-8")


def test_drawn_rows_that_fare_worse_than_the_training_ones_set_the_promises(model, tmp_path):
    hard, test = (documents(2000, seed=seed, noise=0.55) for seed in (3, 4))
    estimate = sent(model, tmp_path, review(model, tmp_path, hard, 600))["estimate"]
    assert estimate["documents"] <= 200 and abs(estimate["accuracy"] - model.evaluate(test)["accuracy"]) < 0.1
    assert model.evaluate(test, precision=0.8, level="full")["precision"] > 0.78


def test_a_precision_that_no_score_reaches_accepts_nothing_and_says_what_it_needs(stock, caplog):
    assert stock.evaluate(TEST, precision=0.999, level="full")["accepted"] == 0
    assert caplog.text.count("more checked rows") == 1


def by_score(table):
    return sorted(table, key=lambda row: float(row["score_1"]))


PARTS = {
    "sorted": (by_score, True),
    "the first half": (lambda table: table[:225], True),
    "the least sure half": (lambda table: by_score(table)[:225], False),
    "the surest half": (lambda table: by_score(table)[225:], False),
    "those that were right": (lambda table: [row for row in table if row["path"] == as_written(row)["path"]], False),
    "no column of draws": (lambda table: [{name: row[name] for name in row if name != "draw"} for row in table], False),
}


@pytest.mark.parametrize("deleted", [True, False], ids=["the rest deleted", "the rest unmarked"])
@pytest.mark.parametrize("part", PARTS)
def test_a_part_of_a_review_measures_only_if_it_is_fair(model, tmp_path, part, deleted):
    table, (chosen, is_fair) = review(model, tmp_path, documents(1500, seed=23, noise=0.45), 450), PARTS[part]
    checked = chosen(table)
    ids = {row["id"] for row in checked}
    done = sent(
        model,
        tmp_path,
        checked + [as_written(row) for row in table if not deleted and row["id"] not in ids],
        dry_run=True,
    )
    assert done["added"] == len(checked)
    assert done.get("scored", 0) == is_fair * sum(bool(row.get("draw")) for row in checked)


def test_a_batch_of_nothing_but_mistakes_is_never_a_test(model):
    before = model.inspect()["estimate"]["accuracy"]
    wrong = [row for row, one in zip(TEST, model.predict(TEST), strict=True) if row["path"] != one["path"]]
    assert model.update(wrong)["estimate"]["accuracy"] > before - 0.02
    assert model.update(refit=True)["estimate"]["accuracy"] > before - 0.03


def test_a_checked_row_keeps_its_label_and_is_never_asked_again(model, tmp_path):
    table = [row | {"path": PATHS[at % 5]} for at, row in enumerate(review(model, tmp_path, NEW[:40], 5))]
    sent(model, tmp_path, table)
    for rows in [{"id": row["id"], "text": row["text"]} for row in table], [text.upper() for text in texts(table)]:
        for options in {}, {"top_k": 3, "explain": True}, {"precision": 0.999}, {"precision": 0.9, "level": "full"}:
            for record, row in zip(model.predict(rows, **options), table, strict=True):
                assert (record["path"], record["score"], record["source"]) == (row["path"], 1, "checked")
                assert record.get("decision", "accepted") == "accepted"
    model.predict(NEW[:40], output=tmp_path / "out.csv", review=tmp_path / "again.csv")
    assert set(texts(read_table(tmp_path / "again.csv"))) == set(texts(NEW[:40])) - set(texts(table))
    assert sorted(row["source"] for row in read_table(tmp_path / "out.csv")) == ["checked"] * 5 + ["model"] * 35
    model.export(tmp_path / "model.h5")
    assert "source" not in streamhier.load(tmp_path / "model.h5").predict(texts(table))[0]


def test_a_persons_word_follows_editions_corrections_and_removals(model, tmp_path):
    def said(**row):
        (record,) = model.predict([{"text": "blue wok"} | row])
        return record["path"], record.get("source")

    (row,) = review(model, tmp_path, [{"id": "1", "text": "blue wok", "path": PATHS[0]}])
    sent(model, tmp_path, [row, row | {"id": "2", "path": PATHS[9]}])
    assert (said(id="1"), said(id="2")) == ((PATHS[0], "checked"), (PATHS[9], "checked"))
    model.update([{"id": "1", "text": "blue wok", "path": PATHS[2]}])
    assert said(id="1") == said() == (PATHS[2], "checked")
    model.update(taxonomy=[path for path in PATHS if path != PATHS[2]], mapping={PATHS[2][-1]: PATHS[3][-1]})
    assert said(id="1") == (PATHS[3], "checked")
    model.update(remove=["1"])
    assert said(id="1") == (PATHS[9], "checked")
    model.update(remove=["2"])
    assert said()[1] is None


def test_the_sheet_that_was_corrected_does_not_undo_the_correction(model, stock_documents, tmp_path):
    (row,) = review(model, tmp_path, stock_documents[:1])
    sent(model, tmp_path, [row | {"path": PATHS[7]}])
    assert model.update(stock_documents[:50])["unchanged"] == 50
    assert model.predict(stock_documents[:1])[0]["path"] == PATHS[7]
    assert model.update(stock_documents[:50], force=True)["replaced"] == 1
    assert model.predict(stock_documents[:1])[0]["path"] == stock_documents[0]["path"]


def test_unmarked_rows_are_learned_only_if_corrected_or_all_were_checked(model, tmp_path):
    table = list(map(as_written, review(model, tmp_path, size=50)))
    with pytest.raises(InputError, match=r"no row is known to be corrected.*all_checked"):
        sent(model, tmp_path, table)
    table[:10] = [row | {"path": ["new", "class"]} for row in table[:10]]
    done = sent(model, tmp_path, table, dry_run=True)
    assert (done["added"], done["accuracy_before"]) == (10, None)
    assert sent(model, tmp_path, table, all_checked=True)["added"] == 50


@pytest.mark.parametrize(
    "header", [str.title, lambda name: name.replace("_", " ").upper(), None], ids=["Title", "CAPS", "cut"]
)
def test_the_marks_count_whatever_became_of_the_header(model, tmp_path, header):
    table = review(model, tmp_path, size=8)
    table[:2] = map(as_written, table[:2])
    names = (
        {name: header(name) for name in table[0]}
        if header
        else {name: name for name in ("id", "text", "path", "checked", "candidate_1")}
    )
    rows = [{new: " > ".join(row[old]) if old == "path" else row[old] for old, new in names.items()} for row in table]
    assert model.update(rows, dry_run=True)["added"] == 6
    rows = [row | {"path": row["path"].split(" > ")} if "path" in row else row for row in rows]
    assert sent(model, tmp_path, rows)["added"] == 6


@pytest.mark.parametrize("mark", ["non", "nein", "?"])
def test_a_mark_that_is_no_known_yes_or_no_is_an_error(model, tmp_path, mark):
    table = review(model, tmp_path, size=3)
    with pytest.raises(InputError, match=r"checked\.csv:3: the mark"):
        sent(model, tmp_path, [table[0], table[1] | {"checked": mark}])


@pytest.fixture
def titled(tmp_path):
    (tmp_path / "codes.csv").write_text("id,parent,title\nN,,Pets\nN11,N,Cats\nN12,N,Other\nP,,Trees\nP11,P,Other\n")
    rows = [("purr", "N11"), ("hamster", "N12"), ("oak", "P11")]
    return streamhier.train(rows, tmp_path / "model", taxonomy=tmp_path / "codes.csv", code_levels="1,3")


@pytest.mark.parametrize(
    ("text", "titles", "code"), [("purr", "Pets > Other", "N12"), ("hamster", "Trees > Other", "P11")]
)
@pytest.mark.parametrize("mark", ["x", ""])
def test_a_correction_among_the_titles_is_taken(titled, tmp_path, text, titles, code, mark):
    (row,) = review(titled, tmp_path, [{"text": text + " too", "path": []}])
    with pytest.raises(InputError, match='"Other" is ambiguous'):
        sent(titled, tmp_path, [as_written(row) | {"titles": "Other", "checked": mark}])
    assert sent(titled, tmp_path, [as_written(row) | {"titles": titles, "checked": mark}])["added"] == 1
    assert titled.predict([text + " too"])[0]["path"][-1] == code


def test_among_codes_a_label_may_be_a_title_or_in_another_case(titled):
    titled.update([("tabby", "Cats"), ("gerbil", "n12")])
    assert [one["path"][-1] for one in titled.predict(["tabby", "gerbil"])] == ["N11", "N12"]
    with pytest.raises(InputError, match=r'did you mean "N1[12]"'):
        titled.update([("mouse", "n13")])


def test_a_review_past_the_limit_is_refused(stock, tmp_path):
    with pytest.raises(OptionError, match="20000"):
        stock.predict(["a"], review=tmp_path / "review.csv", review_size=50_000)


def test_long_texts_come_through_a_review_whole(stock, tmp_path):
    rows = [{"text": f"{row['text']} " * 300, "note": row["id"] * 500} for row in NEW[:700]]
    stock.predict(rows, review=tmp_path / "review.csv", review_size=30, keep="note")
    table = [{"text": row["text"], "note": row["note"]} for row in read_table(tmp_path / "review.csv")]
    assert len(table) == 30 and all(row in rows for row in table)


@pytest.mark.parametrize("text", ["the same", ""])
def test_an_audit_of_texts_that_are_all_alike_is_refused(text):
    with pytest.raises(InputError, match="all the same, or empty"):
        streamhier.audit([(text, random.Random(at).choice("ab")) for at in range(40)])


def test_one_error_among_a_few_drawn_rows_does_not_discredit_the_other_samples():
    claims = np.zeros(1003, CLAIM)
    claims["right"] = np.arange(1003) % 50 > 0
    samples = Samples.of_claims(claims)
    samples.documents["drawn"][1000:] = True
    assert len(samples.typical().documents) == 1003
    samples.documents["right"][1000:] = False
    assert len(samples.typical().documents) == 3


def test_an_old_copy_of_a_review_does_not_undo_its_corrections(model, tmp_path):
    table = review(model, tmp_path, size=60)
    sent(model, tmp_path, table)
    old = [as_written(row) | {"checked": "x"} for row in table]
    assert sent(model, tmp_path, old)["replaced"] == 0
    assert [one["path"] for one in model.predict(texts(table))] == [row["path"] for row in table]
    assert sent(model, tmp_path, old, force=True)["replaced"] > 0


def test_a_draw_that_came_in_parts_measures_the_model_once_it_comes_whole(tmp_path):
    model = streamhier.train(None, tmp_path / "model", taxonomy=PATHS)
    table = review(model, tmp_path, size=120)
    ranks = [int(row["draw"].split()[0] if row["draw"] else 0) for row in table]
    for is_high in True, False:
        done = sent(model, tmp_path, [row for row, rank in zip(table, ranks, strict=True) if (rank > 30) == is_high])
    assert done["estimate"]["accuracy"] is None and sent(model, tmp_path, table)["estimate"]["documents"] > 30
