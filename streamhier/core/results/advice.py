"""The types of what `advise` gives."""

from typing import NotRequired, TypedDict

from streamhier.core.results.labelling import NodePath


class MoveAdvice(TypedDict):
    """A class that belongs under another parent."""

    path: NodePath  # The class.
    to: NodePath  # That parent.
    evidence: str  # In words.


class MergeAdvice(TypedDict):
    """Two classes that the documents cannot tell apart."""

    paths: list[NodePath]  # The smaller, and then the larger.
    documents: int  # Those of either that were compared.
    confused: int  # Those of them that are more like the other class than their own.
    evidence: str  # In words.


class LevelAdvice(TypedDict):
    """A level of inner nodes that only adds errors."""

    level: int  # From 1 at the top.
    accuracy_with: float  # Top-down, in a trial on a sample.
    accuracy_without: float  # In the same trial.
    evidence: str  # In words.


class NewClassAdvice(TypedDict):
    """A group of new rows that fit no class."""

    words: list[str]  # Those that tell it from the other rows, best first.
    examples: list[str]  # The starts of its most typical texts.
    ids: list[str]  # Of all its rows that were sampled, the most typical first. A row with no id has its number.
    parent: NodePath  # The likeliest. It is empty for the top level.
    evidence: str  # In words.


class Advice(TypedDict):
    """The result of `advise`. Each list has the change that is most worth making first."""

    moves: list[MoveAdvice]  # Of classes.
    merges: list[MergeAdvice]  # Of classes.
    levels: list[LevelAdvice]  # To take out.
    new_classes: NotRequired[list[NewClassAdvice]]  # If new rows were given.
