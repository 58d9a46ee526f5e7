"""What terms mean: their values, arithmetic, order and spelling.

All of it is as in clingo, but that numbers are exact, of any width, and may rest on blanks.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from ..core.formulas import AND, RELATIONS, Blank, Formula, Quantity, blanks_in, parts_of
from ..core.names import OTHER, OWN_OTHER, Constant, Signature, quoted
from ..core.numbers import Number, days_of, decimal_text, moment_text
from .arithmetic import EXACT_POWER, FUNCTIONS, HugePowerError, UndefinedError, calculate
from .enclosures import rounded, sign_of
from .tree import MIRRORED, Function, Operation, Pool, Term, Variable

Atom = tuple[Any, ...]
"""A name, with a leading `-` if classically negated, and then the arguments."""
Value = Quantity | str | Atom
Binding = Mapping[str, Value]

UNBOUND: Binding = {}
LEAST: Atom = ("#inf",)
GREATEST: Atom = ("#sup",)
UNTOLD: Atom = ("_",)
"""How the name of a shown atom has a value that rests on a blank."""

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    ">": operator.gt,
    "<": operator.lt,
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "=": operator.eq,
}


def signature_of(atom: Atom) -> Signature:
    return Signature(atom[0], len(atom) - 1)


def opposite(name: str) -> str:
    return name[1:] if name.startswith("-") else f"-{name}"


def evaluate(term: Term, binding: Binding = UNBOUND) -> Any:
    """The value of a term with no pool or interval. Raises UndefinedError if it has none."""
    if isinstance(term, Variable):
        return binding[term.name]
    if isinstance(term, Constant):
        return (term.value,) if term.bare else term.value
    assert isinstance(term, Function | Operation)
    values = [evaluate(argument, binding) for argument in term.arguments]
    return (term.name, *values) if isinstance(term, Function) else compute(term.sign, *values)


def compute(sign: str, *values: Any) -> Value:
    """Raises UndefinedError, or OverflowError for a date that cannot be spelt."""
    if len(values) == 1 and sign == "-" and isinstance(values[0], tuple):
        if values[0] in (LEAST, GREATEST):
            raise UndefinedError
        return (opposite(values[0][0]), *values[0][1:])
    operands = tuple(map(quantity_of, values))
    is_moment = gives_moment(sign, *map(_is_moment, values))
    if None in operands:
        raise UndefinedError
    result = _calculated(sign, operands)
    if isinstance(result, Formula):
        return Formula(result.sign, result.operands, is_moment)
    return moment_text(result) if is_moment else result


def _calculated(sign: str, operands: tuple[Any, ...]) -> Number | Formula:
    is_pending = any(isinstance(operand, Blank | Formula) for operand in operands)
    return Formula(sign, operands) if is_pending else calculate(sign, *operands)


def quantity_of(value: Value) -> Quantity | None:
    """Returns what a value is in arithmetic, where a moment is its days. Other text is nothing."""
    return None if isinstance(value, tuple) else days_of(value) if isinstance(value, str) else value


def _is_moment(value: Value) -> bool:
    return value.is_moment if isinstance(value, Blank | Formula) else isinstance(value, str)


def gives_moment(sign: str, *are_moments: Any) -> Any:
    """A moment plus or minus days is one, and so is the earlier of two. This takes arrays too."""
    first, last = are_moments[0], are_moments[-1]
    if sign in ("@min", "@max"):
        return first & last
    return first ^ last if sign == "+" else (first ^ last) & first & (sign == "-")


def filled(quantity: Quantity, filling: Mapping[Blank, Number]) -> Any:
    """Returns a quantity, or a test's truth, with numbers for some blanks. None is undefined."""
    return all_filled([quantity], filling)[0]


def all_filled(quantities: Sequence[Quantity], filling: Mapping[Blank, Number]) -> list[Any]:
    """As `filled` for each, and works out the parts that they share only once."""
    found: dict[Any, Any] = {}
    for part in parts_of(quantities):
        if isinstance(part, Blank):
            found[part] = filling.get(part, part)
            continue
        operands = tuple(found.get(operand, operand) for operand in part.operands)
        if part.sign == AND:
            found[part] = all_of(*operands)
        elif part.sign in RELATIONS:
            found[part] = None not in operands and test(operands[0], part.sign, operands[1])
        else:
            try:
                found[part] = None if None in operands else _calculated(part.sign, operands)
            except HugePowerError:  # a test needs only its size
                found[part] = Formula(EXACT_POWER, operands) if part.sign == "**" else None
            except UndefinedError:
                found[part] = None
    return [found.get(quantity, quantity) for quantity in quantities]


