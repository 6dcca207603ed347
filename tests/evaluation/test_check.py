import json
import random
from functools import partial

import pytest

import streamhier
from streamhier import OptionError, check
from streamhier.core.options.resources import LEAST_MEMORY
from tests import corpora


def problems(result):
    return {problem["kind"]: problem for problem in result["problems"]}


def test_sound_data_is_described_as_training_finds_it(stock, stock_documents):
    result, info = check(iter(stock_documents), features="words"), stock.inspect()
    assert result["problems"] == []
    assert [result[name] for name in ("documents", "features", "vocabulary")] == [1800, "words", info["vocabulary"]]
    assert (result["taxonomy"]["nodes_by_level"], result["taxonomy"]["leaves"]) == ([3, 9, 18], 18)
    assert (result["classes"]["count"], result["classes"]["median"]) == (18, 100)


def test_the_disk_estimate_is_near_a_real_model(tmp_path):
    rows = corpora.documents(3000, corpora.tree(6, 6, 4), noise=0.3)
    needs, info = check(rows)["needs"], streamhier.train(rows, tmp_path / "model").inspect()
    assert 0.5 < needs["model_bytes"] / info["bytes"] < 2
    assert needs["disk"] > info["bytes"]


def test_titles_take_room_as_they_do_in_training(tmp_path):
    taxonomy, rows = tmp_path / "taxonomy.csv", [("purr", "10")]
    taxonomy.write_text("id,parent,title\n1,,Animals\n10,1,Cats\n9,1,Dogs\n2,,Plants\n20,2,Ferns\n")
    result, info = check(rows, taxonomy=taxonomy), streamhier.train(rows, tmp_path / "m", taxonomy=taxonomy).inspect()
    assert (result["documents"], result["vocabulary"]) == (1, info["vocabulary"])
    assert result["needs"]["corpus_bytes"] > check(rows, taxonomy=taxonomy, titles=False)["needs"]["corpus_bytes"]


def test_the_least_memory_is_what_training_asks_for(tmp_path, monkeypatch, stock_documents):
    monkeypatch.setattr("streamhier.classifier.learning.memory.WORKING_BYTES", LEAST_MEMORY)
    least = check(stock_documents)["needs"]["least_memory"]
    with pytest.raises(OptionError, match=f'memory="{least >> 20}MB"'):
        streamhier.train(stock_documents, tmp_path / "model", memory=LEAST_MEMORY)


def test_every_fault_is_counted_with_its_line_and_nothing_is_written(cli, tmp_path):
    (tmp_path / "taxonomy.txt").write_text("Toys > Lego\nToys > Dolls\nToys > Kites\nBooks\n")
    (tmp_path / "one.csv").write_text(
        "id,text,label\n1,red bricks,Toys > Lego\n2,rag doll,Toys > Lgeo\n3,,Books\n4,no label,\n5,a toy,Toys\n"
    )
    (tmp_path / "two.csv").write_text(
        "id,text,label\n6,Red Bricks,Toys > Dolls\n1,a novel,Books\n7,tin doll,Toys > Lgeo\n8,a novel,Books\n"
    )
    before, arguments = (
        set(tmp_path.iterdir()),
        ("check", "one.csv", "two.csv", "--taxonomy", "taxonomy.txt", "--id", "id"),
    )
    result = json.loads(cli(*arguments, "--json", "--on-error", "skip").stdout)
    assert {kind: (found["count"], found["examples"]) for kind, found in problems(result).items()} == {
        "bad_rows": (1, ["one.csv:5: the row has no label; give it one"]),
        "unknown_labels": (
            2,
            ['one.csv:3: category "Toys > Lgeo" is not in taxonomy.txt; did you mean "Toys > Lego"?'],
        ),
        "empty_texts": (1, ["one.csv:4"]),
        "conflicting_labels": (1, ['one.csv:2 is "Toys > Lego" but two.csv:2 is "Toys > Dolls"']),
        "repeated_ids": (1, ["one.csv:2 and two.csv:3"]),
    }
    assert (result["rows"], result["documents"], result["duplicates"]) == (9, 6, 2)
    assert (result["taxonomy"]["leaves_without_documents"], result["taxonomy"]["documents_on_inner_nodes"]) == (1, 1)
    printed = cli(*arguments).stdout
    assert "3 rows would stop the training" in printed and "one.csv:2 and two.csv:3" in printed
    assert set(tmp_path.iterdir()) == before


