"""Taxonomies from the files that standards bodies publish and people keep."""
