"""The user's rules: phrases that outrank the model."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamhier
from streamhier import InputError
from streamhier.features.phrases import Phrases
from streamhier.kernels.strings import Strings
from tests.corpora import PATHS, documents, read_jsonl, read_table, typical

RULES = "Phrase;Class\ncrème;aaa\nice cream;b > ba > baa\nice cream van;cca\n"
SENTENCES = st.lists(st.lists(st.sampled_from("abc"), min_size=1, max_size=5).map(" ".join), max_size=6)


@pytest.fixture
def ruled(model, tmp_path):
    (tmp_path / "rules.csv").write_text(RULES, "utf-8")
    assert model.update(rules=tmp_path / "rules.csv")["changed"]
    return model


@settings(derandomize=True, deadline=None, max_examples=100)
@given(SENTENCES, SENTENCES)
def test_the_longest_phrase_is_found_as_a_plain_search_finds_it(phrases, texts):
    found = dict(zip(*Phrases(phrases).longest_in(Strings.of(texts)), strict=True))
    for row, text in enumerate(texts):
        present = [at for at, phrase in enumerate(phrases) if phrase in text]
        assert found.get(row) == min(present, key=lambda at: -len(phrases[at]), default=None)


def test_a_match_wins_and_says_so_in_the_folder_and_the_export(ruled, tmp_path):
    texts = [f"{typical(PATHS[5])} CREME", "an Ice-cream, van", "ice cream", "nice creamy"]
    ruled.export(tmp_path / "model.h5")
    for model in ruled, streamhier.load(tmp_path / "model.h5"):
        records = model.predict(texts, top_k=2)
        assert [one["path"][-1] for one in records[:3]] == ["aaa", "cca", "baa"]
        assert [one.get("rule", one["source"]) for one in records] == ["crème", "ice cream van", "ice cream", "model"]
        model.predict(texts, top_k=2, output=tmp_path / "out.jsonl")
        assert read_jsonl(tmp_path / "out.jsonl") == records
    ruled.predict(texts, precision=0.9, output=tmp_path / "out.csv")
    rows = [(row["source"], row["rule"], row["decision"]) for row in read_table(tmp_path / "out.csv")]
    assert rows[2:] == [("rule", "ice cream", "accepted"), ("model", "", "abstained")]
    assert ruled.predict(texts[:1], branch="b")[0]["path"][0] == "b"


def test_evaluate_counts_each_rules_hits_and_errors(ruled, cli, tmp_path):
    rows = [("crème", "aaa"), ("crème brûlée", "aab"), ("ice cream", "baa"), ("other", "aaa")]
    assert [(one["hits"], one["errors"]) for one in ruled.evaluate(rows)["rules"]] == [(2, 1), (1, 0), (0, 0)]
    (tmp_path / "test.csv").write_text("text,label\nice cream,aaa\n")
    assert "ice cream      b > ba > baa     1       1" in cli("evaluate", "test.csv", "--model", ruled.path).stdout


def test_rules_follow_a_new_edition_unless_their_class_is_split(ruled):
    edition = [[*path[:2], path[2].replace("aaa", "first")] for path in PATHS]
    ruled.update(taxonomy=edition, mapping={"aaa": "first"})
    ruled.update(refit=True)
    assert ruled.predict(["crème"])[0]["path"] == ["a", "aa", "first"]
    with pytest.raises(InputError, match=r'rule "crème".* splits'):
        ruled.update(taxonomy=edition[1:], mapping=[("first", "aab"), ("first", "aba")])
    ruled.update(rules={})
    assert "source" not in ruled.predict(["crème"])[0]


def test_with_several_labels_a_rule_adds_its_class_to_the_set(tmp_path):
    rows = [row | {"path": None, "paths": [row["path"], ["all"]]} for row in documents(200, PATHS[:4])]
    model = streamhier.train(rows, tmp_path / "model", rules={"urgent": PATHS[3]})
    (record,) = model.predict([typical(PATHS[0]) + " urgent"], threshold=0.3)
    assert record["path"] == PATHS[3] and sorted(one["path"] for one in record["labels"]) == [
        PATHS[0],
        PATHS[3],
        ["all"],
    ]


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ("milk,aaa\nbutter,zzz\n", ":2: category"),
        ("milk,aaa\nMILK!,aab\n", ":2: .* another class"),
        ("...,aaa\n", ":1: a rule is"),
    ],
)
def test_a_bad_rule_is_refused_with_its_line(model, tmp_path, content, error):
    (tmp_path / "rules.csv").write_text(content)
    with pytest.raises(InputError, match=error):
        model.update(rules=tmp_path / "rules.csv")
