"""Small taxonomies of our own, in the layouts that statistics offices, libraries and shops publish."""

import json
import re
import shlex

import pytest

from streamhier.core.errors import InputError
from streamhier.training.screening.misreadings import outline_signs
from tests.taxonomy.reading import read_taxonomy, routes

pytestmark = pytest.mark.usefixtures("flags")


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        (tmp_path / "t").write_text(content, encoding="utf-8")
        return read_taxonomy(tmp_path / "t", **options)

    return load


def drawn(outline, parent=-1):
    """The titles, with each node's children in brackets."""
    nodes = [at for at, own in enumerate(outline.parents) if parent in own]
    parts = ((outline.titles[at] or outline.names[at], drawn(outline, at)) for at in nodes)
    return " ".join(f"{title}({below})" if below else title for title, below in parts)


TREE = "Crafts(Baskets(Hampers Traps) Ropes) Repairs(Clocks(Springs))"
LAYOUTS = {
    "a code and its title move right with the depth, as in ANZSIC": """Trades of the realm,,,
Released in spring,,,
A,Crafts,,
,01,Baskets,
,,011,Hampers
,,012,Traps
,02,Ropes,
B,Repairs,,
,03,Clocks,
,,031,Springs
© The realm 2020,,,
""",
    "padded codes in steps, and titles with no header, as in SOC": """Office of trades,,,
Major Group,Minor Group,Broad Group,
11-0000,,,Crafts
,11-1000,,Baskets
,,11-1010,Hampers
,,11-1020,Traps
,11-2000,,Ropes
13-0000,,,Repairs
,13-1000,,Clocks
,,13-1010,Springs
""",
    "depths under a Danish header, as in DB07": """SEKVENS;KODE;NIVEAU;TITEL;NOTER
1;A;1;Crafts;
2;01;2;Baskets;Kun af pil
3;01.1;3;Hampers;
4;01.2;3;Traps;
5;02;2;Ropes;
6;B;1;Repairs;
7;03;2;Clocks;
8;03.1;3;Springs;
""",
    "dashes before the titles, as in ICD-11": """Code\tBlockId\tTitle\tClassKind
\t\tCrafts\tchapter
\tBlockL1-1A0\t- Baskets\tblock
1A00\t\t- - Hampers\tcategory
1A01\t\t- - Traps\tcategory
1B00\t\t- Ropes\tcategory
\t\tRepairs\tchapter
2A00\t\t- Clocks\tcategory
2A00.0\t\t- - Springs\tcategory
""",
    "sections among the codes, as in NAF": """ligne;Code;Intitulés de la nomenclature;Intitulés courts
1;SECTION A;Crafts;Cr.
2;;;
3;01;Baskets;Ba.
4;01.1;Hampers;Ha.
5;01.2;Traps;Tr.
6;02;Ropes;Ro.
7;SECTION B;Repairs;Re.
8;03;Clocks;Cl.
9;03.1;Springs;Sp.
""",
    "lines of padded numbers, as in Dewey's summaries": """000 Crafts
010 Baskets
011 Hampers
012 Traps
020 Ropes
100 Repairs
110 Clocks
111 Springs
""",
    "paths with slashes beside ids, as in Amazon's browse trees": """Node ID,Node Path,Refinement Link
8841,Crafts,
120933,Crafts/Baskets,2 refinements
77012,Crafts/Baskets/Hampers,
77019,Crafts/Baskets/Traps,
5512,Crafts/Ropes,
9004,Repairs,
30018,Repairs/Clocks,
30411,Repairs/Clocks/Springs,
""",
    "names in steps, and then ids, as in eBay's categories": """L1,L2,L3,Category ID,Parent ID
Crafts,,,20081,20081
,Baskets,,37903,20081
,,Hampers,37908,37903
,,Traps,162922,37903
,Ropes,,4707,20081
Repairs,,,550,550
,Clocks,,28009,550
,,Springs,360,28009
""",
    "codes of letters, as in Thema": """Code,English Heading,Notes,Added
A,Crafts,Use for all handwork,1.0
AB,Baskets,,1.0
ABA,Hampers,,1.0
ABC,Traps,,1.2
AF,Ropes,,1.0
C,Repairs,,1.0
CB,Clocks,,1.0
CBD,Springs,,1.1
""",
    "levels filled downwards, a title beside each, as in GICS": """Sector,,Industry Group,,Industry,
10,Crafts,1010,Baskets,101010,Hampers
,,,,101020,Traps
,,1020,Ropes,,
15,Repairs,1510,Clocks,151010,Springs
""",
    "a column that points at another, under a German header": """Lfd.;Schlüssel;Bezeichnung;Übergeordnet;Ebene
1;900;Crafts;;1
2;417;Repairs;;1
3;52;Baskets;900;2
4;88;Ropes;900;2
5;31;Clocks;417;2
6;64;Hampers;52;3
7;75;Traps;52;3
8;19;Springs;31;3
""",
    "a code and a title for each level, in Polish": """Sekcja;Nazwa sekcji;Dział;Nazwa działu;Grupa;Nazwa grupy
A;Crafts;01;Baskets;01.1;Hampers
A;Crafts;01;Baskets;01.2;Traps
A;Crafts;02;Ropes;;
B;Repairs;03;Clocks;03.1;Springs
""",
    "the same from the leaf up, in French": """id_3,libellé_3,id_2,libellé_2,id_1,libellé_1
01.1,Hampers,01,Baskets,A,Crafts
01.2,Traps,01,Baskets,A,Crafts
,,02,Ropes,A,Crafts
03.1,Springs,03,Clocks,B,Repairs
""",
    "indents, and headings with no code": """Number,Indent,Description,Duty
8801,0,Crafts,
,1,Baskets,
8801.11.00,2,Hampers,Free
8801.19.00,2,Traps,>2%
8801.20.00,1,Ropes,Free
8802,0,Repairs,
,1,Clocks,
8802.10.00,2,Springs,1%
""",
    "levels that are filled with na": """Description,SECTION,Division,Sub Class,Most detailed,Level headings
Crafts, A,na,na, A,SECTION
Baskets, A,01,na,01,Division
Hampers, A,01,011,0110,Sub Class
Traps, A,01,012,0120,Sub Class
Ropes, A,02,na,0200,Division
Repairs, B,na,na, B,SECTION
Clocks, B,03,na,03,Division
Springs, B,03,031,0310,Sub Class
""",
    "steps of codes, and titles in two languages": """Topics of the club,,,,,,,
URI,Code (flat),Level1/Code,Level2/Code,Level3/Code,Retired,Name (de),Name (en-GB)
http://x.org/10,t:10,t:10,,,,Handwerk,Crafts
http://x.org/21,t:21,,t:21,,,Körbe,Baskets
http://x.org/22,t:22,,,t:22,,Präsentkörbe,Hampers
http://x.org/27,t:27,,,t:27,2020-01-01,Reusen,Traps
http://x.org/23,t:23,,t:23,,,Seile,Ropes
http://x.org/30,t:30,t:30,,,,Reparatur,Repairs
http://x.org/24,t:24,,t:24,,,Uhren,Clocks
http://x.org/25,t:25,,,t:25,,Federn,Springs
""",
    "wildcards": """code\ttext\tdescription
03-XX\tCrafts\tCrafts {See also 20-XX}
03Axx\tBaskets\tBaskets
03A05\tHampers\tHampers
03A10\tTraps\tTraps
03-04\tRopes\tRopes
20-XX\tRepairs\tRepairs
20Axx\tClocks\tClocks
20A05\tSprings\tSprings
""",
    "codes that a spreadsheet is kept from changing": """Family,CIPCode,CIPTitle
="01",="01",Crafts
="01",="01.01",Baskets
="01",="01.0101",Hampers
="01",="01.0102",Traps
="01",="01.02",Ropes
="03",="03",Repairs
="03",="03.01",Clocks
="03",="03.0101",Springs
""",
    "an id and then levels, with no header": """9,Crafts,,
40,Crafts,Baskets,
7,Crafts,Baskets,Hampers
81,Crafts,Baskets,Traps
33,Crafts,Ropes,
2,Repairs,,
50,Repairs,Clocks,
64,Repairs,Clocks,Springs
""",
    "a definition under each class": """Sector,,Group,,Industry,
10,Crafts,1010,Baskets,101010,Hampers
,,,,,Makers of lidded baskets.
,,,,101020,Traps
,,,,,Makers of eel traps.
,,1020,Ropes,,
15,Repairs,1510,Clocks,151010,Springs
,,,,,Menders of springs.
""",
    "sections in the column of divisions, and a header on each page": """Dział,Grupa,Nazwa
SEKCJA A,,Crafts
01,,Baskets
,01.1,Hampers
,01.2,Traps
(ciąg dalszy),,
Dział,Grupa,Nazwa
02,,Ropes
SEKCJA B,,Repairs
03,,Clocks
,03.1,Springs
""",
    "codes that repeat for their doses": """atc_code,atc_name,ddd
A,Crafts,NA
A01,Baskets,NA
A01A,Hampers,2
A01A,Hampers,5
A01B,Traps,2
A01B,Traps,1
A02,Ropes,NA
B,Repairs,NA
B03,Clocks,NA
B03A,Springs,5
""",
    "letters with a full stop": "A. Crafts\nA1 Baskets\nA11 Hampers\nA12 Traps\nA2 Ropes\n"
    "B. Repairs\nB1 Clocks\nB11 Springs",
}
LAYOUTS["OBO"] = "format-version: 1.2\nontology: trades\n" + "".join(
    f'\n[Term]\nid: T:{name}\nname: {name}\ndef: "Of {name}." []\n' + f"is_a: T:{above} ! above\n" * bool(above)
    for name, _, above in (
        one.partition("<")
        for one in [
            "Crafts",
            "Baskets<Crafts",
            "Hampers<Baskets",
            "Traps<Baskets",
            "Ropes<Crafts",
            "Repairs",
            "Clocks<Repairs",
            "Springs<Clocks",
        ]
    )
)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_tree(layout, load):
    outline = load(LAYOUTS[layout])
    assert drawn(outline) == TREE and outline.has_ids and not list(outline_signs(outline, set()))


