"""Solvers, in plain Python against the engine protocol."""
