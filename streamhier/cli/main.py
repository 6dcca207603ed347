"""The verbs of the command line."""

import sys
import time
from pathlib import Path
from typing import Any

import click

import streamhier
from streamhier.cli import console, diagnostics, flags, reading_flags, summaries
from streamhier.cli.audit import audit
from streamhier.cli.check import check
from streamhier.cli.compare import compare
from streamhier.cli.flags import given, option, switch
from streamhier.cli.process import Verbs, run_process
from streamhier.cli.report import report
from streamhier.options.labelling import EVALUATED_TOP_K, TAU, OutputOptions, SearchOptions
from streamhier.options.training import VANISHED, PruningOptions, UpdateOptions
from streamhier.wording import counted, size

_INSPECTED_DEPTH = 2


@click.group(cls=Verbs, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(streamhier.__version__, prog_name="streamhier")
def main() -> None:
    """Sort documents into a large taxonomy.

    DATA is one or more files, globs or folders, or - for standard input.
    """


@main.command()
@click.argument("data", nargs=-1)
@flags.model
@switch("--force", help="Replace the model that is there; `rollback` brings it back.")
@reading_flags.taxonomy
@flags.titles
@option("--validation", metavar="FILE", help="Measure and calibrate on these documents, rather than on held-out ones.")
@option("--prune", metavar="METHOD", help=f"Prune as part of the training: {flags.METHOD_LIST}.")
@flags.together(flags.features, flags.learning, flags.pruning, reading_flags.reading, flags.resources, flags.as_json)
def train(data: tuple[str, ...], model: str, as_json: bool, **options: Any) -> None:
    """Train a model on labelled documents; or, without DATA, on the titles of a --taxonomy."""
    started = time.monotonic()
    info = streamhier.train(list(data) or None, model, **given(options)).inspect()
    if as_json:
        console.say_json(info)
    else:
        summaries.trained(info, model, time.monotonic() - started)


@main.command()
@click.argument("data", nargs=-1)
@flags.model
@flags.encoder
@option("--remove", metavar="IDS_FILE", help="Take out the documents with these ids, one a line.")
@switch("--erase", help="Also drop the version kept for rollback, which still has what was removed.")
@switch("--refit", help="Choose the settings again and retrain every node now, whether or not that is due.")
@switch("--defer", help="Put off a refit that is due, for a job with a deadline.")
@option("--features", metavar="LIST", help="Fix the features, among those that are stored; or auto.")
@reading_flags.taxonomy
@option("--mapping", metavar="FILE", help="What each old class becomes, as a table or lines of `old -> new`.")
@option("--mapping-column", metavar="COL", multiple=True, help="Give twice: the column of old classes, then of new.")
@option(
    "--vanished",
    type=click.Choice(VANISHED),
    help="For documents whose class has gone.",
    default=UpdateOptions.vanished,
)
@option("--review", metavar="FILE", help="List the unsure documents of classes that are split, in a .csv or .xlsx.")
@option("--originals", metavar="DATA", multiple=True, help="For --review: the files that the model learned them from.")
@option("--id-prefix", metavar="TEXT", help="Put this before each id, for an export whose ids restart.")
@switch("--force", help="Learn a batch that is refused as unlike the stored documents.")
@switch("--dry-run", help="Show the plan, and change nothing.")
@flags.together(flags.learning, reading_flags.reading, flags.resources, flags.as_json)
def update(data: tuple[str, ...], model: str, encoder: str | None, as_json: bool, **options: Any) -> None:
    """Learn more documents, remove some, or move to a new taxonomy."""
    done = streamhier.load(model, encoder=encoder).update(list(data) or None, **given(options))
    if as_json:
        console.say_json(done)
    else:
        summaries.updated(done, bool(options["dry_run"]), bool(options["erase"]))


@main.command()
@flags.data
@flags.model
@flags.encoder
@option(
    "--output",
    metavar="FILE",
    help="Ending in .jsonl, .csv, .tsv, .xlsx or .parquet.",
    default="JSON Lines on standard output",
)
@option("--top-k", type=int, metavar="K", help="The answer and K - 1 alternatives.", default=SearchOptions.top_k)
@flags.together(flags.within, flags.beam, flags.precision, flags.threshold)
@switch("--explain", help="Show the words that decided each step.")
@option("--keep", metavar="COL", multiple=True, help="Carry this column through to the output; repeatable.")
@switch("--keep-all", help="Carry every column through.")
@option("--code-column", metavar="NAME", help="Add a column with just the last part of each path.")
@option(
    "--review",
    metavar="FILE",
    help="Collect the rows most worth a person's time in a .csv or .xlsx, to correct and pass to `update`.",
)
@option("--review-size", type=int, metavar="N", help="How many.", default=OutputOptions.review_size)
@flags.together(flags.force, reading_flags.reading, flags.resources)
def predict(data: tuple[str, ...], model: str, encoder: str | None, **options: Any) -> None:
    """Label documents: one record out for each record in."""
    from streamhier.writing.tables import json_lines

    if options["output"] in ("-", "/dev/stdout"):
        options["output"] = None
    batches = streamhier.load(model, encoder=encoder).stream_batches([Path(name) for name in data], **given(options))
    for lines in map(json_lines, batches):
        if sys.stdout.isatty():
            console.say(*lines.decode().split("\n")[:-1])
        else:
            sys.stdout.buffer.write(lines)
        sys.stdout.flush()


@main.command()
@flags.data
@flags.model
@flags.encoder
@option("--top-k", type=int, metavar="K", help="For top-k accuracy and precision at k.", default=EVALUATED_TOP_K)
@flags.together(flags.within, flags.beam, flags.precision, flags.threshold)
@flags.together(reading_flags.reading, flags.resources, flags.as_json)
def evaluate(data: tuple[str, ...], model: str, encoder: str | None, as_json: bool, **options: Any) -> None:
    """Measure a model on labelled documents."""
    figures = streamhier.load(model, encoder=encoder).evaluate(list(data), **given(options))
    (console.say_json if as_json else summaries.evaluated)(figures)


@main.command()
@flags.model
@option("--method", metavar="METHOD", help=f"One of {flags.METHOD_LIST}.", default=PruningOptions.method)
@switch("--dry-run", help="Report, and change nothing.")
@option("--output", metavar="FILE", help="Write the adapted tree here, a path a line.")
@flags.together(flags.force, flags.pruning, flags.beam, flags.seed, flags.resources, flags.as_json)
def prune(model: str, as_json: bool, **options: Any) -> None:
    """Adapt the routing tree to the documents. Answers stay in your taxonomy."""
    done = streamhier.load(model).prune(**given(options))
    if as_json:
        console.say_json(done)
    else:
        summaries.pruned(done, bool(options["dry_run"]))


@main.command()
@flags.model
@flags.encoder
@option(
    "--depth",
    type=click.IntRange(0),
    metavar="N",
    help="The levels of the tree to show.",
    default=f"{_INSPECTED_DEPTH}; all with --json",
)
@option(
    "--validation", metavar="FILE", help="Labelled documents that the model has not learned, for each node's confusion."
)
@option("--tau", type=float, metavar="X", help="Two scores within twice this are confused.", default=TAU)
@flags.together(reading_flags.reading, flags.resources, flags.as_json)
def inspect(model: str, encoder: str | None, depth: int | None, as_json: bool, **options: Any) -> None:
    """Show what a model is, its history, its tree, and the papers' diagnostics."""
    depth = _INSPECTED_DEPTH if depth is None and not as_json else depth
    info = streamhier.load(model, encoder=encoder).inspect(depth=depth, diagnostics=True, **given(options))
    if as_json:
        console.say_json(info)
    else:
        summaries.inspected(info, depth)
        diagnostics.show(info["diagnostics"])


@main.command()
@flags.model
def verify(model: str) -> None:
    """Check every byte of a model."""
    found = streamhier.load(model).verify()
    versions = f"version {found['versions'][0]}" + " and the one before" * (len(found["versions"]) > 1)
    files = counted(found["files"], "file")
    console.say(f"The model is sound: {versions}, {files}, {size(found['bytes'])}")


@main.command()
@flags.model
@switch("--undo", help="Bring back the version that the last rollback left.")
def rollback(model: str, undo: bool | None) -> None:
    """Return to the version before the last change."""
    from streamhier.commands.rollback import rollback as roll_back

    version, change = roll_back(Path(model), undo=bool(undo))
    console.say(change, f"The model is back at version {version}")
    if not undo:
        console.say("Until the next change, `streamhier rollback --undo` brings back what was undone.")


@main.command()
@flags.model
@click.option("--output", required=True, metavar="FILE.h5", help="The file to write.")
@flags.force
def export(model: str, output: str, force: bool | None) -> None:
    """Write one compact file for prediction only, with no documents or ids."""
    streamhier.load(model).export(output, force=bool(force))
    console.say(f"Exported to {output} ({size(Path(output).stat().st_size)})")


for command in (check, audit, compare, report):
    main.add_command(command)


def run() -> None:
    run_process(main)
