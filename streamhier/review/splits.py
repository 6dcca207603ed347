"""The review of a new edition: the stored documents whose class was split, and whose successor is unsure."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from streamhier.core.errors import InputError
from streamhier.core.kernels.strings import Strings
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.core.options.training import UpdateOptions
from streamhier.core.wording import counted
from streamhier.corpus.choices import Choices, keys_at
from streamhier.corpus.records import HEADER, ID, ID_LOW, LABELS, hash_ids
from streamhier.model.session import WriteSession
from streamhier.model.spec import TrainingSpec
from streamhier.model.writing.targets import check_target
from streamhier.reading.source import Source
from streamhier.review.corrections import check_name
from streamhier.review.table import ReviewRow, write_review
from streamhier.taxonomy.editions import GONE
from streamhier.training.revising.splitting import records_of

log = logging.getLogger("streamhier")
_MOST_REVIEWED = 50_000  # rows, which are held in memory
_CERTAIN = 1.0


def review_choices(
    choices: Choices, spec: TrainingSpec, options: UpdateOptions, reading: ReadOptions, session: WriteSession
) -> None:
    """Write the least sure documents, with their ids and texts from the originals."""
    path, given = Path(options.review), options.originals
    source = Source(given, reading, labelled=True, block_bytes=spec.recipe.block_bytes)
    check_name(option.review, path)
    check_target(option.review, path, source.places, session.writer.folder)
    unsure = choices.table[choices.unsure]
    wanted = _stored_rows(choices, unsure[np.argsort(unsure["scores"][:, 0], kind="stable")[:_MOST_REVIEWED]], spec)
    rows, found, prefix = list[ReviewRow](), set[int](), Strings.of([options.id_prefix]).data
    for block in source.blocks():
        batch = block.parse()
        hashes = hash_ids(*batch.ids, prefix).tolist()
        for at, key in enumerate(spec.recipe.keys(batch).tolist()):
            if key not in wanted or not isinstance(batch.content, Strings) or len(rows) == _MOST_REVIEWED:
                continue
            id_, stored = batch.ids.get(at), wanted[key]
            # The same text under another id is another document, whose labels may not be in doubt.
            if listed := stored.get(hashes[at]) or (stored.get(0) if id_ else next(iter(stored.values()))):
                kept = {name: cells[at] for name, cells in batch.kept.items()}
                rows.append(replace(listed, id=id_ and options.id_prefix + id_, text=batch.content.get(at), kept=kept))
                found.add(key)
    if wanted and not found:
        raise InputError(
            f"{option.originals} has none of the {counted(len(wanted), 'unsure document')}; give the files that the "
            f"model learned them from, with the {option.id_prefix} that they had, or leave out {option.review}"
        )
    if len(unsure) > _MOST_REVIEWED:
        log.warning(f"{option.review} lists only the %s least sure documents", f"{_MOST_REVIEWED:,}")
    if missing := len(wanted) - len(found):
        log.warning(
            f"{option.originals} lacks %s, which {option.review} cannot list", counted(missing, "unsure document")
        )
    rows.sort(key=lambda listed: listed.scores[0])
    sources = [*source.places, session.writer.folder]
    write_review(
        option.review, path, spec.taxonomy, lambda: rows, _CERTAIN if spec.several_labels else None, sources=sources
    )


def _stored_rows(choices: Choices, unsure: np.ndarray, spec: TrainingSpec) -> dict[int, dict[int, ReviewRow]]:
    """By key and id, as yet without texts. After the candidates come the document's other labels, as certainties."""
    size, rows = len(spec.taxonomy), dict[int, dict[int, ReviewRow]]()
    becomes = np.concatenate([choices.classes, np.arange(len(choices.classes), size), np.arange(size)])
    entries = {(int(one["key"]), int(one["old"])): one for one in unsure}
    for records in records_of(spec.corpus.shard_set, np.unique(unsure["old"])):
        data, keys = records.data.copy(), keys_at(records.data, records.starts).tolist()
        choices.apply(data, size)
        for start, key, old in zip(records.starts.tolist(), keys, records.classes.tolist(), strict=True):
            if (one := entries.get((key, old))) is None:
                continue
            labels = becomes[data[start + HEADER :][: data[start + LABELS]]].tolist()
            others = sorted(set(labels) - {int(one["new"][0]), GONE})
            scores = one["scores"].astype(float).round(5).tolist() + [_CERTAIN] * len(others)
            id_ = int(data[start + ID]) << 32 | int(data[start + ID_LOW])
            rows.setdefault(key, {})[id_] = ReviewRow("", "", one["new"].tolist() + others, scores)
    return rows
