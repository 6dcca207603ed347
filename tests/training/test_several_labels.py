import numpy as np
import pytest
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

import streamhier
from tests.corpora import PATHS, best, documents, finds, read_table, typical

# "shared" has two parents, and its children have two routes each.
LINKS = ["top a", "top b", "a a1", "a shared", "b shared", "b b1", "shared s1", "shared s2"]
ROUTES = [["a", "a1"], ["b", "b1"], ["a", "shared", "s1"], ["a", "shared", "s2"]]


def paired(count, seed=0, noise=0.0):
    """Two documents in three have a second label."""
    others = documents(count, PATHS[::-1][:17], seed=seed + 100, noise=noise)
    rows = []
    for number, (row, other) in enumerate(zip(documents(count, seed=seed, noise=noise), others, strict=True)):
        parts = [row, other] if number % 3 and row["path"] != other["path"] else [row]
        text = " ".join(part["text"] for part in parts)
        rows.append({"id": row["id"], "text": text, "paths": [part["path"] for part in parts]})
    return rows


def own_documents(model):
    return {row["path"][-1]: row["own_documents"] for row in model.inspect(depth=None)["tree"] if row["own_documents"]}


def label_sets(model, texts, threshold=0.3):
    return [sorted(one["path"] for one in record["labels"]) for record in model.predict(texts, threshold=threshold)]


@pytest.fixture(scope="module")
def several(tmp_path_factory):
    return streamhier.train(paired(900, noise=0.1), tmp_path_factory.mktemp("several") / "model", features="words")


@pytest.fixture
def graph(tmp_path):
    (tmp_path / "links.txt").write_text("\n".join(LINKS))
    return streamhier.train(
        documents(60, ROUTES), tmp_path / "graph", taxonomy=tmp_path / "links.txt", features="words"
    )


def test_a_threshold_gives_the_set_of_labels(several):
    assert (several.inspect()["documents"], several.inspect()["several_labels"]) == (900, True)
    texts = [typical(PATHS[0]), f"{typical(PATHS[1])} {typical(PATHS[10])}"]
    assert label_sets(several, texts) == [[PATHS[0]], [PATHS[1], PATHS[10]]]
    assert [len(labels) for labels in label_sets(several, texts, 0)] == [18, 18]


def test_the_figures_of_sets_are_scikit_learns(several):
    rows = paired(300, seed=1, noise=0.2)
    figures = several.evaluate(rows, threshold=0.4, top_k=3)
    records = several.predict([row["text"] for row in rows], top_k=3)
    ranked = [[one["path"] for one in (record, *record["alternatives"])] for record in records]
    hits = np.array([[path in row["paths"] for path in paths] for row, paths in zip(rows, ranked, strict=True)])
    assert figures["precision_at_k"] == pytest.approx([hits[:, :k].mean() for k in (1, 2, 3)])
    figures = several.evaluate(rows, threshold=0.05)
    binary = MultiLabelBinarizer().fit([map(str, PATHS)])
    true = binary.transform(map(str, row["paths"]) for row in rows)
    given = binary.transform(map(str, paths) for paths in label_sets(several, [row["text"] for row in rows], 0.05))
    assert figures["micro_f1"] == pytest.approx(f1_score(true, given, average="micro"))
    assert figures["macro_f1"] == pytest.approx(f1_score(true, given, average="macro"))


def test_evaluate_judges_the_sets_that_predict_gives_however_large(several):
    rows = paired(30, seed=1)
    labels = sum(len(row["paths"]) for row in rows)
    assert several.evaluate(rows, threshold=0)["micro_f1"] == pytest.approx(2 * labels / (labels + 18 * len(rows)))


def test_a_table_holds_the_set_in_one_cell(several, tmp_path):
    several.predict([f"{typical(PATHS[1])} {typical(PATHS[10])}"], threshold=0.3, output=tmp_path / "out.csv")
    assert sorted(read_table(tmp_path / "out.csv")[0]["labels"].split("; ")) == ["a > aa > aab", "b > bc > bca"]


def test_a_label_given_twice_counts_once(tmp_path):
    rows = [{"text": "one", "labels": ["x", "x", "a > x"]}, {"text": "two", "labels": ["y"]}]
    model = streamhier.train(rows, tmp_path / "model", taxonomy=[["a", "x"], ["a", "y"]])
    assert (own_documents(model), model.inspect()["documents"]) == ({"x": 1, "y": 1}, 2)
    assert model.evaluate(rows, threshold=0.5)["micro_f1"] == 1


def test_updates_add_replace_and_remove_all_of_a_documents_labels(model):
    row = {"id": "both", "text": "quokka wombat", "paths": [["p"], ["q", "r"]]}
    assert model.update([row])["added"] == 1
    assert model.inspect()["several_labels"]
    assert model.update([row | {"paths": row["paths"][::-1]}])["unchanged"] == 1
    assert model.update([row | {"paths": [["p"], ["s"], PATHS[0]]}])["replaced"] == 1
    counts = own_documents(model)
    assert (counts["p"], counts["s"], counts["aaa"], "r" in counts) == (1, 1, 101, False)
    assert model.update(remove=["both"])["removed"] == 1
    assert set(own_documents(model).values()) == {100}
    assert model.verify()["versions"] == [4, 3]


@pytest.mark.parametrize("gone", ["x", "y"])
@pytest.mark.parametrize("how", ["merged", "dropped"])
def test_a_document_outlives_the_loss_of_one_of_its_labels(tmp_path, gone, how):
    kept = "y" if gone == "x" else "x"
    rows = [{"id": "1", "text": "both", "labels": ["x", "y"]}, {"id": "2", "text": "other", "labels": ["z"]}]
    model = streamhier.train(rows, tmp_path / "model")
    way = {"mapping": {gone: kept}} if how == "merged" else {"vanished": "drop"}
    assert model.update(taxonomy=[[kept], ["z"]], **way)["removed"] == 0
    assert (own_documents(model), model.inspect()["documents"]) == ({kept: 1, "z": 1}, 2)
    assert model.update(remove=["1"])["removed"] == 1


