"""`check`, `audit` and `compare`, which study a corpus and leave no model behind."""

from collections.abc import Iterable
from typing import Any, Unpack, cast

from streamhier.api.arguments import TRAINING_KINDS, Keywords, paths_listed
from streamhier.api.keywords import AuditKeywords, CheckKeywords, CompareKeywords
from streamhier.api.results import AuditReport, CheckReport, ComparisonRow
from streamhier.errors import OptionError
from streamhier.options.labelling import SearchOptions
from streamhier.options.naming import option
from streamhier.options.resources import Resources
from streamhier.options.training import BASELINE_TRIALS, LEARNERS, AuditOptions, LearningOptions, PruningOptions


def check(source: Any = None, **options: Unpack[CheckKeywords]) -> CheckReport:
    """Takes the options of `train`. A bad row is counted, whatever `on_error` says, and nothing is written.

    Each of the `problems` has a `kind`, a `count`, `examples`, and says whether it `stops_training`.
    """
    from streamhier.commands.check import check as run

    keywords = Keywords("check", options, *TRAINING_KINDS, Resources)
    return cast(CheckReport, run(source, keywords.training(), keywords[Resources]))


def audit(source: Any, **options: Unpack[AuditKeywords]) -> AuditReport:
    """The `top` documents whose labels are probably wrong, most suspect first, and classes that look alike.

    With `output`, the suspects are also written as a table to correct. Other options are those of `train`.
    """
    from streamhier.commands.audit import audit as run

    keywords = Keywords("audit", options, *TRAINING_KINDS, AuditOptions, Resources)
    return cast(
        AuditReport, run(paths_listed(source), keywords.training(), keywords[AuditOptions], keywords[Resources])
    )


def compare(
    train: Any,
    test: Any,
    *,
    learner: str | Iterable[str] = (),
    method: str | Iterable[str] = (),
    **options: Unpack[CompareKeywords],
) -> list[ComparisonRow]:
    """A row for each learner (by default svm) and method, always starting with the given tree, `none`.

    method: those of `prune`, lomtree and filtertree. Either list may be "all". Other options are those of `train`, with
    `beam` and `baseline_trials`.
    """
    from streamhier.commands.compare import USUAL_METHODS
    from streamhier.commands.compare import compare as run

    beam = SearchOptions(beam=options.pop("beam", SearchOptions.beam)).beam
    trials = options.pop("baseline_trials", BASELINE_TRIALS)
    if not isinstance(trials, int) or trials < 1:
        raise OptionError(f"{option.baseline_trials(trials)}: give a whole number, 1 or more")
    learners = _listed(learner, (LearningOptions.learner,), LEARNERS)
    methods = _listed(method, USUAL_METHODS, (*USUAL_METHODS, "levels:1,3", "validation", "auto"))
    # Reading is for svm if it is among them: counts can then be weighted for any other learner.
    first = next((name for name in LEARNERS if name in learners), learners[0])
    keywords = Keywords("compare", {**options, "learner": first}, *TRAINING_KINDS, PruningOptions, Resources)
    rows = run(
        train,
        test,
        keywords.training(),
        keywords[Resources],
        learners=learners,
        methods=methods,
        pruning=keywords[PruningOptions],
        beam=beam,
        baseline_trials=trials,
    )
    return cast(list[ComparisonRow], rows)


def _listed(given: str | Iterable[str], usual: tuple[str, ...], every: tuple[str, ...]) -> list[str]:
    names = [given] if isinstance(given, str) else list(given)
    return list(dict.fromkeys(one for name in names or usual for one in (every if name == "all" else [name])))
