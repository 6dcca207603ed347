"""Calibration, --precision, --review and --explain."""

import numpy as np
import pytest

import streamhier
from streamhier import OptionError
from tests.corpora import PATHS, PROBES, best, documents, read_table, texts, typical, write_table

TEST = documents(3000, seed=1, noise=0.3)


def test_a_score_is_the_chance_of_being_right_at_every_level(stock):
    records = stock.predict(TEST)
    scores = np.array([one["level_scores"] for one in records])
    right = np.array([np.equal(one["path"], row["path"]) for one, row in zip(records, TEST, strict=True)])
    assert stock.evaluate(TEST)["calibration_error"] < 0.04
    assert scores.mean(0) == pytest.approx(right.mean(0), abs=0.03)
    assert (np.diff(scores) <= 0).all()
    assert scores[:, -1].tolist() == [one["score"] for one in records]
    assert right[scores[:, -1] < 0.6, -1].mean() < 0.7 < 0.95 < right[scores[:, -1] > 0.95, -1].mean()


def test_the_doubt_about_short_texts_moves_neither_the_other_scores_nor_the_estimate(tmp_path):
    def some_short(rows):
        return [
            row | {"text": " ".join(row["text"].split()[:4])} if at % 11 == 0 else row for at, row in enumerate(rows)
        ]

    model = streamhier.train(some_short(documents(6000, noise=0.3)), tmp_path / "model", features="words")
    full = documents(6000, seed=1, noise=0.3)
    answers = model.predict(full)
    right = np.mean([one["path"] == row["path"] for one, row in zip(answers, full, strict=True)])
    assert np.mean([one["score"] for one in answers]) == pytest.approx(right, abs=0.01)
    mixed, summaries = some_short(full), []
    model.predict(mixed, summary=summaries.append)
    assert summaries[0]["estimated_accuracy"] == pytest.approx(model.evaluate(mixed)["accuracy"], abs=0.012)


def test_scores_stay_true_through_updates_and_pruning(model):
    for seed in range(10, 14):
        model.update(documents(150, seed=seed, noise=0.3))
    assert model.evaluate(TEST)["calibration_error"] < 0.04
    model.prune("flat")
    assert model.evaluate(TEST)["calibration_error"] < 0.04


def test_a_precision_is_refused_until_the_model_has_the_rows_that_it_asks_for(cli, tmp_path):
    write_table(tmp_path / "few.csv", documents(36))
    assert "not calibrated" in cli("train", "few.csv", "--model", "few").stdout
    command, model = ("predict", "few.csv", "--model", "few", "--precision", 0.9), streamhier.load("few")
    for seed, lacking, sent in (
        (1, "200 more checked rows of reviews, or 100 taken at random", 60),
        (2, "or 4 taken", 4),
    ):
        assert lacking in cli(*command, status=2).stderr
        model.update(documents(sent, seed=seed))
    assert "accepted" in cli(*command).stdout
    assert "more checked rows" in cli(*command[:-1], 0.99).stderr
    model.update(documents(200, seed=3))
    assert "accepted" in cli(*command[:-1], 0.99).stdout


@pytest.mark.parametrize("precision", [0.93, 0.97])
def test_precision_is_kept_by_backing_off_and_evaluate_reports_it(stock, precision):
    records, full = stock.predict(TEST, precision=precision), best(stock, TEST)
    assert all(one["path"] == path[: len(one["path"])] for one, path in zip(records, full, strict=True))
    given = [(one["path"], row["path"]) for one, row in zip(records, TEST, strict=True) if one["path"]]
    reached = np.mean([path == true[: len(path)] for path, true in given])
    assert precision - 0.025 < reached < precision + 0.025
    assert {2, 3} <= {len(path) for path, _ in given}
    figures = stock.evaluate(TEST, precision=precision)
    expected = reached, len(given) / len(TEST), np.mean([len(path) for path, _ in given])
    assert (figures["precision"], figures["coverage"], figures["mean_depth"]) == pytest.approx(expected)


def test_it_backs_off_between_siblings_and_abstains_without_evidence(stock):
    torn = f"{typical(PATHS[0])} {typical(PATHS[1])}"
    assert best(stock, [typical(PATHS[0]), torn, "", "unheard"], precision=0.98) == [PATHS[0], PATHS[0][:2], [], []]


def test_a_review_holds_the_unsure_and_frequent_texts_once_each(stock, tmp_path):
    scores = {text: one["score"] for text, one in zip(PROBES, stock.predict(PROBES), strict=True)}
    ranked = sorted(scores, key=scores.get)
    rows = [*PROBES, *[ranked[30], ranked[30].upper()] * 20, ""]
    assert stock.predict(rows, review=tmp_path / "review.csv", review_size=10) == stock.predict(rows)
    table = sorted(read_table(tmp_path / "review.csv"), key=lambda row: -int(row["occurrences"]))
    assert texts(table)[0] == ranked[30]
    assert len(set(texts(table))) == 10 and np.median([ranked.index(text) for text in texts(table)]) < len(ranked) / 4
    assert (table[0]["occurrences"], table[0]["id"], table[0]["path"]) == ("41", "", table[0]["candidate_1"])
    assert len({table[0][f"candidate_{rank}"] for rank in (1, 2, 3)}) == 3


def test_a_review_takes_one_row_of_each_unknown_kind_before_any_oddity(stock, tmp_path):
    kinds = ["zither harp", "kayak paddle", "walnut almond"]
    rows = [f"{kind} x{number}y" for kind in kinds for number in range(20)] + [f"odd{n}ity" for n in range(12_000)]
    stock.predict(rows[::-1], review=tmp_path / "review.csv", review_size=3)
    assert {text.rsplit(" ", 1)[0] for text in texts(read_table(tmp_path / "review.csv"))} == set(kinds)


