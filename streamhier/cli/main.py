"""The verbs of the command line."""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

import streamhier
from streamhier.cli import console, diagnostics, evaluations, flags, summaries
from streamhier.cli.advise import advise
from streamhier.cli.audit import audit
from streamhier.cli.check import check
from streamhier.cli.compare import compare
from streamhier.cli.flags import flag, given, verb
from streamhier.cli.process import Verbs, run_process
from streamhier.core.options.checks import has_no_effect
from streamhier.core.options.labelling import TAU
from streamhier.core.options.naming import option
from streamhier.core.options.training import METHODS, PruningOptions
from streamhier.core.wording import compared, counted, percent, size

_INSPECTED_DEPTH = 2


@click.group(cls=Verbs, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(streamhier.__version__, prog_name="streamhier")
def main() -> None:
    """Sort documents into a large taxonomy.

    DATA is one or more files, globs or folders, or - for standard input.
    """


@verb("products.csv --model model/")
@click.argument("data", nargs=-1)
@flags.model
@flag("force", "", "Replace the model that is there; `rollback` brings it back.")
@flag("validation", "FILE", "Measure and calibrate on these documents, rather than on held-out ones.")
@flags.of_verb("train")
@flag("prune", "METHOD", f"Prune as part of the training: {', '.join(METHODS)}.", common=False, kind=PruningOptions)
@flags.as_json
def train(data: tuple[str, ...], model: str, as_json: bool, **options: Any) -> None:
    """Train a model on labelled documents; or, without DATA, on the titles of a --taxonomy."""
    started = time.monotonic()
    info = streamhier.train(list(data) or None, model, **given(options)).inspect()
    if as_json:
        console.say_json(info)
    else:
        summaries.trained(info, model, time.monotonic() - started)


@verb("more.csv --model model/")
@click.argument("data", nargs=-1)
@flags.model
@flags.of_verb("update")
@flags.encoder
@flags.as_json
def update(data: tuple[str, ...], model: str, encoder: str | None, as_json: bool, **options: Any) -> None:
    """Learn more documents, remove some, or move to a new taxonomy."""
    show = partial(summaries.updated, dry_run=bool(options["dry_run"]), erase=bool(options["erase"]))
    run = partial(streamhier.load(model, encoder=encoder).update, list(data) or None, **given(options))
    _shown(run, console.say_json if as_json else show)


def _shown(run: Callable[[], Any], show: Callable[[Any], None]) -> None:
    """A result that does not meet what was required is shown too."""
    try:
        show(run())
    except streamhier.RequirementError as error:
        show(error.result)
        raise


@verb("new.csv --model model/ --output labelled.csv --top-k 3")
@flags.data
@flags.model
@flags.of_verb("predict")
@flags.encoder
@click.option("--json", "as_json", cls=flags.Flag, is_flag=True, help="Print an error as JSON.")
def predict(data: tuple[str, ...], model: str, encoder: str | None, as_json: bool, **options: Any) -> None:
    """Label documents: one record out for each record in."""
    if options["output"] in (None, "-", "/dev/stdout"):
        if options["force"] and options["review"] is None and options["summary"] is None:
            raise has_no_effect("force", option.output, option.review, option.summary)
        options["output"] = _print_lines
    streamhier.load(model, encoder=encoder).predict([Path(name) for name in data], **given(options))


def _print_lines(lines: bytes) -> None:
    if sys.stdout.isatty():
        console.say(*lines.decode().split("\n")[:-1])
    else:
        sys.stdout.buffer.write(lines)
    sys.stdout.flush()


@verb("test.csv --model model/")
@flags.data
@flags.model
@flags.of_verb("evaluate")
@flags.encoder
@flags.as_json
def evaluate(data: tuple[str, ...], model: str, encoder: str | None, as_json: bool, **options: Any) -> None:
    """Measure a model on labelled documents."""
    run = partial(streamhier.load(model, encoder=encoder).evaluate, list(data), **given(options))
    _shown(run, console.say_json if as_json else partial(evaluations.show, by_class=options["output"] is None))


@verb("--model model/ --dry-run")
@flags.model
@flags.of_verb("prune")
@flag("dry_run", "", "Report, and change nothing.")
@flag("output", "FILE", "Write the adapted tree: as a .csv, .tsv, .xlsx or .ttl, or else a path a line.")
@flags.force
@flags.as_json
def prune(model: str, as_json: bool, **options: Any) -> None:
    """Adapt the routing tree to the documents. Answers stay in your taxonomy."""
    done = streamhier.load(model).prune(**given(options))
    if as_json:
        console.say_json(done)
    else:
        summaries.pruned(done, bool(options["dry_run"]))


@verb("--model model/ --depth 3")
@flags.model
@flag("depth", "N", "The levels of the tree to show.", shown=f"{_INSPECTED_DEPTH}; all with --json", number=int)
@flag("diagnostics", "", "Add the figures of the papers on pruning.")
@flag("validation", "FILE", "Labelled documents that the model has not learned, for each node's confusion.")
@flag("tau", "X", "Two scores within twice this are confused.", shown=str(TAU), number=float)
@flags.of_verb("inspect")
@flags.encoder
@flags.as_json
def inspect(model: str, encoder: str | None, depth: int | None, as_json: bool, **options: Any) -> None:
    """Show what a model is, how well it does, its history and its tree."""
    depth = _INSPECTED_DEPTH if depth is None and not as_json else depth
    if as_json or options["tau"] is not None:
        options["diagnostics"] = True
    info = streamhier.load(model, encoder=encoder).inspect(depth=depth, **given(options))
    if as_json:
        console.say_json(info)
        return
    summaries.inspected(info, depth)
    if "diagnostics" in info:
        diagnostics.show(info["diagnostics"])


@verb("--model model/")
@flags.model
@flags.of_verb("verify")
def verify(model: str, **options: Any) -> None:
    """Check every byte of a model."""
    found = streamhier.load(model).verify(**given(options))
    versions = f"version {found['versions'][0]}" + (" and the one before" if len(found["versions"]) > 1 else "")
    files = counted(found["files"], "file")
    console.say(f"The model is sound: {versions}, {files}, {size(found['bytes'])}")


@verb("--model model/")
@flags.model
@flag("undo", "", "Bring back the version that the last rollback left.")
def rollback(model: str, undo: bool | None) -> None:
    """Return to the version before the last change."""
    from streamhier.api.commands.rollback import rollback as roll_back

    version, change = roll_back(Path(model), undo=bool(undo))
    console.say(change, f"The model is back at version {version}")
    if not undo:
        console.say("Until the next change, `streamhier rollback --undo` brings back what was undone.")


@verb("--model model/ --output model.h5")
@flags.model
@flag("output", "FILE", "A .h5 for the model; or a .csv, .tsv, .xlsx or .ttl for its taxonomy.", required=True)
@flag("keep_rare", "", "Keep the features that only one document has, which show what it said.")
@flags.force
@flags.of_verb("export")
def export(model: str, output: str, keep_rare: bool | None, force: bool | None, **options: Any) -> None:
    """Write one compact file for prediction only, with no documents or ids; or write the taxonomy."""
    streamhier.load(model).export(output, keep_rare=bool(keep_rare), force=bool(force), **given(options))
    console.say(f"Exported to {output} ({size(Path(output).stat().st_size)})")


@verb("test.csv --model model/ --output report.html")
@flags.data
@flags.model
@flag("output", "FILE.html", "The page to write.", required=True)
@flags.force
@flags.of_verb("report", but=("precision", "level"))
@flags.encoder
def report(data: tuple[str, ...], model: str, encoder: str | None, output: str, **options: Any) -> None:
    """Measure a model on labelled documents, and show where it errs in one HTML page."""
    figures = streamhier.load(model, encoder=encoder).report(list(data), output, **given(options))
    console.say(
        f"Wrote {output} ({size(Path(output).stat().st_size)}): "
        f"{percent(figures['accuracy'])} right of {counted(figures['documents'], 'document')}"
    )
    if figures.get("learned_documents"):
        console.say(f"Without learned texts: {evaluations.without_learned(figures)}")
    if "against" in figures:
        console.say(compared(figures["against"]))


for command in (
    train,
    update,
    predict,
    evaluate,
    report,
    check,
    audit,
    advise,
    compare,
    prune,
    inspect,
    verify,
    rollback,
    export,
):
    main.add_command(command)


def run() -> None:
    run_process(main)
