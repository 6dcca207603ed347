"""Which documents an update adds, replaces and leaves alone, and which may count as a test."""

import random
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

import streamhier
from streamhier.core.kernels.strings import Strings
from streamhier.corpus.records import ID, ID_LOW, hash_ids
from streamhier.model.encoding import open_snapshot
from tests.corpora import PATHS, best, documents, read_table, tree, write_table

COUNTS = ("added", "replaced", "unchanged")


def counts(report):
    return tuple(report[name] for name in COUNTS)


def with_ids(rows, ids):
    return [row | {"id": str(id_)} for row, id_ in zip(rows, ids, strict=False)]


def without_ids(rows):
    return [{"text": row["text"], "path": row["path"]} for row in rows]


@pytest.mark.parametrize("values", [["P1", "P2", "P3", "P4"], ["4.00638E+12"]])
def test_a_column_that_repeats_is_not_the_id_now_or_later(tmp_path, values):
    def sheet(name, rows):
        cells = [{"product_id": values[at % len(values)]} | row for at, row in enumerate(without_ids(rows))]
        return write_table(tmp_path / name, cells)

    model = streamhier.train(sheet("a.csv", documents(200)), tmp_path / "model")
    for seed in (1, 2):
        assert counts(model.update(sheet("b.csv", documents(3, seed=seed)))) == (3, 0, 0)
    assert model.inspect()["documents"] == 206
    with pytest.raises(streamhier.InputError, match="have no ids"):
        model.update(remove=values)


def test_an_id_that_several_documents_share_is_not_replaced_but_can_be_removed(tmp_path):
    rows = with_ids(documents(200), [at % 4 for at in range(200)])
    model = streamhier.train(rows, tmp_path / "model", id="id")
    with pytest.raises(streamhier.InputError, match="replace 150 stored documents"):
        model.update(with_ids(documents(3, seed=1), range(3)))
    assert counts(model.update(rows[:9])) == (0, 0, 9)
    assert model.update(remove=["1"])["removed"] == 50


def test_rounded_ids_are_refused_by_a_model_that_has_real_ones(model):
    with pytest.raises(streamhier.InputError, match="ids of this batch repeat"):
        model.update(with_ids(documents(5, seed=1), ["4.00638E+12"] * 5))


@pytest.mark.parametrize(("unchanged", "reused"), [(20, 20), (0, 4)])
def test_reused_ids_are_refused(model, stock_documents, unchanged, reused):
    others = with_ids(documents(reused + 9, seed=5)[9:], [row["id"] for row in stock_documents[90:]])
    batch = stock_documents[:unchanged] + others
    with pytest.raises(streamhier.InputError, match=r"unrelated texts.*id_prefix"):
        model.update(batch)
    assert model.version == 1
    assert counts(model.update(batch, force=True)) == (0, reused, unchanged)


def test_edited_texts_replace_the_stored_ones(model, stock_documents):
    edited = [row | {"text": row["text"].partition(" ")[2] + " new improved"} for row in stock_documents[:40]]
    assert counts(model.update(edited)) == (0, 40, 0)
    assert model.verify()


@pytest.mark.parametrize(("rows", "renamed"), [(1, 1), (1800, 94)])
def test_a_product_may_get_a_wholly_new_name(model, stock_documents, rows, renamed):
    batch = [row | {"text": f"couch {at}"} for at, row in enumerate(stock_documents[:renamed])]
    assert counts(model.update(batch + stock_documents[renamed:rows])) == (0, renamed, rows - renamed)


@pytest.mark.parametrize("form", ["{}", "INV-{:04}"])
def test_the_same_invoices_of_the_next_month_do_not_replace_the_last(model, form):
    def month(name):
        rows = enumerate(documents(60, seed=3), 1)
        return [row | {"id": form.format(at), "text": f"{row['text']} invoice {name}"} for at, row in rows]

    model.update(month("January"))
    with pytest.raises(streamhier.InputError, match="replace 60 stored documents"):
        model.update(month("February"))
    assert counts(model.update(month("February"), id_prefix="02/")) == (60, 0, 0)


def test_a_growing_sheet_adds_only_its_new_rows_and_is_tested_only_on_those(tmp_path):
    rows = documents(900, noise=0.6, ids=False)
    rows += rows[:5]
    model = streamhier.train(rows, tmp_path / "model")
    more = [*documents(300, seed=1, noise=0.6, ids=False), rows[0]]
    truth = model.evaluate(more[:-1])["accuracy"]
    report = model.update(rows + more)
    assert counts(report) == (301, 0, 905)
    assert (report["scored"], report["accuracy_before"]) == (300, pytest.approx(truth))
    assert not model.update(rows + more)["changed"]


def test_stored_texts_under_new_ids_are_no_test(model, stock_documents):
    report = model.update(stock_documents[:300], id_prefix="again/")
    assert (report["added"], report["accuracy_before"]) == (300, None)


