"""What plots and reports call a model's classes and its predictions."""

from oddsmith.design.columns import Level
from oddsmith.model.model import Model


def class_name(model: Model, label: Level) -> str:
    return str(label) if model.pictures is None else model.pictures.title(label)


def class_names(model: Model) -> list[str]:
    """The baseline first."""
    return [class_name(model, label) for label in model.classes.coded] if model.classes else []


def outcome(model: Model, code: int = 1) -> str:
    """A class as an event, such as "disease = yes"."""
    name = class_names(model)[code]
    if model.options.trials:
        return name
    inner = model.response.name.removeprefix("I(").removesuffix(")")
    is_condition = name == "True" and model.response.name == f"I({inner})"
    return inner if is_condition else f"{model.response} = {name}"


def predicted(model: Model) -> str:
    if model.classes is None:
        return model.response.name
    return f"P({outcome(model)})" if len(model.classes.labels) == 2 else "Probability"


def value_text(value: Level) -> str:
    """A label as it is, and a number with all the digits that it was given."""
    return f"{value + 0:.12g}" if isinstance(value, float) else str(value)
