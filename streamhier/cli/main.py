"""The verbs of the command line."""

import sys
import time
from itertools import islice
from pathlib import Path
from typing import Any

import click

import streamhier
from streamhier.cli import console, flags, summaries
from streamhier.cli.flags import given, option, switch
from streamhier.cli.process import Verbs, run_process
from streamhier.options import (
    EVALUATED_TOP_K,
    METHODS,
    VANISHED,
    OutputOptions,
    PruningOptions,
    SearchOptions,
    UpdateOptions,
)

_METHODS = ", ".join(METHODS).replace("levels", "levels:1,3")
_RECORDS_A_WRITE = 1024
_INSPECTED_DEPTH = 2


@click.group(cls=Verbs, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(streamhier.__version__, prog_name="streamhier")
def main() -> None:
    """Sort documents into a large taxonomy.

    DATA is one or more files, globs or folders, or - for standard input.
    """


@main.command()
@flags.data
@flags.model
@switch("--force", help="Replace the model that is there; `rollback` brings it back.")
@flags.taxonomy
@flags.titles
@option("--validation", metavar="FILE", help="Measure and calibrate on these documents, rather than on held-out ones.")
@option("--prune", metavar="METHOD", help=f"Prune as part of the training: {_METHODS}.")
@flags.together(flags.features, flags.learning, flags.pruning, flags.reading, flags.resources, flags.as_json)
def train(data: tuple[str, ...], model: str, as_json: bool, **options: Any) -> None:
    """Train a model on labelled documents."""
    started = time.monotonic()
    info = streamhier.train(list(data), model, **given(options)).inspect()
    if as_json:
        console.say_json(info)
    else:
        summaries.trained(info, model, time.monotonic() - started)


@main.command()
@click.argument("data", nargs=-1)
@flags.model
@option("--remove", metavar="IDS_FILE", help="Take out the documents with these ids, one a line.")
@switch("--refit", help="Refresh the idf and retrain every node, perhaps with other learning options.")
@flags.taxonomy
@option("--mapping", metavar="FILE", help="Renames and merges for a new taxonomy, as lines of `old -> new`.")
@option(
    "--vanished",
    type=click.Choice(VANISHED),
    help="For documents whose class has gone.",
    default=UpdateOptions.vanished,
)
@option("--id-prefix", metavar="TEXT", help="Put this before each id, for an export whose ids restart.")
@switch("--force", help="Learn a batch that repeats an earlier one, or replaces many texts.")
@switch("--dry-run", help="Show the plan, and change nothing.")
@flags.together(flags.learning, flags.reading, flags.resources, flags.as_json)
def update(data: tuple[str, ...], model: str, as_json: bool, **options: Any) -> None:
    """Learn more documents, remove some, or move to a new taxonomy."""
    report = streamhier.load(model).update(list(data) or None, **given(options))
    if as_json:
        console.say_json(report)
    else:
        summaries.updated(report, bool(options["dry_run"]))


@main.command()
@flags.data
@flags.model
@option(
    "--output",
    metavar="FILE",
    help="Ending in .jsonl, .csv, .tsv or .parquet.",
    default="JSON Lines on standard output",
)
@option("--top-k", type=int, metavar="K", help="The answer and K - 1 alternatives.", default=SearchOptions.top_k)
@flags.together(flags.beam, flags.precision, flags.threshold)
@switch("--explain", help="Show the words that decided each step.")
@option("--keep", metavar="COL", multiple=True, help="Carry this column through to the output; repeatable.")
@option(
    "--review", metavar="FILE.csv", help="Collect the rows most worth a person's time, to correct and pass to `update`."
)
@option("--review-size", type=int, metavar="N", help="How many.", default=OutputOptions.review_size)
@flags.together(flags.reading, flags.resources)
def predict(data: tuple[str, ...], model: str, **options: Any) -> None:
    """Label documents: one record out for each record in."""
    from streamhier.prediction.output import json_lines

    if options["output"] in ("-", "/dev/stdout"):
        options["output"] = None
    records = streamhier.load(model).stream([Path(name) for name in data], **given(options))
    while lines := json_lines(islice(records, _RECORDS_A_WRITE)):
        sys.stdout.buffer.write(console.harmless(lines.decode()).encode() if sys.stdout.isatty() else lines)


@main.command()
@flags.data
@flags.model
@option("--top-k", type=int, metavar="K", help="For top-k accuracy and precision at k.", default=EVALUATED_TOP_K)
@flags.together(flags.beam, flags.precision, flags.threshold, flags.reading, flags.resources, flags.as_json)
def evaluate(data: tuple[str, ...], model: str, as_json: bool, **options: Any) -> None:
    """Measure a model on labelled documents."""
    figures = streamhier.load(model).evaluate(list(data), **given(options))
    (console.say_json if as_json else summaries.evaluated)(figures)


@main.command()
@flags.model
@option("--method", metavar="METHOD", help=f"One of {_METHODS}.", default=PruningOptions.method)
@switch("--dry-run", help="Report, and change nothing.")
@option("--output", metavar="FILE", help="Write the adapted tree here, a path a line.")
@flags.together(flags.pruning, flags.beam, flags.seed, flags.resources, flags.as_json)
def prune(model: str, as_json: bool, **options: Any) -> None:
    """Adapt the routing tree to the documents. Answers stay in your taxonomy."""
    report = streamhier.load(model).prune(**given(options))
    if as_json:
        console.say_json(report)
    else:
        summaries.pruned(report, bool(options["dry_run"]))


@main.command()
@flags.model
@option(
    "--depth",
    type=click.IntRange(0),
    metavar="N",
    help="The levels of the tree to show.",
    default=f"{_INSPECTED_DEPTH}; all with --json",
)
@flags.as_json
def inspect(model: str, depth: int | None, as_json: bool) -> None:
    """Show what a model is, its history, and its tree."""
    if as_json:
        console.say_json(streamhier.load(model).inspect(depth=depth))
    else:
        depth = _INSPECTED_DEPTH if depth is None else depth
        summaries.inspected(streamhier.load(model).inspect(depth=depth), depth)


@main.command()
@flags.model
def verify(model: str) -> None:
    """Check every byte of a model."""
    found = streamhier.load(model).verify()
    versions = " and ".join(map(str, found["versions"]))
    files = console.counted(found["files"], "file")
    console.say(f"The model is sound: version {versions}, {files}, {console.size(found['bytes'])}")


@main.command()
@flags.model
def rollback(model: str) -> None:
    """Return to the version before the last change."""
    from streamhier.model import rollback as roll_back

    console.say(f"The model is back at version {roll_back(Path(model))}")


@main.command()
@flags.model
@click.option("--output", required=True, metavar="FILE.h5", help="The file to write.")
def export(model: str, output: str) -> None:
    """Write one compact file for prediction only, with no documents or ids."""
    streamhier.load(model).export(output)
    console.say(f"Exported to {output} ({console.size(Path(output).stat().st_size)})")


def run() -> None:
    run_process(main)
