"""The parts of the default solver. solvers/auto.py puts them together."""
