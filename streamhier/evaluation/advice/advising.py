"""All the advice that the stored documents alone can give."""

from functools import partial
from itertools import islice

from streamhier.core.errors import OptionError
from streamhier.core.options.resources import MB
from streamhier.core.results.advice import Advice
from streamhier.evaluation.advice.classes import ClassSample
from streamhier.evaluation.advice.levels import levels
from streamhier.evaluation.advice.merges import merges
from streamhier.evaluation.advice.moves import families_of, moves
from streamhier.evaluation.advice.neighbours import nearest
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec

_SAMPLE_BYTES = 100 * MB
_NEIGHBOURS = 20  # of each class: enough to have two in the likeliest family


def can_advise(spec: TrainingSpec) -> bool:
    return bool(spec.corpus.shard_set.shards and spec.corpus.documents)


def advice_on(spec: TrainingSpec, most: int, session: WriteSession) -> Advice:
    """With so many changes of each kind at most. The session is one for scratch."""
    if not can_advise(spec):
        raise OptionError(
            "advice rests on the trusted documents that a model's folder holds, and this model has none; give the "
            "folder and not an export, or `update` it with labelled rows"
        )
    session.workers.require(_SAMPLE_BYTES, "comparing the classes")
    taxonomy, sample = spec.taxonomy, ClassSample.of(spec)
    centroids = sample.centroids()
    near = nearest(centroids, _NEIGHBOURS, families_of(taxonomy, sample.classes), session.workers)
    moved = list(islice(moves(taxonomy, sample, centroids, *near), most))
    merged = list(islice(merges(taxonomy, sample, partial(ClassSample.of, spec), *near), most))
    del sample, centroids
    return {"moves": moved, "merges": merged, "levels": levels(spec, session)[:most]}
