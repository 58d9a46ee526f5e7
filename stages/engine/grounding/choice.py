"""Decides whether a program is worth dividing, or goes to clingo's grounder whole.

The join engine takes some milliseconds to start, and longer than clingo to read a rule. So a small
program of guesses, or a huge one of ground rules, is quicker without it.
"""

import itertools
from collections.abc import Iterable

from ..language.parser import MANY_RULES
from ..language.rules import Rules
from ..language.source import rules_in
from ..language.staging import certain_rules
from ..language.tree import Aggregate, Literal, Operation, Rule, Variable, is_plain_fact, subterms
from .job import Job

_LARGE_TEXT = 2**17


def why_all_to_clingo(rules: Rules, job: Job) -> str | None:
    if job.offered is not None or job.grounder == "columns":
        return None
    if rules.has_wide_integers or rules.has_exact_syntax:
        return None
    if job.grounder == "clingo":
        return "clingo's grounder was asked for"
    others = (
        rule for rule in rules.statements if isinstance(rule, Rule) and not is_plain_fact(rule)
    )
    if next(itertools.islice(others, MANY_RULES, None), None):
        return f"no table, and over {MANY_RULES:,} statements that are not plain facts"
    if sum(len(source.file.text) for source in rules.sources) > _LARGE_TEXT:
        return None
    written = rules_in(rules.sources)
    if (
        any(_is_long_join(rule) or _counts_on(rule) for rule in written)
        or _may_be_large(rules, written)
        or any(map(_computes, certain_rules(written)))
    ):
        return None
    return "no table, and every rule with variables is short and rests on a guess"


def _may_be_large(rules: Rules, written: Iterable[Rule]) -> bool:
    """Whether they multiply, or add large numbers. Past 32 bits the join engine is far quicker."""
    signs = set()
    for rule in written:
        operations = (term for term in rule.terms() if isinstance(term, Operation))
        signs |= {term.sign for term in operations if len(term.arguments) == 2}
        signs |= {part.function for part in (rule.head, *rule.body) if isinstance(part, Aggregate)}
    if signs.isdisjoint(["*", "**", "+", "-", "#sum", "#sum+"]):
        return False
    values = (getattr(term, "value", None) for term in subterms(rules.constants.values.values()))
    return (
        not signs.isdisjoint(["*", "**"])
        or any(isinstance(value, int) and abs(value) >= 10_000 for value in values)
        or any(source.has_large_numbers() for source in rules.sources)
    )


def _is_long_join(rule: Rule) -> bool:
    """Whether its body opens with three atoms of several arguments, and has no braces."""
    atoms = [part.atom for part in rule.body if isinstance(part, Literal) and part.atom.arguments]
    has_braces = rule.is_subjective or any(isinstance(part, Aggregate) for part in rule.body)
    return not has_braces and sum(len(atom.arguments) > 1 for atom in atoms[:3]) == 3


def _counts_on(rule: Rule) -> bool:
    """Whether it only adds to its own atom. Should that never end, the engine can prove it."""
    match rule.heads, rule.body:
        case [(head, _)], [Literal(read, 0, "")] if read.name == head.name:
            return any(
                isinstance(term, Operation) and term.sign in "+-" for term in subterms([head])
            )
    return False


def _computes(rule: Rule) -> bool:
    return any(
        isinstance(term, Variable) or (isinstance(term, Operation) and term.sign in ("+", ".."))
        for term in rule.terms()
    )