def test_wildcards_nest_though_lengths_are_given_for_the_documents(load):
    assert drawn(load(LAYOUTS["wildcards"], code_levels="2,3,5")) == TREE


def test_records_by_id_with_titles_in_several_languages(load):
    records = {
        "en:a": {"name": {"en": "Rope", "fr": "Corde"}, "children": ["en:c"]},
        "en:b": {"name": {"fr": "Voile"}},
        "en:c": {"name": {"en": "Sheet"}, "parents": ["en:b"], "synonyms": {"en": ["line"]}},
    }
    assert drawn(outline := load(json.dumps(records))) == "Rope(Sheet) Voile(Sheet)"
    assert (
        outline.text(2).split() == ["Sheet", "line"] and load(json.dumps(records), language="fr").titles[0] == "Corde"
    )


def test_the_fullest_description_and_other_names_are_learned(load):
    outline = load(
        'conceptUri,preferredLabel,altLabels,scopeNote,description\nx:1,Roper,"Twiner\nLayer",,Twists\n'
        "x:2,Cooper,,Not tubs,Hoops\n"
    )
    assert [outline.text(at).split() for at in (0, 1)] == [["Roper", "Twists", "Twiner", "Layer"], ["Cooper", "Hoops"]]


@pytest.mark.parametrize(
    "ids",
    [
        ["p1", "p10", "p100", "p101", "p11", "p2", "p20"],
        range(1, 13),
        sorted(map(str, range(1, 400))),
        [at for at in range(1, 900) if at % 7],
        [f"{at:03}" for at in range(1, 300)],
        [f"{letter}{at}" for letter in "AB" for at in range(1, 26)],
        [1, 2, 5, 12, 17, 23, 54, 120],
        [1, 10, 11, 12, 2],
    ],
)
def test_serial_numbers_do_not_nest(ids, load):
    outline = load("id,title\n" + "".join(f"{one},Name {at}\n" for at, one in enumerate(ids)))
    assert set(outline.parents) == {(-1,)} and not list(outline_signs(outline, set()))


