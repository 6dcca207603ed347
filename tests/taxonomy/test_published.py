"""Taxonomies in the shapes that their publishers give them, and tables described by flags."""

import json
import re

import openpyxl
import pytest

from streamhier.core.errors import InputError, OptionError
from streamhier.reading.batch import Label
from streamhier.taxonomy.files.mapping import read_mapping
from streamhier.taxonomy.lookup import Lookup
from streamhier.taxonomy.tree import Taxonomy
from streamhier.training.screening.misreadings import outline_signs
from tests.taxonomy.reading import read_taxonomy, routes

pytestmark = pytest.mark.usefixtures("flags")


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "t").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_taxonomy(tmp_path / "t", **options)

    return load


def titled(outline):
    return {route: outline.titles[outline.names.index(route.split("/")[-1])] for route in routes(outline)}


def found(outline, *labels):
    lookup = Lookup(Taxonomy.of(outline))
    places = [lookup.find(Label(tuple(label.split(" > ")), " > " not in label)) for label in labels]
    return [outline.names[place.node - 1] if place.found else None for place in places]


def save_workbook(path, rows, **more):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for name, own in more.items():
        sheet = book.create_sheet(name)
        for row in own:
            sheet.append(row)
    book.save(path)
    return path


SECTIONS = {"K": "Finance", "K/64": "Banks", "K/64/64.1": "Lending", "L": "Land", "L/68": "Lets"}
DOTTED = {"B1": "Birds", "B1/B1.20": "Owls, Barn", "B1/B1.20/B1.20.7": "Chicks", "C4": "Fish"}
DIGITS = {"3": "Clerks", "3/31": "Typists", "3/32": "Tellers", "4": "Cooks", "4/41": "Chefs"}
JOBS = "Level,Job Code,Title EN,Title FI,Definition\n" + "".join(
    f"{route.count('/') + 1},{route.split('/')[-1]},{title},{title}t,They work.\n" for route, title in DIGITS.items()
)
STEPS = [["K", "", "", "Finance"], ["", "64", "", "Banks"], ["", "", "64.1", "Lending"], ["L", "", "", "Land"]]
STEPS += [["", "68", "", "Lets"]]
FILLED = [["K", None, None, "Finance"], ["K", "64", None, "Banks"], ["K", "64", "64.1", "Lending"]]
FILLED += [["L", None, None, "Land"], ["L", "68", None, "Lets"]]
RANKS = ["Section", "Division", "Group", "Activity"]
NAME_THEN_CODE = "Birds;B1\nOwls, Barn;B1.20\nChicks;B1.20.7\nFish;C4\n"
CODES = "K,Finance\n64,Banks\n64.1,Lending\nL,Land\n68,Lets\n"


def table(*rows):
    return "".join(",".join(row) + "\n" for row in rows)


