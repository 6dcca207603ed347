"""Make the meta-classifiers of `prune --method meta` from labelled corpora.

    python -m tools.fit_meta collect shop.jsonl --output shop.npz --features words
    python -m tools.fit_meta fit shop.npz news.npz --output models/
    streamhier prune --model DIR --method meta --meta-model models/meta_svm.npz

An example is a node that was pruned on trial: its 27 features, and the change in top-down accuracy.
"""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from streamhier.api.arguments import Keywords
from streamhier.classifier.learning.staleness import Change
from streamhier.classifier.search.candidates import Ranker
from streamhier.classifier.search.searcher import Searcher
from streamhier.classifier.tree_model import TreeModel
from streamhier.cli import console, flags
from streamhier.cli.process import Verbs
from streamhier.core.errors import InputError
from streamhier.core.options.resources import Resources
from streamhier.core.options.training import LEARNERS
from streamhier.core.runtime.workers import Workers
from streamhier.corpus.census import take_census
from streamhier.corpus.records import KEYS, RECORDS, RecordFilter
from streamhier.model.scores.matching import Truth, match_answers
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.taxonomy.routing import Routing, route
from streamhier.training.pruning.meta_classifier import MetaClassifier, boost
from streamhier.training.pruning.meta_features import NODE_FEATURES, Describer
from streamhier.training.pruning.meta_method import describing
from streamhier.training.pruning.regrouping import regroup
from streamhier.training.request import Request
from streamhier.training.revising.revising import first_revision
from streamhier.training.selection.settings import survey_again
from streamhier_store.writer import Writer

EXAMPLE = np.dtype([("learner", "U8"), ("taxonomy", "<i4"), ("gain", "<f8"), ("features", "<f8", NODE_FEATURES)])
LEAST_GAIN = 0.001  # A smaller change in accuracy, either way, makes no example.
_HELD_OUT = 3 * KEYS // 10  # far more than training holds out, because a tenth of a point has to show
_SKIPPING = RecordFilter(0, _HELD_OUT)
_TRIALS_A_PARENT = 10
_SHAPES = ({"trees": 20, "rounds": 10, "depth": 2}, {"trees": 20, "rounds": 15, "depth": 4})
_FALSE_POSITIVE_COST = 2  # A pruning that harms is worse than a missed one that would have helped.


class Rates(NamedTuple):
    positives: int
    negatives: int
    true_positives: int
    false_positives: int

    @classmethod
    def of(cls, positive: np.ndarray, predicted: np.ndarray) -> "Rates":
        return cls(*(int(rows.sum()) for rows in (positive, ~positive, predicted & positive, predicted & ~positive)))

    @property
    def cost(self) -> int:
        return self.positives - self.true_positives + _FALSE_POSITIVE_COST * self.false_positives

    def cells(self) -> list[object]:
        pairs = (self.true_positives, self.positives), (self.false_positives, self.negatives)
        return [self.positives, self.negatives, *(f"{part / whole:.2f}" if whole else "-" for part, whole in pairs)]


