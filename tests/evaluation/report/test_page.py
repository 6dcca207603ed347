import re
from collections import Counter
from html import unescape

import pytest

import streamhier
from streamhier import InputError, OptionError
from streamhier.core.options.reading import ReadOptions
from streamhier.evaluation.report.findings import Confusions
from streamhier.reading.formats.objects import object_blocks
from streamhier.reading.request import Request
from tests import corpora

ROWS = corpora.documents(400, seed=1, noise=0.5)


def section(page, name):
    return re.search(f'<section id="{name}">(.*?)</section>', page, re.DOTALL)[1]


def cells(page, name):
    rows = re.findall("<tr>(.*?)</tr>", section(page, name))[1:]
    return [[unescape(re.sub("<.*?>", "", cell)) for cell in re.findall("<td.*?</td>", row)] for row in rows]


def written(model, rows, folder):
    model.report(rows, folder / "report.html")
    return (folder / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def page(stock, tmp_path_factory):
    return written(stock, ROWS, tmp_path_factory.mktemp("page"))


@pytest.fixture(scope="module")
def errors(stock):
    """The text, the true path, the answer and the path that they share."""
    answers = [record["path"] for record in stock.predict(corpora.texts(ROWS))]
    pairs = [(row, answer) for row, answer in zip(ROWS, answers, strict=True) if row["path"] != answer]
    return [(row["text"], row["path"], answer, [n for n in answer if n in row["path"]]) for row, answer in pairs]


def test_the_figures_are_those_of_evaluate(stock, page, tmp_path):
    figures = stock.evaluate(ROWS)
    assert stock.report(iter(ROWS), tmp_path / "report.html") == figures
    assert f"<dt>Accuracy</dt><dd>{figures['accuracy']:.1%}</dd>" in page
    for wanted, *shown in cells(page, "backing-off"):
        reached = stock.evaluate(ROWS, precision=float(wanted))
        assert shown[1:] == [
            f"{reached['coverage']:.1%}",
            f"{reached['exact_coverage']:.1%}",
            f"{reached['mean_depth']:.2f}",
        ]


def test_each_error_counts_where_it_leaves_the_true_path(page, errors):
    lost = Counter(shared[-1] if shared else "The top level" for *_, shared in errors)
    rows = cells(page, "errors")
    assert [int(row[2]) for row in rows] == [count for _, count in lost.most_common(12)]
    for name, reached, count, *_ in rows:
        belonging = sum(name in [*row["path"], "The top level"] for row in ROWS)
        strayed = sum(name in path and name not in shared for _, path, _, shared in errors)
        assert (int(reached), int(count)) == (belonging - strayed, lost[name])


def test_confused_siblings_come_with_their_own_texts(page, errors):
    texts = {}
    for text, path, answer, shared in errors:
        texts.setdefault((path[len(shared)], answer[len(shared)]), []).append(text)
    rows = cells(page, "confusions")
    assert [int(row[3]) for row in rows] == sorted(map(len, texts.values()), reverse=True)[:12]
    for true, answered, examples, count in rows:
        assert (examples, int(count)) == ("".join(texts[true, answered][:3]), len(texts[true, answered]))


def test_a_common_confusion_survives_a_flood_of_rare_ones():
    batch, confusions = next(object_blocks(["text"], Request(ReadOptions(), False, 99, []))).parse(), Confusions(10)
    for rare in range(3, 200):
        confusions.add(0, 1, 2, batch, 0)
        confusions.add(0, 1, rare, batch, 0)
    kept = confusions.commonest(200)
    assert (kept[0].answered, kept[0].count, confusions.exact) == (2, 197, False) and len(kept) <= 10


def test_the_history_and_the_pruning_are_shown(model, page, tmp_path):
    assert "has not been pruned" in section(page, "pruning")
    model.update(corpora.documents(50, seed=2))
    pruned = model.prune("levels:1")
    page = written(model, ROWS, tmp_path)
    assert [(row[0], row[2]) for row in cells(page, "history")] == [("3", "prune"), ("2", "update"), ("1", "train")]
    assert f"before: 0 pruned, {pruned['accuracy_before']:.1%}" in section(page, "pruning")
    assert f"levels:1: 3 pruned, {pruned['accuracy_after']:.1%}" in section(page, "pruning")


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([("one", "a")], {}),
        ([("one", "a"), ("two", "a > b"), ("three", "c > d")], {"learner": "bayes", "prune": "flat"}),
        ([({1: 1}, "a"), ({2: 1}, "b")], {}),
        ([{"text": "one", "labels": ["a", "b"]}, {"text": "two", "labels": ["c"]}], {}),
    ],
    ids=["one class", "bayes", "vectors", "several labels"],
)
def test_unusual_models_and_their_exports(tmp_path, rows, options):
    model = streamhier.train(rows, tmp_path / "model", **options)
    model.export(tmp_path / "model.h5")
    for each in (model, streamhier.load(tmp_path / "model.h5")):
        page = written(each, rows, tmp_path)
        assert "not probabilities" in page and not re.search(r"\b(nan|inf|None)\b", page)


def test_a_class_that_the_model_lacks_is_an_error_but_no_confusion(stock, tmp_path):
    page = written(stock, [(corpora.typical(corpora.PATHS[0]), ["a", "new"])], tmp_path)
    assert [row[:3] for row in cells(page, "errors")] == [["a", "1", "1"]]
    assert cells(page, "confusions") == [] and "count as errors: 1" in page


def test_the_output_replaces_no_input_and_nothing_until_it_is_complete(stock, tmp_path):
    data, output = corpora.write_jsonl(tmp_path / "data.html", ROWS), tmp_path / "old.html"
    for target, message in ((data, "also an input"), (stock.path / "x.html", "inside"), (tmp_path / "x.csv", ".html")):
        with pytest.raises(OptionError, match=message):
            stock.report(data, target, format="jsonl")
    output.write_text("the old report")
    with pytest.raises(InputError, match="no label"):
        stock.report([*ROWS, {"text": "unlabelled"}], output, force=True)
    assert output.read_text() == "the old report" and set(tmp_path.iterdir()) == {data, output}


def test_the_command(cli, stock, tmp_path):
    data = corpora.write_jsonl(tmp_path / "test.jsonl", ROWS)
    assert "of 400 documents" in cli("report", data, "--model", stock.path, "--output", "r.html", "--beam", 2).stdout
    assert "with a beam of 2" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_the_summary_for_notebooks_keeps_names_as_text(tmp_path):
    model = streamhier.train([("one", ["<img src=x>"]), ("two", ["b"])], tmp_path / "model")
    summary = model._repr_html_()
    assert "&lt;img src=x&gt; (1)" in summary and "<img" not in summary
    assert re.search("Documents</th><td[^>]*>2<", summary)
