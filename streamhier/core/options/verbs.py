"""Which options each verb takes, in Python and on the command line alike."""

from streamhier.core.options.declaring import options_of
from streamhier.core.options.labelling import EvaluationOptions, OutputOptions, SearchOptions
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.resources import Resources
from streamhier.core.options.taxonomy import TaxonomyOptions
from streamhier.core.options.training import (
    AdviceOptions,
    AuditOptions,
    BaselineOptions,
    FeatureOptions,
    LearningOptions,
    PruningOptions,
    UpdateOptions,
)

_RESOURCES = options_of(Resources)
_READING = options_of(ReadOptions, but=("keep", "group", "as_is", "all_checked"))
_KEEP, _AS_IS = options_of(ReadOptions, "keep"), options_of(ReadOptions, "as_is", "all_checked")
_PRUNING = options_of(PruningOptions, but=("method",))
_BEAM = options_of(SearchOptions, "beam")
_LEARNING = options_of(LearningOptions)
_TRAINING = _READING | _AS_IS | options_of(TaxonomyOptions) | options_of(FeatureOptions, but=("fine_tune",)) | _LEARNING
_MEASURING = options_of(SearchOptions, but=("explain",)) | _READING | _RESOURCES
_GROUP = options_of(ReadOptions, "group")
_FURTHER_INPUTS = options_of(UpdateOptions, "rules", "weak", "unlabelled")
_NEW_EDITION = options_of(TaxonomyOptions, but=("titles",))

TAKEN = {
    "train": _TRAINING | _GROUP | options_of(FeatureOptions, "fine_tune") | _FURTHER_INPUTS | _PRUNING | _RESOURCES,
    "check": _TRAINING | _GROUP | _RESOURCES,
    "audit": options_of(AuditOptions) | _KEEP | _TRAINING | _RESOURCES,
    "compare": _TRAINING | _PRUNING | _BEAM | options_of(BaselineOptions) | _RESOURCES,
    "update": options_of(UpdateOptions) | _READING | _KEEP | _AS_IS | _NEW_EDITION | _LEARNING | _RESOURCES,
    "prune": options_of(PruningOptions) | _BEAM | options_of(LearningOptions, "seed") | _RESOURCES,
    "predict": options_of(OutputOptions) | options_of(SearchOptions) | _READING | _KEEP | _RESOURCES,
    "evaluate": options_of(EvaluationOptions) | _MEASURING,
    "report": options_of(EvaluationOptions, "against") | _MEASURING,
    "advise": options_of(AdviceOptions) | _READING | _RESOURCES,
    "inspect": _READING | _RESOURCES,
    "vectors": _READING,
    "load": _RESOURCES,
    "export": _RESOURCES,
    "verify": _RESOURCES,
}
