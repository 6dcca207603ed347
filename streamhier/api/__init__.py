"""The Python interface: `train`, `load`, `Model`, and the types of their options and results."""
