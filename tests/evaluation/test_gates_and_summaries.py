"""What a nightly job needs: comparisons, gates, summaries and errors that a program can read."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support

import streamhier
from streamhier import InputError, OptionError, RequirementError
from tests.corpora import PATHS, best, contents, documents, read_table, texts, write_jsonl, write_table

TEST = documents(2000, seed=31, noise=0.3)
HARMFUL = [row | {"path": PATHS[1]} for row in documents(200, PATHS[:1], seed=32)] + documents(100, seed=33)


def summary_of(model, rows, **options):
    found = []
    model.predict(rows, summary=found.append, **options)
    return found[0]


def test_mended_and_broken_are_those_of_two_runs_of_predict(model, stock, tmp_path):
    model.update(HARMFUL, force=True)
    was, now = (
        np.array([path == row["path"] for path, row in zip(best(one, TEST), TEST, strict=True)])
        for one in (stock, model)
    )
    stock.export(tmp_path / "old.h5")
    for against in "previous", stock.path, stock:
        found = model.evaluate(iter(TEST), against=against)["against"]
        assert (found["mended"], found["broken"]) == ((now & ~was).sum(), (was & ~now).sum())
        assert found["p_value"] == pytest.approx(binomtest(found["mended"], (now != was).sum()).pvalue)
        assert (found["accuracy"], found["model_id"]) == (pytest.approx(was.mean()), stock.id)
    worst = found["lost"][0]
    assert (worst["path"], worst["right_before"], worst["right_after"]) == (PATHS[0], was[::18].sum(), now[::18].sum())
    assert {(one["text"] in texts(TEST), *one["before"]) for one in worst["examples"]} == {(True, *PATHS[0])}
    model.report(TEST, tmp_path / "report.html", against=tmp_path / "old.h5")
    assert "Lost most" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(OptionError, match="no earlier version"):
        stock.evaluate(TEST, against="previous")


def test_each_classs_figures_are_scikit_learns(stock, cli, tmp_path):
    found = stock.evaluate(TEST, per_class=True, output=tmp_path / "classes.csv")["classes"]
    true, given = ([path[-1] for path in paths] for paths in ([row["path"] for row in TEST], best(stock, TEST)))
    expected = np.transpose(precision_recall_fscore_support(true, given))
    assert np.allclose([[one[name] for name in ("precision", "recall", "f1", "documents")] for one in found], expected)
    assert [float(row["f1"]) for row in read_table(tmp_path / "classes.csv")] == [one["f1"] for one in found]
    assert (
        "c > cc > ccb"
        in cli("evaluate", write_jsonl(tmp_path / "t.jsonl", TEST), "--model", stock.path, "--per-class").stdout
    )


@pytest.mark.parametrize(
    ("required", "status"),
    [
        (["accuracy=0.8", "calibration_error=0.1", "accuracy_by_level.1>=85%"], 0),
        (["accuracy=0.8", "macro_f1=0.99"], 3),
        (["tree_distance=0.01"], 3),
        (["accuracy<=0.5"], 3),
        (["acuracy=0.8"], 2),
        (["broken=5"], 2),
        (["coverage=0.5"], 2),
    ],
)
def test_a_requirement_that_is_not_met_has_a_status_of_its_own(stock, cli, tmp_path, required, status):
    flags = [part for one in required for part in ("--require", one)]
    result = cli(
        "evaluate", write_jsonl(tmp_path / "t.jsonl", TEST), "--model", stock.path, "--json", *flags, status=status
    )
    printed = json.loads(result.stdout)
    assert printed["kind"] == "OptionError" if status == 2 else printed["requirements"][-1]["met"] == (not status)


def test_an_update_is_committed_only_if_it_passes_the_gate(model, cli, tmp_path):
    before, gate = contents(model.path), {"validation": TEST, "require": {"broken": 40, "accuracy": 0.8}}
    with pytest.raises(RequirementError, match="broken <= 40") as refusal:
        model.update(HARMFUL, force=True, **gate)
    assert not refusal.value.result["changed"] and refusal.value.result["validation"]["against"]["broken"] > 40
    files = [write_jsonl(tmp_path / name, rows) for name, rows in (("bad.jsonl", HARMFUL), ("test.jsonl", TEST))]
    said = cli(
        "update",
        files[0],
        "--model",
        model.path,
        "--force",
        "--validation",
        files[1],
        "--require",
        "broken=40",
        status=3,
    )
    assert "Lost most" in said.stdout and contents(model.path) == before
    done = model.update(TEST[:100], **gate)
    assert done["changed"] and done["model_id"] == model.id
    assert done["validation"]["documents"] == 1900
    assert done["validation"]["accuracy"] == model.evaluate(TEST[100:])["accuracy"]
    with pytest.raises(InputError, match="cannot test it"):
        model.update(TEST[100:200], validation=TEST[:200], require="accuracy=0.5")


def test_an_ordinary_batch_has_not_drifted_and_its_accuracy_is_known(stock, tmp_path):
    rows = documents(30_000, seed=34, noise=0.3)
    stock.export(tmp_path / "model.h5")
    for model in stock, streamhier.load(tmp_path / "model.h5"):
        model.predict(rows, summary=tmp_path / "summary.json", output=tmp_path / "out.jsonl")
        summary = json.loads((tmp_path / "summary.json").read_bytes())
        assert (summary["rows"], summary["drifted"], summary["reasons"], summary["model_id"]) == (
            30_000,
            False,
            [],
            stock.id,
        )
        assert summary["estimated_accuracy"] == pytest.approx(stock.evaluate(rows)["accuracy"], abs=0.03)


@pytest.mark.parametrize(
    ("spoilt", "reason"),
    [
        (lambda at, row: row["text"][:15], "shorter"),
        (lambda at, row: row["id"], "unknown"),
        (lambda at, row: "", "empty"),
        (lambda at, row: row["text"] * bool(at % 5), "empty"),
        (
            lambda at, row: row["text"] if at % 5 else documents(1, [["x", "xy", "xyz"]], seed=at)[0]["text"],
            "scores are lower",
        ),
        (
            lambda at, row: documents(1, PATHS[:6], seed=at, noise=0.0)[0]["text"] if at % 2 else row["text"],
            "mix of classes",
        ),
    ],
    ids=["cut", "swapped", "blank", "a fifth blank", "a fifth new", "another mix"],
)
def test_drift_is_named(stock, caplog, spoilt, reason):
    summary = summary_of(stock, [spoilt(at, row) for at, row in enumerate(TEST)])
    assert summary["drifted"] and any(reason in one for one in summary["reasons"]) and reason in caplog.text


@pytest.mark.parametrize(
    "rows",
    [documents(2000, seed=35, noise=0.55), [row | {"text": row["text"][:23]} for row in TEST]],
    ids=["harder", "cut"],
)
def test_on_a_batch_that_has_drifted_a_precision_is_kept_or_declined(stock, rows):
    assert stock.evaluate(TEST, precision=0.85, level="full")["coverage"] > 0.95
    assert (stock.evaluate(rows, precision=0.85, level="full")["precision"] or 1) > 0.83


@pytest.mark.slow
def test_shares_add_up_and_hold_the_truth_when_the_mix_has_changed(tmp_path):
    """Over several models. One model's shares all rest on the same 1,700 samples, whose noise at the top level is
    nearly as large as the bias of a plain count. So at one node of one model, the correction halves the error only
    about half of the time."""
    rows = [
        row for at, row in enumerate(documents(60_000, seed=36, noise=0.3)) if at < 6000 or row["path"] in PATHS[:2]
    ]
    truth, shares = Counter(tuple(row["path"][:depth]) for row in rows for depth in (1, 2, 3)), []
    for seed in range(4):
        model = streamhier.train(documents(1800, noise=0.3, seed=seed), tmp_path / str(seed), features="words")
        shares += summary_of(model, rows)["shares"]
    errors = np.array([[one["share"], one["rows"] / len(rows)] for one in shares])
    errors = np.abs(errors - [[truth[tuple(one["path"])] / len(rows)] for one in shares])
    assert np.mean(errors[:, 0] <= [one["margin"] for one in shares]) >= 0.9
    assert errors[:, 0].mean() < 0.8 * errors[:, 1].mean()
    for depth in 1, 2, 3:
        assert sum(one["share"] for one in shares if len(one["path"]) == depth) == pytest.approx(4, abs=1e-3)


def test_a_summary_counts_what_rules_answered_and_what_was_skipped(model, tmp_path):
    model.update(rules={"urgent": PATHS[0]})
    rows = [*texts(TEST[:50]), "urgent", "urgent too", "", {"text": {"not": "text"}}]
    summary = summary_of(model, rows, on_error="skip", rejects=tmp_path / "bad.jsonl")
    assert [summary[name] for name in ("rows", "skipped", "empty", "by_rules")] == [54, 1, 1, 2]
    assert sum(one["rows"] for one in summary["shares"] if len(one["path"]) == 1) == 52


def test_a_frame_comes_out_aligned_with_the_one_that_went_in(stock):
    frame = pd.DataFrame({"id": range(300), "text": [*texts(TEST[:299]), ""], "price": np.float32(0.1)}).sample(
        frac=1, random_state=0
    )
    paths = [" > ".join(path) for path in best(stock, list(frame["text"]))]
    labelled = stock.predict_frame(frame, top_k=2, keep="price")
    assert labelled.index.equals(frame.index) and labelled[["id", "price"]].equals(frame[["id", "price"]])
    assert list(frame.assign(path=labelled["path"])["path"]) == paths
    assert stock.predict_frame(frame.set_index("id"))["id"].tolist() == frame["id"].tolist()
    for table in pl.from_pandas(frame), pa.Table.from_pandas(frame, preserve_index=False):
        other = stock.predict_frame(table, top_k=2, keep="price")
        assert type(other) is type(table)
        assert (
            other.to_pandas()[["id", "path", "score_2", "price"]].values.tolist()
            == labelled[["id", "path", "score_2", "price"]].values.tolist()
        )
        assert list(other.to_pandas()) == list(labelled)
    assert list(stock.predict_frame(frame[:0], top_k=2, keep="price")) == list(labelled)
    with pytest.raises(InputError, match="predict"):
        stock.predict_frame(["a list"])


@pytest.mark.parametrize(
    "command", ["evaluate absent.csv --model m", "train a.csv --model m --no-such-flag", "predict a.csv --model m"]
)
def test_under_json_an_error_is_json(cli, command):
    printed = json.loads(cli(*command.split(), "--json", status=2).stdout)
    assert printed["status"] == 2 and printed["kind"].endswith("Error") and printed["error"]


def test_a_run_that_skips_most_of_its_rows_fails_each_time(model, cli, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"text": "fine", "label": "a"}\n' * 5 + "{broken\n" * 6)
    for command in ["predict in.jsonl --output out.csv"] * 2 + ["update in.jsonl", "evaluate in.jsonl"]:
        assert "6 of the 11 rows" in cli(*command.split(), "--model", model.path, "--on-error", "skip", status=2).stderr
    assert not (tmp_path / "out.csv").exists() and streamhier.load(model.path).version == 1


def test_models_differ_in_identity_just_when_they_differ(tmp_path, cli):
    rows = documents(40)
    first, again, *others = (
        streamhier.train(data, tmp_path / str(at), **options)
        for at, (data, options) in enumerate([(rows, {}), (rows, {"workers": 1}), (rows[1:], {}), (rows, {"C": 2})])
    )
    assert first.id == again.id == first.predict(["x"])[0]["model_id"] == first.inspect()["model_id"]
    again.update(rules={"x": PATHS[0]})
    assert len({model.id for model in (first, again, *others)}) == 4
    cli("predict", write_table(tmp_path / "in.csv", rows), "--model", first.path, "--output", "out.csv")
    assert {row["model_id"] for row in read_table(tmp_path / "out.csv")} == {first.id}


def test_an_empty_batch_raises_the_alarm_and_rules_do_not_raise_the_estimate(model):
    assert summary_of(model, [])["reasons"] == ["The batch has no rows"]
    rows = documents(400, seed=41, noise=0.3)
    plain = summary_of(model, rows)["estimated_accuracy"]
    model.update(rules={"gift card": PATHS[0]})
    ruled = summary_of(model, rows + [{"text": "gift card"}] * 400)
    assert ruled["by_rules"] == 400 and ruled["estimated_accuracy"] == pytest.approx(plain, abs=0.03)


@pytest.mark.parametrize("wanted", ["accuracy=80", "against.accuracy=0.5"])
def test_a_requirement_that_cannot_be_meant_is_a_fault_of_the_options(stock, wanted):
    with pytest.raises(streamhier.OptionError, match="require"):
        stock.evaluate(documents(10), require=[wanted])
