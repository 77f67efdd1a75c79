"""Timings beside the peers. Run `python -m benchmarks`."""

import os

# Some machines pin OpenBLAS to an older processor. It reads these once, when NumPy is imported.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)
