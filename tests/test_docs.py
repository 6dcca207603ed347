"""The examples in the README and the manual run as they are written, and print what they say."""

import gzip
import json
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from http.server import ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

import openpyxl
import pytest

import streamhier
from tests import corpora, documents
from tools import make_reference

ROOT = Path(__file__).parent.parent
TUTORIAL = ROOT / "docs" / "guides" / "no-labels.md"
EDITION = TUTORIAL.with_name("new-edition.md")
ANNIF = TUTORIAL.with_name("from-annif.md")
ADVICE = TUTORIAL.with_name("improving-a-taxonomy.md")
WEAK = TUTORIAL.with_name("weak-labels.md")
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "store" / "FORMAT.md",
    *sorted((ROOT / "docs").rglob("*.md")),
]
# What each verb must print for the files below, which a sound model gets nearly all right.
PRINTED = {
    "train": r"Trained on (240 documents in|the titles of) 18 classes",
    "evaluate": r"Documents +60\nAccuracy +(100|[89]\d)\.\d%",
    "predict": r'Labelled 60 rows into|(\{"id":"\d+","path":\["\w+","\w+","\w+"\][^\n]*\n){60}',
    "update": r"Documents: \d+ added.*(now at version|dry run: the model stays at version) \d",
    "prune": r"Pruned \d+ nodes?; classifiers: \d+ before, \d+ after.*Held-out accuracy: \d",
    "compare": r'svm +none +(100|[89]\d)\.\d%|"method": "none",[^}]*"accuracy": (1\.0|0\.[89])',
    "audit": r"Judged 240 documents.*Wrote \d+ suspect rows?",
    "check": r"Documents +240 of 240 rows.*Nothing looks wrong",
    "report": r"Wrote report.html .*: (100|[89]\d)\.\d% right of 60 documents",
    "inspect": r"Documents +2[456]0\n.*18 classes",
    "verify": r"The model is sound",
    "rollback": r"The model is back at version \d",
    "export": r"Exported to model.h5",
}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("streamhier ")]


def write_examples(tmp_path):
    train, test = corpora.documents(240, noise=0.2), corpora.documents(60, seed=1, noise=0.2)
    for name, rows in {"train": train, "test": test, "more": corpora.documents(20, seed=2)}.items():
        (tmp_path / f"{name}.jsonl.gz").write_bytes(
            gzip.compress(corpora.write_jsonl(tmp_path / f"{name}.jsonl", rows).read_bytes())
        )
        corpora.write_table(tmp_path / f"{name}.csv", rows)
    corpora.write_table(tmp_path / "new.csv", [{"text": row["text"], "sector": row["path"][0]} for row in test])
    taxonomy = "".join(" > ".join(path) + "\n" for path in corpora.PATHS)
    (tmp_path / "taxonomy.txt").write_text(taxonomy)
    (tmp_path / "rules.csv").write_text("phrase,class\nunheard of,aaa\n")
    (tmp_path / "ids.txt").write_text("0-1\n")
    return train


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if commands(page) and page not in (TUTORIAL, EDITION, WEAK, ANNIF, ADVICE)],
    ids=name_of,
)
def test_the_commands_run(page, cli, tmp_path):
    train = write_examples(tmp_path)
    if ["--model", "model/"] not in [one[2:4] for one in commands(page) if one[0] == "train"]:
        streamhier.train(train, tmp_path / "model")
    for arguments in commands(page):
        if arguments[:2] == ["update", "review.xlsx"]:
            book = openpyxl.load_workbook("review.xlsx")
            rows_of(book.active)[0]["checked"].value = "x"
            book.save("review.xlsx")
        output = cli(*arguments).output
        assert re.search(PRINTED[arguments[0]], output, re.DOTALL), (arguments, output)


