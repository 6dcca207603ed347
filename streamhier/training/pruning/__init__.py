"""Adapting the routing tree to the data."""
