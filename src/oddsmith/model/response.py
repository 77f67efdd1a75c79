"""The response: its classes, and which of them is the baseline."""

import re
from dataclasses import dataclass

import numpy as np

from oddsmith.design import limits
from oddsmith.design.columns import Labels, Level, Numbers
from oddsmith.design.encoding import recode
from oddsmith.design.evaluation import evaluate, evaluate_numbers, require_finite
from oddsmith.design.expressions import Call, Expression, Name, label, spell
from oddsmith.design.frame import Frame
from oddsmith.design.learning import Weights, as_listed, check_text_levels, locate_level
from oddsmith.design.names import folded
from oddsmith.design.schema import Schema
from oddsmith.design.tables import Table
from oddsmith.design.variables import Levels, Tally, tally
from oddsmith.errors import OddsmithError, listing
from oddsmith.model.census import Census
from oddsmith.model.options import Options

_NEGATIVE_LABELS = ("no", "false", "control", "healthy", "normal", "negative", "absent", "none")
_NEGATION = re.compile(r"(?:no[nt]?[\W_]+|non|not)(.+)")
_MANY_NUMBERS = 20
_FEWEST_IN_CLASS = 5
_MANY_CLASSES, _MANY_LEVELS = 100, 1_000


@dataclass(frozen=True)
class Classes:
    labels: tuple[Level, ...]  # in declared or sorted order
    totals: tuple[float, ...]
    baseline: int  # a position in `labels`
    is_ranked: bool = False  # by the type of the column

    @property
    def order(self) -> list[int]:
        """The position of each class as the engine codes them: the baseline, then the rest."""
        return [self.baseline, *(at for at in range(len(self.labels)) if at != self.baseline)]

    @property
    def coded(self) -> list[Level]:
        return [self.labels[at] for at in self.order]

    @property
    def modelled(self) -> list[Level]:
        """The classes that have coefficients."""
        return self.coded[1:]


def learn_classes(
    schema: Schema, table: Table, weights: Weights, options: Options, census: Census
) -> Classes:
    found = class_levels(schema, table, weights, options, census)
    is_ranked = found.is_declared and found.order == "ranked"
    return Classes(found.levels, found.totals, _baseline(found, options), is_ranked)


def class_levels(
    schema: Schema, table: Table, weights: Weights, options: Options, census: Census
) -> Levels:
    """The classes that occur, checked to be classes."""
    response, is_array = schema.formula.response, options.array_width is not None

    def in_frame(frame: Frame) -> Tally:
        if options.trials:
            return _tally_trials(schema, frame, weights(frame), options.trials)
        column = evaluate(response, frame, schema.transforms)
        labels = column.as_labels
        is_suspect = labels.missing().any() or np.inf in labels.levels or -np.inf in labels.levels
        if isinstance(column, Numbers) and is_suspect:  # the values may be far away, on a GPU
            require_finite(column.values, response, frame)
        found = tally(labels, weights(frame))
        if len(labels.levels) > limits.CLASSES:
            _check_not_continuous(response, _levels(found), is_array)
        return found

    found = as_listed(response, _levels(table.map_reduce(in_frame, Tally.__add__)))
    assert isinstance(found, Levels)
    _check_not_continuous(response, found, is_array)
    if not options.penalty:
        _check_not_runaway(schema, found, census.n_rows)
    if len(found.levels) == 1:
        cause = (
            f" That is after {census.dropped_rows:,} rows were dropped for missing values in "
            f"{census.describe_missing()}; leaving those columns out may bring another class back."
            if census.dropped_rows
            else " Check the response column, and any filter on the rows."
        )
        raise OddsmithError(
            f"The response {label(response)!r} has only one class, {found.levels[0]!r}, and "
            f"logistic regression needs two or more.{cause}"
        )
    if isinstance(response, Name) and any(isinstance(level, str) for level in found.levels):
        check_text_levels(response, found)
    return found


def _levels(found: Tally) -> Levels:
    levels = found.finished()
    assert isinstance(levels, Levels)
    return levels


