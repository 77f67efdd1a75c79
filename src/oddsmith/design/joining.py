"""Put together frames that were read apart, and check that their columns agree."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from oddsmith.design.columns import Column, Labels, Level, Numbers, merged_levels
from oddsmith.design.expressions import Name, spell
from oddsmith.design.frame import Frame
from oddsmith.engine.data.threads import in_order
from oddsmith.errors import OddsmithError


def kinds_in(frame: Frame) -> dict[str, str]:
    """The kind of each column. One that has no values could be of any kind, and is left out."""
    return {
        name: "labels" if isinstance(c, Labels) else "true and false" if c.is_boolean else "numbers"
        for name, c in frame.columns.items()
        if not (c.rows(slice(16)).missing().all() and c.missing().all())
    }


@dataclass
class KindsSeen:
    places: dict[str, dict[str, str]] = field(default_factory=dict)  # by column, then by kind

    def add(self, kinds: Mapping[str, str], place: str) -> None:
        for name, kind in kinds.items():
            self.places.setdefault(name, {}).setdefault(kind, place)

    def mixed(self, allowed: Collection[str]) -> list[str]:
        """The columns that are of several kinds. Unless they are allowed to be, it is an error."""
        names = [name for name, seen in self.places.items() if len(seen) > 1]
        for name in (name for name in names if name not in allowed):
            found = ", but ".join(f"{kind} in {at}" for kind, at in self.places[name].items())
            raise OddsmithError(
                f"Column {name!r} holds {found}. Give it one type throughout. "
                f"If the values are categories, write C({spell(Name(name))}) in the formula."
            )
        return names


def with_text_levels(names: Collection[str], frame: Frame) -> Frame:
    """Spell these columns' values, so that a number in one frame is its text in another."""
    labels = {name: frame[name].as_labels for name in names}
    return frame.with_columns({n: c.renamed(list(map(str, c.levels))) for n, c in labels.items()})


def join_frames(frames: Sequence[Frame], threads: int = 1) -> Frame:
    """One frame of all these rows."""
    first, n_rows = frames[0], sum(frame.n_rows for frame in frames)
    columns, matrix = first.columns, first.matrix
    if len(frames) > 1:
        # The numbers share one array, which a design can then use without another copy.
        numeric = [n for n in columns if all(isinstance(frame[n], Numbers) for frame in frames)]
        room = dict(zip(numeric, np.empty((len(numeric), n_rows)), strict=True))

        def joined(name: str) -> Column:
            return join_columns([frame[name] for frame in frames], room.get(name))

        columns = dict(zip(columns, in_order(joined, first.columns, threads), strict=True))
        others = [frame.matrix for frame in frames[1:] if frame.matrix is not None]
        matrix = None if matrix is None else matrix.stacked(others)
    return Frame(columns, range(n_rows), None, matrix, first.matrix_at)


def join_columns(pieces: Sequence[Column], out: np.ndarray | None = None) -> Column:
    if len(pieces) == 1:
        return pieces[0]
    numbers = [piece for piece in pieces if isinstance(piece, Numbers)]
    if len(numbers) == len(pieces):
        values, exact = np.concatenate([piece.values for piece in numbers], out=out), None
        if any(piece.exact is not None for piece in numbers):
            exact = np.concatenate([_as_integers(piece) for piece in numbers])
        return Numbers(values, any(piece.is_boolean for piece in numbers), exact)
    labelled = [piece.as_labels for piece in pieces]
    declared = [piece for piece in labelled if piece.is_declared]
    levels: tuple[Level, ...] = ()
    order = declared[0].order if declared else "listed"
    for piece in declared:
        levels, order = merged_levels(levels, piece.levels, order)
    code_of = {level: code for code, level in enumerate(levels)}
    codes = []
    for piece in labelled:
        recoded = [code_of.setdefault(level, len(code_of)) for level in piece.levels]
        codes.append(np.array([*recoded, -1], np.int32)[piece.codes])
    return Labels(np.concatenate(codes), tuple(code_of), bool(declared), order)


def _as_integers(column: Numbers) -> np.ndarray:
    """As Python's, which hold signed and unsigned keys alike."""
    labels = column.as_labels
    return np.array([*labels.levels, 0], object)[labels.codes]
