"""A row's decision depends on the row, the model, and one verdict for the whole run."""

import random

import pytest

import streamhier
from streamhier.api import runner
from streamhier.model.scores import drift
from streamhier.model.writing.output import OutputFile
from tests.corpora import documents, read_jsonl, texts, tree, uneven, write_jsonl

ORDINARY = documents(1800, seed=31, noise=0.3)
HARDER = documents(1800, seed=32, noise=0.36)
ASKED = {"precision": 0.95, "level": "full"}


@pytest.fixture(autouse=True)
def _many_blocks_and_a_small_sample(monkeypatch):
    monkeypatch.setattr(runner, "block_rows", lambda *_: 100)
    monkeypatch.setattr(drift, "SAMPLED_TEXTS", 1000)


def decisions(model, rows, **options):
    return {one["id"]: one["decision"] for one in model.predict(rows, **ASKED, **options)}


def summary_of(model, rows, **options):
    found = []
    model.predict(rows, summary=found.append, **options)
    return found[0]


def by_class(rows):
    return sorted(rows, key=lambda row: row["path"])


@pytest.mark.parametrize(("rows", "drifted"), [(ORDINARY, False), (HARDER, True)], ids=["ordinary", "drifted"])
def test_order_repeats_and_top_k_change_no_decision(stock, rows, drifted):
    expected, summary = decisions(stock, rows), summary_of(stock, rows, **ASKED)
    assert summary["drifted"] == drifted == (summary["precision_used"] > 0.95) and summary["accepted"] > 100
    assert decisions(stock, by_class(rows)) == decisions(stock, rows + rows[:50] * 40, top_k=5) == expected
    assert summary_of(stock, by_class(rows) * 2)["reasons"] == summary["reasons"]


def test_small_calls_and_streams_decide_as_a_run_that_has_not_drifted(stock, caplog):
    small = {}
    for start in range(0, 300, 15):
        small |= decisions(stock, by_class(ORDINARY)[start : start + 15])
    assert small.items() <= decisions(stock, ORDINARY).items()
    assert decisions(stock, iter(by_class(ORDINARY))) == decisions(stock, ORDINARY)
    assert summary_of(stock, iter(HARDER), **ASKED)["precision_used"] == 0.95 and "A stream cannot" in caplog.text


def test_the_score_knows_a_text_that_was_cut_short(stock):
    cut = [row | {"text": " ".join(row["text"].split()[:3])} for row in ORDINARY]
    assert (stock.evaluate(iter(cut), precision=0.9, level="full")["precision"] or 1) >= 0.9


@pytest.mark.parametrize("options", [{}, ASKED], ids=["plain", "precision"])
def test_a_resumed_run_has_the_verdict_of_an_unbroken_one(stock, tmp_path, monkeypatch, caplog, options):
    file, write = write_jsonl(tmp_path / "in.jsonl", by_class(ORDINARY)), OutputFile.write

    def interrupted(self, block):
        write(self, block)
        if self.rows > 1000:
            raise KeyboardInterrupt

    caplog.set_level("INFO", "streamhier")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(OutputFile, "write", interrupted)
        stock.predict(file, output=tmp_path / "out.jsonl", **options)
    stock.predict(file, output=tmp_path / "out.jsonl", **options)
    assert "Resuming" in caplog.text and "drifted" not in caplog.text
    assert read_jsonl(tmp_path / "out.jsonl") == stock.predict(file, **options)


def test_nights_that_repeat_ordinary_texts_have_not_drifted_for_a_small_model(tmp_path):
    paths, chance = uneven(tree(5, 5, 5)), random.Random(0)
    rows = chance.sample(documents(20_000, paths, noise=0.4), 12_000)
    model = streamhier.train(rows[:1500], tmp_path / "model", features="words")
    nights = [chance.choices(texts(rows[1500:]), [1 / rank for rank in range(1, 10_501)], k=2000) for _ in range(8)]
    assert not any(summary_of(model, night)["drifted"] for night in [*nights, texts(rows[1500:])])


def test_a_batch_that_has_drifted_has_no_estimate(stock):
    summary = summary_of(stock, [f"{text} terms and conditions apply" for text in texts(ORDINARY)])
    assert summary["drifted"] and summary["estimated_accuracy"] is None
