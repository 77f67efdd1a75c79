"""A model's inputs as a reader meets them: their choices or range, and a typical value."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, floor, log10

import numpy as np

from oddsmith.design.columns import (
    Column,
    Labels,
    Level,
    Numbers,
    as_number,
    find_levels,
    plain_level,
    sorted_levels,
)
from oddsmith.design.cuts import Cut, is_cut
from oddsmith.design.encoding import recode
from oddsmith.design.expressions import Call, Expression, Name, columns_in, spell
from oddsmith.design.frame import Frame
from oddsmith.design.functions import list_of
from oddsmith.design.learning import survey
from oddsmith.design.names import folded
from oddsmith.design.natural_order import natural_order
from oddsmith.design.variables import Levels, Range, Variable
from oddsmith.engine.data.arrays import to_host
from oddsmith.errors import OddsmithError, listing, suggestion
from oddsmith.model.encoder import offset_terms
from oddsmith.model.model import Model
from oddsmith.model.prediction import needed_columns, predict_frame
from oddsmith.model.rows import Rows

_SMALL_CODE = 20  # whole numbers up to here are counts or codes, not somebody's measurement


@dataclass(frozen=True)
class Quantity:
    """A numeric input. Its extremes each belong to one row, so a report shows them rounded."""

    name: str
    low: float
    high: float
    mean: float
    few_values: tuple[float, ...] = ()

    @property
    def typical(self) -> float:
        if self.few_values:
            return min(self.few_values, key=lambda value: abs(value - self.mean))
        low, high = self.outer_range
        return self._rounded(self.mean, min(self.mean - low, high - self.mean) / 10)

    @property
    def inner_range(self) -> tuple[float, float]:
        """Round values just inside the extremes."""
        if self.few_values or self.low == self.high:
            return self.low, self.high
        below, above = self._steps
        return _tidy(ceil(self.low / below) * below), _tidy(floor(self.high / above) * above)

    @property
    def outer_range(self) -> tuple[float, float]:
        """Round values just outside the extremes, which a stored model keeps in their place.

        Rounding them again changes nothing, so what follows from them is the same once loaded.
        """
        if self.few_values or self.low == self.high:
            return self.low, self.high
        below, above = self._steps
        low = _tidy(floor(round(self.low / below, 9)) * below)
        high = _tidy(ceil(round(self.high / above, 9)) * above)
        # A range that reached zero would take a logarithm or a ratio outside its domain.
        low = min(round_step(self.low) if low <= 0 < self.low else low, self.low)
        high = max(-round_step(-self.high) if self.high < 0 <= high else high, self.high)
        is_round = (low, high) == (self.low, self.high)
        return (low, high) if is_round else replace(self, low=low, high=high).outer_range

    @property
    def landmarks(self) -> list[float]:
        """A lowish, the typical and a highish value, to quote effects at."""
        if self.few_values:
            return sorted({self.low, self.typical, self.high})
        ends = [(end + self.mean) / 2 for end in self.outer_range]
        rounded = [self._rounded(end, abs(end - self.mean) / 2) for end in ends]
        return sorted({*rounded, self.typical})

    @property
    def _steps(self) -> tuple[float, float]:
        least = (self.high - self.low) * 1e-6
        below, above = max(self.mean - self.low, least), max(self.high - self.mean, least)
        return round_step(below / 4), round_step(above / 4)

    @staticmethod
    def _rounded(value: float, within: float) -> float:
        step = round_step(within) if within > 0 else 0.0
        return _tidy(round(value / step) * step) if step else value


@dataclass(frozen=True)
class Categories:
    """An input with a list of values. One that holds labels is set by a position in the list."""

    name: str
    levels: tuple[Level, ...]
    reference: int
    commonest: int
    holds_labels: bool

    @property
    def values(self) -> list[float]:
        """The number that stands for each level."""
        return list(map(float, range(len(self.levels)) if self.holds_labels else self.levels))

    @property
    def typical(self) -> float:
        return self.values[self.commonest]

    def positions(self, frame: Frame) -> np.ndarray:
        """Each row's place among the levels."""
        return recode(frame[self.name].as_labels, self.levels, frame, None)


@dataclass(frozen=True)
class Intervals(Categories):
    """A number that enters the model through one `cut` only. Some number stands for each level."""

    cut: Cut

    @property
    def values(self) -> list[float]:
        return list(map(self.cut.value_in, self.levels))

    def positions(self, frame: Frame) -> np.ndarray:
        return recode(self.cut(frame[self.name].values), self.levels, frame, None)  # type: ignore[union-attr]


Input = Quantity | Categories
Setting = dict[str, float]  # a value for each of some inputs


