"""The training documents on disk: spooled, dealt to shards, and read back by class."""
