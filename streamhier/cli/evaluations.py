"""The figures of `evaluate`, for people to read."""

from collections.abc import Mapping
from typing import Any

from streamhier.cli.console import LISTED, say, say_table
from streamhier.core.wording import compared, counted, path_text, percent

Result = Mapping[str, Any]
_CHANGES = 5  # classes, of those that gained and of those that lost


def show(figures: Result, *, by_class: bool = True) -> None:
    hierarchical = " / ".join(percent(figures[f"hierarchical_{name}"]) for name in ("precision", "recall", "f1"))
    rows = [
        ("Documents", f"{figures['documents']:,}"),
        ("Accuracy", percent(figures["accuracy"])),
        (f"Top-{figures['top_k']} accuracy", percent(figures["top_k_accuracy"])),
        ("Macro-F1", percent(figures["macro_f1"])),
    ]
    if figures.get("learned_documents"):
        rows.insert(2, ("Without learned texts", without_learned(figures)))
    if "threshold" in figures:
        rows[-1] = (f"Macro-F1 at threshold {figures['threshold']:g}", percent(figures["macro_f1"]))
        rows.append((f"Micro-F1 at threshold {figures['threshold']:g}", percent(figures["micro_f1"])))
        for name in ("Precision", "Recall", "F1", "nDCG"):
            values = "  ".join(map(percent, figures[f"{name.lower()}_at_k"]))
            rows.append((f"{name} at 1 to {figures['top_k']}", values))
    rows += [
        (
            "Hierarchical precision / recall / F1" + (" of the best answer" if "threshold" in figures else ""),
            hierarchical,
        ),
        ("Mean tree distance", f"{figures['tree_distance']:.2f}"),
        ("Accuracy by level", "  ".join(map(percent, figures["accuracy_by_level"]))),
        ("Calibration error", f"{figures['calibration_error']:.3f}"),
    ]
    if "coverage" in figures:
        rows += [("Precision reached", percent(figures["precision"])), ("Coverage", percent(figures["coverage"]))]
        rows += [
            ("Exact class given", percent(figures["exact_coverage"])),
            ("Mean depth", f"{figures['mean_depth']:.2f}"),
            ("Accepted / backed off / abstained", "{accepted:,} / {backed_off:,} / {abstained:,}".format(**figures)),
        ]
    if figures["unseen_documents"]:
        classes = counted(figures["unseen_classes"], "class", "classes")
        rows.append(
            ("In classes never seen (errors)", f"{counted(figures['unseen_documents'], 'document')}, {classes}")
        )
    if figures["no_evidence"]:
        rows.append(("With no known feature", counted(figures["no_evidence"], "document")))
    say_table(rows, left=2)
    if rules := sorted(figures.get("rules", ()), key=lambda rule: (-rule["errors"], -rule["hits"])):
        say("", "Rules" + (f" (the {LISTED} with most errors; --json has all)" if len(rules) > LISTED else ""))
        listed = [(one["phrase"], path_text(one["path"]), f"{one['hits']:,}", f"{one['errors']:,}") for one in rules]
        say_table([("Phrase", "Class", "Hits", "Errors"), *listed[:LISTED]], left=2)
    if by_class and "classes" in figures:
        say("")
        say_table(
            [("Class", "Documents", "Answered", "Right", "Precision", "Recall", "F1"), *map(_class, figures["classes"])]
        )
    if "against" in figures:
        say("")
        show_comparison(figures["against"])


def _class(one: Result) -> tuple[str, ...]:
    counts = (f"{one[name]:,}" for name in ("documents", "answered", "right"))
    return path_text(one["path"]), *counts, *(percent(one[name]) for name in ("precision", "recall", "f1"))


def show_comparison(against: Result) -> None:
    say(compared(against))
    for side in filter(against.get, ("lost", "gained")):
        say(f"{side.capitalize()} most:")
        for one in against[side][:_CHANGES]:
            counts = f"from {one['right_before']:,} right of {one['documents']:,} to {one['right_after']:,}"
            say(f"  {path_text(one['path'])}: {counts}")
            for example in one["examples"][:1]:
                change = f"{path_text(example['before'])} -> {path_text(example['after'])}"
                say(f"    {example['where']}: {' '.join(example['text'].split())[:60]} ({change})")


def without_learned(figures: Result) -> str:
    learned = figures["learned_documents"]
    if figures["unlearned_accuracy"] is None:
        return "not measured: the model has learned every one of these texts, so they are no test of it"
    others = counted(figures["documents"] - learned, "document")
    return f"{percent(figures['unlearned_accuracy'])} right of {others}; the model has learned the other {learned:,}"
