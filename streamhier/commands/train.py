"""`train`: a new model from labelled documents."""

from dataclasses import replace
from typing import Any

from streamhier.options.training import PruningOptions, TrainingOptions
from streamhier.pipeline.fitting import fitted
from streamhier.pipeline.preparation import prepare
from streamhier.pipeline.rule_trials import refuse_contradicted, tried, with_rule_outcomes
from streamhier.pipeline.rules import read_rules
from streamhier.selection.adaptation import check_method
from streamhier.selection.fine_tuning import fine_tuned
from streamhier.state.session import WriteSession
from streamhier.state.snapshot import Snapshot


def train(
    data: Any,
    validation: Any,
    rules: Any,
    options: TrainingOptions,
    pruning: PruningOptions | None,
    session: WriteSession,
) -> None:
    if pruning:
        check_method(pruning, options.learning.learner)
    revision = prepare(data, validation, options, session)
    inputs, spec = revision.inputs, revision.spec
    if rules is not None:
        given = read_rules(rules, spec.taxonomy, spec.recipe, options.reading)
        inputs = replace(inputs, rules=tried(given, spec, session.workers))
        refuse_contradicted(inputs.rules, spec)
    event: dict[str, Any] = {"action": "train", "added": revision.report["added"]}
    if revision.encoder:
        spec, event["fine_tuning"] = fine_tuned(spec, revision.encoder, session)
    fit, pruned = fitted(spec, pruning, session)
    session.commit(with_rule_outcomes(Snapshot.of(fit, inputs, [])), event | pruned)
