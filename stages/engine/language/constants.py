"""Works out the constants that `#const` and `-c` define."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ....schemas.errors import InputError
from ..core.names import WIDE_INTEGER, Constant, is_wide
from .parser import is_one_value, parse_term
from .places import RuleFile
from .printer import term_text
from .source import Source
from .tree import Function, Operation, Term, subterms
from .values import HugePowerError, UndefinedError, Value, compute, evaluate, term_of
from .xlog.checks import symbol_definitions

_WRAPS = "is computed in 32 bits, and passes them. Write the number out, or compute it in a rule."


class Constants:
    """The constants of a program. Those that are `given` take the place of the files' own."""

    def __init__(
        self, sources: Sequence[Source], given: Mapping[str, str], over_tables: bool
    ) -> None:
        self.given = {name: _given_term(name, text) for name, text in given.items()}
        self.options = [f"--const={name}={term_text(term)}" for name, term in self.given.items()]
        """For clingo, which also gets the files' `#const` statements, and `symbols`."""
        self.symbols = symbol_definitions(sources, over_tables)
        written = [found for source in sources for found in source.declared("#const")]
        written = sorted(written + self.symbols, key=lambda found: found.overrides)
        self._written = {found.name: found.value for found in written if found.value} | self.given
        places = {found.name: found.place for found in written}
        self.values: dict[str, Term] = {}
        """With their arithmetic done, and other constants replaced."""
        for name, term in self._written.items():
            try:
                self.values[name] = self._worked_out(term, frozenset([name]))
            except (OverflowError, HugePowerError):
                if name in given:
                    raise InputError(
                        f"The constant `{name}` {_WRAPS}", ("constants", name)
                    ) from None
                raise places[name].error(f"`{name}` {_WRAPS}") from None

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
        """clingo does this too, in 32 bits, so a result that needs more raises OverflowError."""
        if isinstance(term, Constant):
            name = str(term.value)
            is_defined = term.bare and name in self._written.keys() - within
            return self._worked_out(self._written[name], within | {name}) if is_defined else term
        assert isinstance(term, Function | Operation)
        arguments = tuple(self._worked_out(argument, within) for argument in term.arguments)
        if isinstance(term, Function):
            return Function(term.name, arguments)
        try:
            result = term_of(evaluate(Operation(term.sign, arguments)))
        except HugePowerError:
            raise
        except UndefinedError:
            return Operation(term.sign, arguments)
        if any(
            isinstance(number, Constant) and is_wide(number.value)
            for number in (*arguments, result)
        ):
            raise OverflowError
        return result


def _given_term(name: str, text: str) -> Term:
    try:
        term = parse_term(RuleFile(Path(name), text).whole)
        inside = list(subterms([term]))[1:]
        is_narrow = not any(isinstance(part, Constant) and is_wide(part.value) for part in inside)
        if is_one_value(term) and is_narrow and evaluate(term) is not None:
            return term
    except HugePowerError:
        raise InputError(f"The constant `{name}` {_WRAPS}", ("constants", name)) from None
    except (InputError, UndefinedError):
        pass
    raise InputError(
        f"The constant `{name}` cannot be `{text}`. Give an integer, a name that starts "
        'with a lower-case letter, or text in double quotes, such as "North".',
        ("constants", name),
    )


def read_value(text: str) -> Value | None:
    """Reads a value as clingo spells it, or returns None if the text is anything else."""
    try:
        term = parse_term(RuleFile(Path(), text).whole, is_own=True)
        if isinstance(term, Function) and term.name == WIDE_INTEGER:
            return int(evaluate(term.arguments[0]))
        operations = (inner for inner in subterms([term]) if isinstance(inner, Operation))
        is_plain = all((inner.sign, len(inner.arguments)) == ("-", 1) for inner in operations)
        return evaluate(term) if is_plain and is_one_value(term) else None
    except (InputError, UndefinedError, ValueError, TypeError):
        return None
