"""One file for each verb. A command takes checked option classes, and returns plain data."""
