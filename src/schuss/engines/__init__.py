"""Where sums over rows run: local threads, a disk cache, Dask workers or a GPU."""
