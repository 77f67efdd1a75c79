"""The training rows of a fit, as they were given and as the engine sees them."""

from dataclasses import dataclass, replace

from oddsmith.design.tables import Table
from oddsmith.engine.data.sources import Source, view
from oddsmith.model.encoder import Encoder
from oddsmith.model.model import Model
from oddsmith.model.responses.interface import Response
from oddsmith.model.responses.kinds import response_of


@dataclass(frozen=True)
class Rows:
    given: Table  # with the rows that were dropped
    table: Table  # the rows used
    encoder: Encoder
    source: Source  # the blocks of `table`

    @property
    def response(self) -> Response:
        return response_of(self.encoder.schema, self.encoder.classes, self.encoder.options)


def limit_source(model: Model, source: Source) -> Source:
    """The blocks with the classes that separation rules out marked, as the fit saw them."""
    separation = model.solution.separation
    if separation is None:
        return source
    family, direction = model.family, separation.direction
    return view(source, lambda block: replace(block, allowed=family.allowed(block, direction)))
