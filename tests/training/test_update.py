import random
import shutil
from collections import Counter

import numpy as np
import pytest

import streamhier
from streamhier import InputError, ModelError, OptionError
from streamhier.core.kernels.strings import Strings
from streamhier.corpus.records import hash_ids
from tests.corpora import PATHS, answers, best, contents, documents, finds, typical, write_jsonl

BATCH = documents(18, seed=1, noise=0.3)
ODD = {"id": "odd", "text": "quokka wombat numbat", "path": ["c", "cc", "marsupials"]}


def counts(report):
    return {name: report[name] for name in ("added", "replaced", "unchanged", "removed") if report[name]}


def margins(model, path):
    """Of each step on the way to a class: they follow the weights alone, where scores also follow calibration."""
    return [step["margin"] for step in model.explain(typical(path))]


def test_new_classes_branches_and_words_are_learned_without_the_first_files(tmp_path):
    data = write_jsonl(tmp_path / "first.jsonl", documents(180))
    model = streamhier.train(data, tmp_path / "model")
    data.unlink()
    new = [["a", "aa", "new"], ["z", "y", "x"], ["b"], ["c", "cc", "ccb", "below a leaf"]]
    report = model.update(documents(40, new, seed=1))
    assert (counts(report), report["version"], report["in_new_classes"]) == ({"added": 40}, 2, 1)
    assert finds(streamhier.load(model.path), PATHS + new)


def test_only_the_nodes_on_the_new_paths_change(model):
    before = margins(model, PATHS[0]), margins(model, PATHS[-1])
    report = model.update(documents(5, PATHS[:1], seed=1, noise=0.3))
    assert (report["nodes_adjusted"] + report["nodes_retrained"], report["classifiers"]) == (3, 13)
    assert margins(model, PATHS[-1])[1:] == before[1][1:]
    assert margins(model, PATHS[0])[1:] != before[0][1:]


def test_a_batch_is_scored_before_it_is_learned_and_the_history_keeps_that(model):
    drifted = [row | {"path": PATHS[0]} for row in documents(90, seed=1)]
    expected = model.evaluate(drifted)["accuracy"]
    assert model.update(drifted)["accuracy_before"] == pytest.approx(expected)
    history = streamhier.load(model.path).inspect()["history"]
    assert [(event["action"], event["documents"]) for event in history] == [("train", 1800), ("update", 1890)]
    assert history[1]["accuracy_before"] == pytest.approx(expected)


def test_a_job_that_is_run_twice_changes_nothing(model):
    model.update(BATCH)
    before = contents(model.path)
    report = model.update(BATCH[::-1])
    assert (counts(report), report["changed"], report["version"]) == ({"unchanged": 18}, False, 2)
    assert contents(model.path) == before


def test_a_document_sent_again_replaces_the_old_one(stock_documents, tmp_path):
    model = streamhier.train(stock_documents, tmp_path / "model", features="words", tune=False)
    model.update([ODD])
    assert best(model, [ODD["text"]]) == [ODD["path"]]
    report = model.update(
        [
            ODD | {"path": ["pets"]},
            stock_documents[0],
            stock_documents[1] | {"text": stock_documents[1]["text"] + " new"},
            BATCH[0],
        ]
    )
    assert counts(report) == {"added": 1, "replaced": 2, "unchanged": 1}
    ranked = model.predict([ODD["text"]], top_k=50)[0]
    assert ranked["path"] == ["pets"]
    assert ODD["path"] not in [one["path"] for one in ranked["alternatives"]]
    assert (model.inspect()["documents"], model.verify()["versions"]) == (1802, [3, 2])


def test_ids_that_restart_are_refused_with_two_ways_out(model):
    restarted, before = [row | {"id": f"0-{at}"} for at, row in enumerate(BATCH)], contents(model.path)
    with pytest.raises(InputError, match=r"unrelated texts.*id_prefix.*force=True"):
        model.update(restarted)
    assert contents(model.path) == before
    assert counts(model.update(restarted, id_prefix="march/")) == {"added": 18}
    assert counts(model.update(restarted, force=True, remove=["march/0-0"])) == {"replaced": 18, "removed": 1}


