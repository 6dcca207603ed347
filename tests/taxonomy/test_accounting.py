"""A reading accounts for the whole file: no row is lost, and no unused column is a structure."""

import json
import logging
import random

import pytest

import streamhier
from streamhier import InputError

TOPS = ("Farm", "Boat", "Desk")
NODES = [  # id, parent, name: three top nodes, two children of each, and three of each of those
    (
        f"{top[0]}{tail}",
        f"{top[0]}{tail[:-1]}" if tail else "",
        f"{top} {'abcdefgh'[len(tail)]}{'xyz'[int(tail[-1:] or 0)]}{'pqr'[int(tail[:1] or 0)]}",
    )
    for top in TOPS
    for tail in ["", *(own for first in "12" for own in (first, *(first + last for last in "012")))]
]
NAMES = {id_: name for id_, _, name in NODES}


def steps(id_):
    return [id_[:end] for end in range(1, len(id_) + 1)]


@pytest.fixture
def levels(tmp_path):
    def levels(name, lines, **options):
        (tmp_path / name).write_text("\n".join(lines) + "\n", "utf-8")
        return streamhier.check(taxonomy=tmp_path / name, **options)["taxonomy"]["nodes_by_level"]

    return levels


def unrelated(id_):
    return f"n{sum(map(ord, id_)) * 7919 % 1000}{id_[::-1]}".lower()


def as_record(id_):
    return {"id": unrelated(id_), "name": NAMES[id_]}


FILES = {
    "leaf first.csv": [
        "nr,ord,nr_a,ord_a,nr_b,ord_b",
        *(f"{id_},{name},{id_[0]},{NAMES[id_[0]]},{up},{NAMES[up]}" for id_, up, name in NODES if len(id_) == 3),
    ],
    "markup.csv": [
        "Indent,Description",
        *(f"{len(id_) - 1},Of <i>{name}</i> or <i>others</i>" for id_, _, name in NODES),
    ],
    "bracketed paths.csv": [
        "Category code; Full Taxonomy",
        *(f"{unrelated(id_)}; [{','.join(map(unrelated, steps(id_)))}]" for id_ in NAMES),
        f"another_name; [{','.join(map(unrelated, steps('F1')))}]",
    ],
    "ancestors.csv": [
        "nr,ord,ovan",
        *(f"{unrelated(id_)},{name},{'/'.join(map(unrelated, steps(up)))}" for id_, up, name in NODES),
    ],
    "slashes.csv": ["id,path", *(f"{at},{'/'.join(map(NAMES.get, steps(id_)))}" for at, id_ in enumerate(NAMES, 500))],
    "paths of nodes.json": [json.dumps([as_record(id_) | {"path": list(map(as_record, steps(id_)))} for id_ in NAMES])],
    "keyed codes.json": [json.dumps({id_: {"title": name} for id_, name in NAMES.items()})],
    "keyed.yml": [
        f"{unrelated(id_)}:\n  name: {name}\n  parent: {unrelated(up) if up else 'null'}" for id_, up, name in NODES
    ],
}


@pytest.mark.parametrize("name", FILES)
def test_every_level_is_found(levels, name):
    assert levels(name, FILES[name]) == [3, 6, 18]


def test_records_with_fields_are_not_an_outline(levels):
    with pytest.raises(InputError, match="keys with values"):
        levels("keyed.txt", FILES["keyed.yml"])


def test_a_cell_may_list_several_parents(tmp_path):
    rows = [f'u:{unrelated(id_)},{name},"{"u:" + unrelated(up) if up else ""}"' for id_, up, name in NODES]
    rows.append(f'u:both,Both,"u:{unrelated("F1")}, u:{unrelated("B2")}"')
    (tmp_path / "t.csv").write_text("\n".join(["id,label,subTypeOf", *rows]))
    shape = streamhier.check(taxonomy=tmp_path / "t.csv")["taxonomy"]
    assert (shape["nodes_by_level"], shape["with_several_parents"]) == ([3, 6, 19], 1)


def test_counts_that_point_at_ids_by_chance_are_no_parents(levels):
    chance = random.Random(0)
    rows = [
        f"{at},{(at - 1) // 5 or ''},osa {'x' * at},{chance.randint(1, 4)},{chance.randint(1, 155)}"
        for at in range(1, 156)
    ]
    assert levels("t.csv", ["koodi,ylempi,nimi,sija,tuotteita", *rows]) == [5, 25, 125]


