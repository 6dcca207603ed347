"""Figures for a person to read: of a model's answers, of the model itself, and of data before training.

Takes: a `Snapshot`, and labelled documents.
Gives: the figures of `evaluate`; `inspection/`, `checking/` and `report/` give those of their verbs.
Imports: every part from core to training.
"""
