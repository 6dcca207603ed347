"""What to learn of weak labels and of unlabelled rows, as the trusted rows choose."""
