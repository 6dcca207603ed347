"""The tables that a person checks: of unsure answers, of suspect labels, and of documents in split classes.

Takes: a model's answers, or a corpus to audit.
Gives: the rows that are most worth checking, as a table. It comes back through `reading/formats/own_tables.py`.
Imports: every part from core to training.
"""
