"""`audit`: the training rows whose labels are probably wrong, as a table to correct and pass to `update`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import orjson

from streamhier.core.errors import InputError, OptionError
from streamhier.core.kernels.strings import Strings
from streamhier.core.options.naming import option
from streamhier.core.options.resources import MB, Resources
from streamhier.core.options.training import AuditOptions, TrainingOptions
from streamhier.core.results.surveys import AuditReport, Suspect
from streamhier.corpus.records import hash_ids
from streamhier.model.session import write_session
from streamhier.model.writing.earlier import check_replaceable, is_corrections
from streamhier.model.writing.tables import json_bytes, path_cell, paths_cell
from streamhier.model.writing.targets import check_target, places
from streamhier.reading.batch import Batch, InputBlock, Label
from streamhier.review.corrections import check_name, write_corrections
from streamhier.review.suspects import FOLDS, Audit
from streamhier.taxonomy.lookup import Lookup
from streamhier.taxonomy.tree import Taxonomy
from streamhier.training.pipeline import make_choices
from streamhier.training.request import Request
from streamhier.training.revising.revising import first_revision
from streamhier_store.scratch import Scratch

Row = dict[str, Any]
_SUSPECT_BYTES = 3000  # as a result and as a row of the table, apart from its text
_TEXT_COPIES = 4
_DECIMALS = 5


def audit(data: Any, training: TrainingOptions, options: AuditOptions, resources: Resources) -> AuditReport:
    output = None if options.output is None else Path(options.output)
    sources = places(data, training.structure.taxonomy)
    with Scratch() as folder, write_session(folder, resources, create=True) as session:
        if output:
            check_name(option.output, output, options.top)
            check_target(option.output, output, sources, folder)
            check_replaceable(option.output, output, is_corrections, options.force)
        session.workers.require(options.top * _SUSPECT_BYTES, f"{option.top(options.top)}")
        rows = _Rows(session.outbox.scratch())
        spec = first_revision(Request.to_train(data, training), session, through=rows.numbered).spec
        if spec.corpus.documents < 2 * FOLDS:
            raise InputError(f"an audit needs at least {2 * FOLDS} documents, since each is judged by the others")
        found = Audit(make_choices(spec, session), options.top).run(session)
        if not found.documents:
            raise InputError("an audit judges each text by the others, and these are all the same, or empty")
        taxonomy, codes = spec.taxonomy, bool(training.reading.code_levels)
        room = (max(session.workers.spare, 20 * MB) - len(found.suspects) * _SUSPECT_BYTES // 2) // _TEXT_COPIES
        suspects = _described(found, rows.find(found.suspects["id"], room), Lookup(taxonomy, codes=codes))
    if output:
        _write(output, suspects, taxonomy, spec.several_labels, sources)
    return {
        "documents": found.documents,
        "accuracy": found.right / max(found.documents, 1),
        "in_unlearned_classes": found.unlearned,
        "suspects": [cast(Suspect, kept | suspect) for suspect, kept in suspects],
        "confused_classes": [
            {"paths": list(map(taxonomy.path, one.classes)), "documents": one.documents, "confused": one.confused}
            for one in found.confusions()
        ],
    }


@dataclass(frozen=True)
class _NumberedBlock:
    """Parsing it writes its rows to a file, and gives each its place as its id: shards keep neither ids nor texts."""

    block: InputBlock
    file: Path

    @property
    def size(self) -> int:
        return self.block.size

    def parse(self) -> Batch:
        batch = self.block.parse()
        texts = batch.content.tolist() if isinstance(batch.content, Strings) else [""] * len(batch)
        labels = [[label.parts, label.bare] for label in batch.labels], batch.label_offsets, batch.label_codes
        self.file.write_bytes(
            json_bytes(
                [
                    os.fsencode(batch.source).decode(errors="replace"),
                    batch.lines.tolist(),
                    batch.ids.tolist(),
                    texts,
                    batch.kept,
                    *labels,
                ]
            )
        )
        places = Strings.of(f"{self.file.name} {row}" for row in range(len(batch)))
        np.save(self.file, hash_ids(*places, Strings.of([]).data))
        return replace(batch, ids=places, draws=batch.draws[:0])  # All are judged, wherever they came from.


class _Rows:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._folder, self._blocks = folder, 0

    def numbered(self, blocks: Iterator[InputBlock]) -> Iterator[InputBlock]:
        for block in blocks:
            yield _NumberedBlock(block, self._folder / str(self._blocks))
            self._blocks += 1

    def find(self, hashes: np.ndarray, room: int) -> list[tuple[Row, Row, list[Label]]]:
        """For each, the row's own fields, its kept cells and its labels. `room` is for their texts."""
        found = {}
        for file in (self._folder / str(number) for number in range(self._blocks)):
            own = np.load(file.with_suffix(".npy"))
            if not (rows := np.flatnonzero(np.isin(own, hashes)).tolist()):
                continue
            source, lines, ids, texts, kept, labels, offsets, codes = orjson.loads(file.read_bytes())
            for row in rows:
                fields = {"id": ids[row], "text": texts[row], "source": f"{source}:{lines[row]}"}
                given = [
                    Label(tuple(labels[code][0]), labels[code][1]) for code in codes[offsets[row] : offsets[row + 1]]
                ]
                found[int(own[row])] = fields, {name: cells[row] for name, cells in kept.items()}, given
                room -= len(texts[row])
            if room < 0:
                raise OptionError(
                    f"the suspects' texts do not fit in {option.memory}; give more, or a smaller {option.top}"
                )
        return [found[one] for one in hashes.tolist()]


def _described(found: Audit, rows: list[tuple[Row, Row, list[Label]]], lookup: Lookup) -> list[tuple[Row, Row]]:
    taxonomy, described = lookup.taxonomy, []
    for suspect, scores, (fields, kept, labels) in zip(found.suspects, found.scores().tolist(), rows, strict=True):
        for side, score in zip(("given", "suggested"), scores, strict=True):
            fields |= {f"{side}_path": taxonomy.path(suspect[side]), f"{side}_score": round(score, _DECIMALS)}
            fields |= {f"{side}_titles": taxonomy.title_path(suspect[side])} if taxonomy.has_titles else {}
        if found.spec.several_labels:
            fields["paths"] = [taxonomy.path(lookup.find(label).node) for label in labels]
        described.append((fields, kept))
    return described


def _write(
    path: Path, suspects: list[tuple[Row, Row]], taxonomy: Taxonomy, several_labels: bool, sources: list[Path]
) -> None:
    """The column `path`, or `paths`, holds the given labels, to be corrected."""
    details = "path", "score", *(["titles"] if taxonomy.has_titles else [])
    sides = [f"{side}_{detail}" for side in ("given", "suggested") for detail in details]
    rows = []
    for suspect, kept in suspects:
        cells = suspect | {name: path_cell(suspect[name]) for name in sides if not name.endswith("score")}
        cells |= {"paths": paths_cell(suspect["paths"])} if several_labels else {"path": cells["given_path"]}
        rows.append((cells, kept))
    header = ["id", "text", "paths" if several_labels else "path", "checked", *sides, "source"]
    write_corrections(option.output, path, header, lambda: rows, sources)
