"""The user's taxonomy, its editions, and the routing tree that is derived from it.

Takes: a taxonomy's file (see `files/`), or the labels of documents.
Gives: a `Taxonomy`, a `Lookup` that finds labels in it, and a `Routing`.
Imports: core and reading.
"""
