"""Every reading is held against the data, and a model reads later input as it read its first."""

import json

import openpyxl
import pytest

import streamhier
from streamhier.core.errors import InputError
from tests.corpora import best


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def signs(source, **options):
    problems = streamhier.check(source, **options)["problems"]
    return " ".join(sign for problem in problems if problem["kind"] == "misreadings" for sign in problem["examples"])


def labelled(*labels):
    return [(f"text {number}", label) for number, label in enumerate(labels)]


@pytest.mark.parametrize(
    ("labels", "options", "sign", "cure"),
    [
        (["a", "b", "c", "a,b", "c,a"], {}, "--label-separator ','", {"label_separator": ","}),
        (["m.A", "m.B", "m.A m.B", "m.B m.A"], {}, "--label-separator ' '", {"label_separator": " "}),
        (["A > B", "C", "A > B, C", "C, A > B"], {}, "--label-separator ','", {"label_separator": ","}),
        (["k__A; p__B", "k__A; p__C", "k__A; p__D"], {}, "--separator ';'", {"separator": ";"}),
        (["1400", "1410", "1411", "2010"], {"code_levels": "2,3,4"}, "--padded-codes", {"padded_codes": True}),
        (list("abcdefg"), {}, "a class of their own; check that --label", None),
        (["1", "1.0", "01"], {}, '"1" and "1.0" are one number', None),
        (["A", "A", "B"], {"taxonomy": ["A > x", "A > y", "B > z"]}, "on an inner node", None),
        (["1 > x", "2 > y", "3 > z"], {}, "every top node has one child", None),
    ],
)
def test_a_sign_in_the_labels_names_the_flag_that_cures_it(flags, labels, options, sign, cure):
    assert sign in signs(labelled(*labels), **options)
    assert cure is None or not signs(labelled(*labels), **options | cure)


def test_labels_that_only_look_a_little_odd_are_no_sign():
    assert not signs(labelled(*["Home", "Garden", "Home Garden", "TV/Film", "Salt, coarse", "1.1", "1.10"] * 2))


def test_spellings_that_training_takes_as_one_are_no_sign():
    assert not signs(labelled("1", "1", "1.0", "2"))


def test_a_text_that_runs_on_from_its_label(write):
    lines = [f"__label__{label},{word} today" for label in ("news", "sport") for word in ("rain", "vote")]
    assert "runs on" in signs(write("a.txt", "\n".join(lines)))


def test_texts_that_are_lists_of_numbers():
    assert "lists of numbers" in signs([(str([0.25, -1e-05, 0.5] * 9), "a")] * 2)
    assert not signs([("1.5 2.5 mm wire", "a")] * 2)


def test_check_shows_what_it_understood_and_does_not_call_a_misreading_sound(cli, write):
    write("t.csv", "Main,Sub\nToys,Kites\nToys,Dolls\nBooks,Maps\n")
    write("a.csv", "id,text,label\n7,red   kite,Kites\n")
    printed = cli("check", "a.csv", "--taxonomy", "t.csv").stdout
    assert 'a.csv:2 (id 7): "red kite" is "Toys > Kites"' in printed and "  Main > Sub\n" in printed
    assert "--taxonomy-header 1" in printed and "Nothing looks wrong" not in printed
    assert "Nothing looks wrong" in cli("check", "a.csv", "--taxonomy", "t.csv", "--taxonomy-header", "1").stdout


def test_a_sign_stops_train_and_update_unless_the_input_is_taken_as_is(tmp_path):
    rows = labelled("a", "b", "c", "a,b", "c,a")
    assert [problem["stops_training"] for problem in streamhier.check(rows)["problems"]] == [True]
    assert [problem["stops_training"] for problem in streamhier.check(rows, as_is=True)["problems"]] == [False]
    with pytest.raises(InputError, match=r'label_separator=",".*as_is=True'):
        streamhier.train(rows, tmp_path / "model")
    model = streamhier.train(rows, tmp_path / "model", as_is=True)
    assert model.update([("plain", "a")])["added"] == 1
    more = [(f"other {letter}", f"z|{letter}") for letter in "abc"]
    with pytest.raises(InputError, match="as_is=True"):
        model.update(more)
    assert model.update(more, as_is=True)["added"] == 3


def test_one_example_of_each_class_is_pointed_out_and_learned(write, tmp_path, caplog):
    file = write("a.csv", "name,price,category\n" + "".join(f"thing{n},{n}.50,P{n}\n" for n in range(7)))
    assert best(streamhier.train(file, tmp_path / "model"), ["thing3"]) == [["P3"]]
    assert "a class of their own" in caplog.text


def test_names_that_are_made_of_other_names_are_classes(tmp_path):
    rows = labelled(*["Science", "Fiction", "Science Fiction", "Art", "History", "Art History"] * 2)
    assert streamhier.train(rows, tmp_path / "model").inspect()["classes"] == 6
    with pytest.raises(InputError, match="label_separator"):
        streamhier.train([*rows, ("text", "History Art")], tmp_path / "other")