def test_x_may_be_a_letter_of_a_code(levels):
    codes = [
        f"{top}{one}" for top in ("A01", "B01") for one in ("", "A", "AA", "AA01", "X", "XA", "XA01", "XX", "XX01")
    ]
    assert levels("t.csv", ["code,name", *(f"{code},kind {code.lower()} thing" for code in codes)]) == [2, 4, 6, 6]


@pytest.mark.parametrize("notation", ["", "\t82"])
def test_no_concept_of_a_vocabulary_is_its_header(levels, notation):
    names = ["tea", "night trains", "service level", "service sector", f"masks{notation}", "clay"]
    assert levels("t.tsv", [f"<http://x.org/p1{'0' * at}>\t{name}" for at, name in enumerate(names)]) == [6]


def test_a_column_that_groups_a_list_is_its_top_level_and_a_scattered_one_is_not(levels):
    leaves = [(id_, name) for id_, _, name in NODES if len(id_) == 3]
    grouped = [f"{unrelated(id_)},{name},{NAMES[id_[0]]}" for id_, name in leaves]
    scattered = [f"{unrelated(id_)},{name},{('kg', 'litre', 'piece')[at % 3]}" for at, (id_, name) in enumerate(leaves)]
    assert levels("t.csv", ["code,name,kind", *grouped]) == [3, 18]
    assert levels("t.csv", ["code,name,kind", *scattered]) == [18]


def test_a_column_may_group_codes_that_nest(levels):
    tops = enumerate("aabbcc", 10)
    rows = [f"{area},{top}{tail},thing {'x' * top} {tail}" for top, area in tops for tail in ("", "1", "2")]
    assert levels("t.csv", ["area,code,title", *rows]) == [3, 6, 12]


def test_a_reading_that_leaves_a_structure_out_is_refused_with_its_flags(cli, tmp_path):
    rows = [f"{unrelated(id_)},{name},{len(id_)}" for id_, _, name in sorted(NODES, key=lambda node: len(node[0]))]
    (tmp_path / "t.csv").write_text("\n".join(["code,title,level", *rows]))
    said = cli("check", "--taxonomy", "t.csv", status=2).stderr
    assert 'the column "level" gives more levels' in said and "\n  --taxonomy-" in said


def test_words_that_come_in_any_order_are_no_depths(levels):
    chance = random.Random(1)
    kinds = ["Class", "Base", "Variant", *chance.choices(["Class", "Base", "Variant"], [2, 16, 3], k=150)]
    assert levels(
        "t.csv", ["id,name,abstraction", *(f"w{at * 7},fault {'x' * at},{kind}" for at, kind in enumerate(kinds, 1))]
    ) == [153]


def test_an_alias_of_yaml_is_refused(levels):
    with pytest.raises(InputError, match="alias"):
        levels("t.yml", ["a: &all [x, y]", "b: *all"])


@pytest.mark.parametrize("link", ["is_a: X:1  ! root", "is_a: X:1! root", "\nis_a: X:1"])
def test_a_parent_in_obo_is_never_lost(levels, link):
    assert levels("t.obo", ["[Term]", "id: X:1", "name: root", "[Term]", "id: X:2", "name: leaf", link]) == [1, 1]


def test_the_library_that_reads_skos_is_silent(levels, caplog):
    concept = '<s:Concept r:about="http://x.org/a"><s:inScheme r:resource="http://x.org/a list"/></s:Concept>'
    spaces = 'xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:s="http://www.w3.org/2004/02/skos/core#"'
    assert levels("t.rdf", [f"<r:RDF {spaces}>{concept}</r:RDF>"]) == [1]
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_column_that_numbers_the_rows_from_0_is_not_the_id(tmp_path):
    rows = [f"{at + 1},{at // 3 and at % 3 + 1},thing {'x' * at},{8 - at}" for at in range(9)]
    (tmp_path / "t.csv").write_text("\n".join(["category_id,parent_id,category_name,sort_order", *rows]))
    assert 'id from "category_id"' in streamhier.check(taxonomy=tmp_path / "t.csv")["readings"][-1]
