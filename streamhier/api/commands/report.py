"""`report`: one pass over labelled documents, and one HTML page."""

from dataclasses import replace
from pathlib import Path

from streamhier.api.commands.advise import stored_advice
from streamhier.api.commands.evaluate import measure
from streamhier.core.errors import OptionError
from streamhier.core.options.labelling import EvaluationOptions
from streamhier.core.options.naming import option
from streamhier.core.options.resources import MB
from streamhier.core.results.evaluation import Evaluation
from streamhier.evaluation.advice.advising import can_advise
from streamhier.evaluation.comparison import ComparedModel
from streamhier.evaluation.measurement import Measurement
from streamhier.evaluation.report.findings import Findings
from streamhier.evaluation.report.page import page_of
from streamhier.evaluation.tally import Tally
from streamhier.model.labelling.run import Labelling
from streamhier.model.snapshot import Snapshot
from streamhier.model.writing.earlier import check_replaceable, is_report
from streamhier.model.writing.targets import check_result_target, drafted

_FINDINGS_BYTES = 16 * MB  # mostly the confusions' examples
_ADVISED = 5  # changes of each kind
_BYTES_A_NODE = 200  # for looking labels up, and for the counts


def report(
    snapshot: Snapshot,
    labelling: Labelling,
    compared: ComparedModel | None,
    options: EvaluationOptions,
    output: Path,
    force: bool,
) -> Evaluation:
    """`labelling` is of a labelled source. Returns the figures of `evaluate`."""
    check_result_target(option.output, output, labelling)
    if output.suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"{option.output(output)}: the report is a web page; end the name in .html")
    check_replaceable(option.output, output, is_report, force)
    figures, tally, findings = _measure(snapshot, labelling, compared, options)
    advice = stored_advice(snapshot, _ADVISED, labelling.workers.resources) if can_advise(snapshot.spec) else None
    with drafted(output, labelling.sources()) as draft:
        draft.write_bytes(page_of(snapshot, labelling, figures, tally, findings, advice).encode("utf-8", "replace"))
    return figures


def _measure(
    snapshot: Snapshot, labelling: Labelling, compared: ComparedModel | None, options: EvaluationOptions
) -> tuple[Evaluation, Tally, Findings]:
    """With a cache of its own, which leaves room for the findings and is gone before the page is made."""
    taxonomy = snapshot.spec.taxonomy
    room = labelling.predictor.cache_bytes - _FINDINGS_BYTES - _BYTES_A_NODE * len(taxonomy)
    labelling = replace(labelling, predictor=snapshot.predictor(max(0, room), labelling.predictor.recipe))
    measurement = Measurement(labelling, snapshot.spec.corpus)
    findings = Findings(taxonomy, snapshot.calibration, labelling.predictor.overrides, labelling.verdict)
    return measure(measurement, compared, options, findings.add), measurement.tally, findings
