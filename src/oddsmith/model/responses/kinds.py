"""The response of each kind of model. A new kind is added here, and to `Options.kind`."""

from collections.abc import Callable

from oddsmith.design.columns import Level
from oddsmith.design.schema import Schema
from oddsmith.model.options import Kind, Options
from oddsmith.model.response import Classes
from oddsmith.model.responses.categorical import Multinomial
from oddsmith.model.responses.continuous import Continuous
from oddsmith.model.responses.interface import Response
from oddsmith.model.responses.ordered import Ordered

RESPONSES: dict[Kind, type[Response]] = {
    "linear": Continuous,
    "logistic": Multinomial,
    "ordinal": Ordered,
}

_NO_CLASSES = Classes((), (), 0)


def response_of(
    schema: Schema,
    classes: Classes | None,
    options: Options,
    class_title: Callable[[Level], str] = str,
) -> Response:
    classes = classes or _NO_CLASSES
    return RESPONSES[options.kind].variant(classes, options)(schema, classes, options, class_title)
