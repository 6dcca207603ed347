"""A model made from a taxonomy alone, and columns that keep their identity."""

import random

import pytest

import streamhier
from streamhier import InputError, OptionError
from tests.corpora import best, read_table, write_table

TAXONOMY = "id,parent,title,description\n1,,Garden,\n11,1,Spades,for digging\n12,1,Seeds,\n2,,Kitchen,\n21,2,Pans,\n"


def test_titles_descriptions_and_ancestors_teach_and_reviews_go_on_from_there(cli, tmp_path):
    (tmp_path / "taxonomy.csv").write_text(TAXONOMY)
    assert "not calibrated" in cli("train", "--taxonomy", "taxonomy.csv", "--model", "model").output
    model = streamhier.load(tmp_path / "model")
    assert best(model, ["tomato seeds", "digging tool", "kitchen thing"]) == [["1", "12"], ["1", "11"], ["2", "21"]]
    model.predict(["wok", "trowel"], review=tmp_path / "review.csv")
    truth = {"wok": ["2", "21"], "trowel": ["1", "11"]}
    rows = [row | {"path": truth[row["text"]], "checked": "x"} for row in read_table(tmp_path / "review.csv")]
    assert model.update(write_table(tmp_path / "review.csv", rows))["added"] == 2
    assert best(model, ["wok", "trowel", "tomato seeds"]) == [*truth.values(), ["1", "12"]]


def test_there_must_be_something_to_learn_from(tmp_path):
    with pytest.raises(OptionError, match="give documents"):
        streamhier.train(None, tmp_path / "model")
    (tmp_path / "codes.csv").write_text("id,parent\n1,\n11,1\n12,1\n2,\n")
    with pytest.raises(InputError, match="ids but no titles"):
        streamhier.train(None, tmp_path / "model", taxonomy=tmp_path / "codes.csv")


def products(count, seed):
    """Only the column of "apple" tells fruit from phones, and only the price tells cheap from dear."""
    chance = random.Random(seed)
    for _ in range(count):
        kind, dear, other = chance.choice(["fruit", "phones"]), chance.random() < 0.5, f"word{chance.randrange(50)}"
        name, brand = ("apple", other) if kind == "fruit" else (other, "apple")
        price = round(chance.uniform(200, 900) if dear else chance.uniform(1, 90), 2)
        yield {"name": name, "brand": brand, "price": price, "path": [kind, "dear" if dear else "cheap"]}


def test_a_words_column_and_a_price_count_where_they_help(tmp_path):
    model = streamhier.train(products(800, 0), tmp_path / "model", text=["name", "brand", "price"])
    assert "columns" in model.inspect()["features"]
    assert model.evaluate(products(300, 1))["accuracy"] > 0.97
