"""Matrices, blocks of rows, and their sources: memory, disk, Dask or a GPU."""