CASES = {
    "one level a row": (table(RANKS, *STEPS), {}, SECTIONS),
    "levels as JSON records": (json.dumps([dict(zip(RANKS, row, strict=True)) for row in FILLED]), {}, SECTIONS),
    "levels beside other columns": (
        table(["Order", *RANKS, "Note"], *(["1", *row, ""] for row in STEPS)),
        {},
        SECTIONS,
    ),
    "levels by flags": (table(list("abcd"), *STEPS), {"level": list("abc"), "title": "d"}, SECTIONS),
    "levels by number": (table(*STEPS), {"level": list("123"), "title": "4"}, SECTIONS),
    "sections above codes": ("Code,Description\n" + CODES, {"code_levels": "2,4"}, SECTIONS),
    "a column of depths": (
        "Stufe;Nr;Text\nS;K;Finance\nD;64;Banks\nG;64.1;Lending\nS;L;Land\nD;68;Lets\n",
        {"id": "Nr", "depth": "Stufe", "title": "Text"},
        SECTIONS,
    ),
    "a title for each level": (
        "Segment,Segment Title,Family,Family Title\n3,Clerks,31,Typists\n3,Clerks,32,Tellers\n4,Cooks,41,Chefs\n",
        {},
        DIGITS,
    ),
    "a name and then a dotted code": (NAME_THEN_CODE, {}, DOTTED),
    "the same, with the separator of paths": (NAME_THEN_CODE, {"separator": "."}, DOTTED),
    "the same, under a header": ("Wort;Nr\n" + NAME_THEN_CODE, {"header": 1}, DOTTED),
    "the same, by flags": (NAME_THEN_CODE, {"id": "2", "title": "1", "code_separator": "."}, DOTTED),
    "titles in a language": (JOBS, {"code_levels": "1,2"}, DIGITS),
    "depths that the codes bear out": (JOBS, {}, DIGITS),
    "titles in another language": (JOBS, {"language": "fi"}, {route: f"{name}t" for route, name in DIGITS.items()}),
    "a header below other rows": (
        "a,b,c,d\nid,name,x,y\nNr,Oben,Wort\n3,,Clerks\n31,3,Typists\n32,3,Tellers\n4,,Cooks\n41,4,Chefs\n",
        {"header": 3, "id": "1", "parent": "oben", "title": "Wort"},
        DIGITS,
    ),
    "a column with no name": (
        "Ids\t\t\tTiers\t\tMore\nUnique ID\tParent\tName\tTier 1\tTier 2\t\n"
        "3\t\tClerks\tClerks\t\t\n31\t3\tTypists\tClerks\tTypists\tX\n",
        {},
        {"3": "Clerks", "3/31": "Typists"},
    ),
    "padded codes with check digits": (
        "CODE,DE,EN\n0500-1,Erz,Ore\n0510-9,Zinn,Tin\n0511-4,Blech,Foil\n0502-7,Blei,Lead\n",
        {"code_levels": "2,3,4", "padded_codes": True},
        {"0500": "Ore", "0500/0510": "Tin", "0500/0510/0511": "Foil", "0500/0502": "Lead"},
    ),
    "ranks beside the codes": (
        "code,section,division,group,title\n3,x,3,,Clerks\n31,x,3,31,Typists\n",
        {"code_levels": "1,2"},
        {"3": "Clerks", "3/31": "Typists"},
    ),
    "a title under a foreign name": (
        "Code;Libellé\n3;Clerks\n31;Typists\n",
        {"code_levels": "1,2"},
        {"3": "Clerks", "3/31": "Typists"},
    ),
    "a header parted by spaces": ("parent child\nR 3\nR 4\n3 31\n", {}, {"3": "", "3/31": "", "4": ""}),
    "ranges": (
        "code,title\n48-49,Transport\n481,Air\n492,Post\n51,Media\n511,Books\n",
        {"code_levels": "2,3"},
        {"48-49": "Transport", "48-49/481": "Air", "48-49/492": "Post", "51": "Media", "51/511": "Books"},
    ),
    "ranges within ranges": (
        "A00-B99 Infections\nA00-A09 Gut\nA01 Typhoid\n",
        {"code_levels": "3"},
        {"A00-B99": "Infections", "A00-B99/A00-A09": "Gut", "A00-B99/A00-A09/A01": "Typhoid"},
    ),
    "Markdown": (
        "```\n| id | parent | name |\n|---|---|---|\n| 3 | | Clerks |\n| 4 | | Cooks |\n```\n",
        {},
        {"3": "Clerks", "4": "Cooks"},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_codes_nest_and_keep_their_titles(case, load):
    text, options, expected = CASES[case]
    outline = load(text, **options)
    assert titled(outline) == expected and outline.has_ids and not list(outline_signs(outline, set()))


def test_an_id_and_then_a_path(load):
    outline = load("# Ours\n\ngid://x/C/a   : Toys\ngid://x/C/a-1: Toys > Kites\ngid://x/C/b   : Books\n")
    assert outline.titles == ["Toys", "Kites", "Books"] and outline.parents == [(-1,), (0,), (-1,)]
    assert found(outline, "gid://x/C/a-1", "a-1", "Toys > Kites", "Kites") == ["gid://x/C/a-1"] * 4


def test_lineages_of_sequences_as_a_taxonomy(load):
    text = "Feature ID\tTaxon\n17\tk__A; p__B; c__\n18\tk__A; p__B; c__\n"
    assert routes(load(text, path="Taxon", separator=";")) == ["k__A", "k__A/p__B"]


def test_parts_that_count_past_nine_are_siblings(load):
    text = "T Code,Tier,T Category\nT1,Tier 1,All\n" + "".join(f"T1-{n},Tier 2,Part {n}\n" for n in range(1, 30))
    assert load(text).parents == [(-1,)] + [(0,)] * 29


def test_a_dotted_id_is_found_though_the_dot_was_given_as_the_separator(load):
    assert found(load(NAME_THEN_CODE, separator="."), "B1 > 20 > 7", "B1 > 21") == ["B1.20.7", None]


@pytest.mark.parametrize(
    "text",
    [
        '<http://x.org/p1>\t"tea\t1.1\n<http://x.org/p2>\ta > b\n',
        'uri,notation,label_sv,label_en\nhttp://x.org/p1,1.1,te,"""tea"\nhttp://x.org/p2,,ab,a > b\nhttp://x.org/p3,,,\n'
        + "".join(f"http://x.org/q{n},,x,y{n}\n" for n in range(3)),
    ],
)
def test_a_vocabulary_of_uris(text, load):
    outline = load(text)
    assert outline.titles[:2] == ['"tea', "a > b"] and set(outline.parents) == {(-1,)}
    assert found(outline, "http://x.org/p2", "http://y.org/p2") == ["http://x.org/p2", None]


def test_the_column_that_the_documents_use_names_the_nodes_too(load):
    text = "ID,CODE,HEADING,PARENT_ID\n64,64,Banks,\n641,64.1,Lending,64\n642,64.2,Trusts,64\n68,68,Lets,\n"
    assert found(load(text, labels=["64.1", "64.2"]), "64.2") == ["642"]
    assert found(load(text, labels=["64", "641", "642", "68", "64.2"]), "64.2") == [None]


def test_of_two_readings_the_one_that_has_the_labels_is_taken(load):
    assert routes(load("1 2 3\n4 5 6\n", labels="2356"))[-1] == "4/6"
    assert routes(load("a1 b1\na2 b2\n", labels=["a1", "a2"])) == ["b1", "b1/a1", "b2", "b2/a2"]
    assert load("Form 1\nForm 2\nRoom 3\n", labels=["Form 1", "Room 3"]).names[0] == "Form 1"
    assert not load("a1 b1\na2 b2\n", labels=["b1", "b2"]).warnings


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("id,parent\n1,\n2,1\n3,3\n4,\n", 't:4: "3" is its own parent'),
        ("Main,Sub\nToys,Kites\nToys,Dolls\nBooks,Maps\n", 't:1: "Main > Sub" .*--taxonomy-header 1'),
        ("Oben > Unten\nA > B\nA > C\nD > E\nD > F\n", "--taxonomy-header 1"),
        ("id,parent,title,\n1,,Salt, coarse\n2,,Tea,\n", 't:2: "coarse" has no header'),
    ],
)
def test_what_may_be_misread_gets_a_warning(text, warning, load):
    (sign,) = outline_signs(load(text), set())
    assert re.search(warning, sign)


