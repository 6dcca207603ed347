import os
import shutil

import pytest

import streamhier
from tests import corpora
from tests.evaluation.report.browser import Browser

HOSTILE = [
    "</script><script>window.taken = 1</script>",
    '"><img src=x onerror="window.taken = 1">',
    "<!-- <script>",
    "&amp; ${x} \\u003c '",
    "__proto__",
    "a\u2028b \u202eright to left",
]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None or os.name != "posix":
        pytest.skip("needs chromium on PATH, and a POSIX shell")
    browser = Browser(program, tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


def test_the_tree_opens_with_each_nodes_figures(browser, model, tmp_path):
    rows = corpora.documents(360, seed=1, noise=0.5)
    model.prune("levels:2")
    model.report(rows, tmp_path / "report.html")
    browser.open(tmp_path / "report.html")
    assert browser.texts("#tree .name") == ["a", "b", "c"]
    browser.click("#tree > :nth-child(2) > summary")
    assert browser.texts("#tree .name") == ["a", "b", "ba", "bb", "bc", "c"]
    assert browser.texts("#tree .badge") == ["pruned"] * 3
    accuracy = model.evaluate([row for row in rows if row["path"][0] == "b"])["accuracy"]
    assert browser.texts("#tree > :nth-child(2) > summary > span")[:4] == ["b", "600", "120", f"{accuracy:.1%}"]
    browser.click("#tree > :nth-child(2) > summary")
    assert browser.texts("#tree .name") == ["a", "b", "c"]
    browser.click("#confusions a")
    assert browser.texts(".chosen .name") == browser.texts("#confusions a")[:1]
    assert [event["request"]["url"] for event in browser.heard("Network.requestWillBeSent")] == [
        (tmp_path / "report.html").as_uri()
    ]
    assert browser.complaints == []


def test_hostile_text_stays_text(browser, tmp_path):
    rows = [{"text": f"word{at} {name}", "path": [name]} for at, name in enumerate(HOSTILE)]
    wrong = [row | {"path": other["path"]} for row, other in zip(rows, rows[::-1], strict=True)]
    model = streamhier.train(rows * 3, tmp_path / "<img src=x>")
    model.report(corpora.write_jsonl(tmp_path / '"><img src=x>.jsonl', wrong), tmp_path / "report.html")
    browser.open(tmp_path / "report.html")
    assert sorted(browser.texts("#tree .name")) == sorted(HOSTILE)
    assert set(browser.texts("#confusions a")) == set(HOSTILE)
    assert set(browser.texts(".examples li")) == set(corpora.texts(rows))
    browser.search("<IMG")
    assert browser.texts("#matches .name") == [HOSTILE[1]]
    assert browser.run("[window.taken, document.images.length, document.scripts.length]") == [None, 0, 2]
    assert browser.texts("h1") == ["<img src=x>"] and browser.complaints == []


@pytest.mark.slow
def test_a_hundred_thousand_nodes_are_drawn_on_demand(browser, tmp_path):
    taxonomy = [["wide", f"Café {number}"] for number in range(100_000)] + [["narrow"]]
    rows = [("one", taxonomy[0]), ("two", taxonomy[-1])]
    streamhier.train(rows, tmp_path / "model", taxonomy=taxonomy).report(rows, tmp_path / "report.html")
    assert browser.open(tmp_path / "report.html") < 10
    assert browser.search("cafe") < 5
    assert browser.texts("#found") == ["100,000 of 100,002 nodes"]
    browser.search("CAFE 7654")
    assert browser.texts("#matches .name")[:2] == ["Café 7654", "Café 17654"]
    browser.click("#matches a")
    assert browser.texts(".chosen .label > *") == ["Café 7654", "untrained"]
    assert browser.texts(".more") == ["7,600 earlier", "92,300 more"]
    browser.click(".more")
    browser.click(".more:last-child")
    assert browser.texts("#tree .name") == ["wide", *(f"Café {number}" for number in range(7500, 7800)), "narrow"]
    assert browser.run("document.querySelectorAll('*').length") < 5000 and browser.complaints == []
