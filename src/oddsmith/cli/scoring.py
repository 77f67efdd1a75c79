"""Adding predictions to the rows of a file, one batch at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from oddsmith.design.columns import Numbers
from oddsmith.design.frame import Frame
from oddsmith.design.names import match_names
from oddsmith.errors import OddsmithError, listing
from oddsmith.inference.contributions import contribution_table, require_plain_sum
from oddsmith.inference.prediction_intervals import IntervalKind, prediction_bounds
from oddsmith.io.scan import FileScan, Findings
from oddsmith.io.table_writer import LINES
from oddsmith.io.tables import TableFile
from oddsmith.io.tables.cells import filled_cells
from oddsmith.io.user_data import wanted_by
from oddsmith.model.model import Model
from oddsmith.model.prediction import (
    Prediction,
    Unseen,
    columns_to_read,
    filled_table,
    outside_range,
    predict_frame,
    predicted_values,
    probability_table,
)


@dataclass
class ScoringCounts:
    """What a user should know about the rows scored so far."""

    rows: int = 0
    incomplete: int = 0
    undetermined: int = 0  # by an aliased fit
    decided: int = 0  # by separation
    filled: int = 0
    filled_by_column: Counter[str] = field(default_factory=Counter)
    outside: int = 0
    outside_by_column: Counter[str] = field(default_factory=Counter)

    def add(self, model: Model, frame: Frame, prediction: Prediction) -> None:
        self.rows += frame.n_rows
        self.incomplete += frame.n_rows - len(prediction.usable)
        self.undetermined += prediction.n_undetermined
        self.decided += int(prediction.is_decided.sum())
        fills = {name: ~column.missing() for name, column in prediction.filled.items()}
        self.filled += int(np.any(list(fills.values()), axis=0).sum())
        self.filled_by_column.update({name: int(mask.sum()) for name, mask in fills.items()})
        masks = outside_range(model, frame)
        self.outside += int(np.any(list(masks.values()), axis=0).sum())
        self.outside_by_column.update({name: int(mask.sum()) for name, mask in masks.items()})

    def describe(self) -> list[str]:
        lines = [f"Rows: {self.rows:,}."]
        if self.incomplete:
            lines.append(f"Not predicted, for missing or unknown values: {self.incomplete:,}.")
        if self.filled:
            counts = (f"{name} ({count:,})" for name, count in self.filled_by_column.most_common())
            lines.append(f"With values filled in: {self.filled:,}, in {', '.join(counts)}.")
        columns = [name for name, _ in self.outside_by_column.most_common()]
        where = f", in {listing(columns)}. Their predictions are extrapolations" if columns else ""
        return [*lines, f"Outside the training range: {self.outside:,}{where}."]


@dataclass(frozen=True)
class BatchScorer:
    model: Model
    threshold: float | None
    unseen: Unseen
    interval: IntervalKind | None
    level: float | None  # given alone, it asks for a confidence interval
    explain: bool = False
    keep: Sequence[str] = ()  # the columns to pass through, as typed; all, if it is empty
    counts: ScoringCounts = field(default_factory=ScoringCounts)
    findings: Findings = field(default_factory=Findings)

    def __post_init__(self) -> None:
        if self.explain:
            require_plain_sum(self.model, "contributions of variables")

    def scored(self, file: TableFile, *, typed: bool, as_lines: bool) -> Iterator[pa.Table]:
        """Yield the file's rows with predictions after their own columns.

        With `typed`, the numbers that the model uses come as numbers, not as the file's text.
        With `as_lines`, a batch may hold the lines of a CSV file in place of their cells.
        """
        if self.model.options.offset == "(offset)":
            raise OddsmithError(
                "The model's offset was an array, which a file cannot supply. Predict in Python, "
                "with offset=, or fit the model with the offset as a column."
            )
        wanted = wanted_by(self.model, columns_to_read(self.model), file.names)
        header = file.format.header
        kept: list[int] = []
        chosen = [header.index(name) for name in chosen_columns(self.keep, file.names)]
        as_lines &= (
            not self.keep
            and all(header)
            and file.format.dialect.read_with == file.format.dialect.sep
        )
        for frame, chunk in FileScan(file, wanted, self.findings, {}, True, as_lines):
            start = self.counts.rows
            frame = self.findings.settled(wanted, file.options)(frame)
            frame = replace(frame, positions=range(start, start + frame.n_rows))
            prediction = predict_frame(self.model, frame, self.unseen)
            self.counts.add(self.model, frame, prediction)
            own = chunk.columns | chunk.written
            for name in self.findings.evidence.keys() - wanted.classes if typed else ():
                if isinstance(column := frame[name], Numbers) and not column.is_boolean:
                    at = header.index(wanted.spellings[name])
                    own[at] = pa.array(column.values, from_pandas=True)
            kept = kept or [at for at, n in enumerate(header) if n or filled_cells(own[at]).any()]
            kept = chosen if self.keep else kept
            names = [file.format.written_name(at) for at in kept]
            added = dict(self.results(prediction)) | self._contributions(prediction)
            if self.model.options.impute or self.model.pooled or self.unseen in ("pool", "average"):
                added["filled"] = _fills(prediction)
            for name in added:
                names.append(unused_name(name, names))
            if chunk.lines is None:
                yield pa.table([*(own[at] for at in kept), *added.values()], names)
                continue
            if start == 0:
                yield pa.table([pa.nulls(0)] * len(names), names)
            yield pa.table([chunk.lines, *added.values()], [LINES, *added])
        if not self.counts.rows:
            raise OddsmithError(f"{file.path} has a header but no rows to predict.")

    def results(self, prediction: Prediction) -> Iterator[tuple[str, pa.Array]]:
        """Yield the name and the values of each column that is added."""
        model = self.model
        values = predicted_values(model, prediction, self.threshold)
        if not model.response.has_classes:
            yield "predicted", pa.array(values, from_pandas=True)
            yield from self._bounds(prediction, ["predicted"])
            return
        labels = list(model.response.classes.labels)
        codes = pd.Index(labels, dtype=object).get_indexer(values)
        is_one_type = len(set(map(type, labels))) == 1
        written = pa.array(labels if is_one_type else map(str, labels))
        yield "predicted", written.take(pa.array(codes, mask=codes < 0))
        for label, shares in probability_table(model, prediction).items():
            yield f"p_{label}", pa.array(shares, from_pandas=True)
        yield from self._bounds(prediction, [f"p_{label}" for label in labels])

    def _contributions(self, prediction: Prediction) -> dict[str, pa.Array]:
        columns = contribution_table(self.model, prediction).items() if self.explain else ()
        keys = (((key if isinstance(key, tuple) else (key,)), values) for key, values in columns)
        return {"_".join(map(str, ("from", *k))): pa.array(v, from_pandas=True) for k, v in keys}

    def _bounds(self, prediction: Prediction, names: list[str]) -> Iterator[tuple[str, pa.Array]]:
        if self.interval or self.level:
            level, kind = self.level or 0.95, self.interval or "confidence"
            _, lows, highs = prediction_bounds(self.model, prediction, level, kind)
            for name, low, high in zip(names, lows, highs, strict=True):
                yield f"{name}_low", pa.array(low, from_pandas=True)
                yield f"{name}_high", pa.array(high, from_pandas=True)


def _fills(prediction: Prediction) -> pa.Array:
    """What was put in each row, as in "bmi=31.2; smoker=no"."""
    texts: list[str | None] = [None] * len(prediction.index)
    for name, column in filled_table(prediction).items():
        values = column.to_numpy()
        for row in np.flatnonzero(column.notna()).tolist():
            value = f"{values[row]:g}" if isinstance(values[row], float) else values[row]
            texts[row] = "; ".join(filter(None, [texts[row], f"{name}={value}"]))
    return pa.array(texts, pa.string())


def chosen_columns(typed: Sequence[str], names: Sequence[str]) -> list[str]:
    """Read the values of --keep. A column's own name wins, even if it is 'none' or has a comma."""
    asked = [name for text in typed for name in ([text] if text in names else text.split(","))]
    asked = [name for name in asked if name in names or name.strip() not in ("none", "")]
    return list(dict.fromkeys(match_names(asked, names).values()))


def unused_name(name: str, taken: list[str]) -> str:
    """Number a name that the file already has, as it does when it was scored before."""
    numbered = (name if n == 1 else f"{name}_{n}" for n in range(1, len(taken) + 2))
    return next(candidate for candidate in numbered if candidate not in taken)
