"""Signs that an input was misread or mislabelled, for which a training or an update is refused."""
