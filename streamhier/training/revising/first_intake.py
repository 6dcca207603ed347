"""Reading the first input of a model. It settles what later ones must follow: the columns, taxonomy and features."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from streamhier.classifier.settings import Settings
from streamhier.core.errors import InputError, NothingToLearn, OptionError
from streamhier.core.kernels.strings import Strings
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.corpus.features.encoders.encoder import BLOCK_BYTES, Encoder
from streamhier.corpus.features.recipe import NO_FAMILIES, Recipe
from streamhier.corpus.ingest import Ingest, guess_recipe
from streamhier.model.session import WriteSession
from streamhier.model.snapshot import InputSchema, Snapshot
from streamhier.model.spec import TrainingSpec
from streamhier.reading.batch import USUAL_BLOCK_BYTES, InputBlock
from streamhier.reading.leaks import leaking_features
from streamhier.reading.request import settled_namespace
from streamhier.reading.source import Source
from streamhier.taxonomy.outline import Outline
from streamhier.taxonomy.routing import Shape, ranks_of, route
from streamhier.taxonomy.tree import Taxonomy
from streamhier.training.request import Request
from streamhier.training.revising.intake import Intake
from streamhier.training.revising.titles import add_titles, named_text, with_names_of
from streamhier.training.revising.weak_intake import WeakBatch, WeakInput, read_weak, weak_inputs
from streamhier.training.screening.misreadings import sample_labels, text_signs
from streamhier.training.screening.reading_checks import read_outline
from streamhier.training.screening.screening import Screening
from streamhier.training.selection.features import choose_features_of_texts
from streamhier.training.selection.fine_tuning import not_with_weak
from streamhier.training.selection.settings import bayes_needs_counts

FIRST_BATCH = 1
_UNKNOWN_SIZE = 1 << 40  # A stream is taken to be as large as any corpus.
_WEAK_BYTES_WITH_GRAMS = 40 << 20  # With more text than this, n-grams have not paid.
_SAMPLED_TITLES = 2000  # enough to show their script and length

BlockFilter = Callable[[Iterator[InputBlock]], Iterator[InputBlock]]


class _Beginning(NamedTuple):
    """What the first few blocks of the input have shown."""

    blocks: Iterator[InputBlock]  # all of them, from the first
    recipe: Recipe
    outline: Outline | None
    reading: ReadOptions
    as_texts: bool  # The texts are long, so they wait untokenised until their features have been chosen.


def first_intake(
    request: Request, session: WriteSession, screening: Screening | None = None, through: BlockFilter = iter
) -> tuple[Snapshot, Intake]:
    """An empty model that suits the input, and the input for it to take in. The blocks pass `through` a function.

    Where there is no data, the taxonomy's own words are all that there is to learn from.
    """
    check_options(request)
    return _FirstReader(request, session, screening or Screening(request.reading)).read(through)


def check_options(request: Request) -> None:
    has_titles = request.structure.taxonomy is not None and request.structure.titles and not request.reading.vector
    if request.features.fine_tune and (request.weak or request.unlabelled is not None):
        raise not_with_weak()
    if request.data is None and not (has_titles or request.weak):
        raise OptionError(
            f"give documents to learn from; or, to start from the classes' titles alone, just {option.taxonomy}"
        )
    if request.learning.learner == "bayes" and (request.features.encoder is not None or request.reading.vector):
        raise bayes_needs_counts()


@dataclass(frozen=True)
class _FirstReader:
    request: Request
    session: WriteSession
    screening: Screening

    def read(self, through: BlockFilter) -> tuple[Snapshot, Intake]:
        request, structure = self.request, self.request.structure
        source, encoder = self._source([] if request.data is None else request.data, request.reading), self._encoder()
        if request.data is None and request.weak:  # The first weak source then shows how to read, and the features.
            first, *others = weak_inputs(request, request.reading, self._block_bytes)
            beginning = self._begin(first.source, encoder)
            weak, schema = [first._replace(blocks=beginning.blocks), *others], first.source.schema(beginning.reading)
            beginning = beginning._replace(blocks=iter(()))
        else:
            beginning = self._begin(source, encoder)
            schema = source.schema(beginning.reading)
            weak = weak_inputs(request, replace(beginning.reading, remembered=schema), self._block_bytes)
        documents, validation = self._spool(source, beginning._replace(blocks=through(beginning.blocks)))
        tuning = self._settle_features(documents, validation, weak) if beginning.as_texts else None
        self._add_titles(beginning.outline, documents, source)
        weak_batches = self._read_weak(weak, documents, beginning.reading)
        inputs = InputSchema(
            columns=schema if request.data is None else source.schema(beginning.reading),
            taxonomy=structure.lasting(),
            titles=structure.titles,
            names_teach=request.data is None,
            ids="named" if request.reading.id else "guessed",
        )
        taxonomy = documents.taxonomy
        classes = documents.classes()
        for batch in weak_batches:
            classes[1 : len(batch.rows.taxonomy)] |= batch.rows.classes()[1:]
        ranks = ranks_of(route(taxonomy, classes, Shape()), len(taxonomy))
        spec = TrainingSpec.empty(taxonomy, ranks, documents.recipe, request.learning, self.session.outbox)
        return Snapshot.empty(replace(spec, tuning=tuning), inputs), Intake(
            documents=documents,
            reading=beginning.reading,
            inputs=inputs,
            screening=self.screening,
            validation=validation,
            weak=weak_batches,
            to_tune=encoder if request.features.fine_tune else None,
        )

    @property
    def _block_bytes(self) -> int:
        return USUAL_BLOCK_BYTES if self.request.features.encoder is None else BLOCK_BYTES

    def _source(self, data: Any, reading: ReadOptions) -> Source:
        return Source(data, reading, labelled=True, block_bytes=self._block_bytes)

    def _read_weak(self, inputs: list[WeakInput], documents: Ingest, reading: ReadOptions) -> list[WeakBatch]:
        """With no documents and no taxonomy, the first source's labels make one."""
        batches = []
        for one in inputs:
            taxonomy = documents.taxonomy
            batches.append(read_weak(one, taxonomy, documents.classes(), documents.recipe, reading, "", self.session))
            if len(taxonomy) == 1:
                documents.taxonomy = batches[-1].rows.taxonomy
        if not documents.size and not any(batch.has_labels and batch.rows.size for batch in batches) and inputs:
            raise NothingToLearn(f"{inputs[0].source.name}: there are no labels to learn from")
        return batches

    def _encoder(self) -> Encoder | None:
        features, session = self.request.features, self.session
        if features.encoder is None:
            return None
        room = session.workers.spare * 2 // 3  # The rest is for learning.
        encoder = session.with_room(Encoder.named(features.encoder, to_tune=features.fine_tune).within(room))
        return replace(encoder, spool=session.outbox.scratch()) if features.fine_tune else encoder

    def _begin(self, source: Source, encoder: Encoder | None) -> _Beginning:
        request, reading, screening = self.request, self.request.reading, self.screening
        recipe, sample, blocks = guess_recipe(source.blocks(), request.features, encoder)
        if reading.vector and sample and not recipe.dimensions and not any(batch.rejects for batch in sample):
            raise OptionError(f"{option.vector} names a column, and {source.name} has none; give a table or JSON Lines")
        if reading.group and recipe.vectors:
            raise OptionError(f"{option.group} is for texts, and {source.name} holds sparse vectors; leave it out")
        recipe = replace(recipe, group=reading.group)
        outline = read_outline(request.structure, screening, sample_labels(sample), self.session.workers)
        screening.judge(leaking_features(sample, recipe.ignored), "leaks")
        screening.judge(text_signs(sample))
        screening.begin(source, sample, outline)
        reading = replace(
            reading,
            vw_namespace=settled_namespace(source.readings),
            vector_length=0 if encoder else recipe.dimensions,
            needs_text=recipe.features != NO_FAMILIES,
        )
        texts = [batch.content for batch in sample]
        if not texts and outline and recipe.is_open:
            titles = Strings.of(named_text(outline, at) for at in range(min(len(outline.names), _SAMPLED_TITLES)))
            recipe, texts = recipe.suited_to([titles]), [titles]
        if not request.learning.tunes:
            return _Beginning(blocks, recipe, outline, reading, as_texts=False)
        as_texts = bool(sample) and recipe.is_open and recipe.features == "words"
        return _Beginning(blocks, recipe.with_spares(texts, columns=len(reading.text) > 1), outline, reading, as_texts)

    def _spool(self, source: Source, beginning: _Beginning) -> tuple[Ingest, Ingest]:
        """The documents, and the validation documents."""
        request, session = self.request, self.session
        blocks, recipe, outline, reading, as_texts = beginning
        validation_source = None
        if request.validation is not None:
            remembering = replace(reading, group=None, remembered=source.schema(reading))
            validation_source = self._source(request.validation, remembering)
        taxonomy, name = (Taxonomy.of(outline), outline.source) if outline else (Taxonomy.empty(), "")
        common = with_names_of(taxonomy, recipe, titles=request.structure.titles), session.outbox, session.workers, name
        documents = Ingest(taxonomy, *common, as_texts=as_texts, watch=self.screening.watch)
        likely = Settings.choose(request.learning, features=recipe.features, dense=False)
        session.make_room(taxonomy, likely, source.size or _UNKNOWN_SIZE)  # Compressed, a term takes about a byte.
        documents.read(source, blocks, reading, FIRST_BATCH)
        if not documents.documents and request.data is not None:
            raise NothingToLearn(f"{source.name}: there are no documents to learn from")
        session.make_room(documents.taxonomy, likely, documents.size or documents.text_bytes // 4)
        validation = Ingest(documents.taxonomy, *common, as_texts=as_texts)
        if validation_source is not None:
            validation.read(validation_source, validation_source.blocks(), reading, FIRST_BATCH)
            documents.taxonomy = validation.taxonomy
        return documents, validation

    def _settle_features(self, documents: Ingest, validation: Ingest, weak: list[WeakInput]) -> dict[str, Any] | None:
        """Tokenise the waiting texts. If they are too many to get every family, the families are chosen first.

        Many weak rows of long texts rule out n-grams, which would make them several times as large.
        """
        recipe, tuning = documents.recipe, None
        if documents.text_bytes > self.session.workers.sizes.spare_features:
            recipe, tuning = choose_features_of_texts(documents, validation, self.request.learning, self.session)
        if sum(one.source.size or 0 for one in weak) > _WEAK_BYTES_WITH_GRAMS and not tuning:
            recipe = recipe.keeping(family for family in recipe.kept.split(",") if "chars" not in family)
        documents.settle(recipe)
        validation.settle(recipe)
        return tuning

    def _add_titles(self, outline: Outline | None, documents: Ingest, source: Source) -> None:
        """With them, there must be something to learn."""
        has_data = self.request.data is not None
        if outline and self.request.structure.titles:
            add_titles(outline, np.arange(1, len(outline.names) + 1), documents, names=not has_data)
        if has_data and not documents.classes()[1:].any():
            raise InputError(
                f"{source.name}: no document has a label, so there is nothing to learn; give some that have"
            )
        if outline and not documents.size and not self.request.weak:
            raise InputError(
                f"{outline.source}: the classes have ids but no titles, so there is nothing to learn from; "
                "give documents, or a taxonomy with titles"
            )
