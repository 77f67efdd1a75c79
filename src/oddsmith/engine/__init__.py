"""Families, solvers, rank, separation and sources of blocks. Knows arrays only."""
