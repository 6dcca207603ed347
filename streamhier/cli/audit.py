"""The verb `audit`, and its result for people to read."""

from collections.abc import Mapping
from typing import Any

import streamhier
from streamhier.cli import flags
from streamhier.cli.console import say, say_json, say_list
from streamhier.core.options.verbs import TAKEN
from streamhier.core.wording import counted, path_text, percent


@flags.verb("products.csv --output suspects.xlsx")
@flags.data
@flags.flag("output", "FILE", TAKEN["audit"]["output"].help, required=True)
@flags.of_verb("audit", but=("output",))
@flags.as_json
def audit(data: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Find the training rows whose labels are probably wrong."""
    result = streamhier.audit(list(data), **flags.given(options))
    if as_json:
        say_json(result)
    else:
        _audited(result, options["output"])


def _audited(result: Mapping[str, Any], output: str) -> None:
    judged = counted(result["documents"], "document")
    say(f"Judged {judged}, each by a model that had not learned it: {percent(result['accuracy'])} got their own label")
    if unlearned := result["in_unlearned_classes"]:
        say(f"In classes too small to be learned without them: {counted(unlearned, 'document')}")
    say(f"Wrote {counted(len(result['suspects']), 'suspect row')} to {output}, the most suspect first")
    if result["suspects"]:
        say("Correct the labels in its third column, mark the rows as checked, and pass it to `update`.")
    if pairs := result["confused_classes"]:
        say("", f"Pairs of classes that the documents cannot tell apart: {len(pairs):,}")
        lines = [
            " and ".join(f'"{path_text(path)}"' for path in pair["paths"])
            + ": {confused:,} of {documents:,} mixed up".format(**pair)
            for pair in pairs
        ]
        say_list(lines)
