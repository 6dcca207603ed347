"""The verbs that change a model, and what they share: the stored state and the held-out documents."""