def test_one_replaced_id_does_not_stop_the_others_from_calibrating(model, stock_documents):
    before = model.inspect()["calibrated_on"]
    batch = [*documents(250, seed=3, noise=0.3), stock_documents[0] | {"path": PATHS[5]}]
    assert model.update(batch)["scored"] == 250
    assert model.inspect()["calibrated_on"] == before + 250


def test_learned_validation_documents_are_left_out(tmp_path):
    rows, others = documents(600, noise=0.7), documents(200, seed=1, noise=0.7)
    model = streamhier.train(rows, tmp_path / "a", validation=rows[:300] + others)
    assert model.inspect()["held_out"] == {"documents": 200, "accuracy": model.evaluate(others)["accuracy"]}
    model.update(others[:50])
    assert model.update(remove=[others[-1]["id"]])["removed"] == 1
    assert model.update(refit=True)["held_out"]["documents"] == 149
    assert streamhier.train(rows, tmp_path / "b", validation=rows).inspect()["held_out"]["accuracy"] < 0.7


def test_evaluate_gives_the_figure_with_and_without_learned_texts(stock, stock_documents, tmp_path):
    new = documents(200, seed=4, noise=0.6)
    alone, mixed = stock.evaluate(new), stock.evaluate(without_ids(stock_documents[:600]) + new)
    assert (alone["learned_documents"], mixed["learned_documents"]) == (0, 600)
    assert mixed["unlearned_accuracy"] == alone["accuracy"] < mixed["accuracy"]
    assert stock.evaluate(stock_documents[:9])["unlearned_accuracy"] is None
    stock.export(tmp_path / "model.h5")
    assert streamhier.load(tmp_path / "model.h5").evaluate(new)["learned_documents"] is None


@pytest.mark.parametrize("stored", [False, True])
def test_a_column_of_labels_that_was_sorted_alone_is_refused(model, stock_documents, stored):
    rows = list(stock_documents[:600] if stored else documents(600, seed=6, noise=0.3))
    random.Random(0).shuffle(rows)
    mixed = [row | {"path": path} for row, path in zip(rows, sorted(row["path"] for row in rows), strict=True)]
    with pytest.raises(streamhier.InputError, match="nothing to do with its texts"):
        model.update(mixed)
    assert model.version == 1
    assert model.update(mixed, force=True)["changed"]


def test_real_corrections_and_new_meanings_pass(model):
    rows = documents(1500, seed=7, noise=0.55)
    wrong = [
        row for row, path in zip(rows, best(model, [row["text"] for row in rows]), strict=True) if path != row["path"]
    ]
    assert len(wrong) > 300
    assert model.update(wrong, dry_run=True)["accuracy_before"] == 0
    moved = [row | {"path": PATHS[(PATHS.index(row["path"]) + 7) % len(PATHS)]} for row in documents(300, seed=8)]
    assert model.update(moved)["added"] == 300


def test_a_later_correction_of_a_row_without_an_id_replaces_the_earlier(tmp_path):
    rows = documents(200, ids=False)
    model = streamhier.train(rows + [{"text": "blue wok", "path": PATHS[0]}] * 3, tmp_path / "model")
    model.predict(["blue wok"], review=tmp_path / "review.csv")
    (row,) = read_table(tmp_path / "review.csv")
    for path, replaced in (PATHS[4], 3), (PATHS[9], 1), (PATHS[4], 1):
        review = write_table(tmp_path / "checked.csv", [row | {"path": path, "checked": "x"}])
        assert model.update(review)["replaced"] == replaced
        assert best(model, ["blue wok"]) == [path]
    assert model.inspect()["documents"] == 201


def test_one_row_does_not_wipe_out_a_common_text(tmp_path):
    model = streamhier.train(documents(50, ids=False) + [{"text": "cash", "path": PATHS[0]}] * 9, tmp_path / "model")
    assert counts(model.update([("cash", PATHS[1])])) == (1, 0, 0)
    assert counts(model.update([("cash", PATHS[1])])) == (0, 0, 1)


def test_a_row_for_each_id_and_label_is_one_document(tmp_path):
    rows = documents(120)
    wide = [{"id": row["id"], "text": row["text"], "paths": [row["path"], ["z", row["path"][0]]]} for row in rows]
    long = [
        {"id": row["id"], "text": row["text"], "path": path}
        for side in (0, 1, 0)
        for row in wide
        for path in [row["paths"][side]]
    ]
    models = [streamhier.train(source, tmp_path / name) for name, source in (("wide", wide), ("long", long))]
    assert [(model.inspect()["documents"], model.inspect()["several_labels"]) for model in models] == [(120, True)] * 2
    assert models[0].predict(rows, top_k=3) == models[1].predict(rows, top_k=3)
    assert counts(models[0].update(long)) == (0, 0, 120)


