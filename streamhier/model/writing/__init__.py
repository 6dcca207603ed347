"""Writing answers to files: output, tables and reviews."""
