"""Stated limits on input. Past one, the input is refused before it can exhaust memory."""

MAX_ROW_BYTES = 16 << 20
MAX_FILE_BYTES = 128 << 20  # of a PDF or the like, which is read whole
MAX_DEPTH = 250
MAX_NODES = 4_000_000
MAX_DIMENSIONS = 8192  # of an embedding
MAX_COLUMNS = 100_000
