"""Where work runs, in how much memory, and how its progress is shown."""
