"""What becomes of the faults that show while documents are read for learning."""

import logging
from collections.abc import Iterable, Sequence

from streamhier.core.errors import InputError
from streamhier.core.options.naming import option
from streamhier.core.options.reading import ReadOptions
from streamhier.corpus.ingest import Watch
from streamhier.reading.batch import Batch
from streamhier.reading.source import Source
from streamhier.taxonomy.misspellings import columns_that_name_labels
from streamhier.taxonomy.outline import Outline
from streamhier.training.screening.misreadings import Advice

log = logging.getLogger("streamhier")


class Screening:
    """As in `train` and `update`, which stop at the first fault. `check` has its own, which lists them all."""

    watch: Watch | None = None  # If there is one, bad rows go to it.

    def __init__(self, reading: ReadOptions) -> None:
        self.reading = reading

    def begin(self, source: Source, sample: Sequence[Batch], outline: Outline | None) -> None:
        """The taxonomy and the first documents have been read."""
        if not self.reading.text:
            self.judge(map(Advice, columns_that_name_labels(sample, source.readings)), "leaks")

    def judge(self, signs: Iterable[str], kind: str = "misreadings") -> None:
        for sign in signs:
            if not (self.reading.as_is or isinstance(sign, Advice)):
                raise InputError(f"{sign} ({option.as_is(True)} goes on with the input as it is read)")
            log.warning("%s", sign)
