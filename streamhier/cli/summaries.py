"""The results of the verbs, for people to read."""

from streamhier.cli.console import LISTED, say, say_list, say_table
from streamhier.cli.evaluations import Result, show_comparison
from streamhier.core.wording import counted, path_text, percent, size, with_margin

_NOTABLE_VARIANTS = 0.1
_HABITS_SHOWN = 3
_TO_REVIEW_SPLITS = ". They are listed only if this update itself has --review; `rollback` lets you make it again"


def trained(info: Result, model: str, seconds: float) -> None:
    counts = counted(info["documents"], "document"), counted(info["classes"], "class", "classes")
    others = "weak labels in" if info["sources"] else "the titles of"
    learned = f"{counts[0]} in {counts[1]}" if info["documents"] else f"{others} {counts[1]}"
    say(f"Trained on {learned}, in {seconds:.1f} s: {model} ({size(info['bytes'])}; {_features(info)})")
    say(*_chosen(info))
    _sources(info["sources"])
    if pruning := info["history"][-1].get("pruning"):
        say(f"Pruned {counted(pruning['nodes_pruned'], 'node')} ({pruning['chosen']})")
    _estimate(info)


def _chosen(info: Result) -> list[str]:
    tuning, lines = info["tuning"], []
    if tuning and tuning["chosen"]:
        tree = "the given tree" if tuning["tree"] == "given" else f"the tree pruned to {tuning['tree']}"
        choices = {
            "features": info["features"],
            "C": _cost(info),
            "tree": tree,
            "encoder": "no encoder, since words alone did as well",
        }
        choices["dense_share"] = f"{percent((info['embedding'] or {}).get('share'))} of the weight on the embedding"
        trials = counted(len(tuning["trials"]), "trial")
        lines.append(f"Chosen in {trials}: {'; '.join(choices[name] for name in tuning['chosen'])}")
    stage = info["second_stage"] or {}
    weights = {
        "the classes' sizes": stage.get("log_size") or stage.get("inverse_size"),
        "centroids": stage.get("centroid"),
        "the last classifier on a path": stage.get("last_step"),
        "fine-tuned directions": stage.get("head"),
        "a second opinion": stage.get("opinion"),
        "names in the text": info["names_in_text"],
    }
    if terms := [name for name, weight in weights.items() if weight]:
        lines.append(f"Second stage: {'; '.join(terms)}")
    if info["several_labels"] and info["threshold"] is not None:
        lines.append(f"Threshold for sets of labels: {info['threshold']:g}")
    return lines


def _sources(sources: list[Result]) -> None:
    for source in sources:
        use = "left out, since they did not help" if source["use"] == "left out" else source["use"]
        if source["use"] == "answered":
            use = f"the model's {source['learned']:,} surest answers are learned"
        right = "" if source["seems_right"] is None else f"; about {source['seems_right']:.0%} seem right"
        kind = f"Weak labels of {source['name']}" if source["has_labels"] else "Unlabelled"
        say(f"{kind}: {counted(source['rows'], 'row')}, {use}{right}")
        say_list(
            [
                f"{path_text(habit['path'])} is called {path_text(habit['labelled'])} {habit['share']:.0%} of the time"
                for habit in source["habits"][:_HABITS_SHOWN]
            ]
        )


def _features(info: Result) -> str:
    if not (embedding := info["embedding"]):
        return str(info["features"])
    source = embedding["encoder"] or f"vectors of {embedding['dimensions']:,}"
    if embedding["fine_tuned"]:
        source += ", fine-tuned"
    return str(source) if info["features"] == "none" else f"{info['features']} and {source}"


def _cost(info: Result) -> str:
    return f"C = {info['C']:g}" + (" at a node of 1,000 documents" if info["C_exponent"] else "")


def _estimate(info: Result) -> None:
    if held_out := info["held_out"]:
        say(f"Held-out accuracy: {percent(held_out['accuracy'])} on {counted(held_out['documents'], 'document')}")
        if (variants := held_out.get("variants")) and variants["share"] >= _NOTABLE_VARIANTS:
            say(
                f"{percent(variants['share'])} of the documents are variants of others. Accuracy is "
                f"{percent(variants['accuracy_without'])} on new texts, and {percent(variants['accuracy'])} on "
                "variants of learned ones"
            )
    else:
        say("Held-out accuracy: not measured, because too few documents can be held out")
    if not info["calibrated"]:
        say("Scores are not calibrated: too few documents. They rank answers, but are not probabilities.")
        if info["sources"]:
            say("Weak labels cannot measure a model. Have a person check a review: `predict --review review.xlsx`.")


