"""What every part of a fit works from: the model, and perhaps its training rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from oddsmith.errors import OddsmithError
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows, require_unchanged, with_variables
from oddsmith.report.progress_line import showing_progress


class Holder:
    def __init__(self, model: Model, rows: Rows | None = None) -> None:
        self._model, self._rows = model, rows

    @cached_property
    def _described(self) -> Model:
        """The model with the ranges of an array's columns, which fitting does not wait for."""
        return self._model if self._rows is None else with_variables(self._model, self._rows)

    def _training_rows(self, purpose: str) -> Rows:
        if self._rows is None:
            raise OddsmithError(
                f"{purpose} needs the training rows, which a saved or pickled model does not "
                "hold. Fit the model again from its data."
            )
        require_unchanged(self._model, self._rows)
        return self._rows

    @contextmanager
    def _working(self, purpose: str) -> Iterator[Rows]:
        """The training rows, for a job that shows its progress if it runs long."""
        with showing_progress():
            yield self._training_rows(purpose)
