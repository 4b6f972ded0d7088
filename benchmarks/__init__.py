"""Races between schuss and its peers: see `python -m benchmarks --help`."""
