"""The write lock on a model's folder and the workers, which a command holds for as long as it changes the model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from streamhier.classifier.learning.memory import least_for_corpus
from streamhier.classifier.learning.trainer import Trainer
from streamhier.classifier.settings import Settings
from streamhier.core.errors import InputError, RequirementError
from streamhier.core.options.resources import Resources
from streamhier.core.runtime.workers import WORKER_BYTES, Workers
from streamhier.corpus.editing import compacted
from streamhier.corpus.features.encoders.encoder import Encoder
from streamhier.model.encoding import store_errors, write_version
from streamhier.model.snapshot import Snapshot
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.tree import Taxonomy
from streamhier_store.writer import Outbox, Writer


@dataclass(frozen=True)
class WriteSession:
    writer: Writer
    workers: Workers

    @property
    def outbox(self) -> Outbox:
        return self.writer.outbox

    def on(self, workers: Workers) -> "WriteSession":
        """For one of several jobs that run together."""
        return replace(self, workers=workers)

    def make_room(self, taxonomy: Taxonomy, settings: Settings, size: int) -> None:
        """Refuse a taxonomy that leaves no memory for learning. `size` is that of the corpus, or a guess."""
        self.workers.hold(len(taxonomy))
        what = f"a taxonomy of {len(taxonomy):,} nodes"
        self.workers.require(WORKER_BYTES, what, later=least_for_corpus(settings, size))

    def with_room(self, encoder: Encoder) -> Encoder:
        """Memory is set aside for it, and what it encodes is kept for a rerun."""
        self.workers.reserve(encoder.memory, "the encoder")
        return replace(encoder, kept=self.outbox.kept).on(self.workers.threads, self.workers.resources.device)

    def trainer(self, spec: TrainingSpec) -> Trainer:
        return Trainer(spec.corpus.all_learned, spec.vocabulary, spec.settings, self.writer, self.workers)

    def commit(self, snapshot: Snapshot, event: dict[str, Any]) -> int:
        """Make this the current version, with `event` added to its history."""
        spec = replace(snapshot.spec, stored_corpus=compacted(snapshot.spec.corpus, self.outbox, self.workers))
        tree_model = snapshot.tree_model.compacted(self.outbox, self.workers, thorough=bool(event.get("removed")))
        return write_version(replace(snapshot, spec=spec, tree_model=tree_model), self.writer, event)


@contextmanager
def write_session(
    path: Path, resources: Resources, *, create: bool = False, replace: bool = False
) -> Iterator[WriteSession]:
    with store_errors(), Writer(path, create=create, replace=replace) as writer, Workers(resources) as workers:
        try:
            yield WriteSession(writer, workers)
        except (InputError, RequirementError):
            writer.abandon()
            raise
