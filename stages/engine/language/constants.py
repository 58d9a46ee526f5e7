"""Works out the constants that `#const` and `-c` define. Their arithmetic is exact."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path

from ....schemas.errors import InputError
from ..core.formulas import Formula
from ..core.names import WIDE_INTEGER, Constant, is_wide, quoted
from ..core.numbers import days_of, decimal_text
from .arithmetic import EXACT_POWER, EXACT_QUOTIENT, IRRATIONAL, HugePowerError, UndefinedError
from .parser import is_one_value, parse_term
from .places import RuleFile
from .printer import term_text
from .source import Source
from .term_parser import require_shallow
from .tree import Declaration, Function, Operation, Pool, Term, subterms
from .values import UNTOLD, Value, compute, evaluate, term_of
from .xlog.checks import symbol_definitions

_EXACT_SIGNS = {"/": EXACT_QUOTIENT, "**": EXACT_POWER}
_FLOAT = re.compile(r"[-+]?(?:\d{1,99}\.?\d{0,99}|\.\d{1,99})[eE][-+]?\d\d?|[-+]?\.\d{1,99}", re.A)
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?(?:Z|[-+][\d:]+)?")
_TOO_LARGE = "is out of range: integers have 64 bits, and dates end with the year 9999. Mend it."
_TRUNCATES = (
    "has a quotient of integers, which drops its remainder, beside a decimal. "
    "Write a point in the quotient, as in `7.0 / 2`, or give it a constant of its own."
)


class _RefusedError(Exception):
    """Says what is wrong with the constant that is being worked out."""


class Constants:
    """The constants of a program. Those that are `given` take the place of the files' own."""

    def __init__(
        self, sources: Sequence[Source], given: Mapping[str, str], over_tables: bool
    ) -> None:
        self.files = [RuleFile(Path(name), _as_in_rules(text)) for name, text in given.items()]
        """Each value that was given, as a file of its own."""
        self.given = dict(zip(given, map(_given_term, given, self.files), strict=True))
        self.symbols = symbol_definitions(sources, over_tables)
        written = [found for source in sources for found in source.declared("#const")]
        written = sorted(written + self.symbols, key=lambda found: found.overrides)
        self._written = {found.name: found.value for found in written if found.value} | self.given
        places = {found.name: found.place for found in written if found.name not in given}
        self._truncated: dict[int, Term] = {}
        """By identity, the quotients that had a remainder."""
        self.values: dict[str, Term] = {}
        """With their arithmetic done, and other constants replaced.

        An operation is left only where its value is irrational or undefined.
        """
        for name, term in self._written.items():
            try:
                self.values[name] = self._worked_out(term, frozenset([name]))
            except (_RefusedError, RecursionError) as error:
                is_deep = isinstance(error, RecursionError)
                fault = f"`{name}` {'is nested too deeply. Split it up.' if is_deep else error}"
                if name in places:
                    raise places[name].error(fault) from None
                raise InputError(f"The constant {fault}", ("constants", name)) from None
            if name in places:
                require_shallow([self.values[name]], places[name])
        for name, file in zip(given, self.files, strict=True):
            _require_defined(name, self.values[name], file)

    @property
    def options(self) -> list[str]:
        """For clingo, which also gets the files' `#const` statements, and `symbols`."""
        return [f"--const={name}={term_text(self._for_clingo(name))}" for name in self.given]

    def for_clingo(self, declaration: Declaration) -> Declaration:
        """Leaves clingo none of the arithmetic in a `#const`."""
        if declaration.value is None or declaration.name not in self.values:
            return declaration
        return declaration._replace(value=self._for_clingo(declaration.name))

    def _for_clingo(self, name: str) -> Term:
        """A value that clingo cannot compute with is a call, which `guards/` answers."""
        is_plain = not any(map(is_foreign, subterms([self.values[name]])))
        return self.values[name] if is_plain else Operation("@constant", (Constant(name),))

    def folded(self, term: Term) -> Term:
        """Returns the value of a term that has just one, and any other term as it is."""
        try:
            return self._worked_out(term, frozenset()) if is_one_value(term) else term
        except _RefusedError:
            return term

    def resolved(self, value: Value) -> Value:
        """The value, with those of the constants in place of their names."""
        if not isinstance(value, tuple):
            return value
        if value[1:] or (name := value[0].removeprefix("-")) not in self.values:
            return (value[0], *map(self.resolved, value[1:]))
        try:
            defined = evaluate(self.values[name])
            return defined if name == value[0] else compute("-", defined)
        except UndefinedError:
            return value

    def _worked_out(self, term: Term, within: frozenset[str]) -> Term:
        if isinstance(term, Constant):
            name = str(term.value)
            if not term.bare or self._written.get(name, term) == term:
                return term
            if name in within:
                raise _RefusedError("has a cyclic constant definition. Give it a value.")
            return self.values.get(name) or self._worked_out(self._written[name], within | {name})
        assert isinstance(term, Function | Operation)
        arguments = tuple(self._worked_out(argument, within) for argument in term.arguments)
        if isinstance(term, Function):
            return Function(term.name, arguments)
        is_decimal = term.sign in (*IRRATIONAL, EXACT_QUOTIENT) or any(map(_is_decimal, arguments))
        if is_decimal and not self._truncated.keys().isdisjoint(map(id, subterms(term.arguments))):
            raise _RefusedError(_TRUNCATES)
        sign = _EXACT_SIGNS.get(term.sign, term.sign) if is_decimal else term.sign
        try:
            value = evaluate(Operation(sign, arguments))
        except (HugePowerError, OverflowError):
            raise _RefusedError(_TOO_LARGE) from None
        except UndefinedError:
            return Operation(sign, arguments)
        if isinstance(value, Formula):
            return Operation(sign, arguments)
        if not isinstance(value, int | Fraction):
            return term_of(value)
        if not -(2**63) <= value < 2**63:
            raise _RefusedError(_TOO_LARGE)
        if sign == "/" and evaluate(Operation("\\", arguments)):
            self._truncated[id(term)] = term
        return Constant(value, is_decimal=is_decimal or isinstance(value, Fraction))


