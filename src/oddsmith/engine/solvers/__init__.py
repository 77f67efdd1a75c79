"""The solvers. Each sees rows only as sums over the blocks of a source."""
