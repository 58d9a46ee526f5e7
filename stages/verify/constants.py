"""Works out the constants that `#const` and `-c` define, with the checker's own arithmetic."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from ..engine.core.names import Constant
from ..engine.language.constants import Constants
from ..engine.language.source import Source
from ..engine.language.tree import Function, Operation, Term, subterms
from .arithmetic import POWER, QUOTIENT, Number, UndefinedError
from .values import compute

_REAL = ("@sqrt", "@ln", "@exp", POWER, QUOTIENT)
"""As a decimal does, these make exact any `/` or `**` that they go into."""


def constants_of(
    sources: Sequence[Source], given: Mapping[str, str], over_tables: bool
) -> dict[str, Term]:
    """An operation is left only where its result is irrational or undefined."""
    read = Constants(sources, given, over_tables)
    found = [found for source in sources for found in source.declared("#const")] + read.symbols
    found.sort(key=lambda declaration: declaration.overrides)
    written = {name: value for _, _, _, name, value, _ in found if value} | read.given
    values: dict[str, Term] = {}

    def worked_out(term: Term, within: frozenset[str]) -> Term:
        if isinstance(term, Constant):
            if not term.bare or (name := str(term.value)) not in written or name in within:
                return term
            return values.get(name) or worked_out(written[name], within | {name})
        assert isinstance(term, Function | Operation)
        inner = tuple(worked_out(argument, within) for argument in term.arguments)
        return Function(term.name, inner) if isinstance(term, Function) else _done(term.sign, inner)

    for name, term in written.items():
        values[name] = worked_out(term, frozenset([name]))
    return values


def _done(sign: str, operands: tuple[Term, ...]) -> Term:
    match sign, operands:
        case "-", (Constant(str(name), True),):
            return Function(_opposite(name))
        case "-", (Function(name, arguments),):
            return Function(_opposite(name), arguments)
    is_decimal = sign in _REAL or any(
        getattr(term, "is_decimal", False) or getattr(term, "sign", "") in _REAL
        for term in subterms(operands)
    )
    sign += "." * (is_decimal and sign in ("/", "**"))
    values = [term.value for term in operands if isinstance(term, Constant) and not term.bare]
    try:
        result = compute(sign, values) if len(values) == len(operands) else None
    except UndefinedError:
        result = None
    if not isinstance(result, Number | str):
        return Operation(sign, operands)
    return Constant(result, is_decimal=is_decimal or isinstance(result, Fraction))


def _opposite(name: str) -> str:
    return name[1:] if name.startswith("-") else f"-{name}"
