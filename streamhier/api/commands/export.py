"""`export`: one file for prediction only, or the taxonomy."""

from pathlib import Path

from streamhier.core.errors import OptionError
from streamhier.core.options.checks import has_no_effect
from streamhier.core.options.naming import option
from streamhier.core.options.resources import Resources
from streamhier.model.encoding import write_export
from streamhier.model.session import write_session
from streamhier.model.snapshot import Snapshot
from streamhier.model.writing.earlier import check_replaceable, is_export
from streamhier.model.writing.targets import check_target, drafted
from streamhier.review.taxonomies import TAXONOMY_SUFFIXES, check_taxonomy_target, write_taxonomy
from streamhier.training.selection.trimming import trim_features
from streamhier_store.scratch import Scratch


def export(
    snapshot: Snapshot, model: Path, output: Path, resources: Resources, *, keep_rare: bool, force: bool
) -> None:
    check_target(option.output, output, (), model)
    if output.suffix.lower() in TAXONOMY_SUFFIXES:
        if keep_rare:
            raise has_no_effect("keep_rare", option.output("FILE.h5"))
        check_taxonomy_target(output, force)
        write_taxonomy(snapshot.spec.taxonomy, output, [model])
        return
    check_replaceable(option.output, output, is_export, force)
    if output.suffix.lower() not in (".h5", ".hdf5"):
        raise OptionError(
            f"{option.output(output)}: an export is an HDF5 file; end the name in .h5, or for the taxonomy in "
            f"{', '.join(TAXONOMY_SUFFIXES)}"
        )
    with (
        drafted(output, [model]) as draft,
        Scratch() as folder,
        write_session(folder, resources, create=True) as session,
    ):
        write_export(trim_features(snapshot, session, keep_rare=keep_rare), draft)
