"""Running a model over a source."""
