"""The verb `report`."""

from pathlib import Path
from typing import Any

import click

import streamhier
from streamhier.cli import flags, reading_flags
from streamhier.cli.console import say
from streamhier.cli.summaries import without_learned
from streamhier.options.labelling import EVALUATED_TOP_K
from streamhier.wording import counted, percent, size


@click.command()
@flags.data
@flags.model
@flags.encoder
@click.option("--output", required=True, metavar="FILE.html", help="The page to write.")
@flags.force
@flags.option("--top-k", type=int, metavar="K", help="For top-k accuracy.", default=EVALUATED_TOP_K)
@flags.together(flags.within, flags.beam, flags.threshold, reading_flags.reading, flags.resources)
def report(data: tuple[str, ...], model: str, encoder: str | None, output: str, **options: Any) -> None:
    """Measure a model on labelled documents, and show where it errs in one HTML page."""
    figures = streamhier.load(model, encoder=encoder).report(list(data), output, **flags.given(options))
    say(
        f"Wrote {output} ({size(Path(output).stat().st_size)}): "
        f"{percent(figures['accuracy'])} right of {counted(figures['documents'], 'document')}"
    )
    if figures.get("learned_documents"):
        say(f"Without learned texts: {without_learned(figures)}")
