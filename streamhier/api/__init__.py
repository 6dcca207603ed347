"""The Python interface. `cli/` and `estimator/` are thin layers over it.

Takes: a verb's keyword arguments, which become checked option classes here and go no deeper.
Gives: `train`, `load`, `Model` and their results. `commands/` has a file for each verb.
Imports: every part before it.
"""
