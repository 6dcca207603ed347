"""The parts of the page that say how the model did on the documents."""

import numpy as np

from streamhier.core.results.evaluation import ClassChange, Evaluation
from streamhier.core.wording import compared, path_text, percent
from streamhier.evaluation.report.charts import Axis, Chart, Point
from streamhier.evaluation.report.findings import PRECISIONS, SCORE_BINS, Findings, Mistakes
from streamhier.evaluation.report.markup import Html, joined, note, table, tag
from streamhier.evaluation.report.nodes import Nodes

_LISTED = 12
_LEAST_COVERAGE = 0.01  # Under this, precision is noise.


def headline(figures: Evaluation) -> Html:
    cut = f" at threshold {figures['threshold']:g}" if "threshold" in figures else ""
    shown = [
        ("Accuracy", percent(figures["accuracy"])),
        (f"Top-{figures['top_k']} accuracy", percent(figures["top_k_accuracy"])),
        (f"Macro-F1{cut}", percent(figures["macro_f1"])),
        *([(f"Micro-F1{cut}", percent(figures["micro_f1"]))] if cut else []),
        ("Hierarchical F1", percent(figures["hierarchical_f1"])),
        ("Mean tree distance", f"{figures['tree_distance']:.2f}"),
        ("Calibration error", f"{figures['calibration_error']:.3f}"),
    ]
    remarks = [f"Accuracy by level, from the top: {', '.join(map(percent, figures['accuracy_by_level']))}."]
    if unseen := figures["unseen_documents"]:
        remarks.append(f"Documents in classes that training never saw, which count as errors: {unseen:,}.")
    if blank := figures["no_evidence"]:
        remarks.append(f"Documents with no known feature: {blank:,}.")
    cells = (tag("div", tag("dt", name), tag("dd", value)) for name, value in shown)
    return joined([tag("dl", *cells, class_="headline"), note(" ".join(remarks))])


def comparison(figures: Evaluation) -> Html:
    against = figures["against"]
    parts = [note(compared(against))]
    for heading, changes in ("Lost most", against["lost"]), ("Gained most", against["gained"]):
        header = heading, "Examples", "Documents", "Right before", "Right now"
        if changes:
            parts.append(table(header, map(_class_change, changes), left=2))
    return joined(parts)


def _class_change(change: ClassChange) -> tuple[object, ...]:
    examples = (
        tag(
            "li",
            tag("bdi", one["text"] or one["where"]),
            title=f"{path_text(one['before'])} → {path_text(one['after'])}",
        )
        for one in change["examples"]
    )
    counts = change["documents"], change["right_before"], change["right_after"]
    return (
        tag("bdi", path_text(change["path"])),
        tag("ul", *examples, class_="examples"),
        *(f"{one:,}" for one in counts),
    )


def first_errors(findings: Findings, nodes: Nodes) -> Html:
    lost, reached = findings.lost, findings.reached
    if not lost.any():
        return note("Every document was answered rightly.")
    rows = [
        (
            nodes.link(node),
            f"{reached[node]:,}",
            f"{lost[node]:,}",
            _gauge(lost[node] / reached[node]),
            percent(lost[node] / lost.sum()),
        )
        for node in np.argsort(-lost, kind="stable")[:_LISTED].tolist()
        if lost[node]
    ]
    about = note("Each error counts at the last node that the answer shares with the true path.")
    return joined([about, table(("Node", "Reach it", "Go wrong", "Share of those", "Of all errors"), rows)])


def confused_siblings(findings: Findings, nodes: Nodes) -> Html:
    confusions = findings.confusions
    rows = [_confusion(confusion, nodes) for confusion in confusions.commonest(_LISTED)]
    if not rows:
        return note("No node was mistaken for another.")
    about = note("Where the paths part: the node that was right, and the sibling that the model took instead.")
    count = "Documents" if confusions.exact else "At least"
    return joined([about, table(("Belongs under", "Went to", "Examples", count), rows, left=3)])


def precision_and_coverage(findings: Findings) -> Html:
    documents, right = np.cumsum(findings.by_score[:, ::-1], axis=1)
    total = documents[-1]
    cuts = np.flatnonzero((findings.by_score[0, ::-1] > 0) & (documents >= _LEAST_COVERAGE * total)).tolist()
    points = [
        Point(
            documents[at] / total,
            right[at] / documents[at],
            f"Scores from {1 - (at + 1) / SCORE_BINS:.3f}: {percent(right[at] / documents[at])} right",
        )
        for at in cuts
    ]
    chart = Chart(Axis.shares("Documents accepted"), Axis.shares("Precision", min(point.y for point in points)))
    marked = points[::-1][:: 1 + len(points) // 10]
    about = note("Accepting only the answers with the highest scores.")
    return joined([about, chart.drawn(chart.line(points), chart.dots(marked))])


def backing_off(findings: Findings) -> Html:
    total = findings.by_score[0].sum()
    rows = [
        (
            f"{wanted:g}",
            percent(right / answered if answered else None),
            percent(answered / total),
            percent(exact / total),
            f"{levels / max(answered, 1):.2f}",
        )
        for wanted, (answered, right, exact, levels) in zip(PRECISIONS, findings.backed_off.tolist(), strict=True)
    ]
    about = note(
        "With ", tag("code", "predict --precision"), ", an unsure answer gives way to an ancestor, or to none."
    )
    return joined([about, table(("Asked for", "Reached", "Coverage", "Exact class", "Mean depth"), rows)])


def calibration(bins: np.ndarray, calibrated: bool) -> Html:
    """bins: documents, the sum of their scores, and right answers."""
    points = [
        Point(scores / count, right / count, f"Mean score {scores / count:.2f}: {right:,.0f} right of {count:,.0f}")
        for count, scores, right in bins.T.tolist()
        if count
    ]
    chart = Chart(Axis.linear("Score", 0, 1), Axis.shares("Answers that are right"))
    about = "On the diagonal, a score is the probability that the answer is right."
    if not calibrated:
        about = "The model had too few documents to calibrate: its scores rank answers, but are not probabilities."
    diagonal = chart.line([Point(0, 0), Point(1, 1)], "guide")
    return joined([note(about), chart.drawn(diagonal, chart.line(points), chart.dots(points))])


def _confusion(confusion: Mistakes, nodes: Nodes) -> tuple[object, ...]:
    sides = [
        joined([nodes.link(node), (" (itself)" if node == confusion.fork else "")])
        for node in (confusion.true, confusion.answered)
    ]
    examples = (tag("li", tag("bdi", text or where), title=where) for where, text in confusion.examples)
    return *sides, tag("ul", *examples, class_="examples"), f"{confusion.count:,}"


def _gauge(share: float) -> Html:
    return joined([percent(share), tag("meter", value=f"{share:.3f}", class_="lost")])
