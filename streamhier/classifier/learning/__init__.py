"""Node solvers, and the tasks that run them."""