@pytest.mark.skipif(sys.platform == "win32", reason="the job is a script for bash")
def test_the_nightly_job_updates_labels_and_raises_its_alarms(tmp_path):
    streamhier.train(write_examples(tmp_path), tmp_path / "model")
    (script,) = blocks(ROOT / "docs" / "guides" / "nightly-job.md", "bash")
    command = f'streamhier() {{ {shlex.quote(sys.executable)} -m streamhier "$@"; }}\n{script}'

    def night():
        done = subprocess.run(["bash", "-c", command], cwd=tmp_path, capture_output=True, text=True)
        return done.returncode, "turned down" in done.stderr, streamhier.load(tmp_path / "model").version

    assert night() == (0, False, 2) and len(corpora.read_table(tmp_path / "labelled.csv")) == 60
    wrong = [row | {"path": corpora.PATHS[9]} for row in corpora.documents(150, corpora.PATHS[:4], seed=5)]
    corpora.write_table(tmp_path / "more.csv", wrong + corpora.documents(150, seed=6))
    corpora.write_table(tmp_path / "new.csv", [{"id": at, "text": ""} for at in range(60)])
    assert night() == (4, True, 2)


def rows_of(sheet):
    header, *rows = sheet.iter_rows()
    return [{name.value: cell for name, cell in zip(header, row, strict=True)} for row in rows]


def test_the_tutorial_goes_as_it_says(cli, tmp_path):
    shutil.copytree(ROOT / "docs" / "shop", tmp_path, dirs_exist_ok=True)
    said, answers = [], {row["sku"]: row["answer"] for row in corpora.read_table(tmp_path / "products.csv")}
    for arguments in commands(TUTORIAL):
        if "review.xlsx" in arguments[:2]:
            book = openpyxl.load_workbook("review.xlsx")
            for row in rows_of(book.active):
                row["path"].value = row["answer"].value
            book.save("review.xlsx")
        said.append(cli(*arguments).output)
    for printed in blocks(TUTORIAL, "text"):
        assert re.sub(r"[\d.,]+", "N", printed) in re.sub(r"[\d.,]+", "N", "".join(said))
    rows = rows_of(openpyxl.load_workbook("labelled.xlsx").active)
    accepted = [row for row in rows if row["decision"].value == "accepted" and row["source"].value != "checked"]
    right = [row["code"].value == answers[row["id"].value] for row in accepted]
    assert len(accepted) > 0.8 * sum(row["source"].value != "checked" for row in rows) and sum(right) > 0.9 * len(right)
    assert {row["source"].value for row in rows} == {"model", "checked", "rule"}


def test_advice_is_ticked_applied_and_written_out(cli, tmp_path):
    home, astray = corpora.PATHS[0], ["c", "cc", "aaa"]
    rows = [row | {"path": astray} if row["path"] == home else row for row in write_examples(tmp_path)]
    streamhier.train(rows, tmp_path / "model")
    advise, update, export = commands(ADVICE)
    cli(*advise)
    book = openpyxl.load_workbook("advice.xlsx")
    next(row for row in rows_of(book.active) if row["path"].value == "c > cc > aaa")["accept"].value = "x"
    book.save("advice.xlsx")
    cli(*update)
    cli(*export)
    assert home in [list(row.values()) for row in corpora.read_table(tmp_path / "taxonomy.csv")]


def test_the_loop_with_a_language_model_needs_only_the_call(cli, tmp_path):
    write_examples(tmp_path)
    truth = {row["text"]: row["path"] for row in corpora.read_jsonl(tmp_path / "test.jsonl")}
    train, predict, answered, checked = commands(WEAK)
    assert re.search(r"Weak labels of sellers: 20 rows.*Unlabelled: 60 rows", cli(*train).output, re.DOTALL)
    cli(*predict)
    (code,) = blocks(WEAK, "py")
    exec(code, {"ask": lambda text, candidates: truth[text][-1] if len(candidates) == 3 else None})
    asked, drawn = corpora.read_jsonl(tmp_path / "answers.jsonl"), corpora.read_table(tmp_path / "ask-drawn.csv")
    assert asked and drawn and len({row["text"] for row in asked + drawn}) == 30
    assert "--weak" in cli("update", "answers.jsonl", "--model", "model", status=2).output
    assert f"Weak labels of llm: {len(asked)} rows" in cli(*answered).output
    assert f"Documents: {len(drawn)} added" in cli(*checked).output


