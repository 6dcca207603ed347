"""`check`, `audit` and `compare`, which study a corpus and leave no model behind."""

from collections.abc import Iterable
from typing import Any, Unpack

from streamhier.api.arguments import Keywords, paths_listed
from streamhier.api.keywords import AuditKeywords, CheckKeywords, CompareKeywords
from streamhier.core.options.labelling import SearchOptions
from streamhier.core.options.naming import option
from streamhier.core.options.resources import Resources
from streamhier.core.options.training import LEARNERS, AuditOptions, BaselineOptions, LearningOptions, PruningOptions
from streamhier.core.results.surveys import AuditReport, CheckReport, ComparisonRow


def check(source: Any = None, **options: Unpack[CheckKeywords]) -> CheckReport:
    """Takes the options of `train`. A bad row is counted, whatever `on_error` says, and nothing is left on the disk.

    Each of the `problems` has a `kind`, a `count`, `examples`, and says whether it `stops_training`.
    """
    from streamhier.api.commands.check import check as run

    keywords = Keywords("check", options)
    return run(paths_listed(source), keywords.training(), keywords[Resources])


def audit(source: Any, **options: Unpack[AuditKeywords]) -> AuditReport:
    """The `top` documents whose labels are probably wrong, most suspect first, and classes that look alike.

    With `output`, the suspects are also written as a table to correct. Other options are those of `train`.
    """
    from streamhier.review.audit import audit as run

    keywords = Keywords("audit", options)
    return run(paths_listed(source), keywords.training(), keywords[AuditOptions], keywords[Resources])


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
    from streamhier.api.commands.compare import USUAL_METHODS
    from streamhier.api.commands.compare import compare as run

    learners = _listed(learner, (LearningOptions.learner,), LEARNERS)
    methods = _listed(method, USUAL_METHODS, (*USUAL_METHODS, "levels:1,3", "validation", "auto"))
    # Reading is for svm if it is among them: counts can then be weighted for any other learner.
    first = next((name for name in LEARNERS if name in learners), learners[0])
    keywords = Keywords("compare", {**options, "learner": first})
    keywords.check_methods(option.method, methods)
    return run(
        train,
        test,
        keywords.training(),
        keywords[Resources],
        learners=learners,
        methods=methods,
        pruning=keywords[PruningOptions],
        beam=keywords[SearchOptions].beam,
        baseline_trials=keywords[BaselineOptions].baseline_trials,
    )


def _listed(given: str | Iterable[str], usual: tuple[str, ...], every: tuple[str, ...]) -> list[str]:
    names = [given] if isinstance(given, str) else list(given)
    return list(dict.fromkeys(one for name in names or usual for one in (every if name == "all" else [name])))