def test_a_header_that_is_named_is_no_node(load):
    assert routes(load("Main,Sub\nToys,Kites\nToys,Dolls\nBooks,Maps\n", header=1))[:2] == ["Books", "Books/Maps"]
    assert routes(load("```text\nA > B\n```\n")) == ["A", "A/B"]


@pytest.mark.parametrize(
    ("text", "options", "error"),
    [
        ("Nr,Wort\n1,a\n", {"id": "No"}, r't:1: no header has "No" \(found: "Nr", "Wort"'),
        ("K,Finance\nL,Land\n64,Banks\n68,Lets\n69,Law\n", {"code_levels": "2"}, 't:2: .*section "K"'),
        ("code,title\n1,Tea\n,Jam\n", {"code_separator": "."}, "t:3: .*empty part"),
        ("code,title\n0500-1,Ore\n", {"code_levels": "2,4"}, "t:2: .*--padded-codes"),
        ("id,title\n1,привет мир\n".encode("cp1251"), {}, "t:2: .*--taxonomy-encoding"),
    ],
)
def test_a_refusal_names_the_flag(text, options, error, load):
    with pytest.raises(InputError, match=error):
        load(text, **options)


@pytest.mark.parametrize("options", [{"id": 3}, {"header": -1}, {"parent": "a", "level": "b"}, {"delimiter": "ab"}])
def test_options_that_cannot_work(options, load):
    with pytest.raises(OptionError, match="--taxonomy-"):
        load("A", **options)


def test_a_sheet_is_chosen_and_its_columns_keep_their_numbers(tmp_path):
    path = save_workbook(tmp_path / "t.xlsx", [["id", "title"], [9, "Old"]], new=[[None, "x", 1], [None, "y", 2]])
    assert read_taxonomy(path, sheet="new", id="3", title="2").titles == ["x", "y"]


def test_an_error_in_a_sheet_matters_only_in_a_column_that_is_used(tmp_path):
    path = save_workbook(tmp_path / "t.xlsx", [["id", "title", "count"], [1, "Tea", "#N/A"], [2, "Jam", "=A1"]])
    assert read_taxonomy(path).titles == ["Tea", "Jam"]
    with pytest.raises(InputError, match="cell C2 is #N/A"):
        read_taxonomy(path, title="count")


