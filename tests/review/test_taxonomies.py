"""A taxonomy that is written out reads back the same."""

import pytest

import streamhier
from streamhier.taxonomy.tree import ROOT
from tests import corpora

FILES = {
    "codes.csv": 'id,parent,title\n01,,"Food, ""fresh"""\n011,01,=Milk\n012,01,Käse\n02,,Tools\n2.10,02,Saws > all\n',
    "one-top.csv": "id,parent,title\nall,,Everything\nA,all,Animals\nA1,A,Cats\nA2,A,Dogs\n",
    "parents.csv": "id,parent,title\nP,,Pets\nF,,Food\nPF,P,Pet food\nPF,F,Pet food\nB,F,Bread\nC,P,Cages\n",
    "paths.txt": "Toys > Lego\nToys > Dolls, rag > Large\nBooks\n1984 > -1\n",
    "thesaurus.ttl": """
        @prefix skos: <http://www.w3.org/2004/02/skos/core#> . @prefix x: <http://example.org/> .
        x:p1 a skos:Concept ; skos:prefLabel "animals"@en .
        x:p2 a skos:Concept ; skos:prefLabel "cats"@en ; skos:altLabel "felines"@en ; skos:broader x:p1 .
        x:p3 a skos:Concept ; skos:prefLabel "dogs"@en ; skos:broader x:p1 .
        x:p4 a skos:Concept ; skos:prefLabel "stones"@en .
        """,
}
SUFFIXES = [".csv", ".xlsx", ".ttl"]


def described(model):
    taxonomy = model._snapshot.spec.taxonomy
    names, titles = taxonomy.names.tolist(), taxonomy.titles.tolist()
    names[ROOT] = ""
    return {
        "edges": sorted((names[node], names[parent]) for node, parent in taxonomy.edges().tolist()),
        "titles": {names[node]: titles[node] or names[node] for node in taxonomy.nodes},
        "other names": sorted(taxonomy.wordings.tolist()),
        "uris": sorted(name for name in taxonomy.named_by_uris().names.tolist() if name.startswith("http")),
    }


@pytest.mark.parametrize("name", FILES)
def test_it_reads_back_with_its_ids_titles_and_parents(name, tmp_path):
    (tmp_path / name).write_text(FILES[name], encoding="utf-8")
    model = streamhier.train(None, tmp_path / "model", taxonomy=tmp_path / name)
    for suffix in SUFFIXES:
        model.export(tmp_path / f"out{suffix}")
        again = streamhier.train(None, tmp_path / f"again{suffix}", taxonomy=tmp_path / f"out{suffix}")
        assert described(again) == described(model), suffix


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_names_that_recur_are_kept_and_the_documents_fit_it(suffix, tmp_path):
    paths = [["Toys", "Other"], ["Toys", "Lego"], ["Books", "Other"], ["Books", "Crime"]]
    rows = corpora.documents(40, paths)
    streamhier.train(rows, tmp_path / "model").export(tmp_path / f"out{suffix}")
    again = streamhier.train(rows, tmp_path / "again", taxonomy=tmp_path / f"out{suffix}")
    records = again.predict([corpora.typical(path) for path in paths])
    assert [record.get("titles", record["path"]) for record in records] == paths


def test_an_existing_file_may_be_the_owners_own_and_is_kept(stock, tmp_path):
    (tmp_path / "own.csv").write_text(FILES["codes.csv"], encoding="utf-8")
    with pytest.raises(streamhier.OptionError, match="force"):
        stock.export(tmp_path / "own.csv")
    assert (tmp_path / "own.csv").read_text(encoding="utf-8") == FILES["codes.csv"]


@pytest.mark.parametrize("suffix", [".txt", *SUFFIXES])
def test_a_pruned_tree_is_an_edition_that_the_model_can_move_to(suffix, model, tmp_path):
    model.prune("levels:2", dry_run=True, output=tmp_path / f"tree{suffix}")
    model.update(taxonomy=tmp_path / f"tree{suffix}")
    found = corpora.best(model, [corpora.typical(path) for path in corpora.PATHS])
    assert [(path[0], len(path), path[-1][-3:]) for path in found] == [(path[0], 2, path[2]) for path in corpora.PATHS]
    assert model.inspect()["documents"] == 1800


@pytest.mark.parametrize("suffix", [".txt", ".csv"])
def test_a_pruned_tree_of_codes_takes_the_same_documents(suffix, tmp_path):
    edges = {(path[at], path[at - 1] if at else "") for path in corpora.PATHS for at in range(3)}
    (tmp_path / "codes.csv").write_text("id,parent,title\n" + "".join(f"{a},{b},About {a}\n" for a, b in sorted(edges)))
    rows = [{"text": row["text"], "label": row["path"][-1]} for row in corpora.documents(180)]
    model = streamhier.train(rows, tmp_path / "model", taxonomy=tmp_path / "codes.csv")
    model.prune("levels:2", dry_run=True, output=tmp_path / f"tree{suffix}")
    again = streamhier.train(rows, tmp_path / "again", taxonomy=tmp_path / f"tree{suffix}")
    assert corpora.best(again, [corpora.typical(corpora.PATHS[7])]) == [corpora.PATHS[7][::2]]
