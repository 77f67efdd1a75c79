"""The expressions of a formula as plain data, and how they are spelled."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Name:
    name: str


@dataclass(frozen=True, slots=True)
class Constant:
    value: bool | int | float | str


@dataclass(frozen=True, slots=True)
class Listed:
    """A list of constants, which stands only as an argument: knots, breaks, levels or labels."""

    value: tuple[bool | int | float | str, ...]


@dataclass(frozen=True, slots=True)
class Dot:
    """Every column that has no other role. It is gone once a formula is expanded."""


@dataclass(frozen=True, slots=True)
class Call:
    function: str
    arguments: tuple["Expression", ...]
    keywords: tuple[tuple[str, Constant | Listed], ...] = ()


@dataclass(frozen=True, slots=True)
class Unary:
    operator: str
    operand: "Expression"


@dataclass(frozen=True, slots=True)
class Chain:
    """Operands joined by operators of one precedence, kept flat so that long sums nest little."""

    operands: tuple["Expression", ...]
    operators: tuple[str, ...]


Expression = Name | Constant | Listed | Dot | Call | Unary | Chain

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
PRECEDENCE = (
    {"|": 1, "&": 2}
    | dict.fromkeys(COMPARISONS, 4)
    | {"+": 5, "-": 5, "*": 6, "/": 6, ":": 7, "**": 9}
)
UNARY_PRECEDENCE = {"!": 3, "-": 8, "+": 8}
NAME_PATTERN = r"(?:[^\W\d]|\.(?=[^\W\d]))[\w.\u0300-\u036f]*"
TRUTH_VALUES = {"True": True, "TRUE": True, "False": False, "FALSE": False}

_PLAIN_NAME = re.compile(NAME_PATTERN)


def spell(expression: Expression) -> str:
    """Write an expression so that it parses back to itself."""
    match expression:
        case Name(name):
            is_plain = _PLAIN_NAME.fullmatch(name) and name not in TRUTH_VALUES
            return name if is_plain else "`" + name.replace("`", "``") + "`"
        case Constant(str(text)):
            return f'"{text}"' if "'" in text else f"'{text}'"
        case Constant(value):
            return repr(value)
        case Listed(values):
            return f"[{', '.join(spell(Constant(value)) for value in values)}]"
        case Call(function, arguments, keywords):
            named = [f"{keyword}={spell(value)}" for keyword, value in keywords]
            return f"{function}({', '.join([*map(spell, arguments), *named])})"
        case Unary(operator, operand):
            return operator + _bracketed(operand, UNARY_PRECEDENCE[operator])
        case Chain((base, exponent), ("**",)):
            return f"{_bracketed(base, 10)} ** {_bracketed(exponent, 9)}"
        case Chain(operands, operators):
            spelled = [_bracketed(part, PRECEDENCE[operators[0]] + 1) for part in operands]
            rest = zip(operators, spelled[1:], strict=True)
            return spelled[0] + "".join(f" {operator} {part}" for operator, part in rest)
    return "."


def _bracketed(expression: Expression, needed: int) -> str:
    match expression:
        case Chain(_, operators) if PRECEDENCE[operators[0]] < needed:
            return f"({spell(expression)})"
        case Unary(operator, _) if UNARY_PRECEDENCE[operator] < needed:
            return f"({spell(expression)})"
    return spell(expression)


def label(expression: Expression) -> str:
    """Name an expression in results; a bare column needs no backticks there."""
    return expression.name if isinstance(expression, Name) else spell(expression)


def children(expression: Expression) -> tuple[Expression, ...]:
    match expression:
        case Call(_, parts, _) | Chain(parts, _):
            return parts
        case Unary(_, operand):
            return (operand,)
    return ()


def walk(expression: Expression) -> Iterator[Expression]:
    """Visit every part, each after the parts inside it."""
    for child in children(expression):
        yield from walk(child)
    yield expression


def columns_in(*expressions: Expression) -> list[str]:
    parts = (part for expression in expressions for part in walk(expression))
    return list(dict.fromkeys(part.name for part in parts if isinstance(part, Name)))


def renamed(expression: Expression, names: Mapping[str, str]) -> Expression:
    match expression:
        case Name(name):
            return Name(names.get(name, name))
        case Call(function, arguments, keywords):
            return Call(function, tuple(renamed(part, names) for part in arguments), keywords)
        case Unary(operator, operand):
            return Unary(operator, renamed(operand, names))
        case Chain(operands, operators):
            return Chain(tuple(renamed(part, names) for part in operands), operators)
    return expression
