"""The report as one HTML page that needs nothing else."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from streamhier.core.results.advice import Advice
from streamhier.core.results.evaluation import Evaluation
from streamhier.core.results.inspection import Inspection
from streamhier.core.wording import counted
from streamhier.evaluation.inspection.summary import summary
from streamhier.evaluation.report import branches, results, structure
from streamhier.evaluation.report.findings import Findings
from streamhier.evaluation.report.markup import Html, joined, note, tag
from streamhier.evaluation.report.nodes import Nodes
from streamhier.evaluation.tally import Tally
from streamhier.model.labelling.run import Labelling
from streamhier.model.snapshot import Snapshot

_FILES_NAMED = 3
_CONTENTS = {
    "taxonomy": "Taxonomy",
    "errors": "Errors",
    "advice": "Advice",
    "coverage": "Scores",
    "model": "Model",
    "history": "History",
}


def page_of(
    snapshot: Snapshot,
    labelling: Labelling,
    figures: Evaluation,
    tally: Tally,
    findings: Findings,
    advice: Advice | None,
) -> str:
    name, info, nodes = labelling.model.name, summary(snapshot), Nodes(snapshot)
    compared = (
        [_section("against", "Against the other model", results.comparison(figures))] if "against" in figures else []
    )
    main = tag("main", results.headline(figures), *compared, *_sections(info, tally, findings, nodes, advice))
    return _document(name, _header(name, info, figures, labelling), main, nodes.script(findings))


def _header(name: str, info: Inspection, figures: Evaluation, labelling: Labelling) -> Html:
    sources = [path.name for path in labelling.source.files]
    named = ", ".join(sources[:_FILES_NAMED] + (["…"] if len(sources) > _FILES_NAMED else []))
    about = note(
        f"Version {info['version']} ({info['model_id']}), measured on {counted(figures['documents'], 'document')}",
        joined([" of ", tag("bdi", named)]) if named else "",
        f" with a beam of {labelling.options.beam}",
    )
    links = (tag("a", title, href=f"#{anchor}") for anchor, title in _CONTENTS.items())
    return tag("header", tag("div", tag("h1", name), about), tag("nav", *links))


def _sections(info: Inspection, tally: Tally, findings: Findings, nodes: Nodes, advice: Advice | None) -> list[Html]:
    facts = (tag("div", tag("dt", name), tag("dd", value)) for name, value in structure.facts(info))
    halves = [
        _section("coverage", "Precision against coverage", results.precision_and_coverage(findings)),
        _section("calibration", "Calibration", results.calibration(tally.bins, info["calibrated"])),
        _section("backing-off", "Backing off", results.backing_off(findings)),
        _section("curve", "Progress against rows checked", structure.curve(info["curve"])),
        _section("model", "The model", tag("dl", *facts, class_="facts")),
        _section("sizes", "Class sizes", structure.class_sizes(nodes)),
        _section("distances", "C(v) by level", structure.distances(nodes)),
        _section("pruning", "Accuracy against nodes pruned", structure.pruning(info["history"])),
    ]
    return [
        _section("taxonomy", "Taxonomy", structure.tree_frame()),
        _section("errors", "Where documents first go wrong", results.first_errors(findings, nodes)),
        _section("flows", "Where errors flow between branches", branches.error_flows(findings)),
        _section("confusions", "The most confused siblings", results.confused_siblings(findings, nodes)),
        _section("advice", "What to change", branches.advice_table(advice, findings.taxonomy)),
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