def as_read(found: Input, value: float) -> Level:
    """The level that a number stands for, or the number itself."""
    return found.levels[found.values.index(value)] if isinstance(found, Categories) else value


def round_step(at_most: float) -> float:
    """The largest of 1, 2 or 5 times a power of ten that is no larger than this."""
    power = 10.0 ** floor(log10(at_most))
    return _tidy(max((k for k in (2, 5) if k * power <= at_most), default=1) * power)


def _tidy(value: float) -> float:
    return float(f"{value:.14g}")


def inputs_of(model: Model, rows: Rows | None = None, also: Iterable[str] = ()) -> dict[str, Input]:
    """Describe every column that a prediction needs.

    A model does not record the range of an offset or of a sparse column. Offsets, and the
    columns in `also`, are measured on the rows if there are any; the others are held at zero.
    """
    schema, known = model.schema, dict(model.schema.variables)
    offsets = offset_terms(schema, model.options)
    unknown = [name for name in [*columns_in(*offsets), *also] if name not in known]
    if rows is not None:
        found = survey(list(map(Name, unknown)), rows.table, rows.encoder.weights, {})
        known |= dict(zip(unknown, found, strict=True))
    # An offset is often a logarithm, which has no value at zero.
    computed = set(columns_in(*(term for term in offsets if not isinstance(term, Name))))
    factors = {}
    for part in schema.formula.parts if schema.factors else []:
        inner = part.arguments[0] if isinstance(part, Call) else part
        if isinstance(inner, Name) and not is_cut(part) and (factor := schema.factor_of(part)):
            factors[inner.name] = factor

    def described(name: str) -> Input:
        found, factor = known.get(name), factors.get(name)
        if isinstance(found, Levels):
            reference = found.levels.index(factor.levels[factor.reference]) if factor else 0
            return Categories(name, found.levels, reference, int(np.argmax(found.totals)), True)
        if factor is not None:
            return Categories(name, factor.levels, factor.reference, factor.reference, False)
        if found is None:
            held = float(name in computed)
            return Quantity(name, held, held, held)
        return _numeric(name, found)

    return {name: described(name) for name in needed_columns(model)}


def with_rounded_ranges(model: Model) -> Model:
    """Each extreme belongs to one row, so a stored model keeps a round value beyond it."""

    def rounded(name: str, found: Variable) -> Variable:
        if isinstance(found, Levels):
            return found
        quantity = _numeric(name, found)
        if isinstance(quantity, Categories) or quantity.few_values or found.low == found.high:
            return found
        return Range(*quantity.outer_range, found.mean, None)

    variables = {name: rounded(name, found) for name, found in model.schema.variables.items()}
    return replace(model, schema=replace(model.schema, variables=variables))


def _numeric(name: str, found: Range) -> Input:
    if found.is_boolean or found.whole_values == (0, 1):
        levels = (False, True) if found.is_boolean else (0, 1)
        return Categories(name, levels, 0, int(found.mean > 0.5), False)
    are_codes = max(abs(found.low), abs(found.high)) <= _SMALL_CODE
    few_values = found.whole_values if are_codes and found.whole_values else ()
    return Quantity(name, found.low, found.high, found.mean, few_values)


def in_intervals(model: Model, inputs: Mapping[str, Input]) -> dict[str, Input]:
    """The same inputs, with those that the model sees only in intervals described by them."""
    schema, described = model.schema, dict(inputs)
    parts = [*schema.formula.parts, *offset_terms(schema, model.options)] if schema.factors else []
    for part in parts:
        if not (isinstance(part, Call) and is_cut(part) and isinstance(part.arguments[0], Name)):
            continue
        name, factor, cut = part.arguments[0].name, schema.factors[spell(part)], Cut.of(part)
        if sum(name in columns_in(other) for other in parts) == 1:
            usual = cut.levels[cut(np.array([inputs[name].typical])).codes[0]]
            at = factor.levels.index(usual) if usual in factor.levels else factor.reference
            described[name] = Intervals(name, factor.levels, factor.reference, at, False, cut)
    return described


def as_groups(found: Input) -> Categories | None:
    """None for a number with many values."""
    if isinstance(found, Categories):
        return found
    levels = tuple(map(plain_level, found.few_values))
    return Categories(found.name, levels, 0, 0, False) if levels else None


def reading_order(model: Model, part: Expression, levels: Sequence[Level]) -> list[int]:
    """Positions of a factor's levels as a plot shows them: as declared, or in natural order."""
    inner = part.arguments[0] if isinstance(part, Call) else part
    found = model.schema.variables.get(inner.name) if isinstance(inner, Name) else None
    is_listed = isinstance(part, Call) and (is_cut(part) or list_of(part, "levels"))
    if is_listed and (factor := model.schema.factor_of(part)):
        return np.argsort(find_levels(levels, factor.levels)).tolist()
    is_declared = isinstance(found, Levels) and found.is_declared
    # A categorical that nobody gave an order has its levels sorted by code point.
    is_chosen = is_declared and list(levels) != sorted_levels(levels)
    return list(range(len(levels))) if is_chosen else natural_order(levels)


