"""Scalar maths: losses, penalties, update rules and schedules. No storage and no Numba."""
