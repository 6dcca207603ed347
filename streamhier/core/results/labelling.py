"""The types of what `predict` and `explain` give."""

from typing import Literal, NotRequired, TypedDict

NodePath = list[str]


class ScoredPath(TypedDict):
    """A class, with its score."""

    path: NodePath  # From the top level down.
    score: float  # The probability that it is right.
    titles: NotRequired[list[str]]  # Beside `path`, if the taxonomy has titles.


class WordWeight(TypedDict):
    """A word of the text, and what it added to a margin."""

    word: str  # As it was written.
    weight: float  # A pair or an n-gram is shared among the words that it touches.


class SecondStageShares(TypedDict):
    """The answer's lead in log-score over another class, divided among its causes."""

    against: NodePath  # The other class that the classifiers like best.
    classifiers: float  # Those on the two paths.
    class_size: float  # The bonus for the number of a class's documents.
    centroid: float  # The bonus for the cosine to a class's centroid.
    last_step: float  # The further weight of a class's own classifier.
    opinion: NotRequired[float]  # The bonus from the second opinion.
    head: NotRequired[float]  # The bonus from a fine-tuning.


class NameMatch(TypedDict):
    """Where a text names its answer."""

    name: str  # The class's title, or another of its names.
    text: str  # As the text has it.
    count: int  # How often the text has any of its names.


class ExplanationStep(TypedDict):
    """One choice on the answer's path. `bias`, the words' weights and `other_words` add up to `margin`."""

    path: NodePath  # The child that was taken.
    against: NodePath  # The runner-up.
    margin: float  # Between the two. If it is negative, a later step made up for this one.
    bias: float  # The part that comes from no word.
    words: list[WordWeight]  # Those that weighed most.
    other_words: float  # The weight of the rest.
    embedding: NotRequired[float]  # The part that comes from the embedding, if there is one.
    second_stage: NotRequired[SecondStageShares]  # At the last step, if the model has one.
    match: NotRequired[NameMatch]  # At the last step, if the text names the answer. It is weighed after those shares.


class Prediction(TypedDict):
    """One record of `predict`. It also has the columns that are kept, and the `code_column`."""

    id: str  # The record's id, or its row number from 1.
    path: NodePath  # From the top level down, in your own taxonomy: ids, or names where it has none.
    score: float  # The probability that the answer is right. It is null for a row that was `skipped`.
    level_scores: list[float]  # The same for each level of the path.
    model_version: int  # The number of the version that answered.
    model_id: str  # A hash of what the model has learned. Its export has the same.
    titles: NotRequired[list[str]]  # Beside `path`, if the taxonomy has titles.
    # With `--top-k K`: the next K - 1. If `--precision` cut the answer short, they start with its class.
    alternatives: NotRequired[list[ScoredPath]]
    labels: NotRequired[list[ScoredPath]]  # With `--threshold`: all that score so much.
    decision: NotRequired[Literal["accepted", "backed off", "abstained"] | None]  # With `--precision`.
    candidates: NotRequired[list[ScoredPath]]  # The best three classes, for an answer that was not accepted.
    explanation: NotRequired[list[ExplanationStep]]  # With `--explain`.
    # If the model has checked rows or rules: which of them answered.
    source: NotRequired[Literal["model", "checked", "rule"]]
    rule: NotRequired[str]  # The phrase that matched.
    # In a table, or with kept columns: a hash of the answer, by which `update` tells your corrections.
    model_mark: NotRequired[str]
    no_evidence: NotRequired[bool]  # The text is empty, or has no known feature. The path is then a guess.
    skipped: NotRequired[str]  # With `--on-error skip`: why the row could not be read. The path is empty.


class ClassShare(TypedDict):
    """How much of a batch lies at or below a node."""

    path: NodePath  # The node.
    rows: int  # Those that were answered there.
    share: float  # Of the rows that have a text, corrected for the errors that the fair rows show.
    margin: float | None  # With 95% confidence. Where it is null, the share is a plain count.


class Summary(TypedDict):
    """What `predict --summary` writes."""

    model_id: str  # As in a record.
    model_version: int  # As in a record.
    rows: int  # All that were read.
    skipped: int  # Bad rows.
    empty: int  # Rows with no text.
    checked: int  # Rows that got the label that a person gave them.
    by_rules: int  # Rows that a rule answered.
    accepted: NotRequired[int]  # With `--precision`: the rows that got this decision.
    backed_off: NotRequired[int]  # The same.
    abstained: NotRequired[int]  # The same.
    # The precision whose cut-offs were used. Drift raises it, and at 1 nothing is accepted.
    precision_used: NotRequired[float]
    # From the scores, without the answers of untried rules. Null if the batch has drifted, or the model is not
    # calibrated.
    estimated_accuracy: float | None
    drifted: bool  # Whether the batch is unlike the fair rows.
    # Lower scores, more unknown words, texts of another length, empty texts, another mix of classes, or no rows.
    reasons: list[str]
    compared_with: int  # The fair rows that it was held against. With under 100 it is 0, and only empty texts show.
    shares: list[ClassShare]  # For each node at every level.
