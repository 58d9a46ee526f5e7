"""Writes the aggregates that clingo cannot add up: those with pending or very large weights.

Whether such an aggregate meets a guard is a free choice, which `checked_solver.py` holds to the
tuples that count. Weights rounded outward rule out most wrong choices beforehand.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from ..engine.core.formulas import Blank
from ..engine.language.tree import MIRRORED
from ..engine.language.values import Value, quantity_of
from .aggregates import EXTREMES, Extent, ends_of, weight
from .conditions import Condition, blanks_of, can_all_hold, compared
from .errors import CannotExplainError
from .ground import GroundAggregate, GroundLiteral, Tally, Terms, test_of

_ROOM = 2**30


class Guard(NamedTuple):
    """An atom that says whether an aggregate's value stands in one relation to a limit."""

    name: str
    extent: Extent
    relation: str
    limit: Value
    counting: Mapping[Terms, str]
    """For each open tuple, the atom that says that it counts."""
    supporting: Mapping[Terms, str]
    """The same, but in a recursion for those on which the aggregate's derivation rests."""

    def blanks(self) -> Iterator[tuple[Blank, Terms | None]]:
        """Yields each blank that it tests, with the open tuple in whose weight that stands."""
        yield from ((blank, None) for blank in blanks_of((self.extent.base, self.limit)))
        for terms in self.counting:
            yield from ((blank, terms) for blank in blanks_of(weight(self.extent.function, terms)))

    def effect(self, terms: Terms) -> int | None:
        """Returns 1 if counting a tuple can only help the guard to hold, and -1 if only hinder."""
        function, own = self.extent.function, weight(self.extent.function, terms)
        if self.relation == "!=":
            return None
        if function == "#max" or (function != "#min" and compared(own, ">=", 0) is True):
            return 1 if ">" in self.relation else -1
        if function == "#min" or compared(own, "<=", 0) is True:
            return -1 if ">" in self.relation else 1
        return None

    def may_help(self, terms: Terms) -> bool:
        return self.effect(terms) != -1 and self._may_weigh(terms, self.relation[0])

    def may_hinder(self, terms: Terms) -> bool:
        return self.effect(terms) != 1 and self._may_weigh(terms, MIRRORED[self.relation[0]])

    def _may_weigh(self, terms: Terms, relation: str) -> bool:
        """Whether a tuple can count while its weight stands in this relation to zero."""
        if self.extent.function in EXTREMES:
            return True
        if isinstance(test := compared(weight(self.extent.function, terms), relation, 0), bool):
            return test
        for element in self.extent.open[terms]:
            tests = ((test_of(literal.atom), literal.nots != 1) for literal in element.condition)
            own = [Condition(other, holds) for other, holds in tests if other]
            if can_all_hold((Condition(test), *own)):
                return True
        return False


def scale_of(found: Extent) -> Fraction | None:
    """Returns a factor that makes a sum's open weights integers within 32 bits, if there is one."""
    weights = [weight(found.function, terms) for terms in found.open]
    multiple = math.lcm(*(w.denominator for w in weights))
    scale = Fraction(multiple, math.gcd(*(int(w * multiple) for w in weights)) or 1)
    return scale if sum(map(abs, weights)) * scale < 2 * _ROOM - 2 else None


def is_plain(aggregate: GroundAggregate, found: Extent) -> bool:
    """Whether clingo can take it as an aggregate."""
    if found.twins or aggregate.counted is not None:
        return False
    if not all(found.is_plain_against(bound) for _, bound in aggregate.guards):
        return False
    return found.function in EXTREMES or scale_of(found) is not None