def _standing(estimate: Result) -> None:
    if estimate["accuracy"] is not None:
        say(f"Accuracy on rows like yours: {with_margin(estimate)}, from {counted(estimate['documents'], 'fair row')}")
    if batch := estimate.get("contradicted_by"):
        say(
            f"That rests on rows from before a batch that contradicts it: {percent(batch['accuracy'])} right of "
            f"{counted(batch['documents'], 'document')}. A review of new rows would measure the model again"
        )
    needs = f"; it needs about {estimate['rows_needed']:,} more checked rows" if estimate["rows_needed"] else ""
    say(f"Could be accepted at --precision 0.9: {percent(estimate['coverage'])}{needs}")


def _curve(curve: list[Result]) -> None:
    if len(curve) > 1:
        rows = [(f"{one['checked']:,}", with_margin(one), percent(one["coverage"])) for one in curve[-LISTED:]]
        say_table([("Rows checked", "Accuracy", "Accepted at 0.9"), *rows], left=0)


def updated(report: Result, dry_run: bool, erase: bool) -> None:
    for change, nodes in report.get("taxonomy", {}).items():
        say(f"{change.capitalize()}: {counted(len(nodes), 'node')}")
        say_list([_change(node) if isinstance(node, dict) else path_text(node) for node in nodes])
    if report.get("vanished_documents"):
        say(f"In classes that have vanished: {counted(report['vanished_documents'], 'stored document')}")
    if report.get("split_documents"):
        unsure = report["unsure_documents"]
        say(
            f"In classes that were split: {counted(report['split_documents'], 'stored document')}, "
            f"each moved to its likeliest successor; {unsure:,} unsure" + (_TO_REVIEW_SPLITS if unsure else "")
        )
    if report.get("accuracy_before") is not None:
        new = f"; {percent(report['in_new_classes'])} are in new classes" if report["in_new_classes"] else ""
        say(
            f"Accuracy on this batch's fair rows before learning it: {percent(report['accuracy_before'])} "
            f"of {counted(report['scored'], 'document')}{new}"
        )
    say(
        "Documents: "
        + ", ".join(f"{report[count]:,} {count}" for count in ("added", "replaced", "unchanged", "removed"))
    )
    if "rules" in report:
        say(f"Rules: {report['rules']:,} given, and {report['rules_removed']:,} earlier ones removed")
    if report["new_classes"]:
        say(f"New classes: {len(report['new_classes']):,}")
        say_list(list(map(path_text, report["new_classes"])))
    if report["nodes_retrained"] or report["nodes_adjusted"] or report["changed"]:
        say(
            f"Nodes: {report['nodes_retrained']:,} retrained "
            f"and {report['nodes_adjusted']:,} adjusted, of {report['classifiers']:,}"
        )
    if report["reason"]:
        say(f"{'Would refit' if dry_run else 'Refitted'}, because {report['reason']}")
    if "C" in report:
        tree = f"{counted(report['nodes_pruned'], 'node')} pruned" if report["nodes_pruned"] else "no node pruned"
        say(f"The idf and the scores are fitted afresh, with {report['features']}; C = {report['C']:g}; {tree}")
    _sources(report.get("sources", []))
    if figures := report.get("validation"):
        say(f"Validation: {percent(figures['accuracy'])} right of {counted(figures['documents'], 'document')}")
        show_comparison(figures["against"])
    _standing(report["estimate"])
    if report.get("vanished_documents") or report.get("split_documents") or report.get("edition", {}).get("merged"):
        say("Rows that were answered under the old edition still count in those figures, until the next refit")
    _outcome(report, dry_run)
    if report.get("removed_in_rollback") and not dry_run:
        say(
            "The version kept for rollback still has the removed documents, hashed, until the next change; "
            "`update --erase` drops it now."
        )
    if erase and not dry_run and all(one["met"] for one in report.get("validation", {}).get("requirements", ())):
        say("Every other version is erased, so there is none to roll back to.")
    if report.get("refit_due"):
        say("A refit is due, and the next `update` without --defer will make it.")


def pruned(report: Result, dry_run: bool) -> None:
    if report["method"] == "auto" and report["trials"]:
        rows = [
            (
                t["method"],
                f"{t['C']:g}",
                f"{t['reranking']:g}",
                f"{t['nodes_pruned']:,}",
                "over budget" if t["accuracy"] is None else percent(t["accuracy"]),
            )
            for t in report["trials"]
        ]
        say_table([("Tried", "C", "Re-ranking", "Pruned", "Held-out"), *rows])
        say(f"Chosen: {report['chosen']}, with C = {report['C']:g}{_reranking(report)}")
    say(
        f"Pruned {counted(report['nodes_pruned'], 'node')}; "
        f"classifiers: {report['classifiers_before']:,} before, {report['classifiers_after']:,} after"
    )
    say_list([f"{path_text(node['path'])}: {node['reason']}" for node in report["pruned"]])
    if report["held_out_documents"]:
        figures = f"{percent(report['accuracy_before'])} before, {percent(report['accuracy_after'])} after"
        say(
            f"Held-out accuracy: {figures}, on {counted(report['held_out_documents'], 'document')} "
            f"with a beam of {report['beam']}"
        )
    if report["changed"]:
        say(f"Retrained {counted(report['nodes_retrained'], 'node')}")
    _outcome(report, dry_run)