def test_a_removal_takes_its_words_and_its_earlier_versions(model):
    secret = {"id": "s", "text": "zqxj vkwp diagnosis", "path": PATHS[0]}
    model.update([secret])
    model.update([secret | {"text": "zqxj vkwp illness"}])
    assert model.vectors(["zqxj diagnosis illness"]).nnz == 3
    model.update(remove=["s"], erase=True)
    assert model.vectors(["zqxj diagnosis illness"]).nnz == 0
    high, low = divmod(int(hash_ids(*Strings.of(["s"]), Strings.of([]).data)[0]), 1 << 32)
    mark = np.array([high, low], "<u4").tobytes()
    assert not [path for path in model.path.rglob("*.h5") if mark in path.read_bytes()]


CLASSES = [" > ".join(path) for path in tree(2, 2)]
NUMBERS = st.lists(st.integers(0, 39), min_size=1, max_size=6, unique=True)


class Ledger(RuleBasedStateMachine):
    """A model and a dictionary get the same changes. Document n has the text of n, and a further word once edited."""

    ids = True

    @initialize()
    def train(self):
        self.folder = Path(tempfile.mkdtemp())
        self.names, self.earlier = dict(zip(CLASSES, CLASSES, strict=True)), None
        self.held = {number: (0, CLASSES[number % 4]) for number in range(100, 108)}
        self.model = streamhier.train(self.rows(self.held), self.folder / "model", taxonomy=CLASSES, titles=False)

    def teardown(self):
        if hasattr(self, "folder"):
            del self.model
            shutil.rmtree(self.folder, ignore_errors=True)

    def rows(self, held):
        return [
            {
                "text": f"item{number} kind{number} size{number} " + "extra" * edit,
                "path": self.names[label].split(" > "),
            }
            | ({"id": str(number)} if self.ids else {})
            for number, (edit, label) in held.items()
        ]

    def change(self, held, names=None, **options):
        before = self.held, self.names
        self.held, self.names = held, names or self.names
        if self.model.update(**options)["changed"]:
            self.earlier = before
        self.compare()

    def compare(self):
        spec = open_snapshot(self.model.path).spec
        stored = spec.corpus.shard_set.read().documents()
        rows, vectors = self.rows(self.held), stored.weighed(spec.vocabulary.weighting).matrix()
        ids = (stored.field(ID).astype(np.uint64) << np.uint64(32) | stored.field(ID_LOW)).tolist()
        wanted = self.model.vectors([row["text"] for row in rows])
        wanted_ids = hash_ids(*Strings.of(row.get("id", "") for row in rows), Strings.of([]).data).tolist()
        assert sorted(
            (ids[at], sorted(vectors[[at]].indices), spec.taxonomy.path(node)) for at, node in enumerate(stored.classes)
        ) == sorted((wanted_ids[at], sorted(wanted[[at]].indices), row["path"]) for at, row in enumerate(rows))
        assert self.model.inspect()["documents"] == len(rows)
        self.model.verify()

    @rule(numbers=NUMBERS, label=st.sampled_from(CLASSES), edit=st.booleans())
    def send(self, numbers, label, edit):
        """New documents, corrections and edits."""
        batch = dict.fromkeys(numbers, (edit and self.ids, label))
        self.change(self.held | batch, source=self.rows(batch))

    @rule(numbers=NUMBERS, label=st.sampled_from(CLASSES))
    def send_everything_again(self, numbers, label):
        held = dict.fromkeys(numbers, (0, label)) | self.held
        self.change(held, source=self.rows(held))

    @precondition(lambda self: self.ids)
    @rule(numbers=NUMBERS)
    def remove(self, numbers):
        self.change({number: one for number, one in self.held.items() if number not in numbers}, remove=numbers)

    @rule(label=st.sampled_from(CLASSES))
    def new_edition(self, label):
        names = self.names | {label: self.names[label] + "x"}
        self.change(self.held, names, taxonomy=list(names.values()), mapping={self.names[label]: names[label]})

    @precondition(lambda self: self.earlier)
    @rule()
    def rollback(self):
        self.model.rollback()
        (self.held, self.names), self.earlier = self.earlier, None
        self.compare()


@pytest.mark.parametrize("ids", [True, False])
def test_the_stored_documents_are_those_of_a_dictionary(ids):
    run_state_machine_as_test(
        type("Machine", (Ledger,), {"ids": ids}),
        settings=settings(
            max_examples=5,
            stateful_step_count=14,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )


def test_a_column_of_ages_is_not_counts(tmp_path):
    ages = np.random.RandomState(0).randint(18, 90, (600, 1))
    labels = np.where(ages[:, 0] < 50, "young", "old")
    whole, shifted = (
        streamhier.HierarchicalClassifier().fit(X[:400], labels[:400]).score(X[400:], labels[400:])
        for X in (ages, ages + 0.5)
    )
    assert whole > max(0.9, shifted - 0.02)
