"""A frame: some rows of the columns that a model uses, whatever table they came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.design.columns import Column, Numbers
from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.matrix import Matrix


@dataclass(frozen=True)
class Frame:
    columns: Mapping[str, Column]
    positions: range | np.ndarray  # of these rows in the user's whole table, from 0
    index: pd.Index | None = None  # the user's own labels for these rows
    # Columns given as one array stay in it, after an intercept, and are never copied.
    matrix: Matrix | None = None
    matrix_at: Mapping[str, int] = field(default_factory=dict)
    is_part: bool = False  # if so, its design is laid out as those of the other parts, to stack

    @property
    def n_rows(self) -> int:
        return len(self.positions)

    def __getitem__(self, name: str) -> Column:
        if name in self.columns or self.matrix is None:
            return self.columns[name]
        return Numbers(to_host(self.matrix.columns(np.array([self.matrix_at[name]])).dense())[:, 0])

    def with_columns(self, columns: Mapping[str, Column]) -> "Frame":
        """Add or replace columns."""
        return replace(self, columns={**self.columns, **columns})

    def rows(self, which: np.ndarray | slice) -> "Frame":
        """Take rows by a slice, a mask or their positions in this frame."""
        if isinstance(which, slice):
            positions = self.positions[which]
        else:
            which = np.flatnonzero(which) if which.dtype == bool else which
            positions = self.position_array()[which]
        return replace(
            self,
            columns={name: column.rows(which) for name, column in self.columns.items()},
            positions=positions,
            index=None if self.index is None else self.index[which],
            matrix=None if self.matrix is None else self.matrix.rows(which),
        )

    def position_array(self) -> np.ndarray:
        at = self.positions
        return np.arange(at.start, at.stop, at.step) if isinstance(at, range) else at

    def labels(self) -> pd.Index:
        """The index that results for these rows carry."""
        return pd.Index(self.positions) if self.index is None else self.index

    def describe_row(self, row: Any) -> str:
        """Say where a row is, for a message."""
        if self.index is None:
            return f"data row {self.positions[row] + 1:,}"
        return f"the row with index {self.index[[row]].tolist()[0]!r}"
