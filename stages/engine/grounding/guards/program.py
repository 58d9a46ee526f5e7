"""Guards all the statements that go to clingo's grounder. Most programs need no change."""

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import TypeGuard

from ...core.names import Constant, Signature
from ...language.expansion import expand
from ...language.printer import statement_text
from ...language.rules import Rules
from ...language.source import read_out
from ...language.tree import (
    Aggregate,
    Element,
    Function,
    Literal,
    Operation,
    Rule,
    Statement,
    Term,
    Unread,
    Variable,
    variables_in,
    with_terms,
)
from .callbacks import Callbacks
from .positions import Positions
from .rewriting import GuardedRule
from .spans import EMPTY, NARROW, Span, hull, span_of
from .stated import stated_spans

Given = Mapping[Signature, Sequence[Span]]
"""The spans of the relations that the join engine hands over."""

_UNREAD = Span(-(10**9), 10**9, has_text=True, depth=400)
"""What the parser lets an unread rule have."""
_VARIABLE = re.compile(r"\b[A-Z_]")
_COMPOUND = re.compile(r"\([^()]*+\(|\)\s*+!?=|=[-\w'\s]*+\(")


def guarded(
    statements: Sequence[Statement], rules: Rules, given: Given, callbacks: Callbacks
) -> list[Statement]:
    """Returns statements that mean the same, and adds the tasks of their calls to `callbacks`."""
    constants = rules.constants.values
    defined = hull(span_of(term, {}) for term in constants.values())
    is_narrow = defined.fits and not rules.has_wide_integers
    is_given_plain = all(span.fits for spans in given.values() for span in spans)
    if is_narrow and is_given_plain and all(map(_is_plain, statements)):
        return [printable(old) if isinstance(old, Rule) else old for old in statements]
    # An unread rule with no variable passes no value on, so it can stay unread.
    statements = [
        new
        for old in statements
        for new in (read_out([old]) if not is_narrow or _has(_VARIABLE, old) else [old])
    ]
    expanded = {
        rule: expand(rule, constants)
        for rule in statements
        if isinstance(rule, Rule) and not _is_inert(rule, constants)
    }
    stated = [found for found in statements if not isinstance(found, Rule) or found not in expanded]
    has_unread = any(isinstance(found, Unread) for found in stated)
    unread = _UNREAD.joined(defined._replace(depth=defined.depth + _UNREAD.depth))
    positions = Positions(
        [rule for instances in expanded.values() for rule in instances],
        [*given.items(), *stated_spans(stated, constants)],
        unread if has_unread else EMPTY,
    )
    new: list[Statement] = []
    for old in statements:
        if not isinstance(old, Rule) or old not in expanded:
            new.append(old)
            continue
        tasks = len(callbacks.tasks)
        rewritten = [GuardedRule(rule, positions, callbacks).rules for rule in expanded[old]]
        if len(callbacks.tasks) > tasks:
            rules.check()  # an unsafe variable is best shown in the rule as it was written
            new += map(printable, itertools.chain(*rewritten))
        else:
            new.append(printable(old))
    return new


def _has(pattern: re.Pattern[str], statement: Statement) -> bool:
    return isinstance(statement, Unread) and bool(pattern.search(statement_text(statement)))


def _is_plain(statement: Statement) -> bool:
    """Whether it only passes values on: it has no arithmetic or sum, and builds no term."""
    if not isinstance(statement, Rule):
        return not (_has(_COMPOUND, statement) and _has(_VARIABLE, statement))
    aggregates = [part for part in (statement.head, *statement.body) if isinstance(part, Aggregate)]
    elements = [*statement.members, *(element for part in aggregates for element in part.elements)]
    parts = [*aggregates, *statement.body]
    parts += (part for element in elements for part in (*element.condition, element.consequence))
    atoms = {id(part.atom) for part in parts if isinstance(part, Literal)}
    return (
        not any(part.function.startswith("#sum") for part in aggregates)
        and not any(getattr(part, "is_exact", False) for part in parts)
        and all(id(t) in atoms or type(t) is Variable or _is_small(t) for t in statement.terms())
    )


def _is_small(term: Term) -> TypeGuard[Constant]:
    """Whether it is text, or an integer that clingo can be left with."""
    if not isinstance(term, Constant):
        return False
    return isinstance(value := term.value, str) or (isinstance(value, int) and abs(value) <= NARROW)


def _is_inert(rule: Rule, constants: Collection[str]) -> bool:
    """Whether it only has atoms over names and small integers, as most rules of a long file do."""
    if getattr(rule.head, "guards", ()) or any(type(part) is not Literal for part in rule.body):
        return False
    if any(member.condition or type(member.consequence) is not Literal for member in rule.members):
        return False
    return all(
        type(term) is Function or (_is_small(term) and term.value not in constants)
        for term in rule.terms()
    )


def printable(rule: Rule) -> Rule:
    """Gives the variables that expansion has numbered names that clingo takes."""
    uses = Counter(t.name for t in rule.terms() if isinstance(t, Variable) and "#" in t.name)
    if not uses:
        return rule
    negated = variables_in(*(literal.atom for literal in rule.literals() if literal.nots))

    def renamed(term: Term) -> Term:
        if isinstance(term, Function | Operation):
            return dataclasses.replace(term, arguments=tuple(map(renamed, term.arguments)))
        if not isinstance(term, Variable) or term.name not in uses:
            return term
        is_anonymous = term.name[:2] == "_#" and (uses[term.name] == 1 or term.name in negated)
        return Variable("_" if is_anonymous else "V'" + term.name.replace("#", "'"), term.offset)

    def in_element(element: Element) -> Element:
        return with_terms(element, renamed)

    return rule.rebuilt(renamed, in_element)