def test_one_class_spelled_two_ways_or_labels_in_another_order_are_no_conflict():
    rows = [("bricks", ["Lego"]), ("bricks", ["Toys > Lego"]), ("set", ["Lego", "Books"]), ("set", ["Books", "Lego"])]
    result = check([{"text": text, "labels": labels} for text, labels in rows], taxonomy=["Toys > Lego", "Books"])
    assert (result["problems"], result["duplicates"], result["with_several_labels"]) == ([], 2, 2)


@pytest.mark.parametrize(
    ("rows", "with_ids", "several"),
    [
        ([("1", "tea", "Drinks"), ("1", "tea", "Leaves"), ("2", "jam", "Food"), ("3", "bun", "Food")], 3, 1),
        ([("1", "tea", "Drinks"), ("1", "pop", "Drinks"), ("2", "jam", "Food"), ("2", "bun", "Food")], 0, 0),
        ([("1", "tea", "Drinks"), ("2", "tea", "drinks"), ("3", "pop", "Drinks"), ("4", "bun", "Food")], 4, 0),
    ],
)
def test_ids_and_spellings_count_as_they_do_in_training(tmp_path, rows, with_ids, several):
    rows = [{"id": id_, "text": text, "label": label} for id_, text, label in rows]
    result, info = check(rows), streamhier.train(rows, tmp_path / "model").inspect()
    assert (result["documents"], result["classes"]["count"]) == (info["documents"], info["classes"])
    assert (result["with_ids"], result["with_several_labels"]) == (with_ids, several)
    assert problems(result).keys() <= {"lookalike_labels"}


def test_vectors_conflict_only_if_their_values_are_the_same():
    rows = [({1: 0.5, 2: 1}, "a"), ({1: 1, 2: 0.5}, "b"), ({1: 0.5, 2: 1}, "c")]
    assert problems(check(rows))["conflicting_labels"]["examples"] == ['<documents>:1 is "a" but <documents>:3 is "c"']


def test_labels_that_are_nearly_the_same():
    sizes = {"Toys": 2, "toys": 1, "Home & Garden": 3, "Home and Garden": 3, "Furniture": 30, "Furnitrue": 1}
    sizes |= {"Painting": 20, "Printing": 20, "Grade 101": 30, "Grade 102": 1, "Toys > Other": 1, "C++": 1, "C#": 1}
    labels = [label for label, size in sizes.items() for _ in range(size)]
    found = problems(check((f"text {number}", label) for number, label in enumerate(labels)))
    assert found["lookalike_labels"]["examples"] == ['"Toys" (3) and "toys" (1)']
    assert found["similar_labels"]["examples"] == [
        '"Home & Garden" (3) and "Home and Garden" (3)',
        '"Furniture" (30) and "Furnitrue" (1)',
    ]


def test_a_row_number_in_a_sorted_file_gives_the_label_away(tmp_path):
    chance, data = random.Random(0), tmp_path / "train.svm"
    data.write_text("".join(f"{row // 10} 0:{row + 1} {chance.randrange(1, 10**6)}:1\n" for row in range(200)))
    assert "ignore_feature=0" in problems(check(data))["leaks"]["examples"][0]
    assert "leaks" not in problems(check(data, ignore_feature=0))


def test_a_label_in_its_own_text_gives_itself_away():
    rows = [(f"{row['text']} {row['path'][-1]}", row["path"]) for row in corpora.documents(50)]
    assert "50 of 50 sampled texts contain their own label" in problems(check(rows))["leaks"]["examples"][0]


def test_the_status_says_only_whether_the_data_could_be_read(cli, tmp_path):
    (tmp_path / "bad.csv").write_text("text,label\nno label,\n")
    assert "no documents to learn from" in cli("check", "bad.csv").stdout
    (tmp_path / "one.csv").write_text("text,label\nbricks,\x1b[2JToys\n")
    assert "\\u001b[2JToys" in cli("check", "one.csv").stdout
    assert "no such file" in cli("check", "missing.csv", status=2).stderr


def test_what_training_refuses_is_refused(tmp_path):
    rows = [({1: -1.0}, "a"), ({2: 1.0}, "b")]
    for verb in partial(streamhier.train, model=tmp_path / "model"), check:
        with pytest.raises(OptionError, match="negative values"):
            verb(rows, learner="bayes")


def test_a_taxonomy_can_be_checked_by_itself(cli, tmp_path):
    (tmp_path / "tree.txt").write_text("Toys > Lego\nToys > Dolls\nBooks\n")
    said = cli("check", "--taxonomy", "tree.txt").stdout
    assert "4 nodes, as given" in said
    assert "no documents" not in said
    assert streamhier.check(taxonomy=tmp_path / "tree.txt")["taxonomy"]["nodes_by_level"] == [2, 2]
    with pytest.raises(streamhier.OptionError, match="give documents to check"):
        streamhier.check()
