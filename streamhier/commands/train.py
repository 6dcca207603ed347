"""`train`: a new model from labelled documents."""

from typing import Any

from streamhier.commands.preparation import prepare
from streamhier.options import PruningOptions, TrainingOptions
from streamhier.pruning.regrouping import regrouped
from streamhier.selection.adaptation import Adaptation, as_event, check_method
from streamhier.selection.tuning import tuned
from streamhier.selection.validation import learn_afresh
from streamhier.state.session import WriteSession
from streamhier.state.snapshot import Snapshot


def train(
    data: Any, validation: Any, options: TrainingOptions, pruning: PruningOptions | None, session: WriteSession
) -> None:
    if pruning:
        check_method(pruning, options.learning.learner)
    spec, event, inputs = prepare(data, validation, options, session)
    if pruning is None or pruning.name != "flat":
        spec = regrouped(spec, session)
    spec = tuned(spec, session, tree=pruning is None)
    if pruning is None:
        fit = learn_afresh(spec, session)
    else:
        adaptation = Adaptation(spec, None, pruning, session)
        trial, report = adaptation.choose()
        fit = adaptation.complete(trial, report)
        event |= {"pruning": as_event(report)}
    session.commit(Snapshot.of(fit, inputs, []), event)
