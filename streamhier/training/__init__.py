"""Making the next version of a model. `train`, `update` and `prune` all pass through `pipeline.py`.

Takes: a `Snapshot`, which for a training is empty, and a `Request`.
Gives: a new `Snapshot`. `revising/` changes the documents and the taxonomy, `screening/` refuses misread input,
`selection/` chooses on held-out documents, `pruning/` adapts the tree, and `fitting.py` learns and measures.
Imports: every part from core to model.
"""
