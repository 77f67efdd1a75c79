"""Parse formula text into expressions. Nothing here is ever evaluated as Python."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from math import inf, isfinite

from oddsmith.design import limits, r_habits
from oddsmith.design.expressions import (
    NAME_PATTERN,
    PRECEDENCE,
    TRUTH_VALUES,
    UNARY_PRECEDENCE,
    Call,
    Chain,
    Constant,
    Dot,
    Expression,
    Listed,
    Name,
    Unary,
    spell,
)
from oddsmith.design.functions import checked_call, known_function
from oddsmith.errors import OddsmithError

_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<name>{NAME_PATTERN})
    | `(?P<quoted>(?:[^`]|``)*)`
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<symbol>%in%|\*\*|[=!<>]=|\S)
    )""",
    re.VERBOSE,
)
_INFINITY = ("Inf", "inf", "np.inf")


@dataclass(frozen=True, slots=True)
class _Token:
    kind: str
    text: str
    position: int


def parse_sides(text: str) -> tuple[Expression, Expression]:
    """Parse `response ~ terms` into its two sides."""
    if len(text) > limits.FORMULA_CHARACTERS:
        raise OddsmithError(
            f"The formula has {len(text):,} characters; the limit is "
            f"{limits.FORMULA_CHARACTERS:,}. Use '.' for all other columns."
        )
    if "~" not in text or text.lstrip().startswith("~"):
        raise OddsmithError(
            f"{text[:80]!r} is not a formula: write the response, then ~, then the terms, "
            'as in "disease ~ age + sex".'
        )
    parser = _Parser(text)
    left = parser.expression(1)
    parser.expect("~")
    right = parser.expression(1)
    parser.expect("")
    _refuse_random_effects(right)
    return left, right


def with_dot_less(text: str, names: Iterable[str]) -> str:
    """Rewrite a formula so that '.' no longer holds these columns."""
    less = "".join(f" - {spell(Name(name))}" for name in names)
    if re.search(r"~\s*\.\s*([-+][^.]*)?$", text):
        return text.rstrip() + less
    return _TOKEN.sub(lambda m: f"{m[0][:-1]}(.{less})" if m["symbol"] == "." else m[0], text)


def _refuse_random_effects(terms: Expression) -> None:
    """Before the columns are looked up, since the groups need not be among them."""
    if isinstance(terms, Chain):
        if terms.operators[0] == "|":
            raise OddsmithError(r_habits.NO_RANDOM_EFFECTS)
        for operand in terms.operands:
            _refuse_random_effects(operand)


class _Parser:
    def __init__(self, text: str) -> None:
        self.text, self.at, self.depth = text, 0, 0
        self.tokens = [
            _Token(kind := str(match.lastgroup), match[kind], match.start(kind))
            for match in _TOKEN.finditer(text.rstrip())
        ] + [_Token("symbol", "", len(text))] * 2

    def symbol(self, ahead: int = 0) -> str | None:
        token = self.tokens[self.at + ahead]
        if token.kind != "symbol":
            return None
        return "**" if token.text == "^" else token.text

    def take(self) -> _Token:
        self.at += 1
        return self.tokens[self.at - 1]

    def expect(self, symbol: str) -> None:
        if self.symbol() != symbol:
            raise self.unexpected(repr(symbol) if symbol else "an operator such as '+'")
        self.take()

    def unexpected(self, wanted: str) -> OddsmithError:
        token = self.tokens[self.at]
        before = self.text[max(0, token.position - 30) : token.position].strip()
        if token.kind == "symbol" and not token.text:
            return OddsmithError(f"The formula ends after {before!r}, where it needs {wanted}.")
        if token.kind == "symbol" and token.text in r_habits.OPERATORS:
            return OddsmithError(r_habits.OPERATORS[token.text])
        return OddsmithError(
            f"The formula has {token.text[:40]!r} after {before!r}, where it needs {wanted}. "
            "If that is part of a column's name, put the name in backticks, like `max hr`."
        )

    def deepen(self) -> None:
        self.depth += 1
        if self.depth > 2 * limits.NESTING:
            raise OddsmithError(
                f"The formula nests more than {limits.NESTING} levels deep. "
                "Compute that term as a column of the data."
            )

    def expression(self, lowest: int) -> Expression:
        """Parse operators that bind at least as tightly as `lowest`."""
        depth = self.depth
        self.deepen()
        left = self.operand()
        while (level := PRECEDENCE.get(self.symbol() or "", 0)) >= lowest:
            self.deepen()
            operands, operators = [left], []
            if isinstance(left, Chain) and PRECEDENCE[left.operators[0]] == level in (5, 6):
                operands, operators = list(left.operands), list(left.operators)
            while PRECEDENCE.get(operator := self.symbol() or "") == level:
                self.take()
                operators.append(operator)
                operands.append(self.expression(level if operator == "**" else level + 1))
            left = Chain(tuple(operands), tuple(operators))
        self.depth = depth
        return left

    def operand(self) -> Expression:
        symbol = self.symbol()
        if symbol in UNARY_PRECEDENCE:
            self.take()
            return Unary(symbol, self.expression(UNARY_PRECEDENCE[symbol]))
        if symbol == "(":
            self.take()
            inside = self.expression(1)
            self.expect(")")
            return inside
        if symbol == "|":  # the second of two, as in (x || g)
            raise OddsmithError(r_habits.NO_RANDOM_EFFECTS)
        if symbol not in (None, "."):
            raise self.unexpected("a column")
        token = self.take()
        match token.kind:
            case "symbol":
                return Dot()
            case "number":
                return _number(token.text)
            case "text":
                return Constant(token.text[1:-1])
            case "quoted":
                return Name(token.text.replace("``", "`"))
        if self.symbol() == "(":
            return self.call(token.text)
        return (
            Constant(TRUTH_VALUES[token.text]) if token.text in TRUTH_VALUES else Name(token.text)
        )

    def call(self, function: str) -> Call:
        function, arguments, keywords = known_function(function), [], []
        separator = "("
        while self.symbol() == separator:
            self.take()
            if self.tokens[self.at].kind == "name" and self.symbol(1) == "=":
                keyword = self.take().text
                self.take()
                keywords.append((keyword, self.argument()))
            else:
                arguments.append(self.argument())
            separator = ","
        self.expect(")")
        return checked_call(function, arguments, keywords)

    def argument(self) -> Expression:
        """An expression, or a list written as [1, 2] or as c(1, 2)."""
        token = self.tokens[self.at]
        if (token.kind, token.text, self.symbol(1)) == ("name", "c", "("):
            self.take()
        elif self.symbol() != "[":
            return self.expression(1)
        closing = ")" if self.take().text == "(" else "]"
        values = [self.listed_value()]
        while self.symbol() == ",":
            self.take()
            values.append(self.listed_value())
        self.expect(closing)
        return Listed(tuple(values))

    def listed_value(self) -> bool | int | float | str:
        match found := self.expression(1):
            case Constant(value):
                return value
            case Unary("-", Constant(int(value) | float(value))):
                return -value
            case Name(name) | Unary("-", Name(name)) if name in _INFINITY:
                return inf if isinstance(found, Name) else -inf
        raise OddsmithError(
            f"A list in the formula holds {spell(found)[:40]}. Write out each number, and put "
            'each label in quotes, as in [40, 60] or ["low", "high"].'
        )


def _number(text: str) -> Constant:
    if not isfinite(float(text)):
        raise OddsmithError(f"The number {text[:40]} in the formula is too large. Rescale it.")
    return Constant(int(text) if text.isdigit() and len(text) < 16 else float(text))
