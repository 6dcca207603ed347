"""What one version of a model holds, how it is encoded in the store, and migrations from earlier formats."""
