"""What to change in a taxonomy, going by the stored documents: the verb `advise`."""
