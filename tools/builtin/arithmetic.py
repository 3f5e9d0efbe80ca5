"""`calculator`: arithmetic on exact fractions, read by a parser that knows nothing else."""

import decimal
import math
import operator
import re
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any

from pydantic import Field

from honed.tools.declare import tool
from honed.tools.errors import ToolError
from honed.tools.toolset import Toolset

MAX_CHARACTERS = 1000
MAX_DEPTH = 50
MAX_DIGITS = 1000

_TOO_LARGE = 10**MAX_DIGITS
_EXACT_BITS = 8000
_ROUNDED_DIGITS = 15

_TOKEN = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|[a-z][a-z0-9]*|//|\S")
_GROUPED = re.compile(r"(?<![0-9.,])[1-9][0-9]{0,2}(?:,[0-9]{3})+(?![0-9]|,[0-9])")
_SPELLINGS = {"**": "^", "\u00d7": "*", "÷": "/", "\u2212": "-", "π": "pi", "math.": "", "$": "", "€": "", "£": ""}


def calculator() -> Toolset:
    """The tool `calculate`."""

    @tool(effect="read")
    def calculate(expression: Annotated[str, Field(max_length=MAX_CHARACTERS)]) -> str:
        """Work out a maths expression.

        Args:
            expression: Such as (19.99 + 5) * 3, 15% of 80, 2^10 or sqrt(2).
        """
        try:
            return _Calculation(expression).result()
        except ZeroDivisionError:
            raise ToolError("It divides by zero.") from None
        except (OverflowError, decimal.Overflow):
            raise ToolError("A number in it is too large.") from None
        except (ValueError, decimal.InvalidOperation):
            raise ToolError("It has no answer among the real numbers.") from None

    return Toolset("calculator", [calculate])


def _whole(number: Fraction) -> int:
    if number.denominator != 1:
        raise ToolError("A whole number is needed there.")
    if abs(number) > MAX_DIGITS:
        raise OverflowError
    return int(number)


def _round(number: Fraction, places: Fraction = Fraction(0)) -> Fraction:
    """Halves go away from zero, as on an invoice."""
    scale = Fraction(10) ** _whole(places)
    return math.floor(abs(number) * scale + Fraction(1, 2)) / scale * (-1 if number < 0 else 1)


def _of_angle(function: Callable[[float], float]) -> Callable[[Fraction], float]:
    """Pi is not exact, so sin(pi) would be a speck and not 0."""
    return lambda angle: 0.0 if abs(value := function(float(angle))) < 1e-15 * min(abs(float(angle)), 100) else value


_OPERATORS: dict[str, Callable[[Fraction, Fraction], Any]] = {
    **dict.fromkeys(("*", "x", "of"), operator.mul),
    **dict.fromkeys(("%", "mod"), operator.mod),
    "/": operator.truediv,
    "//": operator.floordiv,
}
_CONSTANTS = {"pi": math.pi, "e": math.e}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "round": _round,
    "floor": math.floor,
    "ceil": math.ceil,
    "min": lambda *numbers: min(numbers),
    "max": lambda *numbers: max(numbers),
    "sum": lambda *numbers: sum(numbers),
    "mean": lambda *numbers: sum(numbers) / len(numbers),
    "factorial": lambda number: math.factorial(_whole(number)),
    "ln": math.log,
    **{name: _of_angle(getattr(math, name)) for name in ("sin", "cos", "tan")},
    **{name: getattr(math, name) for name in ("sqrt", "exp", "log", "log2", "log10", "asin", "acos", "atan")},
    "radians": math.radians,
    "degrees": math.degrees,
}


