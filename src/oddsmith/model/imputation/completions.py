"""The completed copies of a table's rows. No model stores these."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith.design.columns import Column, Numbers
from oddsmith.design.frame import Frame

SHARE = "(share)"  # the column of the stack that scales a row's weight


@dataclass(frozen=True)
class Completions:
    count: int
    frame: Frame  # the rows, with their gaps
    sources: dict[str, Column]  # for each column with gaps: its values, then any that fill them
    gaps: dict[str, np.ndarray]  # rows
    donors: dict[str, np.ndarray]  # (count, gaps): positions in the source

    def _places(self, name: str, number: int) -> np.ndarray:
        places = np.arange(self.frame.n_rows)
        places[self.gaps[name]] = self.donors[name][number]
        return places

    def completed(self, number: int) -> Frame:
        filled = {name: c.rows(self._places(name, number)) for name, c in self.sources.items()}
        return self.frame.with_columns(filled)

    @cached_property
    def stack(self) -> Frame:
        """All completions at weight 1 / count. A complete row stands once, for all its copies."""
        is_whole = np.ones(self.frame.n_rows, bool)
        for rows in self.gaps.values():
            is_whole[rows] = False
        whole, gapped = np.flatnonzero(is_whole), np.flatnonzero(~is_whole)
        columns: dict[str, Column] = {}
        for name, source in self.sources.items():
            copies = [self._places(name, number)[gapped] for number in range(self.count)]
            columns[name] = source.rows(np.concatenate([whole, *copies]))
        rows = np.concatenate([whole, np.tile(gapped, self.count)])
        columns[SHARE] = Numbers(np.where(is_whole[rows], 1.0, 1 / self.count))
        return self.frame.rows(rows).with_columns(columns)


def shared(weights: np.ndarray | None, frame: Frame) -> np.ndarray | None:
    """The weights of a frame's rows, scaled if it is a stack."""
    if not isinstance(shares := frame.columns.get(SHARE), Numbers):
        return weights
    return shares.values if weights is None else weights * shares.values
