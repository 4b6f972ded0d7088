"""Fitting and predicting on Dask collections."""
