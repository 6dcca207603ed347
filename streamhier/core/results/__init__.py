"""The types of the results. They are plain dicts, and what `--json` prints.

The comment on each field is its entry in docs/reference/results.md, which `python -m tools.make_reference` writes.
"""
