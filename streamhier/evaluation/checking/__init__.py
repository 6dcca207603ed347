"""What `check` looks for in the data, and its estimates for the training."""