def all_of(*tests: bool | Formula) -> bool | Formula:
    """Returns the test that all of these hold."""
    whole: Any = True
    for part in tests:
        if part is False:
            return False
        if part is not True:
            whole = part if whole is True else Formula(AND, (whole, part))
    return whole


def test(left: Value, relation: str, right: Value) -> bool | Formula:
    """Compares any two values. Where that depends on a blank, returns the test.

    A moment that meets a number is its days. Raises UnsettledError.
    """
    sides: tuple[Any, ...] = quantity_of(left), quantity_of(right)
    if None in sides:
        # Any number is below all text, so the blank's value does not matter.
        left, right = (0 if isinstance(v, Blank | Formula) else v for v in (left, right))
        return compare(left, relation, right)
    if not any(isinstance(side, Blank | Formula) for side in sides):
        return COMPARISONS[relation](*sides)
    if blanks_in(*sides):
        is_usual = relation in RELATIONS
        return Formula(relation, sides) if is_usual else Formula(MIRRORED[relation], sides[::-1])
    try:
        difference = Formula("*", (0, sides[0])) if sides[0] == sides[1] else Formula("-", sides)
        return COMPARISONS[relation](sign_of(difference), 0)
    except UndefinedError:
        return False


def term_of(value: Value) -> Term:
    """The term that is written as this value."""
    assert not isinstance(value, Blank | Formula)
    if not isinstance(value, tuple):
        return Constant(value, is_decimal=isinstance(value, Fraction))
    name, *arguments = value
    if arguments or name in ("", "-"):
        return Function(name, tuple(map(term_of, arguments)))
    return Constant(name, bare=True)


def rank(value: Value) -> tuple[Any, ...]:
    """A key for clingo's order: numbers, then constants, strings and compound terms."""
    if isinstance(value, int | Fraction):
        return (1, value)
    if isinstance(value, str):
        return (3, value)
    assert isinstance(value, tuple)
    if value in (LEAST, GREATEST):
        return (0 if value == LEAST else 5,)
    name = value[0]
    return (4 if value[1:] else 2, name[:1] == "-", len(value), name, *map(rank, value[1:]))


def compare(left: Value, relation: str, right: Value) -> bool:
    """Compares as clingo does, two values that are no formulas."""
    if relation in "!=" or (isinstance(left, int) and isinstance(right, int)):
        return COMPARISONS[relation](left, right)
    return COMPARISONS[relation](rank(left), rank(right))


def spell(term: Term | Value, binding: Binding = UNBOUND, nested: bool = False) -> str:
    """Writes a term for people. Bound variables give way to their values, and arithmetic stays."""
    if isinstance(term, Variable):
        is_bound = term.name in binding
        return spell(binding[term.name]) if is_bound else term.name.partition("#")[0]
    if isinstance(term, Operation):
        sides = [spell(side, binding, nested=term.sign != "..") for side in term.arguments]
        if term.sign in FUNCTIONS:
            return f"{term.sign}({','.join(sides)})"
        if len(sides) == 1:
            return f"|{sides[0]}|" if term.sign == "|" else term.sign + sides[0]
        written = (term.sign if term.sign == ".." else term.sign.rstrip(".")).join(sides)
        return f"({written})" if nested else written
    if isinstance(term, Constant):
        return spell(evaluate(term))
    if isinstance(term, Blank | Formula):
        return "_" if isinstance(term, Blank) or blanks_in(term) else decimal_text(rounded(term))
    if isinstance(term, int | Fraction | str):
        return quoted(term) if isinstance(term, str) else decimal_text(term)
    assert not isinstance(term, Pool)
    name, *arguments = (term.name, *term.arguments) if isinstance(term, Function) else term
    inside = ",".join(spell(argument, binding) for argument in arguments)
    if name in ("", "-"):
        return f"{name}({inside}{',' * (len(arguments) == 1)})"
    return f"{name}({inside})" if arguments else OTHER if name == OWN_OTHER else str(name)
