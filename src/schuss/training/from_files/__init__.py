"""Fitting and scoring files, in memory if they fit and through a disk cache if not."""
