"""The one way in which a model changes: revise its documents and taxonomy, work out what is due, and fit."""
