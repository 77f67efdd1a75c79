"""A nomogram: a scale of points for each variable, and one that turns their total into the risk.

Variables that share a term share their points: one of them gets a scale for each setting of the
others. A curve that turns gets a scale for each stretch on which it rises or falls.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise, product
from math import prod

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from oddsmith.errors import OddsmithError, listing
from oddsmith.inference.contributions import Summand, require_plain_sum, summands
from oddsmith.inference.predictors import (
    Categories,
    Input,
    frame_at,
    in_intervals,
    inputs_of,
    round_step,
)
from oddsmith.inference.variable_effects import setting_text
from oddsmith.model.model import Model
from oddsmith.report.analysis import Analysis
from oddsmith.report.figures import value_text
from oddsmith.report.plots import style
from oddsmith.report.plots.plot import Plot
from oddsmith.report.plots.style import BLUE, INK, PALE, SMALL

_MOST_SCALES = 40
_CURVE_POINTS = 400
_WIDTH, _ROW_HEIGHT = 5.6, 0.44  # inches
_CHARACTER = 100 * 0.062 / _WIDTH  # the points that one character of a tick's label covers
_LONGEST_LABEL = 18
_RISKS = (0.5, 0.1, 0.9, 0.01, 0.99, 0.3, 0.7, 0.05, 0.95, 0.001, 0.999, 0.2, 0.8, 0.4, 0.6, 1e-4)


@dataclass(frozen=True)
class Scale:
    name: str
    labels: list[str]  # the most wanted first
    places: np.ndarray
    ends: tuple[float, float]
    is_complete: bool = False  # whether every label must be shown, as those of levels must

    def moved(self, start: float, factor: float) -> "Scale":
        low, high = ((end - start) * factor for end in self.ends)
        places = (self.places - start) * factor
        return Scale(self.name, self.labels, places, (low, high), self.is_complete)


def nomogram_scales(model: Model, inputs: Mapping[str, Input]) -> tuple[list[Scale], list[str]]:
    """The scales from top to bottom, on a width of 100; and the variables that have no effect."""
    if model.response.predictor_labels:
        raise OddsmithError(
            "A nomogram adds up one score, and this model has one for each class. "
            "Use equation(), or the report's calculator."
        )
    if model.aliased:
        raise OddsmithError(
            f"A nomogram lets every variable move alone, but {listing(model.aliased)} follow "
            "other columns exactly. Leave those out."
        )
    sets, idle = [], []
    least = most = float(model.solution.coef[0, 0]) if model.schema.formula.intercept else 0.0
    for names, own in _sharing(summands(model)):
        scales = list(_scales_of(model, {name: inputs[name] for name in names}, own))
        low, high = min(s.ends[0] for s in scales), max(s.ends[1] for s in scales)
        least, most = least + low, most + high
        if low < high:
            sets.append((scales, low, high))
        else:
            idle += names
        _check_count(sum(len(scales) for scales, _, _ in sets))
    if not sets:
        raise OddsmithError("No variable has an effect, so there is no nomogram. Add some terms.")
    factor = 100 / max(high - low for _, low, high in sets)
    variables = [scale.moved(low, factor) for scales, low, _ in sets for scale in scales]
    total = _numbers("Total points", 0, (most - least) * factor, 10)
    results = (scale.moved(least, 100 / (most - least)) for scale in _results(model, least, most))
    points = _numbers("Points", 0, 100, 10)
    return [points, *variables, total.moved(0, 100 / total.ends[1]), *results], idle


def _check_count(count: int) -> None:
    if count > _MOST_SCALES:
        raise OddsmithError(
            f"The nomogram would have over {_MOST_SCALES} scales. Use fewer variables or "
            "interactions, or the report's calculator."
        )


def _sharing(every: list[Summand]) -> list[tuple[list[str], list[Summand]]]:
    """The sets of variables that terms join, each with those terms."""
    sets: list[tuple[list[str], list[Summand]]] = []
    for summand in every:
        met = [each for each in sets if not {*summand.variables}.isdisjoint(each[0])]
        names = [name for each in met for name in each[0]] + [*summand.variables]
        joined = list(dict.fromkeys(names)), [*(s for each in met for s in each[1]), summand]
        at = sets.index(met[0]) if met else len(sets)
        sets = [*sets[:at], joined, *(each for each in sets[at:] if each not in met)]
    return sets


def _scales_of(model: Model, inputs: dict[str, Input], own: list[Summand]) -> Iterator[Scale]:
    def choices(found: Input) -> list[float]:
        return found.values if isinstance(found, Categories) else found.landmarks

    along = max(inputs.values(), key=lambda f: len(f.levels) if isinstance(f, Categories) else 1e9)
    others = {name: choices(found) for name, found in inputs.items() if found is not along}
    _check_count(prod(map(len, others.values())))
    for values in product(*others.values()):
        held = dict(zip(others, values, strict=True))
        name = f"{along.name} ({setting_text(inputs, held)})" if held else along.name

        def score(x: np.ndarray, held: dict[str, float] = held) -> np.ndarray:
            frame = frame_at(inputs, held | {along.name: 0.0}, {along.name: x})
            return sum((summand.value(model, frame)[0] for summand in own), np.zeros(len(x)))

        if isinstance(along, Categories):
            places = score(np.array(along.values))
            labels = style.labels(list(map(value_text, along.levels)), _LONGEST_LABEL)
            _require_values(along.name, places)
            yield Scale(name, labels, places, (places.min(), places.max()), is_complete=True)
            continue
        if along.low == along.high:
            raise OddsmithError(
                f"The model does not know the range of {along.name!r}, so it cannot draw its "
                "scale. Fit it again from a table."
            )
        low, high = along.inner_range
        x = np.array(along.few_values or np.linspace(low, high, _CURVE_POINTS))
        _require_values(along.name, scores := score(x))
        turns = x[_turns(scores)]
        if not along.few_values:  # a curve is flat at a turn, so a round value near it will do
            step = round_step((high - low) / 30)
            turns[1:-1] = np.round(turns[1:-1] / step) * step
        turns = np.unique(np.clip(turns, x[0], x[-1]))
        for start, end in pairwise(turns):
            inner = x if along.few_values else _ticks(start, end, 10)
            ticks = np.array([end, start, *inner[(inner > start) & (inner < end)]])
            places, part = score(ticks), f", {start:g} to {end:g}" * (len(turns) > 2)
            yield Scale(name + part, [f"{t:g}" for t in ticks], places, (min(places), max(places)))


def _require_values(name: str, scores: np.ndarray) -> None:
    if not np.isfinite(scores).all():
        raise OddsmithError(
            f"The terms of {name!r} have no value in part of its range, so it has no scale. "
            "Use the report's calculator."
        )


def _turns(scores: np.ndarray) -> list[int]:
    """The first and last positions, and those at which the scores change direction."""
    steps = np.diff(scores)
    (moving,) = np.nonzero(np.abs(steps) > 1e-12 * np.abs(scores).max())
    return [0, *moving[1:][np.diff(np.sign(steps[moving])) != 0].tolist(), len(scores) - 1]


def _ticks(low: float, high: float, most: int) -> np.ndarray:
    ticks = np.array(MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high))
    slack = 1e-9 * (high - low)
    return ticks[(ticks >= low - slack) & (ticks <= high + slack)] + 0.0


def _numbers(name: str, low: float, high: float, most: int) -> Scale:
    ticks = _ticks(low, high, most)
    return Scale(name, [f"{tick:g}" for tick in ticks], ticks, (low, high))


def _results(model: Model, least: float, most: float) -> Iterator[Scale]:
    """On the scale of the linear predictor. Ordered classes get the risk of each or a higher."""
    response = model.response
    if not response.has_classes:
        yield _numbers(response.predicted, least, most, 10)
        return
    eta = np.linspace(least, most, 4_000)
    at_least = np.cumsum(model.family.mean(eta[None])[::-1], axis=0)[::-1]
    for code, risks in enumerate(at_least[1:], 1):
        shown = [risk for risk in _RISKS if risks[0] <= risk <= risks[-1]]
        shown = shown if len(shown) > 3 else _ticks(risks[0], risks[-1], 8).tolist()
        is_highest = code == len(at_least) - 1
        name = f"P({response.event(code)}{'' if is_highest else ' or higher'})"
        places = np.interp(shown, risks, eta)
        yield Scale(name, [f"{100 * risk:g}%" for risk in shown], places, (least, most))


def nomogram(analysis: Analysis) -> Plot:
    model = analysis.model
    require_plain_sum(model, "nomogram")
    model.response.require_predictions()
    inputs = in_intervals(model, inputs_of(model, analysis.rows))
    scales, idle = nomogram_scales(model, inputs)
    lanes = [_lanes(scale) for scale in scales]
    heights = np.array([1 + 0.3 * max(0, max(own, default=0) - 1) for own in lanes])
    rows = np.cumsum(heights) - heights / 2
    total_at = next(at for at, scale in enumerate(scales) if at and scale.name == "Total points")
    rows[total_at:] += 0.5

    def draw(axes: list[Axes]) -> None:
        (ax,) = axes
        ax.vlines(np.arange(0, 101, 10), rows[0], rows[total_at - 1] + 0.4, color=PALE, lw=0.6)
        for number, (scale, row, own) in enumerate(zip(scales, rows, lanes, strict=True)):
            _draw_scale(ax, scale, row, own, BLUE if 0 < number < total_at else INK)
        ax.set_yticks(rows, style.labels([scale.name for scale in scales], 30, 2), size=SMALL + 0.5)
        ax.set(xticks=[], xlim=(-9, 106), ylim=(rows[-1] + 0.6, rows[0] - 0.6))
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)

    note = (
        "Read each variable's points off the top scale, add them up, and read the result under "
        "the total. Of several scales for one variable, use the one that applies."
    )
    note += f" No points for {listing(idle, 20)}." * bool(idle)
    size = style.text_width([s.name for s in scales], 30) + 1.15 * _WIDTH
    height = _ROW_HEIGHT * (rows[-1] + 1)
    return Plot(f"Nomogram for {model.response.predicted}", draw, (size, height), note)


def _lanes(scale: Scale) -> list[int]:
    """The first line with room for each label: 0 above, 1 below, and so on outwards; else -1."""
    taken: list[tuple[int, float, float]] = []
    lanes = []
    for label, place in zip(scale.labels, scale.places, strict=True):
        reach = (len(label) + 1) * _CHARACTER / 2
        busy = {lane for lane, at, own in taken if abs(at - place) < reach + own}
        lane = min(set(range(len(busy) + 1)) - busy)
        is_crowded = any(abs(at - place) < 0.8 for _, at, _ in taken)
        lanes.append(lane if scale.is_complete or (lane < 2 and not is_crowded) else -1)
        taken += [(lane, place, reach)] * (lanes[-1] >= 0)
    return lanes


def _draw_scale(ax: Axes, scale: Scale, row: float, lanes: list[int], colour: str) -> None:
    ax.hlines(row, *scale.ends, color=colour, linewidth=1.1)
    for label, place, lane in zip(scale.labels, scale.places, lanes, strict=True):
        if lane >= 0:
            side = 1 if lane % 2 else -1
            ax.vlines(
                place, row, row + side * (0.1 + 0.28 * (lane // 2)), color=colour, linewidth=0.8
            )
            height = row + side * (0.27 + 0.28 * (lane // 2))
            ax.text(place, height, label, ha="center", va="center", size=SMALL - 0.5)
