"""Fine-tuning a model's encoder on its stored documents, and keeping the result if held-out ones say that it is better.

A tuned encoder has seen its documents, so from then on only the range of keys that it was not shown can be held out.
"""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from streamhier.core.errors import InputError, OptionError
from streamhier.core.options.naming import option
from streamhier.core.options.resources import MB
from streamhier.core.results.training import FineTuning
from streamhier.core.runtime import heap
from streamhier.core.wording import counted, percent
from streamhier.corpus.embedded import Embeddings, as_titles, embedded, keyed_texts
from streamhier.corpus.features.embeddings import directions
from streamhier.corpus.features.encoders.encoder import Encoder, EncoderInfo
from streamhier.corpus.features.encoders.files import Files, array_name
from streamhier.corpus.features.encoders.head import Head
from streamhier.corpus.features.recipe import Recipe
from streamhier.corpus.held_out import AMPLE_HELD_OUT, held_out_share
from streamhier.corpus.identities import among
from streamhier.corpus.origins import DRAWN
from streamhier.corpus.records import BATCH, HEADER, KEY, KEYS, LENGTH, RECORDS, TITLE
from streamhier.corpus.stored import Corpus
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.training.pruning.regrouping import regroup
from streamhier.training.selection.choice import choose
from streamhier.training.selection.folds import LEAST_TO_CHOOSE, folds_of
from streamhier.training.selection.settings import survey_again
from streamhier.training.selection.trials import Trial, discard, measure
from streamhier.training.selection.tuning import with_centroids, with_first_cost
from streamhier_store.segment import Segment

if TYPE_CHECKING:
    from streamhier.classifier.learning.transformer import TuningSet

log = logging.getLogger("streamhier")
_MOST_TEXTS, _LETTERS = 100_000, 1000  # that are learned from; and of each, which is more than its tokens have
_TEXTS_SEEN, _LEAST_EPOCHS, _MOST_EPOCHS = 40_000, 2, 6  # A small corpus is gone through more often.
_HELD_OUT = 1200  # fewer than usual, since the encoder never learns them
_MOST_ACTIVATIONS = 600 * MB  # More would not be faster.
_EXPORTER_BYTES = 150 * MB  # of libraries, which stay loaded
_PROBES = 50  # texts, on which the ONNX copy must give the same vectors


def fine_tune(spec: TrainingSpec, base: Encoder, session: WriteSession) -> tuple[TrainingSpec, FineTuning]:
    """The spool of `base` has the texts of the stored documents."""
    corpus, spool = spec.corpus, base.spool
    assert spool is not None
    if corpus.sources:
        raise not_with_weak()
    if corpus.documents < LEAST_TO_CHOOSE:
        raise InputError(
            f"{option.fine_tune(True)} needs at least {LEAST_TO_CHOOSE} documents, to tell whether it has helped, and "
            f"there are {corpus.documents}; leave it out"
        )
    share = held_out_share(corpus.documents, _HELD_OUT, AMPLE_HELD_OUT)
    held = min(corpus.origins.untuned_keys, (0 if corpus.validation else int(KEYS * share)))
    unseen = replace(corpus, origins=replace(corpus.origins, untuned_keys=held))
    name = spec.fingerprint("fine-tuning", asdict(base.record), held)
    segments = session.writer.recall(name) or [
        _tuned_encoder(replace(spec, stored_corpus=unseen), base, spool, name, session)
    ]
    session.writer.remember(name, segments)
    heap.release()
    record = replace(EncoderInfo.of(segments[0].attributes["record"]), base=base.record)
    recipe = replace(spec.recipe, encoder_info=record, tuned=segments[0], encoder=None)
    encoder = replace(Encoder.recorded(record, None, segments[0]), kept=session.outbox.kept)
    encoder = encoder.on(session.workers.threads, session.workers.resources.device)
    session.workers.reserve_more(encoder.memory + _EXPORTER_BYTES)
    vectors = Embeddings.of(spool, spec.recipe.tokeniser, encoder, session.outbox, session.workers)
    changed = vectors.put_into(unseen, Head.read(segments[0]), session.outbox, session.workers)
    tuned = replace(
        survey_again(replace(spec, recipe=recipe, stored_corpus=changed), spec.options, session), tuning=spec.tuning
    )
    specs = [
        with_centroids(with_first_cost(regroup(one, session, quiet=True)), session.workers.sizes)
        for one in (replace(spec, stored_corpus=unseen), tuned)
    ]
    before, after = measure([Trial(one, folds_of(one, [(0, held)], session.workers)) for one in specs], session)
    discard([before, after], [], session)
    is_kept = choose(before, [after], beyond_noise=False) is after
    log.info(
        "Fine-tuning took held-out accuracy from %s to %s, so the encoder %s",
        *(percent(before.accuracy), percent(after.accuracy), "is the tuned one" if is_kept else "stays as it was"),
    )
    outcome = FineTuning(
        kept=is_kept,
        accuracy_before=before.accuracy,
        accuracy_after=after.accuracy,
        held_out_documents=len(after.reciprocal_ranks),
    )
    return tuned if is_kept else spec, outcome


