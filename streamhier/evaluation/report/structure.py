"""The parts of the page that describe the model, whatever the documents."""

from typing import Any

import numpy as np

from streamhier.core.results.inspection import Inspection
from streamhier.core.results.training import Estimate
from streamhier.core.wording import counted, percent, with_margin
from streamhier.evaluation.report.charts import Axis, Chart, Point
from streamhier.evaluation.report.markup import Html, joined, note, table, tag
from streamhier.evaluation.report.nodes import Nodes

Event = dict[str, Any]
_RANKS_DRAWN = 300
_EVENTS_LISTED = 200


def facts(info: Inspection) -> list[tuple[str, str]]:
    """info: as `Model.inspect` gives it."""
    learner, held_out = info["learner"], info["held_out"]
    shape = "flat" if info["flat"] else f"{counted(info['nodes_pruned'], 'node')} pruned"
    estimate = f"{percent(held_out['accuracy'])} of {held_out['documents']:,}" if held_out else "too few documents"
    return [
        ("Documents", f"{info['documents']:,}"),
        ("Classes", f"{info['classes']:,}"),
        ("Taxonomy", f"{counted(info['nodes'], 'node')} in {counted(info['depth'], 'level')}"),
        ("Classifiers", f"{info['classifiers']:,}; {shape}"),
        ("Features", f"{info['features']}; {info['vocabulary']:,} seen"),
        ("Learner", learner if learner == "bayes" else f"{learner} by {info['solver']}, C = {info['C']:g}"),
        ("Held-out accuracy", estimate),
        *(_standing(info["estimate"]) if info["estimate"] else ()),
        ("Scores", "calibrated" if info["calibrated"] else "not calibrated: too few documents"),
        ("Size", f"{info['bytes'] / 2**20:,.1f} MB"),
        *([("Refit", "due: most documents have changed")] if info["refit_due"] else []),
    ]


def _standing(estimate: Estimate) -> list[tuple[str, str]]:
    return [("Accuracy on rows like yours", with_margin(estimate)), ("Accepted at 90%", percent(estimate["coverage"]))]


def curve(estimates: list[Estimate]) -> Html:
    accuracies = [
        Point(one["checked"], one["accuracy"], f"{one['checked']:,} checked: {with_margin(one)} right")
        for one in estimates
        if one["accuracy"] is not None
    ]
    if len(accuracies) < 2:
        return note("It is drawn once reviews have been checked: ", tag("code", "predict --review"), ".")
    shares = [
        Point(one["checked"], one["coverage"], f"{one['checked']:,} checked: {percent(one['coverage'])} accepted")
        for one in estimates
    ]
    chart = Chart(Axis.linear("Rows checked", 0, max(point.x for point in shares), least_step=1), Axis.shares("Share"))
    about = note("Full dots: the accuracy on rows like yours. Rings: the share that can be accepted at 90% precision.")
    marks = chart.line(accuracies), chart.dots(accuracies), chart.line(shares, "guide"), chart.dots(shares, "ring")
    return joined([about, chart.drawn(*marks)])


def tree_frame() -> Html:
    """The page's script fills it."""
    about = note(
        "Training and test documents are counted at or below each node, and accuracy is of their whole paths. "
        "A pruned node has no classifier: its parent chooses among its children."
    )
    search = Html('<input id="search" type="search" placeholder="Search names and titles" aria-label="Search">')
    header = ("Node", "Training", "Test", "Accuracy", "Go wrong here", "C(v)")
    rows = tag("div", *(tag("span", name) for name in header), class_="row head"), tag("div", id="tree")
    return joined(
        [
            about,
            tag("div", search, tag("span", id="found", role="status"), class_="search"),
            tag("div", *rows, tag("div", id="matches"), class_="tree"),
            tag("noscript", note("The tree needs JavaScript.")),
        ]
    )


def class_sizes(nodes: Nodes) -> Html:
    sizes = np.sort(nodes.own_documents[nodes.own_documents > 0])[::-1]
    if not len(sizes):
        return note("The classes are known only by their titles.")
    ranks = np.unique(np.geomspace(1, len(sizes), _RANKS_DRAWN).round().astype(int)).tolist()
    points = [Point(rank, sizes[rank - 1], f"Rank {rank:,}: {sizes[rank - 1]:,}") for rank in ranks]
    chart = Chart(Axis.powers("Classes, largest first", len(sizes)), Axis.powers("Training documents", sizes[0]))
    about = note(
        f"From {sizes[-1]:,} to {sizes[0]:,} documents, with a median of {np.median(sizes):,g}; "
        f"{np.count_nonzero(sizes < 5):,} of {len(sizes):,} have fewer than 5."
    )
    return joined([about, chart.drawn(chart.line(points), chart.dots([points[0], points[-1]]))])