def test_annifs_files_go_in_and_its_figures_come_out(cli, tmp_path):
    pytest.importorskip("kreuzberg", exc_type=ImportError)  # Its library does not load under Wine.
    names = {f"http://example.org/{path[-1]}": corpora.jargon(path, 2)[:2] for path in corpora.PATHS}
    corpora.write_table(
        tmp_path / "subjects.csv", [{"uri": uri, "label_en": en, "label_de": de} for uri, (en, de) in names.items()]
    )
    for name, seed in ("corpus", 0), ("gold", 1):
        rows = corpora.documents(601, seed=seed)
        lines = [
            f"{a['text']} {b['text']}\t" + " ".join(f"<http://example.org/{one['path'][-1]}>" for one in (a, b))
            for a, b in pairwise(rows)
        ]
        (tmp_path / f"{name}.tsv").write_text("\n".join(lines))
    (tmp_path / "new").mkdir()
    (tmp_path / "new" / "1.pdf").write_bytes(documents.pdf(f"{rows[0]['text']} {rows[1]['text']}"))
    assert re.search(r"F1 at 1 to 5 +6\d\.\d% +(100|9\d)", "".join(cli(*one).output for one in commands(ANNIF)))
    (row,) = rows_of(openpyxl.load_workbook("subjects.xlsx").active)
    given = zip(row["labels"].value.split("; "), row["label_titles"].value.split("; "), strict=True)
    assert set(given) == {(uri, de) for uri, (_, de) in list(names.items())[:2]}


def test_the_web_service_answers(tmp_path, monkeypatch, stock):
    monkeypatch.chdir(tmp_path)
    stock.export("model.h5")
    (code,) = blocks(ROOT / "docs" / "reference" / "python.md", "py")
    names = {"__name__": "service"}
    exec(code, names)
    with ThreadingHTTPServer(("127.0.0.1", 0), names["Labeller"]) as server, ThreadPoolExecutor(5) as pool:

        def ask(path):
            connection = HTTPConnection(*server.server_address, timeout=60)
            connection.request("POST", "/", corpora.typical(path))
            return json.load(connection.getresponse())["path"]

        pool.submit(server.serve_forever)
        try:
            assert list(pool.map(ask, corpora.PATHS)) == corpora.PATHS
        finally:
            server.shutdown()


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=name_of)
def test_the_python_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(blocks(page, "python"))
    exec(code, {})
    expected = [line.partition(")  # ")[2] for line in code.splitlines() if line.lstrip().startswith("print(")]
    assert capsys.readouterr().out.splitlines() == expected
    assert expected or "assert " in code  # An example shows its result one way or the other.


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", name).lower().replace(" ", "-") for name in headings]


def test_the_quick_start_and_the_guides_run_on_the_shops_files(cli, tmp_path):
    shutil.copytree(ROOT / "docs" / "shop", tmp_path, dirs_exist_ok=True)
    said = "".join(cli(*arguments).output for arguments in commands(ROOT / "docs" / "quick-start.md"))
    assert re.search(r"Nothing looks wrong.*Accuracy +(100|[89]\d)\.\d%.*Labelled 100 rows", said, re.DOTALL)
    assert "Rules: 3 given" in cli("update", "--rules", "rules.csv", "--model", "model").output
    cli("rollback", "--model", "model")  # One of them is for the class that is split.
    assert blocks(EDITION, "text") == [(tmp_path / "changes.txt").read_text()]
    first, second = (cli(*arguments).output for arguments in commands(EDITION))
    assert "would be refused" in first and "Split: 1 node" in second and (tmp_path / "unsure.xlsx").exists()
    assert "a new edition" in cli("rollback", "--model", "model").output


def test_the_generated_reference_is_up_to_date():
    for path, text in make_reference.pages().items():
        assert path.read_text("utf-8") == text, "run python -m tools.make_reference"


def test_the_architecture_names_files_that_exist():
    named = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs" / "internals" / "architecture.md").read_text("utf-8"))
    known = [path.as_posix() for part in ("streamhier", "tests", "store") for path in (ROOT / part).rglob("*")]
    assert not [name for name in named if not any(f"/{name}" in f"{path}/" for path in known)]
