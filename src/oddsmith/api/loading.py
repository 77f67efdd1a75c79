"""`load`."""

import os

from oddsmith.fit.fit import Fit


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a model that `Fit.save` wrote. Nothing in the file is run as code."""
    from oddsmith.io.model_file import load_model

    return Fit(load_model(path))
