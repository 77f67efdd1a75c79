"""The training rows of a fit, as they were given and as the engine sees them."""

from dataclasses import dataclass, replace

from oddsmith.design.schema import Schema
from oddsmith.design.tables import Table
from oddsmith.engine.data.sources import Source, view
from oddsmith.errors import OddsmithError
from oddsmith.model.encoder import Encoder
from oddsmith.model.imputation.completions import Completions
from oddsmith.model.model import Model
from oddsmith.model.responses.interface import Response
from oddsmith.model.responses.kinds import response_of


@dataclass(frozen=True)
class Rows:
    given: Table  # with the rows that were dropped
    table: Table  # the rows used
    encoder: Encoder
    source: Source  # the blocks of `table`
    # With `impute` or `min_count`, `table` is filled as new rows will be, without the outcome.
    unfilled: Table | None = None  # the rows used, as they were given
    completions: Completions | None = None  # of a pooled fit

    def to_refit(self, purpose: str) -> Table:
        """The rows used, from which a fold or a bootstrap sample repeats the whole fit."""
        if self.completions and not self.encoder.options.impute:
            raise OddsmithError(
                f"{purpose} must repeat the imputation, since completions made elsewhere have seen "
                "every outcome. Fit the incomplete table with impute."
            )
        return self.unfilled or self.table

    @property
    def stack(self) -> Table:
        """A pooled fit's m completions, each at weight 1 / m. Other rows are their own stack."""
        completions = self.completions
        return self.table.changed(lambda _: completions.stack) if completions else self.table

    @property
    def stacked(self) -> "Rows":
        if self.completions is None:
            return self
        if self.encoder.options.matched:
            raise OddsmithError(
                "This stacks the completions, which would put several copies of a row in one "
                "matched set. Judge the terms by term_tests()."
            )
        table = self.stack
        return Rows(table, table, self.encoder, table.source(self.encoder))

    def coded_as(self, schema: Schema) -> "Rows":
        encoder = replace(self.encoder, schema=schema)
        return replace(self, encoder=encoder, source=self.table.source(encoder))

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
