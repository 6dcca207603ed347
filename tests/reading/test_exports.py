"""Labels as annotation tools and machine-learning libraries save them."""

import json

import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

import streamhier
from tests.corpora import best

NAMES = ["oak", "elm", "ash"]
TICKS = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [0, 0, 0]]
FRAME = pd.DataFrame(TICKS, columns=NAMES).assign(text=["acorn", "bark", "keys", "acorn keys", "stone"])


def saved(frame, kind, folder):
    path = folder / f"a.{kind}"
    savers = {
        "csv": lambda: frame.to_csv(path, index=False),
        "xlsx": lambda: frame.to_excel(path, index=False),
        "parquet": lambda: frame.to_parquet(path),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
    }
    savers.get(kind, list)()
    return {"frame": frame, "dicts": iter(frame.to_dict("records"))}.get(kind, path)


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet", "jsonl", "frame", "dicts"])
@pytest.mark.parametrize("options", [{}, {"label": NAMES}])
def test_a_column_of_0_and_1_for_each_class(kind, options, tmp_path, read):
    assert read(saved(FRAME, kind, tmp_path), **options).paths == [["oak"], ["elm"], ["ash"], ["oak", "ash"], [""]]


def test_numbered_levels_are_not_ticks_and_another_number_among_ticks_is_a_bad_row(write, read):
    assert read(write("a.csv", "text,y1,y2\na,0,0\nb,0,1\n"), label=["y1", "y2"]).paths == [["0 > 0"], ["0 > 1"]]
    assert '"elm" is "2"' in read(write("a.csv", "text,oak,elm\n" + "a,1,0\n" * 300 + "b,0,2\n")).rejects[302].reason


def test_a_model_of_ticks_takes_a_batch_with_none_and_a_new_column(tmp_path):
    model = streamhier.train(FRAME, tmp_path / "model")
    assert model.update(FRAME[-1:].assign(text="pebble"))["new_classes"] == []
    assert model.update(FRAME[-1:].assign(text="cones", fir=1))["new_classes"] == [["fir"]]


@pytest.mark.parametrize("written", [list, lambda row: [float(one) for one in row], str, lambda row: [*map(bool, row)]])
def test_a_list_of_0_and_1_is_numbered_classes(written, read):
    rows = ({"text": "a", "labels": written(row)} for row in TICKS)
    assert read(rows).paths == [["0"], ["1"], ["2"], ["0", "2"], [""]]


def hugging_face(path, labels, feature):
    table = pyarrow.table({"text": ["acorn", "bark", "keys"][: len(labels)], "label": labels})
    info = json.dumps({"info": {"features": {"label": feature}}})
    pyarrow.parquet.write_table(table.replace_schema_metadata({"huggingface": info}), path)
    return path


def test_class_names_come_from_a_parquet_files_metadata(tmp_path, read):
    names = {"names": NAMES, "_type": "ClassLabel"}
    file = hugging_face(tmp_path / "a.parquet", [0, 1, 2], names)
    model = streamhier.train(file, tmp_path / "named")
    assert best(model, ["bark"]) == [["elm"]] and model.evaluate([("keys", 2), ("acorn", "oak")])["accuracy"] == 1
    numbered = streamhier.train([("acorn", 0), ("bark", 1), ("keys", 2)], tmp_path / "numbered")
    assert numbered.evaluate(file)["accuracy"] == 1 and numbered.update(file)["new_classes"] == []
    several = hugging_face(tmp_path / "b.parquet", [[0, 2], [1]], {"feature": names, "_type": "List"})
    assert read(several, label_separator=",").paths == [["oak", "ash"], ["elm"]]
    assert list(read(hugging_face(tmp_path / "c.parquet", [1, -1], names)).rejects) == [2]


@pytest.mark.parametrize(
    ("name", "value", "paths"),
    [
        ("taxonomy", [{"taxonomy": [["tree", "oak"], ["bush"]]}], ["tree > oak", "bush"]),
        ("label", {"choices": ["oak", "elm"]}, ["oak", "elm"]),
        ("labels", "[oak, wych elm]", ["oak", "wych elm"]),
        ("label", "[unknown]", ["[unknown]"]),
    ],
)
def test_the_answers_of_annotation_tools(name, value, paths, tmp_path, read):
    frame = pd.DataFrame({"text": ["a"], name: [value if isinstance(value, str) else json.dumps(value)], "by": [1]})
    assert read(saved(frame, "csv", tmp_path)).paths == read(iter([{"text": "a", name: value}])).paths == [paths]
