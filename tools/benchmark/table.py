"""The results as Markdown."""

from tools.benchmark.measure import MEGABYTE
from tools.benchmark.results import Result, contests

MODE_TITLES = {"raw": "from raw documents", "vectors": "from identical vectors"}
COLUMNS = (
    "System",
    "Setting",
    "Accuracy, %",
    "Macro-F1, %",
    "Training, s",
    "Labelling, s",
    "Documents a second",
    "Training peak, MB",
    "Labelling peak, MB",
    "Model, MB",
    "Note",
)
NOTES = """\
Each time is one run of a whole process, from a file to a saved model or to written labels. In brackets is the figure
over streamhier's. With several labels, accuracy is the precision at 1, 3 and 5. Macro-F1 is the mean over the classes
in the test file. A peer's model includes its vectoriser; streamhier's is the exported file, and it labels from its
working folder. From raw documents the peers use scikit-learn's tf-idf, except fastText and those marked "own".
Identical vectors are written beforehand: svmlight text for streamhier, their own text formats for Omikuji and Vowpal
Wabbit, and SciPy's binary format for the rest. Vowpal Wabbit learns and labels on one core, and fastText labels on one:
their programs offer no more."""


def markdown(results: list[Result]) -> str:
    sections = [_section(rows) for rows in contests(results)]
    return "\n\n".join([*sections, NOTES]) + "\n"


def title(row: Result) -> str:
    return f"{row.corpus}, {MODE_TITLES[row.mode]}"


def _section(rows: list[Result]) -> str:
    ours = rows[0] if rows[0].system == "streamhier" else None
    lines = [list(COLUMNS), ["---", "---", *["---:"] * (len(COLUMNS) - 3), "---"]]
    lines += [_cells(row, None if row is ours else ours) for row in rows]
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    return f"### {title(rows[0])}\n\nThe peers' features: {rows[0].features}. Hardware: {rows[0].hardware}.\n\n{table}"


def _cells(row: Result, ours: Result | None) -> list[str]:
    def cost(name: str, unit: float, decimals: int) -> str:
        value, reference = getattr(row, name), getattr(ours, name, None)
        if value is None:
            return ""
        return f"{value / unit:,.{decimals}f}" + (f" ({value / reference:.2f}×)" if reference else "")

    folder = f"working folder {row.folder_bytes / MEGABYTE:,.1f} MB" if row.folder_bytes else ""
    return [
        row.system,
        row.setting,
        ", ".join(f"{100 * share:.1f}" for share in [row.accuracy, *(row.precisions or [])[1:]] if share is not None),
        "" if row.macro_f1 is None else f"{100 * row.macro_f1:.1f}",
        cost("training_seconds", 1, 1),
        cost("labelling_seconds", 1, 1),
        f"{row.test_documents / row.labelling_seconds:,.0f}" if row.test_documents and row.labelling_seconds else "",
        cost("training_peak_bytes", MEGABYTE, 0),
        cost("labelling_peak_bytes", MEGABYTE, 0),
        cost("model_bytes", MEGABYTE, 1),
        "; ".join(filter(None, [folder, row.problem])),
    ]