def test_ranges_and_sections_alone_make_a_tree(load):
    for tops in ("A", "B"), ("01-04", "05-09"):
        text = "code,title\n{},Crafts\n01,Baskets\n02,Ropes\n{},Repairs\n05,Clocks\n".format(*tops)
        assert drawn(load(text)) == "Crafts(Baskets Ropes) Repairs(Clocks)"


def test_a_foreign_header_above_levels_of_names(load):
    rows = "".join(f"{top},{top} {middle},{leaf}\n" for top in ("Rouge", "Vert") for middle in "xyz" for leaf in "abcd")
    assert drawn(load("Rayon,Famille,Article\n" + rows)).startswith("Rouge(Rouge x(a b c d)")


def test_a_row_without_its_depth_is_refused(load):
    with pytest.raises(InputError, match='t:4: the depth "" is not a number'):
        load(LAYOUTS["indents, and headings with no code"].replace(",2,Hampers", ",,Hampers"))


@pytest.mark.parametrize(
    "names", [["IT support", "HR questions", "QA checks"], ["3D printing", "4K screens", "5G masts"]]
)
def test_names_that_start_like_codes_stay_whole(names, load):
    assert load("\n".join(names)).names == names


def test_unsorted_levels_keep_the_top_one(load):
    outline = load(
        "Department,Category,Subcategory\nHome,Pots,Iron\nToys,Kites,Box\nHome,Lamps,Desk\nToys,Kites,Delta\n"
    )
    assert drawn(outline) == "Home(Pots(Iron) Lamps(Desk)) Toys(Kites(Box Delta))"


