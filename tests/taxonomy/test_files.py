import gzip
import json
import sys

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamhier.core.errors import InputError, OptionError
from streamhier.core.options.limits import MAX_DEPTH
from streamhier.taxonomy.files import draft
from tests.taxonomy.reading import read_taxonomy, routes

pytestmark = pytest.mark.usefixtures("flags")


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("taxonomy") / "t.txt"

    def load(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_taxonomy(path, **options)

    return load


SKOS = """@prefix skos: <http://www.w3.org/2004/02/skos/core#> . @prefix : <http://example.org/> .
:01 a skos:Concept; skos:prefLabel "Taide"@fi, "Arts"@en; skos:narrower :011 .
:011 a skos:Concept; skos:prefLabel "Music, live"@en; skos:definition "Sounds"@en .
:012 a skos:Concept; skos:prefLabel "Film"@en; skos:broader :01 .
:02 a skos:Concept; skos:prefLabel "Café"@en .
"""
ARTS = {"id": "01", "name": "Arts", "children": [{"id": "011", "name": "Music, live"}, {"id": "012", "name": "Film"}]}
TITLED = {
    "Google's": "# Version: 1\n011 - Arts > Music, live\n01 - Arts\n012 - Arts > Film\n02 - Café\n",
    "Google's spreadsheet": '01,Arts,\n011,Arts,"Music, live"\n012,Arts,Film\n02,Café,\n',
    "table": 'id,parent,title\n011,01,"Music, live"\n01,,Arts\n012,01,Film\n02,,Café\n',
    "table without a header": "01\t\tArts\n011\t01\tMusic, live\n012\t01\tFilm\n02\t\tCafé\n",
    "table under a title": "Ours\n\nName;Parent_ID;Code\nArts;NULL;01\nMusic, live;01;011\nFilm;01;012\nCafé;0;02",
    "root its own parent": 'key,description,parent\n01,Arts,T\n011,"Music, live",01\n012,Film,01\n02,Café,T\nT,All,T\n',
    "parents by title": "id|name|parent\n01|Arts|\n011|Music, live|Arts\n012|Film|Arts\n02|Café|\n",
    "ids and paths": 'id,path\n01,Arts\n011,"Arts>Music, live"\n012,Arts>Film\n02,Café\n',
    "JSON nodes": json.dumps([ARTS, {"id": "02", "name": "Café"}], indent=1),
    "JSON root": json.dumps({"name": "All", "children": [ARTS, {"id": "02", "name": "Café"}]}),
    "JSON records": "\n".join(
        json.dumps({"id": key, "parent": key[:2] if key[2:] else None, "title": title})
        for key, title in {"01": "Arts", "011": "Music, live", "012": "Film", "02": "Café"}.items()
    ),
    "SKOS": SKOS,
}
CODED = {
    "codes": "01 Arts\n011 - Music, live\n012\tFilm\n02 Café\n",
    "table of codes": '2022 Code,2022 Title\n01,Arts\n011,"Music, live"\n012,Film\n02,Café\n',
}
BARE = {
    "pairs": "0 01\n0 02\n01 011\n01 012\n",
    "pairs under a header": "child,parent\n01,R\n02,R\n011,01\n012,01\n",
    "child first": "01 R\n02 R\n011 01\n012 01\n",
    "children": "Root\t01\t02\n01\t011\t012\n",
    "paths of ids": "01 011\n01 012\n02\n",
    "JSON children": '{"R": ["01", "02"], "01": ["011", "012"]}',
}
NAMED = {
    "paths": "Arts > Other\nArts > Film, TV\nSport>Other\n",
    "quoted paths": 'Category\nArts > Other\n"Arts > Film, TV"\nSport > Other\n',
    "levels": 'Level 1,Level 2\nArts,Other\nArts,"Film, TV"\nSport,\nSport,Other\n',
    "tabs": "Arts\tOther\nArts\tFilm, TV\nSport\tOther\n",
    "indented": "- Arts\n    - Other\n    - Film, TV\n- Sport\n  - Other\n",
    "JSON": '{"Arts": {"Other": {}, "Film, TV": null}, "Sport": ["Other"]}',
    "JSON paths": '[["Arts", "Other"], ["Arts", "Film, TV"], "Sport > Other"]',
}
ID_ROUTES = ["01", "01/011", "01/012", "02"]
NAME_ROUTES = ["Arts", "Arts/Film, TV", "Arts/Other", "Sport", "Sport/Other"]


@pytest.mark.parametrize("form", [*TITLED, *CODED])
def test_ids_with_titles(form, load):
    outline = load(TITLED[form]) if form in TITLED else load(CODED[form], code_levels=(2, 3))
    assert routes(outline) == ID_ROUTES and outline.has_ids
    titles = dict(zip(outline.names, outline.titles, strict=True))
    assert titles == {"01": "Arts", "011": "Music, live", "012": "Film", "02": "Café"}


@pytest.mark.parametrize("form", BARE)
def test_bare_ids(form, load):
    outline = load(BARE[form])
    assert routes(outline) == ID_ROUTES and outline.has_ids


@pytest.mark.parametrize("form", NAMED)
def test_a_name_may_recur_under_another_parent(form, load):
    outline = load(NAMED[form])
    assert routes(outline) == NAME_ROUTES and not outline.has_ids and len(outline.names) == 5


@pytest.mark.parametrize("text", [TITLED["table"], TITLED["Google's"], BARE["pairs"], TITLED["JSON nodes"]])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings_line_ends_and_compression_do_not_matter(text, encoding, load):
    assert load(gzip.compress(text.replace("\n", "\r\n").encode(encoding))) == load(text)


def test_from_python():
    nested = {"Arts": ["Other", "Film, TV"], "Sport": {"Other": None}}
    paths = iter([("Arts", "Other"), "Arts > Film, TV", ["Sport", "Other"]])
    assert routes(read_taxonomy(nested)) == routes(read_taxonomy(paths)) == NAME_ROUTES
    assert read_taxonomy([[7, "71"], ["7", 72]]).names == ["7", "71", "72"]
    nested["Sport"]["Again"] = nested
    with pytest.raises(InputError, match="circular"):
        read_taxonomy(nested)


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["code", "parent", "title", "description"], [1, None, "A", "All of A"], [11, 1, "B"], [2, None, "C"]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    outline = read_taxonomy(tmp_path / "t.xlsx")
    assert routes(outline) == ["1", "1/11", "2"] and outline.descriptions == ["All of A", "", ""]


@pytest.mark.parametrize("text", ["r a\nr b\na x\nb x\na x\n", "id,parent\nr,\na,r\nb,r\nx,a\nx,b\n"])
def test_several_parents_under_a_root_that_is_left_out(text, load):
    outline = load(text)
    assert routes(outline) == ["a", "a/x", "b", "b/x"] and len(outline.names) == 3
    assert outline.root == "r" and 'root "r"' in outline.reading


def test_paths_keep_a_single_top_node(load):
    outline = load("1 2 3\n1 2 4\n1 5\n")
    assert routes(outline) == ["1", "1/2", "1/2/3", "1/2/4", "1/5"] and not outline.root


def test_ids_stay_as_typed(load):
    assert load("R 0117\nR 117\nR NA\nR null\n").names == ["0117", "117", "NA", "null"]
    assert load('[{"id": 1.10}, {"id": 1.1}]').names == ["1.10", "1.1"]


def test_a_file_that_can_be_read_two_ways_is_refused_and_obeys_the_flag(load):
    with pytest.raises(InputError, match=r'(?s)format children: 6 nodes\n +"1"\n +"2".*format paths: 6 nodes'):
        load("1 2 3\n4 5 6\n")
    assert routes(load("1 2 3\n4 5 6\n", format="children")) == ["1", "1/2", "1/3", "4", "4/5", "4/6"]
    assert routes(load("1 2 3\n4 5 6\n", format="paths")) == ["1", "1/2", "1/2/3", "4", "4/5", "4/5/6"]


def test_a_title_above_links_is_pointed_out(load):
    assert 't.txt:1: "Our topics"' in load("Our topics\nR\ta\tb\na\tc\td\n").warnings[0]


def test_one_level(load):
    assert load("Home and Garden\nToys\nPet Food\n").names == ["Home and Garden", "Toys", "Pet Food"]
    assert load("Home Decor\nPet Food\n", format="flat").names == ["Home Decor", "Pet Food"]
    assert load("Home Decor\nPet Food\nHome Office Chairs\n").names == ["Home Decor", "Pet Food", "Home Office Chairs"]


def test_options_meant_for_the_documents_do_no_harm(load):
    assert routes(load("A/B\nA/C\n", separator="/")) == routes(load("A > B\nA > C\n", separator="/"))
    assert routes(load(BARE["pairs"], code_levels=(2, 3))) == ID_ROUTES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("r a\nr z\na b\nb c\nc a\n", ':5: .*cycle, "a" > "b" > "c" > "a"'),
        ("r a\nr b\nb b\n", ":3: .*cycle"),
        ("id,parent\n01,\n2,01\n3,1\n", ':4: .*orphan.*"1".*leading zero'),
        ("1 - A\n2 - B > C\n", ':2: .*orphan.*"B"'),
        ("1 - A\n2 - A > B\n3 - A > B\n", ":3: .*ambiguous"),
        ("1 - A\n2 - A > B\nA > C\n", ":3: .*no id"),
        ("id,parent,title\n1,,A\n1,,B\n", ":3: .*ambiguous"),
        ("id,parent,title\n1,,A\n2,,A\n3,A,B\n", ":4: .*ambiguous"),
        ("id,parent,title\n1,,A, B\n", ":2: .*4 cells"),
        ('id,parent,title\n1,,"A\n2,,B\n', ":2: a quote opens"),
        ("A > B\nA > > C\n", ":2: level 2"),
        ("A\n    B\n  C\n", ":3: .*indentation"),
        ("A/B\nA/C\n", ":1: (?s:.*)--separator '/'"),
        ('{"A": {},\n "B": }', ":2: not valid JSON"),
        ('{"A": ["x"], "A": ["y"]}', ": .*twice"),
        (SKOS + ":03 oops", r":\d+: not valid Turtle"),
        ('{"A\\ud800": {}}', ": .*half a character"),
        ("# nothing\n", ":1: .*empty"),
        pytest.param(">".join("a" * (MAX_DEPTH + 1)), ":1: .*limit", id="deep path"),
        pytest.param("".join(f"{n} {n + 1}\n" for n in range(3000)), f":{MAX_DEPTH + 1}: .*limit", id="deep pairs"),
        pytest.param('{"a":' * 5000 + "{}" + "}" * 5000, ": .*limit", id="deep JSON"),
    ],
)
def test_a_fault_names_its_place(text, message, load):
    with pytest.raises(InputError, match=rf"t\.txt{message}"):
        load(text)


