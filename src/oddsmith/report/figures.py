"""Numbers as a reader wants them."""

from collections.abc import Iterable
from math import floor, isfinite, isnan, log10

from oddsmith.design.columns import Level


def figure(value: float, digits: int = 3) -> str:
    """Show this many significant digits, and an exponent only for very large or small values."""
    if isnan(value):
        return ""
    if not isfinite(value) or value == 0:
        return f"{value + 0:g}"
    magnitude = floor(log10(abs(float(f"{value:.{digits - 1}e}"))))
    if not -4 <= magnitude < 6:
        return f"{value:.{max(digits - 2, 1)}e}"
    return f"{value:.{max(0, digits - 1 - magnitude)}f}"


def ratio(value: float) -> str:
    """An odds ratio, with more digits where three would hide which side of 1 it is on."""
    digits = 3
    while digits < 6 and value != 1 and float(figure(value, digits) or 0) == 1:
        digits += 1
    return figure(value, digits)


def effect_texts(values: Iterable[float], is_ratio: bool) -> list[str]:
    """An estimate and its interval's ends, with more digits if the ends would read the same."""
    estimate, low, high = map(float, values)
    usual = [ratio(value) if is_ratio else figure(value, 4) for value in (estimate, low, high)]
    wider = ([figure(value, digits) for value in (estimate, low, high)] for digits in range(4, 9))
    return next((texts for texts in (usual, *wider) if texts[1] != texts[2]), usual)


def metric_text(value: float, of_classes: bool) -> str:
    return f"{value:z.3f}" if of_classes and not isnan(value) else figure(value, 4)


def p_value(value: float) -> str:
    if isnan(value):
        return ""
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def interval(low: str, high: str) -> str:
    return f"{low} to {high}" if low and high else ""


def count(value: float) -> str:
    return f"{value:,.0f}" if float(value).is_integer() else f"{value:,.1f}"


def counted(value: float, noun: str) -> str:
    return f"{count(value)} {noun}{'' if value == 1 else 's'}"


def value_text(value: Level) -> str:
    """A label as it is, and a number with all the digits that it was given."""
    return f"{value + 0:.12g}" if isinstance(value, float) else str(value)
