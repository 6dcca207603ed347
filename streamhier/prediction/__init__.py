"""Top-down search, calibration and output."""
