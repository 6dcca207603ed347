"""The report: one pass over labelled documents, and one HTML page that needs nothing else."""

from base64 import b64encode
from dataclasses import replace
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

from streamhier.errors import OptionError
from streamhier.evaluation.tally import Tally
from streamhier.options import MB
from streamhier.prediction.output import drafted
from streamhier.report import results, structure
from streamhier.report.findings import Findings
from streamhier.report.markup import Html, joined, note, tag
from streamhier.report.nodes import Nodes
from streamhier.verbs import inspection
from streamhier.verbs.labelling import Labelling
from streamhier.verbs.snapshot import Snapshot
from streamhier.wording import counted

_FILES_NAMED = 3
_FINDINGS_BYTES = 16 * MB  # mostly the confusions' examples
_BYTES_A_NODE = 200  # for looking labels up, and for the counts
_CONTENTS = {"taxonomy": "Taxonomy", "errors": "Errors", "coverage": "Scores", "model": "Model", "history": "History"}


def write_report(snapshot: Snapshot, labelling: Labelling, output: Path) -> dict[str, Any]:
    """`labelling` is of a labelled source. Returns the figures of `evaluate`."""
    labelling.check_target("--output", output)
    if output.suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"--output {output}: the report is a web page; end the name in .html")
    figures, tally, findings = _measure(snapshot, labelling)
    name, info, nodes = labelling.model.name, inspection.summary(snapshot), Nodes(snapshot)
    main = tag("main", results.headline(figures), *_sections(info, tally, findings, nodes))
    page = _document(name, _header(name, info, figures, labelling), main, nodes.script(findings))
    with drafted(output) as draft:
        draft.write_bytes(page.encode("utf-8", "replace"))
    return figures


def _measure(snapshot: Snapshot, labelling: Labelling) -> tuple[dict[str, Any], Tally, Findings]:
    """With a cache of its own, which leaves room for the findings and is gone before the page is made."""
    taxonomy = snapshot.syllabus.taxonomy
    room = labelling.predictor.cache_bytes - _FINDINGS_BYTES - _BYTES_A_NODE * len(taxonomy)
    labelling = replace(labelling, predictor=snapshot.predictor(max(0, room)))
    examiner, tally = labelling.tally()
    findings = Findings(taxonomy, snapshot.calibration)
    for batch, rows, answers, truth, marks in labelling.marked(examiner, content=True):
        tally.add(answers, truth, marks)
        findings.add(batch, rows, answers, truth, marks)
    return labelling.figures(examiner, tally), tally, findings


def _header(name: str, info: dict[str, Any], figures: dict[str, Any], labelling: Labelling) -> Html:
    sources = [path.name for path in labelling.source.files]
    named = ", ".join(sources[:_FILES_NAMED] + ["…"] * (len(sources) > _FILES_NAMED))
    about = note(
        f"Version {info['version']}, measured on {counted(figures['documents'], 'document')}",
        joined([" of ", tag("bdi", named)]) if named else "",
        f" with a beam of {labelling.options.beam}",
    )
    links = (tag("a", title, href=f"#{anchor}") for anchor, title in _CONTENTS.items())
    return tag("header", tag("div", tag("h1", name), about), tag("nav", *links))


def _sections(info: dict[str, Any], tally: Tally, findings: Findings, nodes: Nodes) -> list[Html]:
    facts = (tag("div", tag("dt", name), tag("dd", value)) for name, value in structure.facts(info))
    halves = [
        _section("coverage", "Precision against coverage", results.precision_and_coverage(findings)),
        _section("calibration", "Calibration", results.calibration(tally.bins, info["calibrated"])),
        _section("backing-off", "Backing off", results.backing_off(findings)),
        _section("model", "The model", tag("dl", *facts, class_="facts")),
        _section("sizes", "Class sizes", structure.class_sizes(nodes)),
        _section("distances", "C(v) by level", structure.distances(nodes)),
        _section("pruning", "Accuracy against nodes pruned", structure.pruning(info["history"])),
    ]
    return [
        _section("taxonomy", "Taxonomy", structure.tree_frame()),
        _section("errors", "Where documents first go wrong", results.first_errors(findings, nodes)),
        _section("confusions", "The most confused siblings", results.confused_siblings(findings, nodes)),
        tag("div", *halves, class_="halves"),
        _section("history", "History", structure.updates(info["history"])),
    ]


def _section(anchor: str, title: str, content: Html) -> Html:
    return tag("section", tag("h2", title), content, id=anchor)


def _document(name: str, *body: Html) -> str:
    """Its policy lets the browser run this one script and style, and fetch nothing."""
    style, script = (Html((files(__package__) / part).read_text("utf-8")) for part in ("page.css", "tree.js"))
    policy = f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    head = Html(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
    )
    head = tag("head", head, tag("title", f"{name} · streamhier report"), tag("style", style))
    return "<!doctype html>\n" + tag("html", head, tag("body", *body, tag("script", script)), lang="en")


def _digest(text: str) -> str:
    return "sha256-" + b64encode(sha256(text.encode()).digest()).decode()
