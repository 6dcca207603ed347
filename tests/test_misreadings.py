"""Every reading is held against the data, and a model reads later input as it read its first."""

import json

import pytest

import streamhier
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
        (["+1", "1", "1.0", "01"], {}, '"+1" and "1" and "1.0" are one number', None),
        (["A", "A", "B"], {"taxonomy": ["A > x", "A > y", "B > z"]}, "on an inner node", None),
        (["1 > x", "2 > y", "3 > z"], {}, "every top node has one child", None),
    ],
)
def test_a_sign_in_the_labels_names_the_flag_that_cures_it(labels, options, sign, cure):
    assert sign in signs(labelled(*labels), **options)
    assert cure is None or not signs(labelled(*labels), **options | cure)


def test_labels_that_only_look_a_little_odd_are_no_sign():
    assert not signs(labelled(*["Home", "Garden", "Home Garden", "TV/Film", "Salt, coarse", "1.1", "1.10"] * 2))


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


def test_train_and_update_give_the_same_warnings(write, tmp_path, caplog):
    rows = [{"title": "tea", "label": "x;y"}] * 1001 + [{"title": "jam", "label": f"x;{n}", "n": 1} for n in "ab"]
    path = write("a.jsonl", "\n".join(map(json.dumps, rows)))
    assert 'a.jsonl:1002: the key "n"' in signs(path)
    model = streamhier.train(path, tmp_path / "model")
    assert 'a.jsonl:1002: the key "n"' in caplog.text and "--separator ';'" in caplog.text
    caplog.clear()
    model.update([("0.5 " * 9, f"z|{n}") for n in "abc"], dry_run=True)
    assert "lists of numbers" in caplog.text and "--separator '|'" in caplog.text
    assert len(model.predict({"text": ["tea", "jam"]})) == 2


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