def test_the_deepest_and_a_very_wide_taxonomy_work(load):
    assert len(load('{"a":' * MAX_DEPTH + "{}" + "}" * MAX_DEPTH).names) == MAX_DEPTH
    assert len(load("".join(f"{n} {n + 1}\n" for n in range(MAX_DEPTH)), format="pairs").names) == MAX_DEPTH
    assert load(" ".join(map(str, range(100_001))), format="children").parents == [(-1,)] * 100_000


def test_too_many_nodes_are_refused(load, monkeypatch):
    monkeypatch.setattr(draft, "MAX_NODES", 5)
    with pytest.raises(InputError, match=r"t\.txt:6: .*limit of 5 nodes"):
        load("".join(f"A > {n}\n" for n in range(99)))


def test_bad_options_and_a_missing_extra(load, monkeypatch):
    with pytest.raises(OptionError, match="--taxonomy-format"):
        load("A", format="yaml")
    monkeypatch.setitem(sys.modules, "rdflib", None)
    with pytest.raises(InputError, match=r"streamhier\[skos\]"):
        load(SKOS)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sampled_from([*TITLED.values(), *BARE.values(), *NAMED.values()]), st.data())
def test_a_damaged_file_gives_a_sound_outline_or_our_error(load, text, data):
    at = data.draw(st.integers(0, len(text)))
    try:
        outline = load(text[:at] + data.draw(st.text('01,"\t\n >[]{}:', max_size=2)) + text[at + 1 :])
    except InputError as error:
        assert "t.txt:" in str(error)
    else:
        assert len(routes(outline)) >= len(outline.names) == len(outline.titles) > 0 and all(outline.names)
