"""Put together frames that were read apart, and check that their columns agree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from oddsmith.design.columns import Column, Labels, Level, Numbers
from oddsmith.design.frame import Frame
from oddsmith.errors import OddsmithError

NUMBERS = "numbers"


class MixedKindsError(OddsmithError):
    """A column holds one kind of value in some rows and another kind in others."""

    def __init__(self, column: str, places: Mapping[str, str]) -> None:
        super().__init__(column, places)
        self.column, self.places = column, places

    def __str__(self) -> str:
        found = ", but ".join(f"{kind} in {place}" for kind, place in self.places.items())
        return (
            f"Column {self.column!r} holds {found}. Give it one type throughout. "
            f"If the values are categories, write C({self.column}) in the formula."
        )


def kinds_in(frame: Frame) -> dict[str, str]:
    """The kind of each column. One that has no values could be of any kind, and is left out."""
    return {
        name: "labels" if isinstance(c, Labels) else "true and false" if c.is_boolean else NUMBERS
        for name, c in frame.columns.items()
        if not (c.rows(slice(16)).missing().all() and c.missing().all())
    }


@dataclass
class KindsSeen:
    places: dict[str, dict[str, str]] = field(default_factory=dict)  # by column, then by kind

    def add(self, kinds: Mapping[str, str], place: str) -> None:
        for name, kind in kinds.items():
            seen = self.places.setdefault(name, {})
            seen.setdefault(kind, place)
            if len(seen) > 1:
                raise MixedKindsError(name, seen)


def join_frames(frames: Sequence[Frame], start: int = 0) -> Frame:
    """One frame of all these rows, whose positions count from `start`."""
    first, n_rows = frames[0], sum(frame.n_rows for frame in frames)
    columns, matrix = first.columns, first.matrix
    if len(frames) > 1:
        columns = {name: _join([frame[name] for frame in frames]) for name in columns}
        others = [frame.matrix for frame in frames[1:] if frame.matrix is not None]
        matrix = None if matrix is None else matrix.stacked(others)
    return Frame(columns, range(start, start + n_rows), None, matrix, first.matrix_at)


def _join(pieces: Sequence[Column]) -> Column:
    numbers = [piece for piece in pieces if isinstance(piece, Numbers)]
    if len(numbers) == len(pieces):
        values = np.concatenate([piece.values for piece in numbers])
        return Numbers(values, any(piece.is_boolean for piece in numbers))
    code_of: dict[Level, int] = {}
    codes, labelled = [], [piece.as_labels for piece in pieces]
    for piece in labelled:
        recoded = [code_of.setdefault(level, len(code_of)) for level in piece.levels]
        codes.append(np.array([*recoded, -1], np.int32)[piece.codes])
    is_declared = any(piece.is_declared for piece in labelled)
    return Labels(np.concatenate(codes), tuple(code_of), is_declared)
