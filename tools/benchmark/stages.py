"""`python -m tools.benchmark.stages LOG VERB ...` is the command line, with the times of its parts written to LOG."""

import logging
import sys

from streamhier.cli.main import run
from streamhier.core.runtime.progress import timings

if __name__ == "__main__":
    timings.addHandler(logging.FileHandler(sys.argv.pop(1), "w"))
    timings.setLevel(logging.DEBUG)
    timings.propagate = False
    run()
