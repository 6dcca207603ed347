"""The weights of a routing tree: `learning/` writes them in blocks, and `search/` reads them.

Takes: a routing tree, and a corpus to learn or vectors to answer.
Gives: a `TreeModel`; and for each vector, its best leaves with their log-scores.
Imports: core, taxonomy and corpus.
"""
