import shutil

import pytest

import streamhier
from streamhier import InputError
from tests.corpora import PATHS, PROBES, answers, best, contents, documents, finds, typical


def edition(**changes):
    """The stock taxonomy, with each named node put at a new path, or left out if that is None."""
    paths = []
    for path in PATHS:
        name = next((name for name in reversed(path) if name in changes), None)
        if name is None:
            paths.append(path)
        elif changes[name] is not None:
            paths.append(changes[name] + path[path.index(name) + 1 :])
    return paths


def own_documents(model):
    return {" > ".join(row["path"]): row["own_documents"] for row in model.inspect(depth=None)["tree"]}


def changes(report):
    return {kind: nodes for kind, nodes in report["taxonomy"].items() if nodes}


@pytest.mark.parametrize(
    "mapping",
    ["b -> Bee\n", "old,new\r\nb,Bee\r\n", "\ufeffFrom\tTo\n# a comment\nb\tBee", {"b": "Bee"}],
    ids=["arrow", "csv", "tsv", "dict"],
)
def test_a_rename_changes_no_score(model, stock, tmp_path, mapping):
    if isinstance(mapping, str):
        (tmp_path / "mapping").write_text(mapping, encoding="utf-8")
        mapping = tmp_path / "mapping"
    report = model.update(taxonomy=edition(b=["Bee"]), mapping=mapping)
    assert changes(report) == {"renamed": [{"from": ["b"], "to": ["Bee"]}]}
    assert report["nodes_retrained"] == report["nodes_adjusted"] == 0
    assert repr(answers(model)) == repr(answers(stock)).replace("'b'", "'Bee'")


def test_a_first_line_whose_classes_begin_like_headings_is_not_a_header(tmp_path):
    model = streamhier.train([("vinyl", "Old records"), ("novel", "Books")], tmp_path / "model")
    (tmp_path / "mapping").write_text("Old records -> New releases\n")
    model.update(taxonomy=[["New releases"], ["Books"]], mapping=tmp_path / "mapping")
    assert best(model, ["vinyl"]) == [["New releases"]]


def test_two_classes_can_swap_names(model):
    model.update(taxonomy=PATHS, mapping={"aaa": "aab", "aab": "aaa"})
    assert best(model, [typical(PATHS[0]), typical(PATHS[1])]) == [PATHS[1], PATHS[0]]


def test_a_moved_branch_keeps_its_documents_and_only_stale_nodes_are_retrained(model):
    report = model.update(taxonomy=edition(ab=["b", "ab"]))
    assert changes(report) == {"moved": [{"from": ["a", "ab"], "to": ["b", "ab"]}]}
    assert (report["nodes_retrained"], report["nodes_adjusted"]) == (3, 0)
    assert best(model, [typical(path) for path in PATHS]) == edition(ab=["b", "ab"])
    model.update(documents(40, [["b", "ab", "new"]], seed=1), taxonomy=[*edition(ab=["b", "ab"]), ["b", "ab", "new"]])
    assert own_documents(model)["b > ab > aba"] == 100
    assert finds(model, [["b", "ab", "new"], PATHS[-1]])
    assert model.verify()["versions"] == [3, 2]


def test_merged_classes_pool_their_documents(model):
    report = model.update(taxonomy=edition(aab=None, cca=None), mapping={"a > aa > aab": "aaa", "cca": "aaa"})
    assert [pair["to"] for pair in changes(report)["merged"]] == [PATHS[0], PATHS[0]]
    assert (own_documents(model)["a > aa > aaa"], model.inspect()["documents"], report["removed"]) == (300, 1800, 0)
    assert best(model, [typical(PATHS[1]), typical(PATHS[-2])]) == [PATHS[0], PATHS[0]]
    report = model.update([row | {"path": PATHS[0]} for row in documents(2, noise=0.3)], dry_run=True)
    assert (report["added"], report["replaced"] + report["unchanged"]) == (0, 2)


def test_documents_of_a_vanished_class_are_never_dropped_in_silence(model, caplog):
    before = contents(model.path)
    with pytest.raises(InputError, match=r'2 classes with 200 stored documents.*"a > ab > aba".*mapping="FILE"'):
        model.update(taxonomy=edition(ab=None))
    with pytest.raises(InputError, match="600 stored documents"):
        model.update(taxonomy=edition(a=None), vanished="parent")
    plan = model.update(taxonomy=edition(ab=None), dry_run=True)
    assert (plan["vanished_documents"], plan["changed"], len(changes(plan)["removed"])) == (200, False, 3)
    assert "vanished=" in caplog.text
    assert contents(model.path) == before


