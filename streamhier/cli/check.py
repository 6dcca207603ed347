"""The verb `check`, and its result for people to read."""

from collections.abc import Mapping
from typing import Any

import click

import streamhier
from streamhier.cli import flags
from streamhier.cli.console import say, say_json, say_list, say_table
from streamhier.core.options.resources import MB
from streamhier.core.wording import counted, path_text, size

Result = Mapping[str, Any]
_PROBLEMS = {
    "misreadings": "Signs that the input was misread",
    "bad_rows": "Rows that cannot be read",
    "unknown_labels": "Rows whose label is not in the taxonomy",
    "empty_texts": "Documents with no features, which teach only how common their class is",
    "conflicting_labels": "Texts that occur with different labels",
    "repeated_ids": "Documents that repeat an id, so that an update would replace them together",
    "lookalike_labels": "Sets of labels that differ only in spelling, and are one class unless a taxonomy lists both",
    "similar_labels": "Sets of labels that may be spellings of one",
    "leaks": "Features that give the label away",
}


@flags.verb("products.csv --taxonomy taxonomy.txt")
@click.argument("data", nargs=-1)
@flags.of_verb("check")
@flags.as_json
def check(data: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Say what looks wrong in the data, and what training will need. A --taxonomy needs no DATA."""
    result = streamhier.check(list(data) or None, **flags.given(options))
    if as_json:
        say_json(result)
    else:
        checked(result, with_data=bool(data))


def checked(result: Result, *, with_data: bool) -> None:
    say("Read as")
    say_list(result["readings"])
    for heading, lines in (
        ("First documents", map(_document, result["first_documents"])),
        ("First nodes", map(_node, result["first_nodes"])),
    ):
        if listed := list(lines):
            say(heading)
            say_list(listed)
    say("")
    rows = (_documents(result) if with_data else []) + _taxonomy(result["taxonomy"])
    if result["documents"]:
        rows += _classes(result["classes"]) + _needs(result["needs"])
    say_table(rows, left=2)
    for problem in result["problems"]:
        effect = " (stops the training)" if problem["stops_training"] else ""
        say("", f"{_PROBLEMS[problem['kind']]}: {problem['count']:,}{effect}")
        say_list(problem["examples"])
    if with_data:
        say("", _verdict(result))


def _document(document: Result) -> str:
    place = document["where"] + (f" (id {document['id']})" if document["id"] else "")
    return f'{place}: "{document["text"]}" is ' + " and ".join(f'"{path_text(path)}"' for path in document["labels"])


def _node(node: Result) -> str:
    return path_text(node["path"]) + (f' ("{node["title"]}")' if node["title"] else "")


def _documents(result: Result) -> list[tuple[str, str]]:
    documents = f"{result['documents']:,} of {counted(result['rows'], 'row')}"
    documents += _some(result["with_ids"], "with an id") + _some(result["with_several_labels"], "with several labels")
    documents += _some(result["duplicates"], "repeating an earlier one")
    features = f"{result['features']}; {result['vocabulary']:,} seen, {result['features_a_document']:.0f} a document"
    return [("Documents", documents), ("Features", features)]


def _taxonomy(shape: Result) -> list[tuple[str, str]]:
    if not shape["nodes"]:
        return []
    nodes = f"{counted(shape['nodes'], 'node')}, {'as given' if shape['given'] else 'made from the labels'}"
    leaves = f"{shape['leaves']:,}" + _some(shape["leaves_without_documents"], "without documents")
    widest = shape["widest"]
    return [
        ("Taxonomy", nodes + _some(shape["with_several_parents"], "with several parents")),
        ("Nodes by level", "  ".join(f"{count:,}" for count in shape["nodes_by_level"])),
        ("Leaves", leaves + _some(shape["documents_on_inner_nodes"], "documents are on inner nodes")),
        ("Widest node", f"{path_text(widest['path'])}, with {counted(widest['children'], 'child', 'children')}"),
    ]


def _classes(classes: Result) -> list[tuple[str, str]]:
    largest = classes["largest"][0]
    small = _some(classes["with_one_document"], "with one document")
    small += _some(classes["with_under_5_documents"], "with fewer than 5")
    return [
        ("Classes", f"{classes['count']:,}{small}"),
        ("Class sizes", f"from {classes['smallest']:,} to {largest['documents']:,}; median {classes['median']:,g}"),
        ("Largest class", path_text(largest["path"])),
    ]


def _needs(needs: Result) -> list[tuple[str, str]]:
    memory = f"up to about {size(needs['memory'])} with {counted(needs['workers'], 'worker')}"
    return [
        ("Memory to train", f"{memory}; the least that works is --memory {needs['least_memory'] // MB}MB"),
        ("Disk to train", f"roughly {size(needs['disk'])} at the peak, and {size(needs['model_bytes'])} for the model"),
    ]


def _verdict(result: Result) -> str:
    if not result["documents"]:
        return "There are no documents to learn from."
    if any(problem["stops_training"] and problem["kind"] in ("misreadings", "leaks") for problem in result["problems"]):
        return "Training would be refused: give the flag named above, or --as-is if the input is read rightly."
    if stopping := sum(problem["count"] for problem in result["problems"] if problem["stops_training"]):
        return f"{counted(stopping, 'row')} would stop the training: mend them, or train with --on-error skip."
    if result["needs"]["least_memory"] > result["needs"]["memory_budget"]:
        return f"Training needs more memory: give it --memory {result['needs']['least_memory'] // MB}MB."
    if any(problem["kind"] == "misreadings" for problem in result["problems"]):
        return "Training would run, but perhaps on a misreading: see the signs above."
    return "None of this stops the training." if result["problems"] else "Nothing looks wrong."


def _some(count: int, what: str) -> str:
    return f"; {count:,} {what}" if count else ""
