"""Describing a trained model: its summary, its tree, its weights and the diagnostics of the papers."""
