"""The training documents on disk: spooled, sorted into shards, and read back by class."""
