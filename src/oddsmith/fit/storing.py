"""What a saved or pickled fit holds: all that its default tables need, and no one row's value."""

from dataclasses import replace

from oddsmith.inference.predictors import with_rounded_ranges
from oddsmith.inference.profile import stored_profile
from oddsmith.model.model import Model
from oddsmith.model.trained import Trained
from oddsmith.selection.chosen_quadratic import with_quadratic


def storable(trained: Trained) -> Model:
    model = with_quadratic(trained)
    if trained.rows is None:
        return model
    return replace(with_rounded_ranges(model), profile=trained.once(stored_profile))
