"""Reading documents, from files as people save them and from Python's objects. `formats/` has a reader for each kind.

Takes: a path, a data frame or an iterable, with the options for reading it.
Gives: a `Source`, whose blocks any worker can parse into a `Batch` of texts, labels, ids and bad rows.
Imports: core.
"""
