"""Labelling with something known, and at a precision that is held at one level."""

import pytest

import streamhier
from streamhier import InputError, OptionError
from tests import corpora
from tests.corpora import PATHS, PROBES, best, documents, typical

HARD = documents(1800, seed=5, noise=0.45)


def knowing(rows, depth):
    return [row | {"sector": " > ".join(row["path"][:depth])} for row in rows]


@pytest.mark.parametrize("method", [None, "levels:1", "flat"])
def test_the_answer_is_the_best_class_under_the_node_whatever_the_routing_tree(stock_documents, tmp_path, method):
    """Without centroids, which reorder only the best ten classes."""
    model = streamhier.train(stock_documents, tmp_path / "model", features="words", prune=method, tune=False)
    everything = model.predict(PROBES, top_k=len(PATHS), beam=100)
    ranked = [[one["path"] for one in (record, *record["alternatives"])] for record in everything]
    for branch in (["b"], ["c", "ca"], PATHS[3]):
        expected = [next(path for path in paths if path[: len(branch)] == branch) for paths in ranked]
        assert best(model, PROBES, branch=" > ".join(branch), beam=100) == expected


def test_each_row_has_its_own_node_and_an_empty_cell_means_anywhere(stock):
    rows = [{"text": typical(PATHS[0]), "sector": sector} for sector in ("b", "", "cb", None)]
    records = stock.predict(rows, within="sector", top_k=3)
    assert [record["path"][0] for record in records] == ["b", "a", "c", "a"]
    assert [one["path"][:2] for one in records[2]["alternatives"]] == [["c", "cb"]]
    assert records[2]["level_scores"][:2] == [1, 1] and "sector" not in records[0]


def test_scores_are_probabilities_given_the_knowledge(tmp_path):
    model = streamhier.train(documents(3600, noise=0.45), tmp_path / "model", features="words")
    plain, known = model.evaluate(HARD), model.evaluate(knowing(HARD, 1), within="sector")
    assert known["accuracy"] > plain["accuracy"] + 0.03
    assert known["accuracy_by_level"][0] == 1
    assert known["calibration_error"] < 0.05


def test_a_node_is_searched_through_any_of_its_parents(tmp_path):
    links = [
        ("toys", ""),
        ("books", ""),
        ("dolls", "toys"),
        ("comics", "books"),
        ("comics", "toys"),
        ("novels", "books"),
    ]
    (tmp_path / "links.csv").write_text("id,parent\n" + "".join(f"{node},{parent}\n" for node, parent in links))
    rows = [(f"{name} {word}", name) for name in ("dolls", "comics", "novels") for word in "abc"]
    model = streamhier.train(rows, tmp_path / "model", taxonomy=tmp_path / "links.csv")
    assert best(model, ["comics", "novels dolls"], branch="toys") == [["toys", "comics"], ["toys", "dolls"]]


def test_an_unknown_node_is_an_error_and_a_label_column_points_here(stock, caplog):
    with pytest.raises(InputError, match=r':2: in the column "sector", category "zz"'):
        stock.predict([{"text": "a", "sector": "a"}, {"text": "a", "sector": "zz"}], within="sector")
    with pytest.raises(OptionError, match="is not in the model's taxonomy"):
        stock.predict(PROBES, branch="zz")
    stock.predict(knowing(HARD[:1], 1), label="sector")
    assert "within=" in caplog.text


@pytest.mark.parametrize(("level", "depth"), [("full", 3), (2, 2)])
def test_precision_is_held_at_one_level_and_abstentions_keep_their_candidates(tmp_path, caplog, level, depth):
    model = streamhier.train(documents(3600, noise=0.45), tmp_path / "model", features="words")
    caplog.set_level("INFO", "streamhier")
    records = model.predict(corpora.texts(HARD), precision=0.95, level=level)
    given = [(record["path"], row["path"][:depth]) for record, row in zip(records, HARD, strict=True) if record["path"]]
    assert 200 < len(given) < len(HARD) and {len(path) for path, _ in given} == {depth}
    assert sum(path == true for path, true in given) / len(given) > 0.92
    left = [record for record in records if not record["path"]]
    assert {(record["decision"], len(record["candidates"])) for record in left} == {("abstained", 3)}
    assert f"{len(given):,} accepted" in caplog.text and f"{len(left):,} abstained" in caplog.text


@pytest.mark.parametrize("given", [False, True])
def test_documents_that_belong_nowhere_are_taught_beside_codes(tmp_path, given):
    rows = [("red wine", "1101"), ("rye bread", "1201"), ("lorem ipsum", "n/a"), ("asdf qwerty", "n/a")]
    (tmp_path / "codes.csv").write_text("code,title\n11,Drink\n1101,Wine\n12,Food\n1201,Bread\n")
    options = {"code_levels": "2,4", "taxonomy": tmp_path / "codes.csv" if given else None}
    with pytest.raises(InputError, match="n/a"):
        streamhier.train(rows, tmp_path / "model", **options)
    assert not [one for one in streamhier.check(rows, nowhere="n/a", **options)["problems"] if one["stops_training"]]
    first = streamhier.train(rows, tmp_path / "model", nowhere="n/a", **options)
    later = streamhier.train(rows[:2], tmp_path / "later", **options)
    later.update(rows[2:], nowhere="n/a")
    for model in (first, later):
        model.update([("dolor sit", "n/a")])
        model.update(taxonomy=tmp_path / "codes.csv")
        assert best(model, ["ipsum dolor", "wine"]) == [["n/a"], ["11", "1101"]]
        assert model.evaluate(rows)["accuracy"] == 1
