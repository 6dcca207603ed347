"""The verb `advise`, and its result for people to read."""

from pathlib import Path
from typing import Any

import click

import streamhier
from streamhier.cli import flags
from streamhier.cli.console import say, say_json


@flags.verb("--model model/ --output advice.xlsx")
@click.argument("data", nargs=-1)
@flags.model
@flags.of_verb("advise")
@flags.encoder
@flags.as_json
def advise(data: tuple[str, ...], model: str, encoder: str | None, as_json: bool, **options: Any) -> None:
    """List the changes to the taxonomy that are most worth making. In the new rows of DATA, look for new classes."""
    from streamhier.evaluation.advice.wording import lines_of

    loaded = streamhier.load(model, encoder=encoder)
    advice = loaded.advise([Path(name) for name in data] or None, **flags.given(options))
    if as_json:
        say_json(advice)
        return
    lines = list(lines_of(advice, loaded._snapshot.spec.taxonomy))
    for line in lines:
        say(line.summary, f"  {line.evidence}.")
    if not lines:
        say("The documents show nothing to change.")
    elif options["output"]:
        say(
            "",
            f"Put an x in `accept` for those that you want in {options['output']}, and give it to `update --mapping`.",
        )
