"""The user's rules: phrases that outrank the model."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamhier
from streamhier import InputError
from streamhier.core.kernels.strings import Strings
from streamhier.corpus.features.phrases import Phrases
from tests.corpora import PATHS, documents, jargon, read_jsonl, read_table, typical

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


def test_a_rule_that_the_documents_contradict_is_refused_or_else_never_accepted(model, stock_documents, tmp_path):
    wrong, test = {jargon(PATHS[0], 0)[0]: PATHS[-1]}, documents(1500, seed=1, noise=0.3)
    with pytest.raises(InputError, match=r'contradict 1 rule: ".*" is not "c > cc > ccb" in \d+ of the \d+'):
        model.update(rules=wrong)
    with pytest.raises(InputError, match="contradict"):
        streamhier.train(stock_documents, tmp_path / "other", rules=wrong)
    before, estimate = model.inspect()["estimate"], model.update(rules=wrong, force=True)["estimate"]
    figures = model.evaluate(test, precision=0.9, level="full")
    assert figures["precision"] > 0.89 and estimate["coverage"] == pytest.approx(figures["coverage"], abs=0.05)
    assert (
        estimate["accuracy"] == pytest.approx(figures["accuracy"], abs=0.04)
        and figures["accuracy"] < before["accuracy"] - 0.05
    )


def test_a_rule_is_accepted_as_far_as_the_documents_prove_it_now_and_later(model):
    def decided(precision, **more):
        return model.predict(["urgent", "branch"], precision=precision, **more)

    rows = [row | {"text": f"urgent {row['text']}"} for row in documents(60, PATHS[:1], seed=1, noise=0.3)]
    rows += [row | {"text": f"branch {row['text']}"} for row in documents(24, PATHS[:6], seed=2, noise=0.3)]
    model.update(rows, rules={"urgent": PATHS[0], "branch": "a"})
    assert [one["decision"] for one in decided(0.99)] == ["accepted", "accepted"]
    assert decided(0.9, level="full")[1]["decision"] == "abstained"
    model.update([row | {"text": f"urgent {row['text']}"} for row in documents(3, PATHS[-1:], seed=3)])
    assert decided(0.85)[0]["score"] == pytest.approx(61 / 64, abs=1e-4)
    assert decided(0.85)[0]["decision"] == "accepted" != decided(0.99)[0]["decision"]


def test_the_signs_of_a_name_must_be_there(model):
    model.update(rules={"C++": PATHS[0], ".NET": PATHS[1], "C#": PATHS[2], "sale!": PATHS[3]})
    texts = ["Vitamin C tablets", "fishing net", "example.net", "c++11 book", "(.net)", "C#, basics", "On sale"]
    assert [one.get("rule") for one in model.predict(texts)] == [None, None, None, "C++", ".NET", "C#", "sale!"]


def test_a_file_without_rules_says_how_many_went(model, cli, tmp_path):
    model.update(rules={"quokka": PATHS[0], "wombat": PATHS[1]})
    (tmp_path / "rules.csv").write_text("phrase,class\n")
    assert "0 given, and 2 earlier ones removed" in cli("update", "--rules", "rules.csv", "--model", model.path).stdout


@pytest.mark.parametrize("count", [50_001, 600_000])
def test_too_many_rules_are_refused(model, tmp_path, count):
    (tmp_path / "rules.csv").write_text("".join(f"w{number},aaa\n" for number in range(count)))
    with pytest.raises(InputError, match="over the limit"):
        model.update(rules=tmp_path / "rules.csv")
