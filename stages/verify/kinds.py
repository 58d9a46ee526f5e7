"""Follows the values that clingo would misread, so that only the rules they reach are rewritten."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import pyarrow as pa

from ..engine.core.names import Constant, Signature
from ..engine.core.table_facts import Facts
from ..engine.language.tree import Function, Operation, Term, Variable
from ..tables.cells import pc
from .arithmetic import POWER, QUOTIENT, days_in
from .values import is_narrow

Kinds = int
"""A set of these three bits, which say what a term may hold."""
EXACT = 1
"""A decimal or a wide integer, which clingo can match, and nothing more."""
MOMENT = 2
"""A date or a timestamp, which is also equal to its number of days."""
PENDING = 4
"""A blank or a formula, which may be equal to a value that is written otherwise."""

Path = tuple[int, ...]
"""The position of an argument, and then of one inside it, and so on."""

NATIVE = {("/", 2), ("\\", 2), ("|", 1), ("-", 1), ("..", 2)}
"""The operations that cannot take an integer past 32 bits."""
_IRRATIONAL = ("@sqrt", "@ln", "@exp")
MOMENT_START = r"\d{4}-\d\d-\d\d"


class Arguments:
    """Records the kinds that each argument of each predicate may hold."""

    def __init__(self) -> None:
        self._held = defaultdict[Signature, dict[Path, Kinds]](dict)
        self.changes = 0

    def add(self, signature: Signature, path: Path, kinds: Kinds) -> None:
        if kinds & ~(old := self._held[signature].get(path, 0)):
            self._held[signature][path] = old | kinds
            self.changes += 1

    def add_facts(self, facts: Facts) -> None:
        for at, (values, is_bare, kind) in enumerate(facts.arguments):
            kinds = EXACT * (kind == "decimal") | MOMENT * (kind in ("date", "timestamp"))
            if pa.types.is_integer(values.type):
                ends = pc.min_max(values).as_py().values()
                kinds = EXACT * any(end is not None and not is_narrow(end) for end in ends)
            elif not kinds and not is_bare:
                has_date = pc.any(pc.match_substring_regex(values, f"^{MOMENT_START}")).as_py()
                kinds = MOMENT * bool(has_date)
            self.add(facts.signature, (at,), kinds)
        last = (len(facts.arguments) - 1,)
        for value in facts.domain:
            self.add(facts.signature, last, kinds_of(value, {}))
        self.add(facts.signature, last, PENDING * (facts.ranges is not None))

    def at(self, signature: Signature, path: Path = ()) -> Kinds:
        kinds = 0
        for other, held in self._held[signature].items():
            if other[: len(path)] == path[: len(other)]:
                kinds |= held
        return kinds

    def holding(self, kinds: Kinds) -> list[Signature]:
        return [signature for signature in self._held if self.at(signature) & kinds]


def kinds_of(term: Term, variables: Mapping[str, Kinds], is_wide: bool = False) -> Kinds:
    """If `is_wide`, arithmetic on narrow integers may pass 32 bits."""
    if isinstance(term, Variable):
        return variables.get(term.name, 0)
    if isinstance(term, Constant):
        if isinstance(term.value, str):
            return MOMENT * (not term.bare and days_in(term.value) is not None)
        return EXACT * (not is_narrow(term.value))
    assert isinstance(term, Function | Operation)
    inner = [kinds_of(argument, variables, is_wide) for argument in term.arguments]
    kinds = 0
    for own in inner:
        kinds |= own
    if isinstance(term, Function):
        return kinds
    sign, last = term.sign, term.arguments[-1]
    is_power = sign == POWER or (sign == "**" and kinds)
    is_small = isinstance(last, Constant) and isinstance(last.value, int) and abs(last.value) < 9
    is_irrational = sign in _IRRATIONAL or (is_power and not is_small)
    is_exact = kinds or sign in (QUOTIENT, POWER) or (is_wide and (sign, len(inner)) not in NATIVE)
    is_days = sign not in ("+", "-", "@min", "@max", "..") or (sign == "-" and inner[-1] & MOMENT)
    kinds &= ~MOMENT if is_days else ~0
    return kinds | PENDING * bool(is_irrational) | EXACT * bool(is_exact)


def are_matched_alike(left: Kinds, right: Kinds) -> bool:
    """Whether values of these kinds are equal only where clingo finds them so."""
    return not (left | right) & PENDING and not (left ^ right) & MOMENT


def leaves_of(term: Function, path: Path = ()) -> Iterator[tuple[Path, Term]]:
    """Yields the arguments that are not compound, at any depth."""
    for at, argument in enumerate(term.arguments):
        if isinstance(argument, Function):
            yield from leaves_of(argument, (*path, at))
        else:
            yield (*path, at), argument