@pytest.mark.parametrize("rows", [[], [""], ["?"], ["?", "one"]])
def test_a_review_of_next_to_nothing(stock, tmp_path, rows):
    stock.predict(rows, review=tmp_path / "review.csv")
    assert sorted(texts(read_table(tmp_path / "review.csv"))) == [row for row in rows if row]


@pytest.mark.parametrize("ids", [True, False])
def test_a_corrected_review_is_an_update(model, tmp_path, ids):
    rows = documents(60, [["brand", "new"]], seed=5, ids=ids)
    model.predict(rows, review=tmp_path / "review.csv", review_size=40, output=tmp_path / "out.jsonl")
    table = [row | {"path": ["brand", "new"]} for row in read_table(tmp_path / "review.csv")]
    assert model.update(write_table(tmp_path / "corrected.csv", table, delimiter=";"))["added"] == 40
    assert best(model, [typical(["brand", "new"])]) == [["brand", "new"]]
    assert model.update(rows, dry_run=True)["unchanged"] == 40


@pytest.mark.parametrize(
    ("id_", "path"),
    [
        ("@home", ["clothes", "large"]),
        ("7", ["+size", "large"]),
        ("7", ["age", "> 65"]),
        ("'=7", ["'=c"]),
        ("7", ["['x']"]),
    ],
    ids=["an id like a formula", "a class like a formula", "a class that holds the separator", "a guard", "a list"],
)
@pytest.mark.parametrize("name", ["review.csv", "review.xlsx"])
def test_an_uncorrected_review_comes_back_as_the_same_ids_and_classes(tmp_path, id_, path, name):
    rows = [{"id": id_, "text": "wool socks", "path": path}, {"id": "8", "text": "oak table", "path": ["furniture"]}]
    model = streamhier.train(rows, tmp_path / "model")
    model.predict(rows, review=tmp_path / name)
    assert model.update(tmp_path / name, all_checked=True)["unchanged"] == 2


def test_a_review_of_a_model_with_titles_can_be_passed_on_as_it_is(tmp_path):
    (tmp_path / "taxonomy.csv").write_text("id,parent,title\n01,,Animals\n02,,Oaks\n011,01,Cats\n012,01,Dogs\n")
    model = streamhier.train([("purr", "011")], tmp_path / "model", taxonomy=tmp_path / "taxonomy.csv")
    model.predict(["dogs bark", "old oaks"], review=tmp_path / "review.tsv")
    assert {row["meaning_1"] for row in read_table(tmp_path / "review.tsv", "\t")} == {"Dogs", "Oaks"}
    assert model.update(tmp_path / "review.tsv", all_checked=True)["added"]


def test_a_review_never_replaces_an_input_or_the_output(stock, tmp_path):
    data = write_table(tmp_path / "in.csv", TEST[:5])
    for options in ({"review": data}, {"review": tmp_path / "a.csv", "output": tmp_path / "a.csv"}):
        with pytest.raises(OptionError, match="review"):
            stock.predict(data, **options)
    assert len(read_table(data)) == 5


@pytest.mark.parametrize("options", [{}, {"learner": "bayes"}, {"learner": "logistic", "prune": "flat"}], ids=str)
def test_an_explanation_is_in_the_users_words_and_adds_up(tmp_path, options):
    model = streamhier.train(documents(36), tmp_path / "model", **options)
    text = typical(PATHS[7]).title().replace(" ", ", ") + " déjà-vu 東京!"
    for most in (2, None):
        steps = model.explain(text, words=most)
        assert [step["path"] for step in steps] == [
            PATHS[7][:depth] for depth in ([3] if "prune" in options else [1, 2, 3])
        ]
        for step in steps:
            weights = [one["weight"] for one in step["words"]]
            assert step["bias"] + sum(weights) + step["other_words"] == pytest.approx(step["margin"], abs=1e-3)
            assert step["margin"] > 0
            assert step["against"] != step["path"]
            assert all(one["word"] in text for one in step["words"])
            assert len(weights) == 2 if most else step["other_words"] == 0


def test_the_deciding_word_comes_first_and_the_margin_follows_it(stock):
    own = typical(PATHS[0]).split()[-1]
    text = " ".join([*typical(PATHS[0]).split()[:-6], own])
    step = stock.explain(text)[-1]
    assert (step["words"][0]["word"], step["against"]) == (own, PATHS[1])
    assert stock.predict([text], explain=True)[0]["explanation"][-1] == step
    assert all(step["words"] == [] for step in stock.explain(""))


def test_vectors_are_explained_by_their_indices(tmp_path):
    rows = [{"vector": {"3": 1, "9": 1}, "label": "a"}, {"vector": {"5": 1, "9": 1}, "label": "b"}]
    model = streamhier.train(rows, tmp_path / "model")
    assert model.predict(rows[:1], explain=True)[0]["explanation"][0]["words"][0]["word"] == "feature 3"


def test_a_text_that_is_searched_in_pieces_is_explained_alike(stock, monkeypatch):
    text = "\n".join(PROBES[:40]) + " déjà vu " + typical(PATHS[0])
    whole = stock.explain(text, words=None)
    monkeypatch.setattr("streamhier.model.labelling.explanation._PIECE_LETTERS", 300)
    assert stock.explain(text, words=None) == whole