def test_they_can_move_up_to_the_nearest_ancestor_that_is_left(model):
    model.update(taxonomy=edition(ab=None), vanished="parent")
    assert (own_documents(model)["a"], model.inspect()["documents"]) == (200, 1800)
    assert best(model, [typical(PATHS[2])]) == [["a"]]


def test_a_code_that_passes_its_words_to_a_new_one_must_be_mapped(tmp_path):
    def edition(rows):
        (tmp_path / "t.csv").write_text(f"id,parent,title\n1,,Drinks\n2,,Food\n12,1,Wine\n{rows}\n")
        return tmp_path / "t.csv"

    model = streamhier.train([("pale ale", "11"), ("merlot", "12")], tmp_path / "model", taxonomy=edition("11,1,Beer"))
    assert model.update(taxonomy=edition("11,1,Brews\n13,1,Fruit juice"), dry_run=True)["edition"]["renamed"] == 1
    reused = edition("11,1,Fruit juice\n13,1,Beers and ales")
    with pytest.raises(InputError, match="reuses 1 code"):
        model.update(taxonomy=reused)
    model.update(taxonomy=reused, mapping={"11": "13"})
    assert best(model, ["pale ale"]) == [["1", "13"]]


def test_they_can_be_given_up_and_the_class_can_return(model):
    assert model.update(taxonomy=edition(ab=None), vanished="drop")["removed"] == 200
    assert not any("ab" in path for path in best(model, PROBES))
    report = model.update(documents(1800, noise=0.3), taxonomy=PATHS)
    assert (report["added"], report["unchanged"]) == (200, 1600)
    assert finds(model, PATHS)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("aaa -> aab\naaax -> aab\n", r"mapping:2: .*aaax.*did you mean"),
        ("aaa -> nowhere\n", r"mapping:1: .*nowhere"),
        ("aaa\n", r"mapping:1: .*old -> new"),
        ("_,_\n", r"mapping:1: "),
    ],
)
def test_a_bad_mapping_is_refused_with_its_line(model, tmp_path, lines, message):
    (tmp_path / "mapping").write_text(lines)
    with pytest.raises(InputError, match=message):
        model.update(taxonomy=PATHS, mapping=tmp_path / "mapping")


def test_with_ids_a_new_title_or_parent_needs_no_mapping(tmp_path):
    file = tmp_path / "taxonomy.csv"
    file.write_text("id,parent,title\n1,,Animals\n2,,Plants\n11,1,Cats\n12,1,Dogs\n21,2,Oaks\n22,2,Corals\n")
    rows = [("purr", "11"), ("bark", "12"), ("acorn", "21"), ("reef", "22")]
    model = streamhier.train(rows, tmp_path / "model", taxonomy=file)
    score = model.predict(["purr"])[0]["score"]
    file.write_text(file.read_text().replace("Cats", "Felines"))
    assert list(changes(model.update(taxonomy=file))) == ["renamed"]
    assert {"titles": ["Animals", "Felines"], "score": score}.items() <= model.predict(["purr"])[0].items()
    file.write_text(file.read_text().replace("22,2", "22,1") + "23,2,Ferns\n")
    assert list(changes(model.update(taxonomy=file))) == ["added", "moved"]
    assert best(model, ["reef", "ferns"]) == [["1", "22"], ["2", "23"]]


def test_the_command_says_which_title_changed(cli, tmp_path):
    file = tmp_path / "taxonomy.csv"
    file.write_text("id,parent,title\n1,,Cats\n2,,Dogs\n")
    streamhier.train([("purr", "1"), ("bark", "2")], "model", taxonomy=file)
    file.write_text("id,parent,title\n1,,Felines\n2,,Dogs\n")
    plan = cli("update", "--model", "model", "--taxonomy", file, "--dry-run").stdout
    assert all(part in plan for part in ("Renamed: 1 node", "Cats", "Felines", "dry run"))


@pytest.mark.parametrize("method", ["flat", "levels:2"])
def test_a_pruned_model_moves_to_a_new_edition_and_stays_pruned(tmp_path, method):
    model = streamhier.train(documents(36), tmp_path / "model", prune=method, features="words")
    classifiers, paths = model.inspect()["classifiers"], edition(ab=["b", "ab"], cc=None)
    model.update(taxonomy=paths, vanished="drop")
    assert best(model, [typical(path) for path in PATHS[:-2]]) == paths
    assert model.inspect()["classifiers"] == classifiers < 13


