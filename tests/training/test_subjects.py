"""Indexing by a thesaurus, in which most subjects have no document."""

import random

import openpyxl
import pytest

import streamhier
from tests import corpora

TITLES = {f"p{at}": " ".join(corpora.jargon([str(at)], 0)[:2]) for at in range(1500)}
BROADER = "id,parent,title\n1,,Economics\n2,1,Unemployment\n3,2,Youth unemployment\n4,1,Inflation\n5,,Sport\n"


def documents(count, seed, decoys=4):
    """Each names its two subjects with another ending, beside the words of others in the wrong order.

    None has the last subject.
    """
    chance, rows = random.Random(seed), []
    for _ in range(count):
        own, others = chance.sample(list(TITLES)[:-1], 2), chance.sample(list(TITLES), decoys)
        phrases = [TITLES[one][:-1] + "en" for one in own if chance.random() < 0.9]
        phrases += [" ".join(TITLES[one].split()[::-1]) for one in others]
        rows.append({"text": ", and ".join(chance.sample(phrases, len(phrases))), "labels": own})
    return rows


def vocabulary(path, titles=TITLES):
    return corpora.write_table(path, [{"id": id_, "title": title} for id_, title in titles.items()])


@pytest.fixture(scope="module")
def indexer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("subjects")
    rows, taxonomy = documents(1200, 0), vocabulary(folder / "subjects.csv")
    return streamhier.train(rows, folder / "model", taxonomy=taxonomy, features="words")


def test_a_subject_with_no_document_is_found_by_its_name(indexer, tmp_path):
    test = documents(300, 1)
    unnamed = streamhier.train(documents(1200, 0), tmp_path / "unnamed", features="words")
    assert indexer.evaluate(test)["f1_at_k"][1] > max(0.85, unnamed.evaluate(test)["f1_at_k"][1] + 0.2)
    text = f"On {TITLES['p1499'][:-1]}en"
    match = {"name": TITLES["p1499"], "text": text[3:], "count": 1}
    assert corpora.best(indexer, [text]) == [["p1499"]] and indexer.explain(text)[-1]["match"] == match


def test_f1_at_k_is_the_mean_of_the_documents_own(indexer):
    test, total = documents(50, 2), 0
    for record, row in zip(indexer.predict(test, top_k=5), test, strict=True):
        hits = sum(one["path"][0] in row["labels"] for one in (record, *record["alternatives"]))
        total += 2 * hits / (5 + 2)
    assert indexer.evaluate(test)["f1_at_k"][4] == pytest.approx(total / 50)


def test_more_answers_change_none_of_the_first_and_repeat_none(indexer):
    texts = corpora.texts(documents(60, 3))
    for few, many in zip(indexer.predict(texts, top_k=3), indexer.predict(texts, top_k=30), strict=True):
        assert many["alternatives"][:2] == few["alternatives"] and many["score"] == few["score"]
        assert len({one["path"][0] for one in (many, *many["alternatives"])}) == 30


def test_names_are_found_with_no_documents_in_an_export_and_after_an_edition(tmp_path):
    model = streamhier.train(None, tmp_path / "model", taxonomy=vocabulary(tmp_path / "old.csv"), features="words")
    inflected = [" ".join(word + "s" for word in TITLES["p9"].split())]
    assert corpora.best(model, inflected) == [["p9"]] != corpora.best(model, inflected, beam=1)
    assert "no_evidence" not in model.predict(inflected)[0]
    model.update(documents(500, 0))
    model.update(taxonomy=vocabulary(tmp_path / "new.csv", TITLES | {"new": "yleiset kirjastot"}))
    model.export(tmp_path / "model.h5")
    for one in model, streamhier.load(tmp_path / "model.h5"):
        assert corpora.best(one, ["yleisten kirjastojen and"]) == [["new"]]


