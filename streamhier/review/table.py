"""A review: a table of rows for a person to correct and pass to `update`."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from streamhier.core.options.naming import Option
from streamhier.model.labelling.records import SHOWN_CANDIDATES
from streamhier.model.writing.tables import path_cell, paths_cell
from streamhier.reading.formats.own_tables import MEANINGS_MARK, answer_mark
from streamhier.review.corrections import Row, write_corrections
from streamhier.taxonomy.tree import Taxonomy


@dataclass(slots=True)
class ReviewRow:
    """A document, with its best classes."""

    id: str
    text: str
    classes: list[int]
    scores: list[float]
    kept: Row = field(default_factory=dict)
    occurrences: int = 1
    draw: str = ""  # for a row that was drawn at random: its rank by score among those, as in "7 of 160"


def write_review(
    flag: Option,
    path: Path,
    taxonomy: Taxonomy,
    doubts: Callable[[], Iterable[ReviewRow]],
    threshold: float | None = None,
    most: int | None = None,
    *,
    sources: Sequence[Path] = (),
) -> None:
    """The column `path` holds the model's answer, to be corrected; with a `threshold`, `paths` holds its set."""
    answer, titled, meaning = "path" if threshold is None else "paths", taxonomy.has_titles, _meanings(taxonomy)
    header = ["id", "draw", "text", answer, "checked", "occurrences"]
    if titled:
        header.append("titles" if threshold is None else "meanings")
    for rank in range(1, SHOWN_CANDIDATES + 1):
        header += [f"candidate_{rank}", f"score_{rank}"]
        if titled:
            header.append(f"meaning_{rank}")
    if titled and threshold is not None:
        header.append(MEANINGS_MARK)

    def rows() -> Iterator[tuple[Row, Row]]:
        for doubt in doubts():
            best = doubt.classes[0]
            cells = {"id": doubt.id, "draw": doubt.draw, "text": doubt.text, "occurrences": doubt.occurrences}
            if threshold is None:
                cells |= {"path": path_cell(taxonomy.path(best)), "titles": " > ".join(taxonomy.title_path(best))}
            else:
                others = zip(doubt.classes[1:], doubt.scores[1:], strict=True)
                nodes = [best, *(node for node, score in others if node >= 0 and score >= threshold)][:most]
                cells["paths"] = paths_cell(list(map(taxonomy.path, nodes)))
                cells["meanings"] = "; ".join(map(meaning, nodes))
                cells[MEANINGS_MARK] = answer_mark(cells["meanings"])
            for rank, (node, score) in enumerate(zip(doubt.classes[:SHOWN_CANDIDATES], doubt.scores, strict=False), 1):
                if node >= 0:
                    cells[f"candidate_{rank}"], cells[f"score_{rank}"] = path_cell(taxonomy.path(node)), score
                    cells[f"meaning_{rank}"] = meaning(node)
            yield cells, doubt.kept

    write_corrections(flag, path, header, rows, sources)


def _meanings(taxonomy: Taxonomy) -> Callable[[int], str]:
    """A node's title; with those of its ancestors if, like "Other", it is also that of a node elsewhere."""
    titles, parents = taxonomy.titles.tolist(), taxonomy.parents.tolist()
    counts = Counter(titles[node] for node in taxonomy.nodes.tolist() if titles[node] != titles[parents[node]])
    return lambda node: titles[node] if counts[titles[node]] == 1 else " > ".join(taxonomy.title_path(node))