def test_a_first_class_without_children_is_no_header(write, tmp_path):
    taxonomy = write("t.txt", "Gift cards\nToys > Kites\nToys > Dolls\nBooks > Maps\nBooks > Novels\n")
    assert best(streamhier.train([("red kite", "Kites")], tmp_path / "model", taxonomy=taxonomy), ["kite"])


def test_a_header_is_never_learned_as_a_class(write, tmp_path):
    taxonomy = write("t.csv", "Main,Sub\nToys,Kites\nToys,Dolls\nBooks,Maps\n")
    with pytest.raises(InputError, match="taxonomy_header=1"):
        streamhier.train([("red kite", "Kites")], tmp_path / "model", taxonomy=taxonomy)


CODES = {"11": "Crop farming", "22": "Power supply"}
FIRMS = [(f"{word} {n}", code) for n in range(4) for word, code in [("wheat", "11"), ("volts", "22")]]


def test_a_column_that_describes_the_label_is_pointed_out_and_a_placeholder_is_not(tmp_path, caplog):
    rows = [{"name": name, "label": code, "description": CODES[code]} for name, code in FIRMS]
    (problem,) = streamhier.check(rows)["problems"]
    assert (problem["kind"], problem["stops_training"]) == ("leaks", False)
    streamhier.train(rows, tmp_path / "model")
    assert '"description" is the same for all rows with one label' in caplog.text
    assert not streamhier.check([row | {"description": "n/a"} for row in rows])["problems"]


PAYEES = {"Hilltop Homes": "Rent", "Brightgas": "Energy", "Freshmart": "Groceries"}


@pytest.mark.parametrize("header", ["date,description,amount,category", "date,name,description,category"])
def test_a_ledger_is_learned_by_its_payees(header, write, tmp_path):
    def ledger(months):
        rows = [
            f"2026-{month:02}-03,{name},{month * 31 + len(name)},{PAYEES[name]}" for month in months for name in PAYEES
        ]
        return write("ledger.csv", "\n".join([header, *rows]))

    model = streamhier.train(ledger(range(1, 21)), tmp_path / "model")
    assert model.evaluate(ledger([21, 22]))["accuracy"] == 1
    assert model.inspect()["held_out"] in (None, {"documents": 60, "accuracy": 1})


def test_a_sheet_of_stock_is_not_taken_for_more_products(tmp_path):
    book = openpyxl.Workbook()
    sheets = {
        "Products": [("sku", "name", "category"), (1, "kite", "Toys")],
        "Stock": [("sku", "name", "quantity"), (1, "kite", 4)],
    }
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    result = streamhier.check(tmp_path / "a.xlsx")
    assert result["documents"] == 1 and 'not using the sheets "Stock"' in result["readings"][0]


def test_a_model_remembers_the_encoding_for_text_that_is_not_utf8(tmp_path):
    for name, text in {"Хлеб": "свежий", "Стол": "дубовый"}.items():
        (tmp_path / "texts" / name).mkdir(parents=True)
        (tmp_path / "texts" / name / "1.txt").write_bytes(text.encode("cp1251"))
    model = streamhier.train(tmp_path / "texts", tmp_path / "model", encoding="cp1251")
    (tmp_path / "texts/Хлеб/2.txt").write_text("свежий", "utf-8")
    assert model.evaluate(tmp_path / "texts")["accuracy"] == 1


def test_a_model_remembers_the_columns_that_were_guessed(write, tmp_path):
    rows = "".join(f"item {n},{name},{code}\n" for n, (name, code) in enumerate(FIRMS))
    model = streamhier.train(write("a.csv", "title,description,category\n" + rows), tmp_path / "model")
    for lacking in (write("b.csv", "title,descr\na,b\n"), [{"title": "a", "descr": "b"}] * 2):
        with pytest.raises(InputError, match='"description"'):
            model.predict(lacking)
    with pytest.raises(InputError, match='"title"'):
        model.predict(write("b.csv", "id,supplier\n1,b\n"))
    with pytest.raises(InputError, match='"category"'):
        model.evaluate(write("b.csv", "title,description,topic\na,b,11\n"))
    assert model.evaluate(write("b.csv", "text,label\nvolts,22\n"))["accuracy"] == 1
    uneven = [{"title": "volts", "price": 1}, {"description": "wheat"}]
    assert best(model, uneven) == best(model, ["volts", "wheat"]) == [["22"], ["11"]]
    assert best(model, write("b.csv", "title,descr\na,volts\n"), text=["title", "descr"]) == [["22"]]