def _tuned_encoder(spec: TrainingSpec, base: Encoder, spool: Path, name: str, session: WriteSession) -> Segment:
    from streamhier.classifier.learning.transformer import Tuner, saved_as_onnx
    from streamhier.corpus.features.encoders.torch_models import TorchModel, with_threads

    assert isinstance(base.encode, TorchModel)
    workers, folder, seed = session.workers, session.outbox.scratch(), spec.settings.seed
    tuning_set, classes, centroids = _tuning_set(spec.corpus, spec.recipe, base.record.dimensions, spool, seed)
    model = base.encode.take()
    tuner, texts = Tuner(model, centroids), sum(map(len, tuning_set.texts)) + 200 * len(tuning_set.texts)
    workers.require(max(tuner.least_memory + texts, 4 * sum(base.encode.files.sizes())), "fine-tuning this encoder")
    memory = min(workers.spare - texts, tuner.least_memory + _MOST_ACTIVATIONS)
    log.info("Fine-tuning on %s, %d times over", counted(len(tuning_set.texts), "text"), tuning_set.epochs)
    with (
        with_threads(workers.threads),
        workers.stage("Fine-tuning", len(tuning_set.texts) * tuning_set.epochs, " texts") as advance,
    ):
        head = Head.of(classes, tuner.tune(tuning_set, memory, session.outbox.kept / f"{name}.safetensors", advance))
    del tuner
    heap.release()
    folder.mkdir()
    converted = saved_as_onnx(model, folder, sorted(tuning_set.texts[:: -(-len(tuning_set.texts) // _PROBES)], key=len))
    if converted is None:
        log.info("ONNX does not give this encoder's vectors, so the model will need PyTorch")
        model.save(str(folder := folder / "torch"), create_model_card=False)
    saved = converted or TorchModel.of(Files.listed(str(folder), None, download=False))
    settings = tuple(converted.settings) if converted else base.record.settings
    record = replace(base.record, checksum=saved.checksum, files=saved.files.names, settings=settings)
    arrays = {array_name(at): np.memmap(folder / file, np.uint8, "r") for at, file in enumerate(record.files)}
    return session.outbox.write("encoder", arrays | head.arrays(), {"record": asdict(record)})


def _tuning_set(
    corpus: Corpus, recipe: Recipe, dimensions: int, spool: Path, seed: int
) -> tuple["TuningSet", np.ndarray, np.ndarray]:
    """With the classes that it teaches, and their centroids. It has all the titles, and a fair sample of the rest."""
    from streamhier.classifier.learning.transformer import TuningSet

    low, drawn = corpus.origins.untuned_keys, corpus.origins.keys(DRAWN)
    high = low + int(KEYS * min(1.0, _MOST_TEXTS / corpus.documents))
    known = np.flatnonzero(corpus.census[1:, RECORDS]) + 1
    sums, labels = np.zeros((len(known), dimensions), np.float32), dict[int, set[int]]()
    at_hand, lacking = np.concatenate([keys for keys, _ in keyed_texts(spool, recipe.tokeniser)]), 0
    for shard in (*corpus.shard_set.shards, *corpus.validation):
        records = embedded(corpus.shard_set.holding([shard]).read(), dimensions)
        is_title, is_here = records.field(BATCH) == TITLE, among(as_titles(records.pair(KEY)), at_hand)
        lacking += int(np.sum(~is_here & ~is_title & (records.classes == records.field(HEADER))))
        in_sample = (low <= records.field(KEY)) & (records.field(KEY) < high) & ~among(records.pair(KEY), drawn)
        records = records.subset(
            is_here & (is_title | in_sample) & (records.classes > 0) & (shard not in corpus.validation)
        )
        rows = known.searchsorted(records.classes)
        np.add.at(sums, rows, directions(records.data, records.starts + records.field(LENGTH), dimensions))
        for key, row in zip(as_titles(records.pair(KEY)).tolist(), rows.tolist(), strict=True):
            labels.setdefault(key, set()).add(row)
    if lacking:
        raise InputError(
            f"{option.fine_tune(True)} encodes every stored document again, and these files lack the texts of "
            f"{counted(lacking, 'document')}; give all that the model has learned, reviews and validation documents "
            f"too, with {option.originals('FILE')}"
        )
    texts = {
        key: block.get(row)[:_LETTERS]
        for keys, block in keyed_texts(spool, recipe.tokeniser)
        for row, key in enumerate(keys.tolist())
        if key in labels
    }
    taught, keys = sums.any(1), sorted(labels)
    places, epochs = np.cumsum(taught) - 1, int(np.clip(_TEXTS_SEEN // max(len(keys), 1), _LEAST_EPOCHS, _MOST_EPOCHS))
    tuning_set = TuningSet(
        [texts[key] for key in keys], [places[sorted(labels[key])].tolist() for key in keys], epochs, seed
    )
    return tuning_set, known[taught], sums[taught]


def not_with_weak() -> OptionError:
    return OptionError(
        f"{option.fine_tune(True)} cannot encode again the rows of {option.weak} or {option.unlabelled}; tune on "
        "the trusted rows first, and give the others to `update`"
    )