def test_validation_documents_follow_their_classes(tmp_path):
    model = streamhier.train(documents(72), tmp_path / "model", validation=documents(36, seed=1), features="words")
    copy = streamhier.load(shutil.copytree(model.path, tmp_path / "copy"))
    merged = model.update(taxonomy=edition(aab=None), mapping={"aab": "aaa"}, refit=True)["held_out"]
    dropped = copy.update(taxonomy=edition(a=None), vanished="drop", refit=True)["held_out"]
    assert (merged["documents"], dropped["documents"]) == (36, 24)
    assert min(merged["accuracy"], dropped["accuracy"]) > 0.7


def test_a_very_wide_node_takes_additions_removals_and_a_new_edition(tmp_path):
    rows = [{"id": at, "text": f"own{at} group{at % 50}", "path": ["wide", f"c{at}"]} for at in range(3000)]
    model = streamhier.train(rows, tmp_path / "model", features="words")
    model.update([("late", ["wide", "late"])], remove=range(0, 3000, 2))
    paths = [["other" if at % 3 == 0 else "wide", f"c{at}"] for at in range(3000)]
    model.update(taxonomy=paths, vanished="parent")
    assert best(model, ["late", rows[7]["text"], rows[9]["text"]]) == [["wide"], paths[7], paths[9]]
    assert (model.inspect()["documents"], model.verify()["versions"]) == (1501, [3, 2])
    assert model.explain(rows[7]["text"])[-1]["path"] == paths[7]


@pytest.mark.parametrize(("name", "elsewhere"), [("Other", []), ("Extras", [["Games", "Extras"]])])
def test_a_name_that_any_branch_may_have_does_not_move_until_it_is_mapped(tmp_path, name, elsewhere):
    kept = [["Books", "Novels"], ["Toys", "Dolls"], *elsewhere]
    model = streamhier.train([("dictionary", ["Books", name]), *((path[0], path) for path in kept)], tmp_path / "model")
    moved = [*kept, ["Toys", name]]
    with pytest.raises(InputError, match=f'"Books > {name}".*mapping'):
        model.update(taxonomy=moved)
    assert changes(model.update(taxonomy=moved, dry_run=True))["removed"] == [["Books", name]]
    model.update(taxonomy=moved, mapping={f"Books > {name}": f"Toys > {name}"})
    model.update(taxonomy=[["Play" if top == "Toys" else top, own] for top, own in moved])
    assert best(model, ["dictionary"]) == [["Play", name]]


@pytest.mark.parametrize(
    ("titles", "heir"),
    [
        ("11,,Dairies\n12,,Breweries", "12"),
        ("11,,Dairy products\n12,,Beer brewing", "12"),
        ("11,,Software\n12,,Dairies\n13,,Breweries", "13"),
    ],
)
def test_a_reused_code_is_refused_until_it_is_mapped(tmp_path, titles, heir):
    file = tmp_path / "taxonomy.csv"
    file.write_text("id,parent,title\n10,,Mills\n11,,Breweries\n12,,Dairies\n")
    model = streamhier.train([("lager", "11"), ("cheese", "12"), ("flour", "10")], tmp_path / "model", taxonomy=file)
    file.write_text(f"id,parent,title\n10,,Mills\n{titles}\n")
    with pytest.raises(InputError, match=r"11.*mapping"):
        model.update(taxonomy=file)
    assert ["11"] in changes(model.update(taxonomy=file, dry_run=True))["removed"]
    model.update(taxonomy=file, mapping={"11": heir, "12": "11" if heir == "12" else "12"})
    assert best(model, ["lager"]) == [[heir]]


def test_an_edition_may_spell_a_name_otherwise(model):
    report = model.update(taxonomy=edition(b=["B"], aaa=["a", "aa", "AAA"]), mapping={"b": "B"})
    assert [pair["to"][-1] for pair in changes(report)["renamed"]] == ["AAA", "B"]


def test_a_slip_in_a_mapping_table_is_not_passed_over(tmp_path):
    model = streamhier.train([(name, name) for name in ("Novels", "Poems", "Dolls")], tmp_path / "model")
    (tmp_path / "mapping.csv").write_text("old,new\nDolls,Toys\nNovles,Poems\n")
    with pytest.raises(InputError, match=r'mapping.csv:3: .*did you mean "Novels"'):
        model.update(taxonomy=["Novels", "Poems", "Toys"], mapping=tmp_path / "mapping.csv")


def test_a_table_with_both_spellings_of_a_code_means_two_classes(tmp_path):
    model = streamhier.train([("oats", "117"), ("saws", "200")], tmp_path / "model")
    (tmp_path / "mapping.csv").write_text("old,new\n117,500\n0117,600\n200,600\n")
    assert "split" not in model.update(taxonomy=["500", "600"], mapping=tmp_path / "mapping.csv")["taxonomy"]
