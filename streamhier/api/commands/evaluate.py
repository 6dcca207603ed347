"""`evaluate`: accuracy and the other figures on labelled documents, perhaps against another model's."""

from collections.abc import Callable
from pathlib import Path

from streamhier.core.errors import OptionError
from streamhier.core.options.labelling import EvaluationOptions
from streamhier.core.options.naming import option
from streamhier.core.results.evaluation import ClassResult, Evaluation
from streamhier.evaluation.comparison import ComparedModel
from streamhier.evaluation.measurement import Measured, Measurement
from streamhier.evaluation.requirements import judged
from streamhier.model.labelling.run import Labelling
from streamhier.model.snapshot import Snapshot
from streamhier.model.writing.earlier import check_replaceable, is_class_table, set_aside_if_edited
from streamhier.model.writing.tables import path_cell
from streamhier.model.writing.targets import check_result_target, destination, drafted
from streamhier.review.corrections import write_table


def evaluate(
    snapshot: Snapshot,
    labelling: Labelling,
    compared: ComparedModel | None,
    options: EvaluationOptions,
    *,
    gate: bool = False,
) -> Evaluation:
    """For a `gate`, texts that the model has learned are left out."""
    output = None if options.output is None else Path(options.output)
    if output:
        if output.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
            raise OptionError(f"{option.output(output)}: this is a table, so end the name in .csv, .tsv or .xlsx")
        check_result_target(option.output, output, labelling)
        check_replaceable(option.output, output, is_class_table, options.force)
    measurement = Measurement(labelling, snapshot.spec.corpus, unlearned_only=gate)
    figures = measure(measurement, compared, options)
    if output:
        names = list(ClassResult.__annotations__)
        rows = ([path_cell(one["path"]), *list(one.values())[1:]] for one in figures["classes"])
        with drafted(output, labelling.sources()) as draft:
            write_table(option.output(output), draft, [names, *rows])
            set_aside_if_edited(destination(output), draft, is_class_table)
    return figures


def measure(
    measurement: Measurement,
    compared: ComparedModel | None,
    options: EvaluationOptions,
    watch: Callable[[Measured], None] | None = None,
) -> Evaluation:
    if options.require:
        measurement.tally_unlearned()
    for measured in measurement.blocks(content=bool(compared or watch)):
        if compared:
            compared.add(measured, measurement)
        if watch and len(measured.rows):
            watch(measured)
    comparison = compared.figures(measurement) if compared else None
    figures = measurement.figures()
    if comparison:
        figures["against"] = comparison
    if options.per_class:
        figures["classes"] = measurement.by_class()
    if options.require:
        figures["requirements"] = judged(measurement.unlearned_figures(figures), options.require)
    return figures