def test_a_number_and_its_text_are_one_id_and_a_row_number_is_none(tmp_path):
    model = streamhier.train([("red", "a"), ("blue", "b"), {"id": 7, "text": "green", "label": "b"}], tmp_path / "m")
    rows = [{"id": "1", "text": "pink", "label": "a"}, {"id": "7", "text": "green", "label": "a"}]
    assert counts(model.update(rows)) == {"added": 1, "replaced": 1}


def test_without_ids_the_same_batch_is_noticed_until_it_is_rolled_back(model):
    batch = documents(18, seed=1, ids=False)
    model.update(batch)
    assert counts(model.update(batch[::-1])) == {"unchanged": 18}
    model.rollback()
    assert counts(model.update(batch, dry_run=True)) == {"added": 18}


def test_a_removed_document_takes_its_influence_with_it(model, stock, tmp_path, caplog):
    model.update([ODD])
    (tmp_path / "ids.csv").write_text('id\r\n"odd"\r\nnobody\r\n\r\nodd\r\n')
    assert counts(model.update(remove=tmp_path / "ids.csv")) == {"removed": 1}
    assert 'does not have 1 id to remove, such as "nobody"' in caplog.text
    assert (model.inspect()["documents"], model.inspect()["classes"]) == (1800, 18)
    assert [margins(model, path) for path in PATHS] == [margins(stock, path) for path in PATHS]


def test_removed_bytes_leave_the_disk_with_the_next_change_as_the_command_says(cli, stock, tmp_path):
    mark = hash_ids(*Strings.of(["0-7"]), Strings.of([""]).data).tobytes()
    (tmp_path / "ids").write_text("0-7\n")
    path = shutil.copytree(stock.path, tmp_path / "model")
    assert "until the next change" in cli("update", "--model", path, "--remove", "ids").stdout
    assert any(mark in data for data in contents(path).values())
    cli("update", "--model", path, "--refit")
    assert not any(mark in data for data in contents(path).values())


def test_the_last_document_cannot_be_removed(tmp_path):
    model = streamhier.train(BATCH, tmp_path / "model")
    with pytest.raises(InputError, match="no documents"):
        model.update(remove=[row["id"] for row in BATCH])
    model.update(remove=[row["id"] for row in BATCH[1:]])
    assert best(model, [BATCH[5]["text"]]) == [PATHS[0]]


def test_a_refit_falls_due_and_gives_the_model_of_a_full_training(tmp_path, stock, stock_documents):
    model = streamhier.train(stock_documents[:36], tmp_path / "model", features="words")
    planned = model.update(stock_documents[36:], dry_run=True)
    assert (planned["action"], planned["changed"], model.version) == ("refit", False, 1)
    assert "1,764 documents came" in planned["reason"]
    deferred = model.update(stock_documents[36:], defer=True)
    assert (deferred["action"], deferred["refit_due"]) == ("update", True)
    assert answers(model) != answers(stock)
    report = model.update()
    assert (report["action"], report["refit_due"], report["nodes_retrained"]) == ("refit", False, 13)
    assert answers(model) == answers(stock)


def test_other_learning_options_make_a_refit_and_then_stay(tmp_path):
    model = streamhier.train(BATCH, tmp_path / "model")
    with pytest.raises(OptionError, match="defer=True"):
        model.update([ODD], C=1, defer=True)
    assert model.update(C=1, dry_run=True)["reason"] == "the options have changed"
    model.update([ODD], refit=True, learner="bayes")
    assert answers(model) == answers(streamhier.train([*BATCH, ODD], tmp_path / "direct", learner="bayes"))
    model.update(refit=True, learner="svm", C=0.5)
    model.update(documents(3, seed=2))
    assert {"learner": "svm", "C": 0.5, "weighting": "tf-idf"}.items() <= model.inspect().items()


