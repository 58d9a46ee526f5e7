"""Turns a comparison of firm dates into one of day numbers, which the join kernels can search by.

`E <= D + 30` would otherwise be an exact step, which has to list every pair of D and E first.
"""

import dataclasses

from ..core.names import Constant
from ..core.numbers import days_of
from ..joins.fragment import DAY
from ..language.arithmetic import ARITHMETIC
from ..language.tree import Comparison, Operation, Term, Variable, subterms, variables_in
from .kinds import DATE, DATED, INTEGER, MADE, Variables, kinds_of

FIRST_DAY = Constant("1970-01-01")


def in_days(comparison: Comparison, bound: Variables) -> list[Comparison] | None:
    """Returns an assignment of each date's day number, and then the comparison of those.

    None unless it has just dates and integers, in variables that are `bound`.
    """
    for term in subterms(comparison.terms):
        if isinstance(term, Operation):
            is_plain = (term.sign, len(term.arguments)) in ARITHMETIC
        else:
            kinds = kinds_of(term, bound) - DATED - MADE
            is_plain = kinds in (DATE, INTEGER)
        if not is_plain:
            return None
    dates = sorted(name for name in variables_in(*comparison.terms) if bound[name] & DATE)

    def counted(term: Term) -> Term:
        if isinstance(term, Operation):
            return dataclasses.replace(term, arguments=tuple(map(counted, term.arguments)))
        if isinstance(term, Constant) and isinstance(term.value, str):
            return Constant(days_of(term.value) or 0)
        return (
            Variable(DAY + term.name) if isinstance(term, Variable) and term.name in dates else term
        )

    assignments = [
        Comparison((counted(date), Operation("-", (date, FIRST_DAY))), ("=",), is_exact=True)
        for date in map(Variable, dates)
    ]
    plain = comparison._replace(terms=tuple(map(counted, comparison.terms)))
    return [*assignments, plain] if dates else None
