"""`predict`: a record for each document, to the caller or to a file, and perhaps a review beside them."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from streamhier.errors import OptionError
from streamhier.labelling import Labelling
from streamhier.options import OutputOptions
from streamhier.prediction.records import Record
from streamhier.strings import Strings
from streamhier.writing.output import OutputFile
from streamhier.writing.review import CANDIDATES, Review
from streamhier.writing.tables import Columns, kept_name
from streamhier.writing.targets import check_result_target

log = logging.getLogger("streamhier")


def predict(labelling: Labelling, outputs: OutputOptions) -> Iterator[Record]:
    """With an output file, the records go there and none are yielded."""
    review = _review(labelling, outputs)
    if outputs.output is not None:
        rows = _write(labelling, Path(outputs.output), review)
        log.info("Labelled %s rows into %s", f"{rows:,}", outputs.output)
    else:
        for records in _records(labelling, review):
            yield from records
    if review:
        review.write(Path(outputs.review), labelling.predictor.taxonomy)


def _records(labelling: Labelling, review: Review | None, skip: int = 0, rows: int = 0) -> Iterator[list[Record]]:
    """A list for each block after the first `skip`, which held so many `rows`."""
    options, searching = labelling.options, labelling
    if review and options.threshold is None:
        wider = replace(options, top_k=max(options.top_k, CANDIDATES), search_down_to=review.threshold)
        searching = replace(labelling, options=wider)
    for batch, _, answers, explanations, keys in searching.blocks(skip=skip, content=review is not None):
        ids = [id_ or str(row) for row, id_ in enumerate(batch.ids.tolist(), rows + 1)]
        if review and isinstance(batch.content, Strings):
            review.add(batch.content, batch.ids, keys, answers)
        if searching is not labelling:
            answers = answers._replace(
                classes=answers.classes[:, : options.top_k], scores=answers.scores[:, : options.top_k]
            )
        records = labelling.predictor.record_maker.records(answers, ids, options)
        for record, explanation in zip(records, explanations, strict=False):
            record["explanation"] = explanation
        for row, reason, _ in batch.rejects:
            blank: Record = {name: [] if isinstance(value, list) else value for name, value in records[row].items()}
            blank.pop("no_evidence", None)
            records[row] = blank | {"score": None, "skipped": reason}
        for name, values in batch.kept.items():
            for record, value in zip(records, values, strict=True):
                record[kept_name(name)] = value
        rows += len(records)
        yield records


def _review(labelling: Labelling, outputs: OutputOptions) -> Review | None:
    if outputs.review is None:
        return None
    predictor, path = labelling.predictor, Path(outputs.review)
    if predictor.recipe.vectors or labelling.reading.vector_length or path.suffix.lower() not in (".csv", ".tsv"):
        raise OptionError(
            "--review writes texts as a table: it needs a model of text alone, and a name that ends in .csv"
        )
    if outputs.output is not None and Path(outputs.output).resolve() == path.resolve():
        raise OptionError("--review and --output name the same file; give each its own")
    check_result_target("--review", path, labelling)
    threshold = (
        predictor.calibration.set_threshold if labelling.options.threshold is None else labelling.options.threshold
    )
    return Review(outputs.review_size, threshold if predictor.several_labels else None)


def _write(labelling: Labelling, path: Path, review: Review | None) -> int:
    """Returns the number of rows."""
    check_result_target("--output", path, labelling)
    options, taxonomy = labelling.options, labelling.predictor.taxonomy
    options = replace(options, top_k=min(options.top_k, max(len(taxonomy), 100)))
    columns = Columns(options, taxonomy.has_titles, [kept_name(name) for name in labelling.reading.keep])
    with OutputFile(path, columns, None if review else labelling.fingerprint()) as output:
        if output.blocks:
            log.info("Resuming after %s rows", f"{output.rows:,}")
        for records in _records(labelling, review, output.blocks, output.rows):
            output.write(records)
    return output.rows
