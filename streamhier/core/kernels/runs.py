"""Runs of consecutive positions, as the rows of a ragged array have."""

import numpy as np


def run_positions(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """All the positions of the runs, end to end: starts [5, 20] and lengths [2, 3] give [5, 6, 20, 21, 22]."""
    firsts = np.cumsum(lengths) - lengths
    return np.asarray(np.repeat(starts - firsts, lengths) + np.arange(lengths.sum()))