def test_records_with_parents_are_found_inside_a_wrapper(load):
    records = [{"uri": "x:1", "prefLabel": {"de": "Seil", "en-GB": "Rope"}, "narrower": ["x:2"]}]
    records += [{"uri": f"x:{at}", "prefLabel": {"en-GB": name}, "broader": ["x:1"]} for at, name in [(2, "Twine")]]
    records += [{"uri": "x:3", "prefLabel": {"en-GB": "Sail"}}]
    assert drawn(load(json.dumps({"@context": "x", "conceptSet": records}))) == "Rope(Twine) Sail"


def test_a_sorted_column_of_attributes_is_no_level(load):
    assert routes(load("id,title,year,ok\n7,Oak,2001,0\n3,Elm,2001,1\n5,Ash,2002,1\n9,Fir,2002,0\n")) == list("3579")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("7000\tshed\t(segment)\n7010\ttools\t(family)\n1001\tspades\tTo dig.\n1002\trakes\tTo level.\n", "no column"),
        ("en:Ropes\nfr:Cordes\n\n<en:Ropes\nen:Twine\n\nen:Sails\n", "keys with values"),
        ('<?xml version="1.0"?>\n<ClaML><Class code="I"/></ClaML>', 'XML of the kind "ClaML"'),
        ("<data>\n <class>A</class>\n</data>", 'XML of the kind "data"'),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(text, cause, load):
    with pytest.raises(InputError, match=f"t:1: .*{cause}"):
        load(text)


COUNTING = [f"{at:03},Name {at}\n" for at in range(300) if at % 47 != 3 and at % 31 != 5]


@pytest.mark.parametrize(
    "text", ["1 2 3\n4 5 6\n", "A/B\nA/C\n", "Nr,Wort\n" + "".join(COUNTING), "7\tshed\tx y\n4\ttools\ty z\n"]
)
def test_the_flags_beside_each_reading_choose_it(text, load):
    with pytest.raises(InputError, match="layout is not clear") as refusal:
        load(text)
    readings = re.findall(r"^  (--.*): (\d+) nodes$", str(refusal.value), re.MULTILINE)
    found = set()
    for flags, count in readings:
        words = shlex.split(flags.replace("--padded-codes", "--padded-codes yes"))
        names = (word.removeprefix("--").removeprefix("taxonomy-").replace("-", "_") for word in words[::2])
        outline = load(text, **{name: value == "yes" or value for name, value in zip(names, words[1::2], strict=True)})
        found.add(tuple(routes(outline)))
        assert len(outline.names) == int(count)
    assert len(found) == len(readings) > 0
