"""Finds the rule to blame when clingo's grounder, which does not say, runs out of memory."""

from collections.abc import Callable, Sequence

from ..language.dependencies import Dependencies
from ..language.places import Place
from ..language.source import Source, rules_in
from ..language.tree import Comparison, Function, Operation, Rule, subterms, variables_in


def likeliest_to_grow(
    sources: Sequence[Source], is_suspect: Callable[[Place], bool]
) -> Place | str:
    """A recursion that builds new terms, or else the rule with the most variables and intervals."""
    rules = [rule for rule in rules_in(sources) if _size(rule) and is_suspect(rule.place)]
    heads = {rule: [head.atom.name for head in rule.heads] for rule in rules}
    reads = {rule: [literal.atom.name for literal in rule.literals()] for rule in rules}
    level = Dependencies((heads[rule], reads[rule]) for rule in rules).level

    def score(rule: Rule) -> tuple[bool, int]:
        is_recursive = any(
            level[head] == level[name] for head in heads[rule] for name in reads[rule]
        )
        return is_recursive and _builds_terms(rule), _size(rule)

    return max(rules, key=score).place if rules else "The program"


def _size(rule: Rule) -> int:
    intervals = sum(isinstance(term, Operation) and term.sign == ".." for term in rule.terms())
    return len(variables_in(*rule.outermost_terms()) - {"_"}) + intervals


def _builds_terms(rule: Rule) -> bool:
    arguments = subterms(term for head in rule.heads for term in head.atom.arguments)
    return any(isinstance(term, Function | Operation) for term in arguments) or any(
        isinstance(part, Comparison) and "=" in part.relations for part in rule.body
    )
