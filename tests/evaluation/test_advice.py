"""`advise` finds what was spoiled on purpose, finds nothing in a sound taxonomy, and its table can be applied."""

import json
import random
import shutil

import numpy as np
import openpyxl
import pytest
from scipy import sparse

import streamhier
from streamhier.core.options.resources import Resources
from streamhier.core.runtime.workers import Workers
from streamhier.evaluation.advice.neighbours import nearest
from tests import corpora

PATHS = corpora.tree(3, 3, 3)
HOME, ASTRAY = ["a", "aa", "aaa"], ["c", "cb", "aaa"]
WHOLE, TWIN = ["b", "ba", "bab"], ["b", "ba", "=twin"]
UNSEEN = ["b", "bc", "bcc"]


def spoiled_rows():
    chance, rows = random.Random(0), corpora.documents(1300, [path for path in PATHS if path != UNSEEN], noise=0.1)
    for row in rows:
        if row["path"] == HOME:
            row["path"] = ASTRAY
        elif row["path"] == WHOLE and chance.random() < 0.4:
            row["path"] = TWIN
    return rows


def new_rows():
    """Those of the unseen class have a subject of their own, as real ones do."""
    rows = corpora.documents(540, PATHS, seed=3, noise=0.1)
    for row in rows:
        if row["path"] == UNSEEN:
            row["text"] += " " + " ".join(corpora.jargon(UNSEEN, 2)[:4])
    return rows


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return streamhier.train(spoiled_rows(), tmp_path_factory.mktemp("spoiled") / "model", features="words")


@pytest.fixture
def spoiled(trained, tmp_path):
    return streamhier.load(shutil.copytree(trained.path, tmp_path / "model"))


def test_it_names_the_misplaced_class_and_the_twins_and_only_reads_the_model(trained):
    before = corpora.contents(trained.path)
    advice = trained.advise()
    assert [(move["path"], move["to"]) for move in advice["moves"]] == [(ASTRAY, HOME[:2])]
    assert '"aab"' in advice["moves"][0]["evidence"] and '"cb"' in advice["moves"][0]["evidence"]
    assert [merge["paths"] for merge in advice["merges"]] == [[TWIN, WHOLE]]
    assert "new_classes" not in advice and corpora.contents(trained.path) == before
    assert trained.advise(workers=1, memory="512MB") == advice


def test_a_sound_taxonomy_gets_no_advice(stock, cli):
    assert stock.advise(corpora.documents(400, seed=4, noise=0.3)) == {
        "moves": [],
        "merges": [],
        "levels": [],
        "new_classes": [],
    }
    assert "nothing to change" in cli("advise", "--model", stock.path).stdout


def test_a_level_that_means_nothing_is_named_and_can_be_taken_out(tmp_path):
    leaves = [[f"class {number}"] for number in range(60)]
    rows = corpora.documents(3000, leaves, noise=0.45)
    rows = [row | {"path": [f"shelf {leaves.index(row['path']) % 4}", *row["path"]]} for row in rows]
    model = streamhier.train(rows, tmp_path / "model", tune=False)
    (level,) = model.advise(output=tmp_path / "advice.csv")["levels"]
    assert level["level"] == 1 and level["accuracy_without"] > level["accuracy_with"]
    tick(tmp_path / "advice.csv", "remove level")
    model.update(mapping=tmp_path / "advice.csv")
    assert corpora.finds(model, leaves)


def test_rows_of_an_unseen_class_make_a_group_with_its_words_and_its_parent(trained):
    rows = new_rows()
    (group,) = trained.advise(rows)["new_classes"]
    paths = [row["path"] for row in rows if row["id"] in group["ids"]]
    assert paths.count(UNSEEN) >= max(15, 0.8 * len(paths))
    assert group["parent"] == UNSEEN[:2] and set(group["words"][:4]) <= set(corpora.jargon(UNSEEN, 2))
    assert set(group["examples"]) <= set(corpora.texts(rows))


def test_many_rows_of_a_known_class_are_no_new_class(trained):
    rows = corpora.documents(300, [PATHS[4]], seed=5, noise=0.1) + corpora.documents(200, PATHS[:10], seed=6, noise=0.1)
    assert trained.advise(rows)["new_classes"] == []


def tick(path, *changes, **cells):
    rows = [row | {"accept": "x"} | cells if row["change"] in changes else row for row in corpora.read_table(path)]
    write(path, rows)


def write(path, rows):
    columns = list(rows[0])
    lines = [columns, *([row[name] for name in columns] for row in rows)]
    path.write_text("".join(",".join('"' + cell.replace('"', '""') + '"' for cell in line) + "\n" for line in lines))


def test_the_ticked_changes_are_applied_and_no_others(spoiled, cli, tmp_path):
    corpora.write_table(tmp_path / "new.csv", [{"text": row["text"]} for row in new_rows()])
    said = cli("advise", "new.csv", "--model", "model", "--output", "advice.xlsx").stdout
    assert 'Move "c > cb > aaa" under "a > aa"' in said and "Add a class under" in said
    book = openpyxl.load_workbook("advice.xlsx")
    assert {cell.data_type for row in book.active.iter_rows() for cell in row if cell.value} == {"s"}
    for accept, change, path, *_ in book.active.iter_rows(min_row=2):
        if change.value in ("move", "new class"):
            accept.value = "x"
        if change.value == "new class":
            path.value = "bcc"
    book.save("advice.xlsx")
    cli("update", "--model", "model", "--mapping", "advice.xlsx")
    model = streamhier.load("model")
    assert corpora.finds(model, [HOME, UNSEEN])
    advice = json.loads(cli("advise", "--model", "model", "--json").stdout)
    assert not advice["moves"] and [merge["paths"] for merge in advice["merges"]] == [[TWIN, WHOLE]]
    model.update(corpora.documents(10, [UNSEEN, ["d"]], seed=8))
    assert corpora.finds(model, [UNSEEN, ["d"]])


