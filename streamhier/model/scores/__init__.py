"""All that a score means: calibration, the cut-offs that keep a stated precision, estimates, and drift."""