def test_a_dry_run_tells_the_plan_and_writes_nothing(model):
    before, change = contents(model.path), {"source": [*BATCH, ODD], "remove": ["0-0"]}
    plan = model.update(**change, dry_run=True)
    assert contents(model.path) == before
    assert plan["estimate"] == model.inspect()["estimate"]
    done = model.update(**change)
    assert plan | {"version": 2, "changed": True, "estimate": done["estimate"], "model_id": model.id} == done


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, OptionError, "nothing to update"),
        ({"source": BATCH, "mapping": {"a": "b"}}, OptionError, "`taxonomy`"),
        ({"source": [*BATCH, {"text": "no label"}]}, InputError, ":19: .*no label"),
        ({"source": [{"vector": {"1": 1}, "label": "a"}]}, InputError, "takes text"),
        ({"remove": "missing.txt"}, InputError, "missing.txt: no such file"),
        ({"remove": 7}, OptionError, "remove=7"),
    ],
    ids=["nothing", "mapping", "bad row", "vectors", "no file", "one id"],
)
def test_a_refused_update_leaves_the_model_as_it_was(model, arguments, error, message):
    before = contents(model.path)
    with pytest.raises(error, match=message):
        model.update(**arguments)
    assert contents(model.path) == before


def test_rollback_goes_back_one_change_and_numbers_are_not_used_again(model, stock):
    with pytest.raises(ModelError, match="no earlier version"):
        model.rollback()
    model.update([ODD])
    assert (model.rollback(), answers(model), model.inspect()) == (1, answers(stock), stock.inspect())
    with pytest.raises(ModelError, match="no earlier version"):
        model.rollback()
    assert model.update([ODD])["version"] == 3


def test_a_reader_keeps_its_version_until_it_lets_go(model, stock):
    reader = streamhier.load(model.path)
    for rows in (BATCH, BATCH[:9]):
        streamhier.train(rows, model.path, force=True)
    assert (reader.version, answers(reader)) == (1, answers(stock))
    model.update([ODD])
    assert (model.version, model.inspect()["documents"]) == (4, 10)
    assert len(list(model.path.glob("segments/*"))) > model.verify()["files"]
    del reader
    model.update(remove=["odd"])
    assert len(list(model.path.glob("segments/*"))) == model.verify()["files"]


def test_a_second_writer_is_refused_while_readers_go_on(model, stock):
    def batch():
        other = streamhier.load(model.path)
        for change in (lambda: other.update([ODD]), other.rollback, other.prune):
            with pytest.raises(ModelError, match="another process"):
                change()
        with pytest.raises(ModelError, match="another process"):
            streamhier.train(BATCH, model.path, force=True)
        assert answers(other) == answers(stock)
        yield from BATCH

    assert counts(model.update(batch())) == {"added": 18}


@pytest.mark.parametrize(
    "change", [{"source": BATCH, "remove": ["0-0"]}, {"refit": True, "tune": False}], ids=["add", "refit"]
)
def test_an_interrupted_update_goes_on_from_its_finished_tasks(model, tmp_path, stock, interrupt, change):
    unbroken, tasks = streamhier.load(shutil.copytree(model.path, tmp_path / "unbroken")), interrupt(None)
    unbroken.update(**change)
    interrupt(1)
    with pytest.raises(KeyboardInterrupt):
        model.update(**change)
    assert answers(streamhier.load(model.path)) == answers(stock)
    rest = interrupt(None)
    model.update(**change)
    assert len(rest) == len(tasks) - 1
    assert answers(model) == answers(unbroken)


def test_an_interrupted_update_is_not_resumed_with_other_ids(model, interrupt):
    interrupt(1)
    with pytest.raises(KeyboardInterrupt):
        model.update(BATCH, id_prefix="wrong/")
    interrupt(None)
    model.update(BATCH, id_prefix="right/")
    assert counts(model.update(remove=["right/1-0"], dry_run=True)) == {"removed": 1}


