"""A reader for each kind of input. `reading/files.py` chooses among them."""
