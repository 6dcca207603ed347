"""`train`: a new model from labelled documents."""

from typing import Any

from streamhier.options.training import PruningOptions, TrainingOptions
from streamhier.pipeline.fitting import fitted
from streamhier.pipeline.preparation import prepare
from streamhier.selection.adaptation import check_method
from streamhier.state.session import WriteSession
from streamhier.state.snapshot import Snapshot


def train(
    data: Any, validation: Any, options: TrainingOptions, pruning: PruningOptions | None, session: WriteSession
) -> None:
    if pruning:
        check_method(pruning, options.learning.learner)
    revision = prepare(data, validation, options, session)
    fit, pruned = fitted(revision.spec, pruning, session)
    event = {"action": "train", "added": revision.report["added"]}
    session.commit(Snapshot.of(fit, revision.inputs, []), event | pruned)
