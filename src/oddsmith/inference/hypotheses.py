"""Read linear combinations of coefficients, as in "10 * age - sex[T.male] = 0"."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from oddsmith.design.columns import Level
from oddsmith.errors import OddsmithError, listing, suggestion
from oddsmith.model.model import Model

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_OPERATOR = re.compile(r"\s*(==?|[-+*/]|$)\s*")
_SIGN = re.compile(r"\s*([-+]?)\s*")
_EXAMPLE = 'Write a sum of coefficients, as in "2 * a - b" or "a = b".'

_Key = tuple[int | None, int]  # a class's row of coefficients, if it is named, and a column


@dataclass(frozen=True)
class Hypotheses:
    keys: dict[str, list]  # `term`, after `class` if there are over two
    weights: np.ndarray  # (q, m p)
    nulls: np.ndarray  # (q,)


def read_hypotheses(model: Model, given: Any) -> Hypotheses:
    """Take a text, a mapping from names to weights, a row of numbers, or a list of these.

    With over two classes a name may start with its class, as in "b: age". A combination that
    names no class stands for one in each.
    """
    is_one = isinstance(given, str | Mapping) or not np.iterable(given)
    items = [given] if is_one else list(given)
    items = [items] if items and all(isinstance(item, Real) for item in items) else items
    if not items:
        raise OddsmithError(f"There is nothing to test. {_EXAMPLE}")
    names, (m, p) = _names(model), model.solution.coef.shape
    modelled = model.response.predictor_labels
    labels, classes, weights, nulls = [], list[Level | None](), [], []
    for number, item in enumerate(items, 1):
        label, by_key, null = _read(model, names, item, number)
        is_named = {row is not None for row, _ in by_key}
        if len(is_named) > 1:
            raise OddsmithError(f"In {label!r}, name the class of every coefficient, or of none.")
        for row in [None] if True in is_named else range(m):
            combination = np.zeros((m + 1, p))  # the last row is the baseline's, which is zero
            for (named, column), weight in by_key.items():
                combination[row if named is None else named, column] += weight
            if not (np.isfinite([*combination.flat, null]).all() and combination[:m].any()):
                raise OddsmithError(f"{label!r} needs a coefficient with a finite weight.")
            labels.append(label)
            classes.append(modelled[row] if modelled and row is not None else None)
            weights.append(combination[:m].ravel())
            nulls.append(null)
    keys: dict[str, list] = {"class": classes, "term": labels} if modelled else {"term": labels}
    return Hypotheses(keys, np.array(weights), np.array(nulls))


def _names(model: Model) -> dict[str, _Key]:
    columns, response = model.schema.names, model.response
    names: dict[str, _Key] = {}
    if response.predictor_labels:
        for row, label in enumerate(response.classes.coded, -1):
            for colon in (":", ": "):
                names |= {f"{label}{colon}{name}": (row, at) for at, name in enumerate(columns)}
    return names | {name: (None, at) for at, name in enumerate(columns)}


def _read(
    model: Model, names: dict[str, _Key], item: Any, number: int
) -> tuple[str, dict[_Key, float], float]:
    """A label, the weights and the value under the null hypothesis."""
    if isinstance(item, str):
        return item.strip(), *_parse(item, names)
    p = model.schema.n_columns
    if isinstance(item, Mapping) and all(isinstance(weight, Real) for weight in item.values()):
        spelled = {
            ": ".join(map(str, key)) if isinstance(key, tuple) else str(key): float(weight)
            for key, weight in item.items()
        }
        for name in spelled.keys() - names.keys():
            raise _unknown(name, names)
        label = " + ".join(name if w == 1 else f"{w:g} * {name}" for name, w in spelled.items())
        label = label.replace("+ -1 * ", "- ").replace("+ -", "- ")
        return label, {names[name]: weight for name, weight in spelled.items()}, 0.0
    row, size = np.asarray(item), model.solution.coef.size
    if row.dtype.kind not in "biuf" or row.shape != (size,):
        raise OddsmithError(f"A combination is a text, a dict or {size:,} numbers. {_EXAMPLE}")
    return f"combination {number}", {divmod(at, p): w for at, w in enumerate(row.tolist())}, 0.0


def _parse(text: str, names: dict[str, _Key]) -> tuple[dict[_Key, float], float]:
    """Names hold operators of their own, so at each place the longest one that fits is taken."""
    weights: dict[_Key | None, float] = defaultdict(float)
    lengths = sorted({len(name) for name in names}, reverse=True)
    at, side, operator, key, weight = 0, 1.0, "+", None, 1.0
    while operator:
        sign = _SIGN.match(text, at)
        assert sign is not None
        at, weight = sign.end(), -weight if sign[1] == "-" else weight
        ends = (at + length for length in lengths if at + length <= len(text))
        end = next((e for e in ends if text[at:e] in names and _OPERATOR.match(text, e)), None)
        if end is not None and key is None and operator != "/":
            key = names[text[at:end]]
        elif (number := _NUMBER.match(text, at)) and _OPERATOR.match(text, number.end()):
            end, value = number.end(), float(number[0])
            weight = weight * value if operator != "/" else weight / value if value else np.nan
        elif end is None and text[at:].strip():
            raise _unknown(re.split(r"\s[-+*/]\s|=", text[at:])[0].strip(), names)
        else:
            raise OddsmithError(f"{text!r} is not a linear combination. {_EXAMPLE}")
        following = _OPERATOR.match(text, end)
        assert following is not None
        at, operator = following.end(), following[1]
        if operator not in ("*", "/"):
            weights[key] += side * weight
            if operator.startswith("=") and side < 0:
                raise OddsmithError(f"{text!r} has more than one '='. Give a list of hypotheses.")
            side = -1.0 if operator.startswith("=") else side
            key, weight = None, -1.0 if operator == "-" else 1.0
    constant = weights.pop(None, 0.0)
    return {key: weight for key, weight in weights.items() if key is not None}, 0.0 - constant


def _unknown(name: str, names: dict[str, _Key]) -> OddsmithError:
    plain = [known for known, (row, _) in names.items() if row is None]
    hint = suggestion(name, names) or f" It has {listing(plain, 20) or 'none'}."
    return OddsmithError(f"The model has no coefficient {name!r}.{hint}")