SKOS = """@prefix s: <http://www.w3.org/2004/02/skos/core#> . @prefix xl: <http://www.w3.org/2008/05/skos-xl#> .
@prefix owl: <http://www.w3.org/2002/07/owl#> . @prefix dct: <http://purl.org/dc/terms/> .
@prefix xsd: <http://www.w3.org/2001/XMLSchema#> . @prefix : <http://x.org/> .
"""
TREES = """:a a s:Concept; s:prefLabel "trees"@en, "puut"@fi; s:altLabel "timber"@en-GB, "metsä"@fi .
:old a s:Concept; s:prefLabel "firs"@en; owl:deprecated true; s:broader :a; dct:isReplacedBy :older .
:older owl:deprecated "1"^^xsd:boolean; dct:isReplacedBy :b, :old .
:b a s:Concept; s:prefLabel "pines"@en, "männyt"@fi; s:broader :old .
:c a s:Concept; s:prefLabel "moss"@en; s:broader :elsewhere .
"""


def test_skos_uris_deprecated_concepts_and_other_names(load):
    outline = load(SKOS + TREES)
    assert titled(outline) == {"a": "trees", "a/b": "pines", "c": "moss"}
    assert [outline.text(at).split() for at in (0, 1)] == [["trees", "timber"], ["pines", "firs"]]
    assert found(outline, "http://x.org/b", "http://x.org/old", "old", "http://y.org/b") == ["b", "b", "b", None]
    assert "not in the file" in outline.reading and not outline.warnings
    assert load(SKOS + TREES, id="uri").names[0] == "http://x.org/a"


def test_skos_in_the_language_that_is_asked_for_or_that_the_labels_use(load):
    for options in ({"language": "fi"}, {"labels": ["männyt"]}):
        assert load(SKOS + TREES, **options).text(0).split() == ["puut", "metsä"]
    with pytest.raises(InputError, match=r"found: en, fi.*--language"):
        load(SKOS + TREES, language="sv")


XML = """<?xml version="1.0" encoding="{}"?>
<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:s="http://www.w3.org/2004/02/skos/core#">
<s:Concept r:about="#a"><s:prefLabel>łąka</s:prefLabel></s:Concept></r:RDF>"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SKOS + '<#a> s:prefLabel "A"; s:narrower <b> . <b> s:prefLabel "B" .', {"a": "A", "a/b": "B"}),
        (SKOS + ':a a s:Concept; xl:prefLabel [ xl:literalForm "A"@en ] .', {"a": "A"}),
        (SKOS + ':all s:hasTopConcept :a . :a s:prefLabel "A" .', {"a": "A"}),
        (SKOS + ':a a s:Concept; s:notation "01"^^xsd:integer .', {"01": ""}),
        (SKOS + ':a a s:Concept; <http://www.w3.org/2000/01/rdf-schema#label> "A" .', {"a": "A"}),
        (
            SKOS + ':a s:prefLabel "A" . :b <http://purl.org/iso25964/skos-thes#broaderGeneric> :a .',
            {"a": "A", "a/b": ""},
        ),
        *((XML.format(name).encode(name), {"a": "łąka"}) for name in ("iso-8859-2", "utf-8", "utf-16")),
    ],
)
def test_skos_as_its_specification_has_it(text, expected, load):
    assert titled(load(text)) == expected


def test_a_definition_that_is_a_node_of_its_own_gives_its_text(load):
    value = '<http://www.w3.org/1999/02/22-rdf-syntax-ns#value> "Tall"'
    assert load(SKOS + f":a a s:Concept; s:definition [ {value} ] .").descriptions == ["Tall"]


CROSSWALK = [["From 2017 to 2022"], ["New", "Title", "Old", "Title"], [21, "Tea", 11, "Tea"], [22, "Jam", 12, "Jam"]]


@pytest.mark.parametrize("form", ["xlsx", "csv", "named", "two columns"])
def test_a_mapping_is_read_like_any_table(form, tmp_path, load):
    old, new = (Lookup(Taxonomy.of(load(f"id,title\n{n}1,Tea\n{n}2,Jam\n"))) for n in "12")
    rows = [["Vorher", "Nachher"], [11, 21], [12, 22]] if form == "two columns" else CROSSWALK
    path = tmp_path / "mapping"
    if form == "xlsx":
        save_workbook(path, rows)
    else:
        path.write_text(table(*(map(str, row) for row in rows)))
    moves = read_mapping(path, ">", old, new, ["old", "1"] if form == "named" else ())
    assert [(str(move.old), str(move.new)) for move in moves] == [("11", "21"), ("12", "22")]
    assert moves[-1].where == f"{path}:{len(rows)}"


@pytest.mark.parametrize(("header", "name"), [("", "<http://x.org/p{}>"), ("id\ttitle\n", "p{}")])
def test_only_a_late_line_of_a_vocabulary_has_a_notation(header, name, load):
    lines = [f"{name.format(number)}\tsubject {number}" for number in range(300)]
    assert load(header + "\n".join(lines) + "\t1.1\n").titles == [f"subject {number}" for number in range(300)]
