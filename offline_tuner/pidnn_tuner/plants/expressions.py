"""Users' formulas as CasADi expressions. The text is parsed, never run."""

import inspect
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, reduce
from typing import NamedTuple, NoReturn, TypeAlias

import casadi as ca

from pidnn_kernel.errors import InputError
from pidnn_kernel.files.schema import find_name

MAX_LENGTH = 100_000
MAX_NESTING = 100

Functions: TypeAlias = Mapping[str, Callable[..., ca.SX]]

FUNCTIONS: Functions = {
    "min": lambda a, b, *more: reduce(ca.fmin, more, ca.fmin(a, b)),
    "max": lambda a, b, *more: reduce(ca.fmax, more, ca.fmax(a, b)),
    "clip": lambda x, low, high: ca.fmin(ca.fmax(x, low), high),
    "where": lambda condition, then, otherwise: ca.if_else(condition, then, otherwise),
    "abs": lambda x: ca.fabs(x),
    "sign": lambda x: ca.sign(x),
    "sqrt": lambda x: ca.sqrt(x),
    "exp": lambda x: ca.exp(x),
    "log": lambda x: ca.log(x),
    "log10": lambda x: ca.log(x) / math.log(10),
    "sin": lambda x: ca.sin(x),
    "cos": lambda x: ca.cos(x),
    "tan": lambda x: ca.tan(x),
    "atan": lambda x: ca.atan(x),
    "tanh": lambda x: ca.tanh(x),
}

_COMPARISON, _SIGN, _POWER = 3, 6, 7
_OPERATORS: dict[str, tuple[int, Callable[[ca.SX, ca.SX], ca.SX]]] = {
    "or": (1, ca.logic_or), "and": (2, ca.logic_and),
    "<": (_COMPARISON, operator.lt), "<=": (_COMPARISON, operator.le), "==": (_COMPARISON, operator.eq),
    ">": (_COMPARISON, operator.gt), ">=": (_COMPARISON, operator.ge), "!=": (_COMPARISON, operator.ne),
    "+": (4, operator.add), "-": (4, operator.sub), "*": (5, operator.mul), "/": (5, operator.truediv),
    "^": (_POWER, operator.pow), "**": (_POWER, operator.pow),
}  # fmt: skip
_WORD = r"(?:[^\W\d]\w*|`[^`]+`)"
_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    rf"|(?P<symbol>\*\*|[<>=!]=|(?:and|or)\b|[-+*/^<>(),])|(?P<name>{_WORD}(?:\.{_WORD})*)|(?P<stray>\S)"
)
# What a formula pasted from a paper holds in place of minus and times.
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00d7\u00b7", "--**")


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


def parse(text: str, names: Mapping[str, ca.SX], where: str, functions: Functions | None = None) -> ca.SX:
    """Turn a formula into an expression of `names`.

    Parameters
    ----------
    text
        The formula. A name with spaces or signs goes in backticks. Dotted names are looked up whole.
    names
        The value of each name.
    where
        The file and key, which start every error message.
    functions
        Functions beside `FUNCTIONS`. One may raise ValueError to refuse its arguments.

    Examples
    --------
    >>> float(parse("-`flow rate`^2", {"flow rate": ca.SX(3)}, "example"))
    -9.0
    """
    parser = _Parser(text, names, where, {**FUNCTIONS, **(functions or {})})
    value = parser.expression(0, 0)
    if parser.next.kind != "end":
        parser.fail("expected an operator, such as *")
    return value


def mentioned(text: str) -> Iterator[str]:
    """The names in a formula, without those of the functions it calls."""
    for match in _TOKEN.finditer(text):
        if match.lastgroup == "name" and not text[match.end() : match.end() + 20].lstrip().startswith("("):
            yield match.group().replace("`", "")


@lru_cache(64)
def _signature(function: Callable[..., ca.SX]) -> inspect.Signature:
    return inspect.signature(function)


class _Parser:
    """Precedence climbing."""

    def __init__(self, text: str, names: Mapping[str, ca.SX], where: str, functions: Functions) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"{where}: longer than {MAX_LENGTH:,} characters. Split it into named equations.")
        self.text, self.names, self.where, self.functions = text, names, where, functions
        self.matches = _TOKEN.finditer(text.translate(_TYPOGRAPHY))
        self.next = _Token("start", "", 0)
        self.take()

    def take(self) -> _Token:
        taken, match = self.next, next(self.matches, None)
        if match is None:
            self.next = _Token("end", "", len(self.text))
        else:
            self.next = _Token(str(match.lastgroup), self.text[slice(*match.span())], match.start())
            if match.lastgroup == "symbol":
                self.next = self.next._replace(text=match.group())
        return taken

    def accept(self, symbol: str) -> bool:
        return self.next.text == symbol and bool(self.take())

    def fail(self, problem: str) -> NoReturn:
        start = self.next.start
        place = "the end" if start == len(self.text) else f"character {start + 1}, {self.text[start:][:20]!r}"
        raise InputError(f"{self.where}: {problem}, at {place}")

    def expression(self, floor: int, depth: int) -> ca.SX:
        if depth > MAX_NESTING:
            self.fail(f"nested more than {MAX_NESTING} deep. Split it into named equations")
        value, last = self.operand(depth + 1), 0
        while self.next.text in _OPERATORS and (rank := _OPERATORS[self.next.text][0]) > floor:
            if rank == last == _COMPARISON:
                self.fail("comparisons do not chain. Write a < b and b < c")
            apply = _OPERATORS[self.take().text][1]
            # A power groups to the right, and binds tighter than a sign on its left.
            value, last = apply(value, self.expression(_SIGN if rank == _POWER else rank, depth + 1)), rank
        return value

    def operand(self, depth: int) -> ca.SX:
        if self.next.text in ("-", "+"):
            return (-1 if self.take().text == "-" else 1) * self.expression(_SIGN, depth)
        if self.accept("("):
            value = self.expression(0, depth)
            self.close()
            return value
        if self.next.kind == "number":
            if not math.isfinite(float(self.next.text)):
                self.fail("the number is too large")
            return ca.SX(float(self.take().text))
        if self.next.kind != "name":
            self.fail("expected a number, a name or (")
        name = self.take().text.replace("`", "")
        if self.accept("("):
            return self.call(name, depth)
        if name in self.names:
            return self.names[name]
        if name == "pi":
            return ca.SX(math.pi)
        found = find_name(name, self.names, self.where, "name")
        if len(found) == 1:
            # Only their case tells t from T, or k from K.
            raise InputError(f"{self.where}: unknown name '{name}'. Define it, or write '{found}' if you mean that.")
        return self.names[found]

    def call(self, name: str, depth: int) -> ca.SX:
        function = self.functions[find_name(name, self.functions, self.where, "function")]
        arguments = [self.expression(0, depth)]
        while self.accept(","):
            arguments.append(self.expression(0, depth))
        self.close()
        try:
            _signature(function).bind(*arguments)
        except TypeError:
            usage = ", ".join(_signature(function).parameters)
            raise InputError(f"{self.where}: write {name}({usage}), not {len(arguments)} argument(s)") from None
        try:
            return ca.SX(function(*arguments))
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"{self.where}: {name}(): {error}") from None

    def close(self) -> None:
        if not self.accept(")"):
            self.fail("expected an operator or )")