def distances(nodes: Nodes) -> Html:
    known = np.isfinite(nodes.distances)
    if not nodes.distances[known].any():
        return note("This model has no distances between siblings' weights.")
    counts, sums = (np.bincount(nodes.depths[known], weights) for weights in (None, nodes.distances[known]))
    points = [
        Point(level, sums[level] / counts[level], f"Level {level}: {sums[level] / counts[level]:,.1f}")
        for level in np.flatnonzero(counts).tolist()
    ]
    highest = max(point.y for point in points)
    chart = Chart(Axis.linear("Level", 1, max(2, points[-1].x), least_step=1), Axis.linear("Mean C(v)", 0, highest))
    about = note("C(v) sums the distances from a node's weights to its siblings'. The method bound prunes by it.")
    return joined([about, chart.drawn(chart.line(points), chart.dots(points))])


def pruning(history: list[Event]) -> Html:
    events = [event.get("pruning", event) for event in history if "pruning" in event or event["action"] == "prune"]
    if not events:
        return note("This model has not been pruned. ", tag("code", "streamhier prune"), " tries other trees.")
    event = events[-1]
    if event["accuracy_after"] is None:
        return note(f"Nodes pruned: {event['nodes_pruned']:,}. There were too few documents to measure the effect.")
    chosen = _trial(event["chosen"], event["nodes_pruned"], event["accuracy_after"])
    tried = [
        _trial(f"{trial['method']}, C = {trial['C']:g}", trial["nodes_pruned"], trial["accuracy"])
        for trial in event["trials"]
        if trial["accuracy"] is not None
    ]
    if not tried and len(events) == 1 and event["accuracy_before"] is not None:
        tried = [_trial("before", 0, event["accuracy_before"])]
    counts, accuracies, _ = zip(chosen, *tried, strict=True)
    across = Axis.linear("Nodes pruned", 0, max(counts), least_step=1)
    chart = Chart(across, Axis.shares("Held-out accuracy", min(accuracies), max(accuracies)))
    about = note(
        f"The trees of the last pruning. The full dot is the one kept ({event['chosen']}): "
        f"{_change(event)} of {event['held_out_documents']:,} held-out documents."
    )
    return joined([about, chart.drawn(chart.dots(tried, "ring"), chart.dots([chosen]))])


def updates(history: list[Event]) -> Html:
    rows = [
        (
            event["version"],
            event["time"][:16].replace("T", " "),
            event["action"],
            _notes(event),
            f"{event['documents']:,}",
        )
        for event in reversed(history[-_EVENTS_LISTED:])
    ]
    parts = [table(("Version", "Time (UTC)", "Action", "What changed", "Documents"), rows, left=4)]
    if len(history) > len(rows):
        parts.append(note(f"The last {len(rows)} of {len(history):,} versions."))
    return joined(parts)


def _trial(name: str, pruned: int, accuracy: float) -> Point:
    return Point(pruned, accuracy, f"{name}: {pruned:,} pruned, {percent(accuracy)}")


def _change(event: Event) -> str:
    before = "" if event["accuracy_before"] is None else f"from {percent(event['accuracy_before'])} to "
    return before + percent(event["accuracy_after"])


def _notes(event: Event) -> str:
    notes = [f"{event[count]:,} {count}" for count in ("added", "replaced", "removed") if event.get(count)]
    notes += [f"{counted(count, 'node')} {change}" for change, count in event.get("edition", {}).items() if count]
    if pruned := event if event["action"] == "prune" else event.get("pruning"):
        notes.append(f"{counted(pruned['nodes_pruned'], 'node')} pruned ({pruned['chosen']})")
        if pruned["accuracy_after"] is not None:
            notes.append(f"held-out accuracy {_change(pruned)}")
    elif "accuracy_before" in event:
        notes.append(f"{percent(event['accuracy_before'])} of the batch right before learning it")
    return "; ".join(notes)
