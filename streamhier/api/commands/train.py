"""`train`: a new model from labelled documents, made by revising an empty one."""

from typing import Any

from streamhier.model.session import WriteSession
from streamhier.training.pipeline import next_version
from streamhier.training.pruning.adaptation import as_event, check_method
from streamhier.training.request import Request
from streamhier.training.revising.first_intake import first_intake
from streamhier.training.revising.revising import revise


def train(request: Request, session: WriteSession) -> None:
    if request.pruning:
        check_method(request.pruning, request.learning.learner)
    session.workers.preload("dask.threaded", "scipy.special")
    empty, intake = first_intake(request, session)
    revision = revise(empty, intake, request, session)
    del intake  # Its tables of labels would count against the budget.
    outcome = next_version(empty, revision, request, session)
    event: dict[str, Any] = {"action": "train", "added": revision.report["added"]}
    if outcome.fine_tuning:
        event["fine_tuning"] = outcome.fine_tuning
    if outcome.pruning:
        event["pruning"] = as_event(outcome.pruning)
    session.commit(outcome.after, event)
