"""The user's taxonomy, its files, and the routing tree derived from it."""