def _check_not_continuous(response: Expression, found: Levels, is_array: bool) -> None:
    name, count = label(response), len(found.levels)
    is_vouched = found.is_declared or (isinstance(response, Call) and response.function == "C")
    if count > 2 and not is_vouched and not any(isinstance(at, str) for at in found.levels):
        is_fractional = any(isinstance(level, float) for level in found.levels)
        is_sparse = count > _MANY_NUMBERS and min(found.totals) < 0.1 * max(found.totals)
        # Class numbers, however uneven, leave no gaps; the tails of counts and measurements do.
        is_numbered = found.levels in (tuple(range(count)), tuple(range(1, count + 1)))
        is_sparse &= not (is_numbered and (is_array or min(found.totals) >= _FEWEST_IN_CLASS))
        if is_fractional or is_sparse or count > max(_MANY_NUMBERS, sum(found.totals) / 4):
            raise OddsmithError(
                f"The response {name!r} looks continuous: it has {count:,} distinct numbers, such "
                f"as {listing(found.levels[:3])}. Fit it with linear, or model a cut such as "
                f"I({spell(response)} > {found.levels[count // 2]}). If it counts successes, pass "
                f"trials; if the numbers are class labels, write C({spell(response)}), or pass "
                "them as a pandas Categorical."
            )
    if count > limits.CLASSES:
        raise OddsmithError(
            f"The response {name!r} has {count:,} classes; the limit is {limits.CLASSES:,}. "
            "Check that it is the right column, or merge rare classes."
        )


def _check_not_runaway(schema: Schema, found: Levels, n_rows: int) -> None:
    """Keys given as classes or levels are all but sure to be separated, after minutes of work."""
    response, count = label(schema.formula.response), len(found.levels)
    if count > max(_MANY_CLASSES, sum(found.totals) / _FEWEST_IN_CLASS):
        raise OddsmithError(
            f"The response {response!r} has {count:,} classes in {n_rows:,} rows, too few in each "
            "to estimate. Check that it is the right column, merge rare classes, or pass ridge."
        )
    for name, factor in schema.factors.items():
        if len(factor.levels) > max(_MANY_LEVELS, sum(found.totals) / _FEWEST_IN_CLASS):
            raise OddsmithError(
                f"{name} has {len(factor.levels):,} levels in {n_rows:,} rows, too few in each to "
                "estimate. Leave it out, merge rare levels, or pass ridge. If the levels are "
                "matched sets, pass matched= in place of the term."
            )


def _baseline(found: Levels, options: Options) -> int:
    if options.baseline is not None:
        return locate_level(options.baseline, found, "baseline is")
    if options.event is not None:
        if len(found.levels) > 2:
            raise OddsmithError(
                f"event picks one of two classes, but the response has {listing(found.levels)}. "
                "Name the class to compare the others with, as baseline."
            )
        return 1 - locate_level(options.event, found, "event is")
    is_listed = found.is_declared and found.order != "sorted"
    if is_listed and (found.order == "ranked" or len(found.levels) > 2):
        return 0
    words = [folded(str(level)) for level in found.levels]
    plain = (words.index(word) for word in _NEGATIVE_LABELS if word in words)
    squeezed = [re.sub(r"[\W_]", "", word) for word in words]
    negated = (
        at
        for at, match in enumerate(map(_NEGATION.fullmatch, words))
        if match and re.sub(r"[\W_]", "", match[1]) in squeezed
    )
    return next(plain, next(negated, 0))


def successes(schema: Schema, frame: Frame, trials_column: str) -> tuple[np.ndarray, np.ndarray]:
    """The successes and the trials of each row."""
    response = schema.formula.response
    counts = evaluate_numbers(response, frame, schema.transforms)
    trials = evaluate_numbers(Name(trials_column), frame, {})
    is_bad = ~((counts >= 0) & (counts <= trials) & (counts == np.floor(counts)))
    if is_bad.any():
        row = int(np.argmax(is_bad))
        raise OddsmithError(
            f"{label(response)!r} is {counts[row]:g} in {frame.describe_row(row)}, but it must "
            f"count the successes in {trials[row]:g} trials. Multiply a proportion by its trials."
        )
    return counts, trials


def _tally_trials(schema: Schema, frame: Frame, weights: np.ndarray | None, column: str) -> Tally:
    counts, trials = successes(schema, frame, column)
    assert weights is not None
    events = float((weights / trials) @ counts)
    totals = (float(weights.sum()) - events, events)
    return Tally(Levels(("failure", "success"), totals, is_declared=True), sum(totals))


def class_codes(schema: Schema, classes: Classes, frame: Frame) -> np.ndarray:
    """Code each row's class as the engine does."""
    response = schema.formula.response
    labels: Labels = evaluate(response, frame, schema.transforms).as_labels
    return recode(labels, classes.coded, frame, response).astype(np.int16)
