"""Held-out documents, trial trainings, and the choice of settings and tree."""