class Trials:
    """Trial prunings in the taxonomy made of some of a corpus's classes. As in the method itself, a pruning that helps
    is kept, and the promoted children are tried in their turn."""

    def __init__(self, spec: TrainingSpec, census: np.ndarray, classes: np.ndarray, session: WriteSession) -> None:
        self.spec, self.session, self.shape = spec, session, spec.shape
        self.change = Change(census * np.isin(np.arange(len(census)), classes)[:, None], _SKIPPING)
        self.routing = spec.routing(self.change.census[:, RECORDS] > 0)
        self.weighting = spec.vocabulary.weighting
        self.held_out = spec.corpus.shard_set.read(classes, RecordFilter.only(0, _HELD_OUT)).documents()
        self.tree_model = session.trainer(spec).train(self.routing, self.change)[0]

    def examples(self, describer: Describer, taken: set[int]) -> Iterator[tuple[float, np.ndarray]]:
        """Largest parents first, apart from the taxonomy nodes in `taken` and all below them."""
        routing, records = self.routing, self.routing.totals(self.change.census[:, RECORDS])
        parents = [0] if len(self.held_out.starts) else []
        while parents:
            parent = max(parents, key=records.__getitem__)
            parents.remove(parent)
            members, tried = list(routing.children(parent)), set[int]()
            right = self._right(self.tree_model, parent)
            while len(tried) < _TRIALS_A_PARENT and (
                left := [m for m in members if routing.prunable[m] and m not in tried]
            ):
                # The largest, then any: small nodes have to be judged too.
                node = max(left, key=records.__getitem__) if len(tried) % 2 == 0 else left[len(left) // 2]
                tried.add(node)
                features = describer.describe(parent, members, [node])[0]
                shape = self.shape.pruning([int(routing.nodes[node])])
                pruned = route(self.spec.taxonomy, self.change.census[:, RECORDS] > 0, shape)
                tree_model = self.session.trainer(self.spec).train(pruned, self.change, self.tree_model)[0]
                now = self._right(tree_model, parent)
                gain = (now - right) / len(self.held_out.starts)
                yield gain, features
                if gain >= LEAST_GAIN:
                    self.shape, self.tree_model, right = shape, tree_model, now
                    members = [*(member for member in members if member != node), *routing.children(node)]
                else:
                    self.session.writer.discard(tree_model.segments[len(self.tree_model.segments) :])
            parents += [m for m in members if routing.widths[m] and routing.nodes[m] not in taken]

    def _right(self, tree_model: TreeModel, parent: int) -> int:
        """Top-down, a change at a node can only alter the fate of the documents that belong under it."""
        documents = self.held_out.subset(np.isin(self.held_out.classes, self.routing.classes_of(parent)))
        if not len(documents.starts):
            return 0
        taxonomy = self.spec.taxonomy
        searcher = Searcher(tree_model, taxonomy, self.session.workers.spare // 2)
        found = Ranker(searcher).candidates(documents.weighed(self.weighting), 1, 1)
        return int(match_answers(taxonomy, found.classes, Truth.of(*documents.labels(), taxonomy)).right.sum())


def subtrees(routing: Routing, records: np.ndarray, most: int) -> list[int]:
    """The highest nodes with at most so many documents, if they have a tenth of that and something to prune."""
    totals = routing.totals(records)
    highest = (totals <= most) & (totals[routing.parents] > most) & (totals >= most // 10)
    return np.intersect1d(np.flatnonzero(highest), routing.parents[routing.prunable]).tolist()


def collect_examples(
    data: Any, learners: Sequence[str], trials: int, subtree_documents: int, **options: Any
) -> np.ndarray:
    """EXAMPLE rows. Taxonomy 0 is the whole; the others are its subtrees, which do not overlap."""
    keywords, rows = Keywords("check", options), []
    with (
        tempfile.TemporaryDirectory() as folder,
        Writer(Path(folder), create=True) as writer,
        Workers(keywords[Resources]) as workers,
    ):
        session = WriteSession(writer, workers)
        prepared = regroup(first_revision(Request.to_train(data, keywords.training()), session).spec, session)
        census, routing = take_census(prepared.corpus.shard_set, workers, _SKIPPING), prepared.routing()
        tops = subtrees(routing, prepared.corpus.census[:, RECORDS], subtree_documents)
        for learner in learners:
            spec = survey_again(prepared, replace(prepared.options, learner=learner), session)
            for number, top in enumerate([0, *tops]):
                part = Trials(spec, census, routing.classes_of(top), session)
                with describing(spec, part.routing, session, _SKIPPING) as describer:
                    examples = part.examples(describer, set(routing.nodes[tops].tolist()))
                    rows += [(learner, number, *example) for example in islice(examples, trials)]
    return np.array(rows, EXAMPLE)


def fitted(corpora: Sequence[np.ndarray], shape: dict[str, int]) -> MetaClassifier:
    examples = np.concatenate(corpora)
    positive = examples["gain"] > 0
    if positive.all() or not positive.any():
        raise InputError("the examples need prunings that helped and prunings that harmed; collect more")
    try:
        return MetaClassifier.of(boost(examples["features"], positive, **shape, seed=0))
    except ValueError as error:  # Boosting cannot start from a forest that is no better than chance.
        raise InputError(f"these examples teach nothing ({error}); collect more") from None


def rates(classifier: MetaClassifier, examples: np.ndarray) -> Rates:
    return Rates.of(examples["gain"] > 0, classifier.probabilities(examples["features"]) > 0.5)


def leaving_one_out(corpora: Sequence[np.ndarray], shape: dict[str, int]) -> list[Rates]:
    """A corpus goes out with all its subtrees, which would otherwise vouch for one another."""
    if len(corpora) < 2:
        return []
    return [rates(fitted([*corpora[:at], *corpora[at + 1 :]], shape), left) for at, left in enumerate(corpora)]


def _decisive(path: Path, learner: str) -> np.ndarray:
    with np.load(path) as archive:
        examples = archive["examples"]
    return examples[(examples["learner"] == learner) & (np.abs(examples["gain"]) >= LEAST_GAIN)]


@click.group(cls=Verbs, help=__doc__)
def main() -> None:
    pass


_learners = click.option("--learner", "learners", type=click.Choice(LEARNERS), multiple=True, default=LEARNERS)
_file = click.Path(exists=True, dir_okay=False, path_type=Path)


@main.command()
@flags.data
@click.option("--output", required=True, type=click.Path(path_type=Path), help="The file of examples to write.")
@_learners
@click.option("--trials", type=click.IntRange(1), default=40, show_default=True, help="The most in one taxonomy.")
@click.option("--subtree-documents", default=5000, show_default=True, help="The size of subtrees used as taxonomies.")
@flags.of_verb("check", but=("learner", "solver", "C", "epochs", "tune"))
def collect(
    data: tuple[str, ...], output: Path, learners: tuple[str, ...], trials: int, subtree_documents: int, **options: Any
) -> None:
    """Prune the nodes of one corpus on trial."""
    examples = collect_examples(list(data), learners, trials, subtree_documents, **flags.given(options))
    with open(output, "wb") as file:
        np.savez_compressed(file, examples=examples)
    console.say(f"{len(examples):,} trials in {len(set(examples['taxonomy'].tolist()))} taxonomies: {output}")


@main.command()
@click.argument("files", nargs=-1, required=True, type=_file)
@click.option("--output", required=True, type=click.Path(path_type=Path), help="The folder for meta_LEARNER.npz.")
@click.option("--judge", multiple=True, type=_file, help="Examples to report rates on, but never to learn from.")
@_learners
def fit(files: tuple[Path, ...], output: Path, judge: tuple[Path, ...], learners: tuple[str, ...]) -> None:
    """Fit a meta-classifier for each learner, and report its rates on each corpus when that is left out."""
    output.mkdir(parents=True, exist_ok=True)
    table: list[list[object]] = [["Learner", "Left out", "Helped", "Harmed", "True positives", "False positives"]]
    for learner in learners:
        corpora = [_decisive(path, learner) for path in files]
        tried = [(shape, leaving_one_out(corpora, shape)) for shape in _SHAPES]
        shape, found = min(tried, key=lambda pair: sum(left_out.cost for left_out in pair[1]))
        classifier = fitted(corpora, shape)
        classifier.save(output / f"meta_{learner}.npz")
        table += [[learner, path.stem, *left_out.cells()] for path, left_out in zip(files, found, strict=False)]
        if found:
            table.append([learner, "each in turn", *Rates(*map(sum, zip(*found, strict=True))).cells()])
        table += [[learner, path.stem, *rates(classifier, _decisive(path, learner)).cells()] for path in judge]
    console.say_table(table, left=2)


if __name__ == "__main__":
    main()
