"""streamhier beside its peers: `python -m tools.benchmark --help`."""