def inspected(info: Result, depth: int | None) -> None:
    learner = info["learner"] if info["learner"] == "bayes" else f"{info['learner']} by {info['solver']}, {_cost(info)}"
    exported = "; exported, for prediction only" if info["exported"] else ""
    shape = "flat" if info["flat"] else f"{counted(info['nodes_pruned'], 'node')} pruned"
    rows = [
        ("Version", f"{info['version']}, {info['model_id']} (format {info['format']}{exported})"),
        ("Documents", f"{info['documents']:,}" + (", some with several labels" if info["several_labels"] else "")),
        (
            "Taxonomy",
            f"{counted(info['nodes'], 'node')} in {counted(info['depth'], 'level')}; "
            f"{counted(info['classes'], 'class', 'classes')}; {info['nodes_untrained']:,} untrained",
        ),
        (
            "Routing tree",
            f"{counted(info['classifiers'], 'classifier')}, the widest of {info['widest']:,} children; {shape}",
        ),
        ("Features", f"{_features(info)}; {info['weighting']}; {info['vocabulary']:,} seen"),
        ("Learner", learner),
        *([("Rules", f"{info['rules']:,}")] if info["rules"] else []),
        ("Size", f"{size(info['bytes'])}, of which {size(info['weight_bytes'])} are weights"),
    ]
    say_table(rows, left=2)
    say(*_chosen(info))
    _sources(info["sources"])
    _estimate(info)
    if info["estimate"]:
        _standing(info["estimate"])
        _curve(info["curve"])
    if info["refit_due"]:
        say("A refit is due: run `streamhier update --refit`.")
    say("", "History" + (f" (the last {LISTED}; --json has all)" if len(info["history"]) > LISTED else ""))
    say_table(map(_event, info["history"][-LISTED:]), left=4)
    if info["tree"]:
        _tree(info, depth)


def _tree(info: Result, depth: int | None) -> None:
    rows = [("Node", "State", "Documents", "Own", "Children"), *map(_node, info["tree"])]
    if "diagnostics" in info:
        fits = [("f*", "|w|", "C(v)", "Passes"), *map(_fit, info["tree"])]
        rows = [(*row, *fit) for row, fit in zip(rows, fits, strict=True)]
    say("")
    say_table(rows, left=2)
    if depth is not None and depth < info["depth"]:
        say(f"Levels below {depth} are not shown; --depth {info['depth']} shows all.")


def _event(event: Result) -> tuple[object, ...]:
    notes = [f"{event[count]:,} {count}" for count in ("added", "replaced", "removed") if event.get(count)]
    notes += [f"{counted(count, 'node')} {change}" for change, count in event.get("edition", {}).items() if count]
    if event["action"] == "prune":
        notes.append(
            f"{event['chosen']}: {counted(event['nodes_pruned'], 'node')} pruned, "
            f"held-out {percent(event['accuracy_before'])} to {percent(event['accuracy_after'])}"
        )
    elif event.get("accuracy_before") is not None:
        notes.append(f"{percent(event['accuracy_before'])} right before learning")
    return f"  {event['version']}", event["time"][:16].replace("T", " ") + " UTC", event["action"], ", ".join(notes)


def _node(node: Result) -> tuple[object, ...]:
    name = "  " * (len(node["path"]) - 1) + f"{node['path'][-1]} {node['title']}".strip()[:60]
    counts = [f"{node[count]:,}" for count in ("documents", "own_documents", "children")]
    return name, node["state"], *counts


def _fit(node: Result) -> tuple[object, ...]:
    figures = ["" if node[figure] is None else f"{node[figure]:.1f}" for figure in ("objective", "norm", "distance")]
    return *figures, node["epochs"] or ""


def _reranking(result: Result) -> str:
    return f"; leaves re-ranked by their centroids, at weight {result['reranking']:g}" if result["reranking"] else ""


def _change(pair: Result) -> str:
    if "into" in pair:
        return f"{path_text(pair['from'])}  ->  {'; '.join(map(path_text, pair['into']))}"
    sides = zip((pair["from"], pair["to"]), pair.get("titles", ("", "")), strict=True)
    return "  ->  ".join(path_text(path) + (f" ({title})" if title else "") for path, title in sides)


def _outcome(report: Result, dry_run: bool) -> None:
    unchanged = (
        f"{'This was a dry run' if dry_run else 'Nothing has changed'}: the model stays at version {report['version']}"
    )
    say(f"The model is now at version {report['version']}" if report["changed"] else unchanged)
