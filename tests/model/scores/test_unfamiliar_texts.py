"""Texts unlike the learned ones, where every held-out document was easy; and documents that have no labels."""

import random

import pytest

import streamhier
from tests.corpora import read_table, texts, write_table

SHOPS = {"corner bakery": "Food", "city tram fare": "Travel", "north power bill": "Bills", "quick fuel stop": "Car"}
TOPICS = {
    "cost": ["bargain", "dear price"],
    "speed": ["fast post", "late parcel"],
    "help": ["polite clerk", "rude reply"],
}


@pytest.mark.parametrize("wrong", [0, 7])
def test_unknown_payees_score_lowest_and_are_the_review(tmp_path, wrong):
    chance = random.Random(0)
    rows = [
        (f"debit card {shop} {chance.randrange(10_000)}", label) for shop, label in SHOPS.items() for _ in range(55)
    ]
    rows[: 30 * wrong : 30] = [(text, "Car" if label != "Car" else "Food") for text, label in rows[: 30 * wrong : 30]]
    strange = [f"debit card {shop} 123" for shop in ("eye doctor", "zoo", "opera house", "violin tutor")]
    model, new = streamhier.train(rows, tmp_path / "model"), strange + [f"debit card {shop} 77" for shop in SHOPS]
    records = model.predict(new, precision=0.9, review=tmp_path / "review.csv", review_size=4)
    assert [one["decision"] for one in records] == ["abstained"] * 4 + ["accepted"] * 4
    assert max(one["score"] for one in model.predict(strange)) < 0.3
    assert set(texts(read_table(tmp_path / "review.csv"))) == set(strange)


def test_reads_of_the_other_strand_are_not_accepted(tmp_path):
    chance = random.Random(0)
    genes = ["".join(chance.choices("ACGT", k=150)) for _ in range(6)]

    def read(gene):
        return "".join(chance.choice("ACGT") if chance.random() < 0.03 else base for base in gene)

    model = streamhier.train(
        [(read(gene), f"G{at}") for at, gene in enumerate(genes) for _ in range(40)], tmp_path / "m"
    )
    reverse = [gene[::-1].translate(str.maketrans("ACGT", "TGCA")) for gene in genes]
    decisions = [one["decision"] for one in model.predict([*map(read, genes), *reverse], precision=0.9)]
    assert decisions == ["accepted"] * 6 + ["abstained"] * 6


def comments(count, least):
    chance, rows = random.Random(0), []
    for _ in range(count):
        labels = chance.sample(list(TOPICS), chance.randint(least, 2))
        words = [chance.choice(TOPICS[label]) for label in labels] + chance.sample(
            ["my", "box", "came", "on", "time", "so"], 3
        )
        rows.append({"text": " ".join(words), "labels": labels})
    return rows


@pytest.mark.parametrize("least", [1, 0], ids=["all have labels", "some have none"])
def test_a_text_about_nothing_gets_no_labels(tmp_path, least):
    rows, nothing = comments(240, least), {"text": "so my box came on time", "labels": []}
    model = streamhier.train(rows, tmp_path / "model")
    assert (model.inspect()["documents"], model.inspect()["classes"]) == (240, 3)
    records = model.predict([nothing, {"text": "bargain and fast post"}], threshold="auto", explain=True)
    assert [sorted(label["path"][0] for label in one["labels"]) for one in records] == [[], ["cost", "speed"]]
    figures = model.evaluate([nothing, {"text": "bargain", "labels": ["cost"]}])
    assert (figures["documents"], figures["accuracy"], figures["micro_f1"]) == (2, 1, 1)


def test_every_verb_takes_documents_without_labels(cli, tmp_path):
    rows = [row | {"labels": repr(row["labels"])} for row in comments(500, 0)]
    write_table(tmp_path / "all.csv", rows)
    for command in (
        *(
            "check all.csv",
            "audit all.csv --output audit.csv",
            "train all.csv --model m",
            "prune --model m --method flat",
        ),
        *("report all.csv --model m --output r.html", "inspect --model m", "export --model m --output m.h5"),
    ):
        cli(*command.split())
    model = streamhier.load("m")
    model.predict(["bargain box"], review="review.csv")
    model.update(write_table(tmp_path / "checked.csv", [read_table("review.csv")[0] | {"paths": "", "checked": "x"}]))
    assert model.predict(["bargain box"])[0]["path"] == []
    assert model.predict(["bargain box"], threshold="auto")[0]["labels"] == []
    with pytest.raises(streamhier.InputError, match="no document has a label"):
        streamhier.train([{"text": "a", "labels": []}], tmp_path / "none")