@pytest.mark.parametrize("precision", [0.7, 0.9])
def test_so_many_of_the_labels_given_are_right(indexer, precision):
    test = documents(600, 4)
    records = indexer.predict(test, threshold=0.001, precision=precision)
    right = [
        one["path"][0] in row["labels"] for record, row in zip(records, test, strict=True) for one in record["labels"]
    ]
    assert len(right) > 900 and sum(right) / len(right) >= precision
    assert all((record["decision"] == "accepted") == bool(record["labels"]) for record in records)
    assert indexer.evaluate(test, threshold=0.001, precision=precision)["precision"] == sum(right) / len(right)


def test_a_person_edits_the_titles_of_a_review(tmp_path):
    model = streamhier.train(documents(300, 0), tmp_path / "model", taxonomy=vocabulary(tmp_path / "subjects.csv"))
    model.predict(corpora.texts(documents(5, 5)), review=tmp_path / "review.xlsx")
    book = openpyxl.load_workbook(tmp_path / "review.xlsx")
    cells = {name.value: cell for name, cell in zip(*list(book.active.iter_rows())[:2], strict=True)}
    cells["meanings"].value += f"; {TITLES['p7'].upper()}"
    book.save(tmp_path / "review.xlsx")
    assert model.update(tmp_path / "review.xlsx")["added"] == 1
    (record,) = model.predict([cells["text"].value], threshold=0.5)
    assert {one["path"][0] for one in record["labels"]} == {*cells["paths"].value.split("; "), "p7"}


@pytest.mark.parametrize("rows", [None, [("prices rise", "4"), ("a football match", "5")] * 20])
def test_a_broader_concept_can_be_answered(tmp_path, rows):
    (tmp_path / "broader.csv").write_text(BROADER)
    model = streamhier.train(rows, tmp_path / "model", taxonomy=tmp_path / "broader.csv")
    assert corpora.best(model, ["Unemployment", "Youth unemployment"]) == [["1", "2"], ["1", "2", "3"]]


def test_a_list_of_codes_answers_leaves(tmp_path):
    (tmp_path / "codes.csv").write_text(
        "id,parent,title\nA,,Work\nA1,A,Unemployment\nA11,A1,Of youth\nA12,A1,Other\nB,,Sport\n"
    )
    model = streamhier.train(None, tmp_path / "model", taxonomy=tmp_path / "codes.csv")
    assert len(corpora.best(model, ["Unemployment"])[0]) == 3


def test_two_languages_are_learned_and_answers_give_uris(tmp_path):
    pytest.importorskip("rdflib")
    concepts = {"p1": ("libraries", "Bibliotheken"), "p2": ("unemployment", "Arbeitslosigkeit")}
    lines = [
        f'<http://example.org/{id_}> a s:Concept; s:prefLabel "{en}"@en, "{de}"@de.'
        for id_, (en, de) in concepts.items()
    ]
    (tmp_path / "s.ttl").write_text("@prefix s: <http://www.w3.org/2004/02/skos/core#>.\n" + "\n".join(lines))
    model = streamhier.train(None, tmp_path / "model", taxonomy=tmp_path / "s.ttl", language="en,de")
    texts = ["Eine Bibliothek", "Die Arbeitslosigkeit steigt"]
    assert [one["titles"] for one in model.predict(texts)] == [["libraries"], ["unemployment"]]
    first = model.predict(texts, language="de", uris=True)[0]
    assert (first["path"], first["titles"]) == (["http://example.org/p1"], ["Bibliotheken"])
    assert model.evaluate([(texts[0], first["path"]), (texts[1], "Arbeitslosigkeit")])["accuracy"] == 1
    with pytest.raises(streamhier.OptionError, match="was read in en, de"):
        model.predict(texts, language="fi")


def test_pairs_of_characters_alone_are_tried_for_a_script_without_spaces(tmp_path):
    chance = random.Random(0)
    texts = ["".join(chr(0x4E00 + chance.randrange(40)) for _ in range(16)) for _ in range(600)]
    model = streamhier.train([(text, "ab"[at % 2]) for at, text in enumerate(texts)], tmp_path / "model")
    assert {"pairs", "words,pairs,chars:3"} <= {trial["features"] for trial in model.inspect()["tuning"]["trials"]}
