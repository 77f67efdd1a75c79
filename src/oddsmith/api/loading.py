"""`load`."""

import os

from oddsmith.fit.fit import Fit
from oddsmith.fit.image_fit import ImageFit


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a model that `Fit.save` wrote. Nothing in the file is run as code."""
    from oddsmith.io.model_file import load_model

    model = load_model(path)
    return ImageFit(model) if model.pictures and model.pictures.test else Fit(model)