def test_a_column_renamed_in_a_later_file_or_sheet_is_refused(write, tmp_path):
    files = [write(f"{name}.csv", f"title,{name},label\na,b,c\n") for name in ("description", "descr")]
    with pytest.raises(InputError, match=r'descr.csv:1: .*"description"'):
        streamhier.check(files)
    book = openpyxl.Workbook()
    sheets = {"Jan": [("text", "label"), ("a", "b")], "Notes": [("label",), ("b",)]}
    for name, rows in (sheets | {"Feb": [("text", "lable"), ("c", "d")]}).items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        book.save(tmp_path / f"{name}.xlsx")
    assert streamhier.check(tmp_path / "Notes.xlsx")["documents"] == 1
    with pytest.raises(InputError, match='sheet "Feb"'):
        streamhier.check(tmp_path / "Feb.xlsx")


def test_within_a_key_that_no_record_has_is_refused(stock, write):
    for records in ([{"text": "a", "sector": ""}], write("a.jsonl", '{"text": "a", "sector": ""}\n' * 1100)):
        with pytest.raises(InputError, match=r'"sectr".*within'):
            list(stock.predict(records, within="sectr"))


def test_a_decomposed_name_is_the_composed_one(write, tmp_path):
    one, two = "Gem\u00fcse", "Gemu\u0308se"
    rows = [("lauch", one), ("kohl", two), ("birne", "Obst")]
    assert streamhier.check(rows)["classes"]["count"] == 2
    for taxonomy in (write("t.txt", f"{two}\nObst\n"), write("t.json", json.dumps({two: {}, "Obst": {}}))):
        result = streamhier.check(rows, taxonomy=taxonomy)
        assert (result["documents"], result["problems"]) == (3, [])


def test_a_model_in_a_folder_tree_is_no_class(write, tmp_path):
    for name in ("tea", "jam"):
        (tmp_path / name).mkdir()
        write(f"{name}/1.txt", name)
    streamhier.train(tmp_path, tmp_path / "model")
    write("streamhier-rejects.jsonl", "{}")
    (tmp_path / "model" / "streamhier.lock").unlink(missing_ok=True)
    assert streamhier.check(tmp_path)["rows"] == 2


def test_the_next_edition_is_read_as_the_first_was(write, tmp_path):
    first = "Nr,Wort\n1111,Soy\n1112,Wheat\n2211,Power\n"
    flags = {"taxonomy_id": "Nr", "taxonomy_title": "Wort", "code_levels": "2,4"}
    streamhier.train([("beans", "1111")], tmp_path / "model", taxonomy=write("1.csv", first), **flags)
    model = streamhier.load(tmp_path / "model")
    paths = "11 - Farms\n1111 - Farms > Soy\n1112 - Farms > Wheat\n22 - Grid\n2211 - Grid > Power\n2213 - Grid > Gas\n"
    for second in (first + "2213,Gas\n", "code,title" + first[7:] + "2213,Gas\n", paths):
        changes = model.update(taxonomy=write("2.csv", second), dry_run=True)["taxonomy"]
        assert {change: nodes for change, nodes in changes.items() if nodes} == {"added": [["22", "2213"]]}


SKOS = """@prefix s: <http://www.w3.org/2004/02/skos/core#> . @prefix : <http://x.org/> .
@prefix owl: <http://www.w3.org/2002/07/owl#> . @prefix dct: <http://purl.org/dc/terms/> .
:a a s:Concept; s:notation "1"; s:prefLabel "cars"@en, "autot"@fi; s:altLabel "kärryt"@fi .
:b a s:Concept; s:notation "2"; s:prefLabel "dogs"@en, "koirat"@fi .
:c a s:Concept; s:notation "3"; s:prefLabel "pups"@en, "pennut"@fi .
:z a s:Concept; s:notation "9"; s:prefLabel "hurtat"@fi; owl:deprecated true; dct:isReplacedBy :b .
"""


def test_a_model_keeps_the_uris_and_language_of_its_vocabulary(write, tmp_path):
    documents = write("a.tsv", "moottori\t<http://x.org/a>\nvinku\t<http://x.org/c>\n")
    streamhier.train(documents, tmp_path / "model", taxonomy=write("t.ttl", SKOS), language="fi")
    model = streamhier.load(tmp_path / "model")
    assert best(model, ["kärryt", "hurtat"]) == [["1"], ["2"]]
    assert model.evaluate([("koirat", "<http://x.org/z>"), ("moottori", "http://x.org/a")])["accuracy"] == 1
    report = model.update(taxonomy=write("t.ttl", SKOS + ":c owl:deprecated true; dct:isReplacedBy :b ."))
    assert [change for change, count in report["edition"].items() if count] == ["merged"]
    assert model.predict(["vinku"])[0]["titles"] == ["koirat"]


def test_a_model_numbers_vowpal_wabbit_features_as_in_training(write, tmp_path):
    model = streamhier.train(write("a.vw", "1 |f 1:1\n2 |f 2:1\n3 |f 3:1 |g 1:1\n"), tmp_path / "model")
    assert best(model, write("b.vw", "1 |f 1:1\n2 |f 2:1\n")) == [["1"], ["2"]]
