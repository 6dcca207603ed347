"""What a change has made of a model's documents and taxonomy, before anything is learned."""

from dataclasses import dataclass, field

from streamhier.classifier.learning.staleness import Change
from streamhier.core.results.training import RevisionReport
from streamhier.corpus.features.encoders.encoder import Encoder
from streamhier.corpus.row_order import RowOrder
from streamhier.model.snapshot import InputSchema
from streamhier.model.spec import TrainingSpec
from streamhier.training.selection.holdout import Holdout


@dataclass(frozen=True)
class Revision:
    spec: TrainingSpec
    inputs: InputSchema
    report: RevisionReport
    change: Change | None = None  # what the stored weights have yet to learn; None if nothing
    unseen: Holdout | None = None  # a sample of the batch's new texts
    order: RowOrder = field(default_factory=RowOrder)  # of the batch
    encoder: Encoder | None = None  # to be fine-tuned; its spool has the texts