def test_a_merge_keeps_the_documents_of_both(spoiled, tmp_path):
    spoiled.advise(output=tmp_path / "advice.csv")
    tick(tmp_path / "advice.csv", "merge")
    spoiled.update(mapping=tmp_path / "advice.csv")
    assert spoiled.inspect()["documents"] == 1300 and not spoiled.advise()["merges"]
    assert spoiled.predict([corpora.typical(WHOLE)])[0]["score"] > 0.8


@pytest.mark.parametrize(
    ("cells", "complaint"),
    [
        ({"accept": ""}, "no change is accepted"),
        ({"accept": "perhaps"}, r"advice.csv:2: .*perhaps"),
        ({"change": "shift"}, r"advice.csv:2: the change .*shift"),
        ({"to": "a > nowhere"}, r"advice.csv:2: .*nowhere"),
        ({"path": "a"}, r"advice.csv:2: a class cannot go under itself"),
        ({"change": "merge", "to": ""}, r"advice.csv:2: `to` is empty"),
        ({"change": "new class", "path": "aab"}, 'there is a class "aab" there already'),
    ],
)
def test_a_bad_row_is_named_and_changes_nothing(spoiled, tmp_path, cells, complaint):
    write(tmp_path / "advice.csv", [{"accept": "x", "change": "move", "path": "c > cb > aaa", "to": "a > aa"} | cells])
    with pytest.raises(streamhier.InputError, match=complaint):
        spoiled.update(mapping=tmp_path / "advice.csv")
    assert spoiled.version == 1


def test_a_table_with_ticks_is_not_overwritten(trained, tmp_path):
    trained.advise(output=tmp_path / "advice.csv")
    tick(tmp_path / "advice.csv", "move")
    ticked = (tmp_path / "advice.csv").read_bytes()
    trained.advise(output=tmp_path / "advice.csv")
    assert ticked in corpora.contents(tmp_path).values()


def test_with_ids_a_merged_code_still_counts_and_an_emptied_branch_goes(tmp_path):
    taxonomy = tmp_path / "codes.csv"
    taxonomy.write_text(
        "id,parent,title\nF,,Food\nF1,F,Milk\nF2,F,Cheese\nH,,Household\nH1,H,Soap\nH2,H,Chilled\nH21,H2,Yogurt\n"
    )
    rows = [
        (f"{word} {size}", code)
        for word, code in [("milk", "F1"), ("brie", "F2"), ("soap", "H1"), ("skyr", "H21")]
        for size in "ab"
    ]
    model = streamhier.train(rows, tmp_path / "model", taxonomy=taxonomy)
    changes = [("move", "H21", "F"), ("merge", "F2", "F1"), ("new class", "Brooms", "H")]
    write(
        tmp_path / "advice.csv", [{"accept": "x", "change": one, "path": path, "to": to} for one, path, to in changes]
    )
    model.update(mapping=tmp_path / "advice.csv")
    model.update([("gouda", "F2")])
    assert corpora.best(model, ["skyr", "brie", "gouda", "brooms"]) == [
        ["F", "H21"],
        ["F", "F1"],
        ["F", "F1"],
        ["H", "new-1"],
    ]
    model.export(tmp_path / "now.csv")
    assert sorted(row["id"] for row in corpora.read_table(tmp_path / "now.csv")) == [
        "F",
        "F1",
        "H",
        "H1",
        "H21",
        "new-1",
    ]


def test_an_export_has_no_documents_to_advise_by(stock, tmp_path):
    stock.export(tmp_path / "model.h5")
    with pytest.raises(streamhier.OptionError, match="give the folder"):
        streamhier.load(tmp_path / "model.h5").advise()


def test_the_report_shows_the_advice_and_the_flows(trained, tmp_path):
    trained.report(corpora.documents(300, PATHS[:17], seed=9, noise=0.4), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "c &gt; cb &gt; aaa" in page and "<title>a → c: " in page


def test_the_nearest_rows_are_those_of_a_full_product():
    chance = np.random.default_rng(0)
    matrix = sparse.csr_array(chance.random((700, 90), np.float32) * (chance.random((700, 90)) < 0.2))
    families = chance.integers(0, 9, 700)
    with Workers(Resources()) as workers:
        found = nearest(matrix, 4, families, workers)
    cosines, are_related = (matrix @ matrix.T).toarray(), families[:, None] == families
    np.fill_diagonal(cosines, 0)
    for side, allowed in zip(found, (are_related, ~are_related), strict=True):
        assert side.cosines == pytest.approx(-np.sort(-cosines * allowed)[:, :4], rel=1e-4)
        assert side.cosines == pytest.approx(np.take_along_axis(cosines, side.rows, 1), rel=1e-4)


def test_short_texts_that_share_just_one_common_word_are_no_new_class(tmp_path):
    rare = [{"text": f"item{number}x goods", "path": PATHS[number % 27]} for number in range(500)]
    model = streamhier.train(corpora.documents(270, PATHS) + rare[:250], tmp_path / "model", features="words")
    assert model.advise(corpora.documents(270, PATHS, seed=3) + rare[250:])["new_classes"] == []


def test_where_the_sample_is_thin_a_merge_rests_on_more_documents(trained, monkeypatch):
    monkeypatch.setattr("streamhier.evaluation.advice.classes._SAMPLED_TERMS", 3000)
    monkeypatch.setattr("streamhier.evaluation.advice.merges._SUSPECTS", 3)
    (merge,) = trained.advise()["merges"]
    assert merge["paths"] == [TWIN, WHOLE] and merge["documents"] > 30