def test_any_run_of_changes_leaves_the_documents_that_a_dict_would_hold(tmp_path):
    chance, classes = random.Random(0), [*PATHS[:5], ["a"], ["a", "aa"], ["z"]]

    def drawn(count):
        ids = chance.sample(range(300), count)
        labels = [chance.sample(classes, chance.choice([1, 1, 1, 2])) for _ in ids]
        return {
            str(id_): {"id": str(id_), "text": f"w{id_} {typical(paths[0])}", "paths": paths}
            for id_, paths in zip(ids, labels, strict=True)
        }

    held = drawn(150)
    model = streamhier.train(list(held.values()), tmp_path / "model", features="words")
    for _ in range(10):
        batch, gone = drawn(chance.choice([0, 1, 5, 60])), chance.sample(sorted(held), chance.choice([0, 0, 1, 20]))
        if chance.random() < 0.2:
            model.prune(chance.choice(["flat", "levels:1", "none"]))
        report = model.update(list(batch.values()), remove=gone, refit=chance.random() < 0.1, force=True)
        if report["changed"] and chance.random() < 0.2:
            model.rollback()
        else:
            held = {id_: row for id_, row in held.items() if id_ not in gone} | batch
        info = model.inspect(depth=None)
        own = Counter({tuple(row["path"]): row["own_documents"] for row in info["tree"]})
        assert own == Counter(tuple(path) for row in held.values() for path in row["paths"])
        assert (info["documents"], model.verify()["versions"][0]) == (len(held), model.version)


def test_a_corpus_of_several_shards_takes_additions_corrections_and_removals(tmp_path):
    rows = [row | {"text": row["text"] * 8} for row in documents(12_000)]
    model = streamhier.train(rows, tmp_path / "model", features="chars:2,chars:3,chars:4,chars:5", epochs=1)
    assert len(list(model.path.glob("segments/shard-*"))) > 1
    corrected = [row | {"path": ["moved"]} for row in rows[:: len(PATHS)]]
    removed = [row["id"] for row in rows[1 :: len(PATHS)]]
    report = model.update([*corrected, *rows[2:5], ODD], remove=removed)
    assert counts(report) == {"added": 1, "replaced": len(corrected), "unchanged": 3, "removed": len(removed)}
    assert best(model, [rows[0]["text"], rows[2]["text"]]) == [["moved"], PATHS[2]]
    assert (model.inspect()["classes"], model.verify()["versions"]) == (18, [2, 1])


def genes(labels):
    """Long documents that are all much alike, one for each of these numbers below 12."""
    rng = np.random.default_rng(0)

    def mutated(bases, rate):
        return np.where(rng.random(len(bases)) < rate, rng.integers(4, size=len(bases)), bases)

    ancestor = rng.integers(4, size=1400)
    kinds = [mutated(ancestor, 0.1) for _ in range(12)]
    return [("".join("ACGT"[base] for base in mutated(kinds[label], 0.1)), [f"kind {label}"]) for label in labels]


def test_adjusting_to_long_documents_leaves_the_margins_on_which_the_scores_were_calibrated(tmp_path):
    rows = genes([*range(4)] * 300)
    model = streamhier.train(rows[:1000], tmp_path / "model", features="chars:8", C=10)

    def margin():
        return np.mean([model.explain(text)[0]["margin"] for text, _ in rows[-40:]])

    before = margin()
    assert model.update(rows[1000:1015], defer=True)["nodes_adjusted"] == 1
    assert margin() == pytest.approx(before, abs=0.05)


@pytest.mark.parametrize("options", [{}, {"solver": "adagrad"}, {"learner": "logistic"}], ids=str)
@pytest.mark.slow
def test_an_update_of_long_similar_documents_does_not_swell_the_weights_of_rare_classes(tmp_path, options):
    rows = genes([*range(2, 12), *[0, 1] * 800])
    model = streamhier.train(rows[:-100], tmp_path / "model", features="chars:8", C=10, **options)
    before = model.inspect()["weight_bytes"]
    assert model.update(rows[-100:], defer=True)["nodes_adjusted"] == 1
    assert model.inspect()["weight_bytes"] < 1.2 * before


def test_a_few_documents_wait_for_more_before_the_scores_are_fitted_again(model):
    def fitted():
        return model._snapshot.calibration.coefficients.tobytes(), model.inspect()["calibrated_on"]

    first, samples = fitted(), model.inspect()["estimate"]["documents"]
    report = model.update(documents(30, seed=1, noise=0.3))
    assert fitted() == first and report["estimate"]["documents"] > samples
    for seed in range(2, 9):
        model.update(documents(30, seed=seed, noise=0.3))
    assert fitted()[0] != first[0] and fitted()[1] > first[1] + 150