class ExactTotals:
    """Gives each such aggregate an atom `xa(N)`, and collects the rules for those."""

    def __init__(self, written: Callable[[Sequence[GroundLiteral]], str]) -> None:
        self.lines: list[str] = []
        self.guards: list[Guard] = []
        self._written = written
        self._names = (f"xa({number})" for number in itertools.count())
        self._counting: dict[Tally, dict[Terms, str]] = {}

    def name(self, aggregate: GroundAggregate, found: Extent, looping: Collection[Terms]) -> str:
        """`looping` has the tuples that may be derived from the aggregate itself."""
        if looping and found.twins:
            raise CannotExplainError("a sum in a recursion below it has tuples that may be equal")
        if aggregate.tally not in self._counting:
            self._counting[aggregate.tally] = self._tuples(found)
        counting, body = self._counting[aggregate.tally], []
        if (counted := aggregate.counted) is not None:
            body += ["not " * (terms not in counted) + name for terms, name in counting.items()]
        assigned = (
            None if counted is None else ("=", found.value(t for t in counting if t in counted))
        )
        for sign, limit in (guard for guard in aggregate.guards if guard != assigned):
            for relation in ("<=", ">=") if sign == "=" else (sign,):
                guard = Guard(next(self._names), found, relation, limit, counting, counting)
                if not looping or (relation != "!=" and not any(map(guard.may_help, looping))):
                    body.append(self._chosen(guard))
                elif relation != "!=" and not any(map(guard.may_hinder, looping)):
                    body.append(self._supported(guard, looping))
                else:
                    raise CannotExplainError(
                        "a total in a recursion below it can both rise and fall"
                    )
        return self._defined(body)

    def _defined(self, *bodies: Sequence[str]) -> str:
        name = next(self._names)
        self.lines += [f"{name} :- {';'.join(body)}." for body in bodies]
        return name

    def _tuples(self, found: Extent) -> dict[Terms, str]:
        present = {
            terms: self._defined(*([self._written(element.condition)] for element in elements))
            for terms, elements in found.open.items()
        }
        counting = dict(present)
        for terms, others in found.twins.items():
            repeats = (
                [present.get(other, "#true"), self._written([test] if test else [])]
                for other, test in others
            )
            counting[terms] = self._defined([present[terms], f"not {self._defined(*repeats)}"])
        return counting

    def _chosen(self, guard: Guard) -> str:
        self.guards.append(guard)
        self.lines += [f"{{{guard.name}}}.", *hints(guard)]
        return guard.name

    def _supported(self, guard: Guard, looping: Collection[Terms]) -> str:
        """It is derived from some tuples that are enough, and may pass over the others."""
        supporting, body = dict(guard.counting), [guard.name]
        for terms in looping:
            counts, passed = guard.counting[terms], next(self._names)
            self.lines.append(f"{{{passed}}} :- {guard.name}, {counts}.")
            supporting[terms] = self._defined([counts, f"not {passed}"])
            body.append(self._defined([counts], [f"not {supporting[terms]}"]))
        self._chosen(guard._replace(supporting=supporting))
        name = self._defined(body)
        self.lines.append(f":- {guard.name}, not {name}.")
        return name


def hints(guard: Guard) -> Iterator[str]:
    """It cannot hold where the best weights miss the limit, nor fail where the worst pass it."""
    found, limit = guard.extent, quantity_of(guard.limit)
    if found.function in EXTREMES or guard.relation == "!=" or limit is None or not guard.counting:
        return
    way = 1 if ">" in guard.relation else -1
    for literal, names, best in (
        (guard.name, guard.supporting, way),
        (f"not {guard.name}", guard.counting, -way),
    ):
        weights = {n: ends_of(weight(found.function, t))[best > 0] for t, n in names.items()}
        base, end = ends_of(found.base)[best > 0], ends_of(limit)[best < 0]
        if not isinstance(base, tuple) and not isinstance(end, tuple):
            yield _short_of(literal, weights, best, (end - base) * best)


def _short_of(literal: str, weights: Mapping[str, Any], sign: int, needed: Any) -> str:
    """Forbids the literal where the weights, times the sign, add up to less than is needed."""
    finite = {name: w * sign for name, w in weights.items() if not isinstance(w, tuple)}
    scale = Fraction(_ROOM, 2 * (sum(map(abs, finite.values())) + abs(needed)) or 1)
    scale = Fraction(2) ** min(
        10, math.floor(math.log2(scale.numerator) - math.log2(scale.denominator))
    )
    inside = ";".join(f"{math.ceil(w * scale)},{name}:{name}" for name, w in finite.items())
    endless = [f"not {name}" for name in weights if name not in finite]
    return f":- {';'.join([literal, *endless])}; #sum{{{inside}}} < {math.ceil(needed * scale)}."
