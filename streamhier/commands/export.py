"""`export`: one file for prediction only."""

from pathlib import Path

from streamhier.errors import OptionError
from streamhier.state.encoding import write_export
from streamhier.state.snapshot import Snapshot
from streamhier.writing.targets import check_target, drafted


def export(snapshot: Snapshot, model: Path, output: Path) -> None:
    check_target("--output", output, (), model)
    if output.suffix.lower() not in (".h5", ".hdf5"):
        raise OptionError(f"--output {output}: an export is an HDF5 file; end the name in .h5")
    with drafted(output, [model]) as draft:
        write_export(snapshot, draft)