def in_reading_order(model: Model, inputs: Mapping[str, Input]) -> dict[str, Input]:
    calls = (part for part in model.schema.formula.parts if isinstance(part, Call))
    parts = {call.arguments[0]: call for call in calls if list_of(call, "levels")}

    def ordered(found: Input) -> Input:
        if not (isinstance(found, Categories) and found.holds_labels):
            return found
        order = reading_order(model, parts.get(Name(found.name), Name(found.name)), found.levels)
        reference, commonest = order.index(found.reference), order.index(found.commonest)
        levels = tuple(found.levels[at] for at in order)
        return Categories(found.name, levels, reference, commonest, True)

    return {name: ordered(found) for name, found in inputs.items()}


def find_input(model: Model, wanted: str | int) -> str:
    """The model's spelling of a name; a number is a position among an array's columns."""
    names = needed_columns(model)
    text = f"x{wanted}" if isinstance(wanted, int) else str(wanted)
    alike = [name for name in names if folded(name) == folded(text)]
    if text in names or alike:
        return text if text in names else alike[0]
    hint = suggestion(text, names) or (f" It has {listing(names, 20)}." if names else "")
    raise OddsmithError(f"The model has no variable {text!r}.{hint}")


def value_of(found: Input, given: object, subject: str) -> float:
    """The number that stands for a value which the user gave; `subject` begins the error."""
    level = plain_level(given)
    number, start = as_number(level), f"{subject} {found.name!r} the value {given!r}"
    if not isinstance(found, Categories):
        if number is None or not np.isfinite(number):
            raise OddsmithError(f"{start}. Give a number.")
        return number
    if isinstance(found, Intervals) and number is not None and np.isfinite(number):
        is_label = isinstance(level, str) and level in found.levels
        level = level if is_label else found.cut.levels[found.cut(np.array([number])).codes[0]]
    (position,) = find_levels([level], found.levels)
    if position < 0:
        raise OddsmithError(f"{start}, but the model knows only {listing(found.levels)}.")
    return found.values[position]


def held_values(model: Model, inputs: Mapping[str, Input], at: Mapping[str, Level]) -> Setting:
    """Each input's typical value, or the one that `at` gives."""
    held = {name: found.typical for name, found in inputs.items()}
    for given, value in at.items():
        found = inputs[find_input(model, given)]
        held[found.name] = value_of(found, value, "at gives")
    fixed = {find_input(model, given) for given in at}
    return held | {n: v for n, v in _implied(model, inputs, held).items() if n not in fixed}


def _implied(model: Model, inputs: Mapping[str, Input], held: Setting) -> Setting:
    """The values that aliased variables must have beside the others, to get a prediction."""
    if not any(name in inputs for name in model.aliased):
        return {}
    first = next(iter(held))
    prediction = predict_frame(model, frame_at(inputs, held, {first: [held[first]]}), "nan")
    implied, solution = {}, model.solution
    for row in to_host(prediction.matrix.dense()):  # there is none if a term has no value
        for name, at, rule in zip(
            model.aliased, solution.aliased, solution.dependencies, strict=True
        ):
            value, found = float(f"{row[at] - rule @ row / rule[at]:.12g}"), inputs.get(name)
            if isinstance(found, Quantity):
                implied[name] = value
            elif found is not None and round(value, 6) in found.values:
                implied[name] = round(value, 6) + 0
    return implied


def frame_at(
    inputs: Mapping[str, Input], held: Setting, varied: Mapping[str, Sequence[float] | np.ndarray]
) -> Frame:
    """Made-up rows, in which some inputs vary and the others are held."""
    n_rows = len(next(iter(varied.values())))

    def column(found: Input) -> Column:
        values = varied[found.name] if found.name in varied else held[found.name]
        return column_at(found, np.broadcast_to(values, n_rows).astype(float))

    return Frame({name: column(found) for name, found in inputs.items()}, range(n_rows))


def column_at(found: Input, values: np.ndarray) -> Column:
    if isinstance(found, Categories) and found.holds_labels:
        return Labels(values.astype(int), found.levels)
    return Numbers(values, isinstance(found, Categories) and found.levels[0] is False)


def widened(found: Quantity, values: np.ndarray) -> Quantity:
    """The same input with its range cut to round values, but still covering these."""
    low, high = found.inner_range
    return replace(found, low=float(values.min(initial=low)), high=float(values.max(initial=high)))