def _is_decimal(term: Term) -> bool:
    return any(
        part.is_decimal if isinstance(part, Constant) else getattr(part, "sign", "") in IRRATIONAL
        for part in subterms([term])
    )


def is_foreign(term: Term) -> bool:
    """Whether it is arithmetic, or a value that clingo's arithmetic does not take."""
    if isinstance(term, Constant):
        if isinstance(value := term.value, str):
            return days_of(value) is not None
        return isinstance(value, Fraction) or is_wide(value)
    match term:
        case Operation("-", (Constant(bare=True),)):
            return False
    return isinstance(term, Operation)


def _as_in_rules(text: str) -> str:
    """Respells a float such as `1e-05`, and a timestamp. One with a zone is taken in UTC."""
    if _FLOAT.fullmatch(text):
        digits = decimal_text(Fraction(text))
        return digits if "." in digits else f"{digits}.0"
    if not _TIMESTAMP.fullmatch(text):
        return text
    try:
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return text
    text = moment.isoformat(" ")
    return quoted(text.rstrip("0") if moment.microsecond else text.removesuffix(" 00:00:00"))


def _given_term(name: str, file: RuleFile) -> Term:
    try:
        term = parse_term(file.whole)
    except InputError:
        raise _unfit(name, file) from None
    if not is_one_value(term) or re.fullmatch(r'[^"]*\d\s*%\s*', file.text):  # 5% is not 5
        raise _unfit(name, file)
    return term


def _require_defined(name: str, value: Term, file: RuleFile) -> None:
    try:
        evaluate(value)
    except UndefinedError:
        raise _unfit(name, file) from None


def _unfit(name: str, file: RuleFile) -> InputError:
    return InputError(
        f"The constant `{name}` cannot be `{file.text}`. "
        f"Give a number{' (5% is 0.05)' * ('%' in file.text)}, a date such as 2026-01-31, "
        'a name that starts with a lower-case letter, or text in double quotes, such as "North".',
        ("constants", name),
    )


def read_value(text: str) -> Value | None:
    """Reads a value as `spell` or clingo writes it, or returns None for any other text."""
    try:
        term = parse_term(RuleFile(Path(), text).whole, is_own=True)
        if isinstance(term, Function) and term.name == WIDE_INTEGER:
            return int(evaluate(term.arguments[0]))
        operations = (inner for inner in subterms([term]) if isinstance(inner, Operation))
        is_plain = all((inner.sign, len(inner.arguments)) == ("-", 1) for inner in operations)
        has_pool = any(isinstance(inner, Pool) for inner in subterms([term]))
        return evaluate(term, {"_": UNTOLD}) if is_plain and not has_pool else None
    except (InputError, UndefinedError, KeyError, ValueError, TypeError):
        return None
