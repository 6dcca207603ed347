"""The documents that a model keeps: as hashed terms (see `features/`), in shards that are sorted by class.

Takes: batches, and the taxonomy in which their labels lie.
Gives: a `Corpus`, from which any class's documents can be read as weighted vectors.
Imports: core, reading and taxonomy.
"""