def test_pruning_keeps_the_sets(tmp_path):
    model = streamhier.train(paired(450), tmp_path / "model", features="words")
    assert model.prune("levels:2")["nodes_pruned"] == 9
    assert label_sets(model, [f"{typical(PATHS[1])} {typical(PATHS[10])}"]) == [[PATHS[1], PATHS[10]]]


def test_a_class_with_two_routes_appears_once_and_either_route_names_it(graph):
    record = graph.predict([typical(ROUTES[2])], top_k=10)[0]
    assert sorted(one["path"] for one in [record, *record["alternatives"]]) == sorted(ROUTES)
    assert label_sets(graph, [typical(ROUTES[2])], 0) == [sorted(ROUTES)]
    assert graph.evaluate([(typical(ROUTES[2]), ["b", "shared", "s1"])])["accuracy"] == 1
    assert (graph.inspect()["documents"], graph.inspect()["classes"]) == (60, 4)


def test_several_parents_in_updates_editions_and_exports(graph, tmp_path):
    graph.update([("quokka wombat", ["b", "shared", "s2"])] * 3)
    assert best(graph, ["quokka wombat"]) == [ROUTES[3]]
    graph.export(tmp_path / "graph.h5")
    assert finds(streamhier.load(tmp_path / "graph.h5"), ROUTES)
    (tmp_path / "links.txt").write_text("\n".join(link for link in LINKS if link != "a shared"))
    graph.update(taxonomy=tmp_path / "links.txt")
    assert best(graph, ["quokka wombat"]) == [["b", "shared", "s2"]]
    assert graph.verify()["versions"] == [3, 2]


def test_a_new_second_parent_is_shown_in_the_difference(graph, tmp_path):
    (tmp_path / "links.txt").write_text("\n".join([*LINKS, "b a1"]))
    assert any(graph.update(taxonomy=tmp_path / "links.txt", dry_run=True)["taxonomy"].values())


@pytest.mark.parametrize("method", ["flat", "levels:1", "levels:2", "margin"])
def test_several_parents_in_pruning(graph, method):
    graph.prune(method)
    graph.update(documents(4, ROUTES, seed=1))
    assert finds(graph, ROUTES)
    assert len(graph.predict([typical(ROUTES[2])], top_k=10)[0]["alternatives"]) == 3


def test_a_title_lets_a_class_without_documents_be_predicted(tmp_path):
    file = tmp_path / "taxonomy.csv"
    file.write_text("id,parent,title,description\n1,,Animals,\n2,,Oaks,acorn trees\n11,1,Cats,\n12,1,Dogs,\n")
    rows = [("purr", "11"), ("bark", "12")]
    model = streamhier.train(rows, tmp_path / "model", taxonomy=file)
    assert [one["titles"] for one in model.predict(["an acorn", "purr"])] == [["Oaks"], ["Animals", "Cats"]]
    model.predict(["purr"], output=tmp_path / "out.csv")
    assert {"path": "1 > 11", "titles": "Animals > Cats"}.items() <= read_table(tmp_path / "out.csv")[0].items()
    assert (model.inspect()["documents"], model.inspect()["classes"]) == (2, 3)
    assert streamhier.train(rows, tmp_path / "bare", taxonomy=file, titles=False).inspect()["classes"] == 2


def test_without_calibration_several_labels_can_still_pass_a_threshold(tmp_path):
    rows = [{"text": "oak lamp", "paths": [["wood"], ["light"]]}, {"text": "wool sock", "paths": [["cloth"]]}] * 5
    model = streamhier.train([*rows, {"text": "oak", "paths": [["wood"]]}], tmp_path / "model")
    (record,) = model.predict(["oak lamp"], threshold=0.7)
    assert sorted(label["path"] for label in record["labels"]) == [["light"], ["wood"]]


def test_tied_labels_come_in_one_order_however_many_are_asked_for(tmp_path):
    groups = [[f"g{group}c{at}" for at in range(40)] for group in range(3)]
    rows = [{"text": f"w{at % 3} x{at}", "labels": groups[at % 3]} for at in range(12)]
    model, texts = streamhier.train(rows, tmp_path / "model"), ["w0", "w1", "w2", "w1 w2"]

    def ranked(**options):
        records = model.predict(texts, **options)
        return [
            [(one["path"], one["score"]) for one in [record, *record.get("alternatives", ())]] for record in records
        ]

    longest = ranked(top_k=25)
    for top_k in (1, 2, 7, 12):
        assert ranked(top_k=top_k) == [one[:top_k] for one in longest]
    assert ranked(review=tmp_path / "review.csv") == ranked()


def test_a_set_can_be_limited(stock, stock_documents):
    texts = [row["text"] for row in stock_documents[:5]]
    for threshold in (0, 1e-5):
        whole = [one["labels"] for one in stock.predict(texts, threshold=threshold)]
        assert max(map(len, whole)) > 2
        assert [one["labels"] for one in stock.predict(texts, threshold=threshold, max_labels=2)] == [
            s[:2] for s in whole
        ]
    with pytest.raises(streamhier.OptionError, match="threshold"):
        stock.predict(texts, max_labels=2)


def test_evaluate_measures_the_limited_sets(stock, stock_documents):
    rows = stock_documents[:50]
    assert stock.evaluate(rows, threshold=0, max_labels=1)["micro_f1"] == stock.evaluate(rows)["micro_f1"]
