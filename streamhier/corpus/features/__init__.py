"""Tokenising, hashing and weighting."""