class _Calculation:
    """Recursive descent, with a method for each level of precedence."""

    def __init__(self, expression: str) -> None:
        text = expression.lower().rstrip("= \n")
        for written, meant in _SPELLINGS.items():
            text = text.replace(written, meant)
        if not re.search(r"(min|max|sum|mean|round|log)\s*\(", text):
            text = _GROUPED.sub(lambda number: number[0].replace(",", ""), text)
        elif _GROUPED.search(text) and re.search(r",[\s0]", text):
            raise ToolError("Write numbers without commas, and put a space after each comma between them.")
        self._tokens: list[str] = [*_TOKEN.findall(text), "", ""]
        self._at = self._depth = 0
        self._exact = True
        self._context = decimal.Context(prec=50, Emax=MAX_DIGITS, Emin=-MAX_DIGITS)

    def result(self) -> str:
        value = self._sum()
        self._expect("")
        if self._exact and value.denominator == 1:
            return str(value)
        self._context.clear_flags()
        number = self._decimal(value)
        if not self._exact or self._context.flags[decimal.Inexact]:
            self._context.prec = _ROUNDED_DIGITS
        number = self._context.normalize(number)
        return format(number, "f" if -_ROUNDED_DIGITS < number.adjusted() < self._context.prec else "e")

    def _sum(self) -> Fraction:
        total = self._product()
        while sign := self._take("+", "-"):
            start, term = self._at, self._product()
            # As on a desk calculator, 80 + 15% adds 15% of 80. Two percentages just add up.
            if self._tokens[start + 1 : self._at] == ["%"] and not self._only_percentages(start - 1):
                term *= total
            total = self._bounded(total + term if sign == "+" else total - term)
        return total

    def _only_percentages(self, end: int) -> bool:
        return re.search(r"(^|[(,])([+-]?[0-9.]+%)+$", "".join(self._tokens[:end])) is not None

    def _product(self) -> Fraction:
        value = self._signed()
        while symbol := self._take(*_OPERATORS):
            value = self._bounded(_OPERATORS[symbol](value, self._signed()))
        return value

    def _signed(self) -> Fraction:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise ToolError(f"It is nested more than {MAX_DEPTH} deep.")
        sign = self._take("+", "-")
        value = self._signed() if sign else self._power()
        self._depth -= 1
        return -value if sign == "-" else value

    def _power(self) -> Fraction:
        base = self._atom()
        # Before a number or a bracket, % is the remainder.
        if not re.match(r"[0-9.(]", self._tokens[self._at + 1]) and self._take("%"):
            base /= 100
        if not self._take("^"):
            return base
        exponent = self._signed()
        if base == 0 and exponent < 0:
            raise ZeroDivisionError
        if exponent.denominator == 1 and abs(exponent) * (_bits(base) - 1) <= _EXACT_BITS:
            return self._bounded(base ** int(exponent))
        self._exact = False
        return self._bounded(self._context.power(self._decimal(base), self._decimal(exponent)))

    def _atom(self) -> Fraction:
        if self._take("("):
            value = self._sum()
            self._expect(")")
            return value
        if name := self._take(*_CONSTANTS):
            return self._bounded(_CONSTANTS[name])
        if name := self._take(*_FUNCTIONS):
            return self._call(name)
        if not re.match(r"\.?[0-9]", token := self._tokens[self._at]):
            raise self._unexpected()
        self._at += 1
        if abs(int(token.partition("e")[2] or 0)) > MAX_DIGITS:
            raise OverflowError
        return self._bounded(Fraction(token))

    def _call(self, name: str) -> Fraction:
        self._expect("(")
        arguments = [self._sum()]
        while self._take(","):
            arguments.append(self._sum())
        self._expect(")")
        try:
            return self._bounded(_FUNCTIONS[name](*arguments))
        except TypeError:
            raise ToolError(f"{name} does not take {len(arguments)} numbers.") from None

    def _bounded(self, number: Fraction | Decimal | float) -> Fraction:
        """The number as a fraction that is small enough to go on working with quickly."""
        if isinstance(number, float):
            self._exact, number = False, Decimal(repr(number))
        value = Fraction(number)
        if abs(value) >= _TOO_LARGE:
            raise OverflowError
        if _bits(value) > _EXACT_BITS:
            self._exact, value = False, Fraction(self._decimal(value))
        return value

    def _decimal(self, value: Fraction) -> Decimal:
        return self._context.divide(value.numerator, value.denominator)

    def _take(self, *wanted: str) -> str | None:
        if (token := self._tokens[self._at]) not in wanted:
            return None
        self._at += 1
        return token

    def _expect(self, wanted: str) -> None:
        if self._take(wanted) is None:
            raise self._unexpected()

    def _unexpected(self) -> ToolError:
        if not (token := self._tokens[self._at]):
            return ToolError("The expression is not complete.")
        return ToolError(f'"{token}" does not fit there. Use numbers, + - * / ^ % ( ) and: {", ".join(_FUNCTIONS)}.')


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())
