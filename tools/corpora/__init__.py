"""Builders of corpora for the demo and the benchmark."""
