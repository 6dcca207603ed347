"""`python -m tools.benchmark.stages LOG VERB ...` is the command line, with its trace written to LOG.

The work is divided as for `--workers`, but one thread does all the tasks, so that none slows another.
"""

import logging
import sys
from concurrent.futures import ThreadPoolExecutor

from streamhier.cli.main import main
from streamhier.cli.process import run_process
from streamhier.core.runtime import trace, workers

if __name__ == "__main__":
    trace.log.addHandler(logging.FileHandler(sys.argv.pop(1), "w"))
    trace.log.setLevel(logging.DEBUG)
    trace.log.propagate = False
    workers.thread_pool = lambda threads, start: ThreadPoolExecutor(1, initializer=start)
    main.result_callback()(lambda _: trace.record("end"))
    run_process(main)
