"""Finds which parts of a rule's body bind its variables. clingo is the judge."""

import re
from collections.abc import Iterable, Iterator

import clingo

from .printer import Printer
from .tree import Comparison, Function, Literal, Part, Rule, Variable, variables_of

text_to_check = Printer(fold=lambda term: term).statement


def is_safe(rule: str) -> bool:
    return _unsafe_variables(rule) is None


def _unsafe_variables(rule: str) -> list[str] | None:
    """Their names, as clingo's message has them, or None if clingo takes the rule."""
    messages: list[str] = []
    control = clingo.Control(logger=lambda _code, message: messages.append(message))
    try:
        control.add(rule)
        control.ground([])
    except RuntimeError:
        return re.findall(r"note: '(\S+)' is unsafe", "".join(messages))
    return None


def ways_to_bind(rule: Rule) -> Iterator[list[Part]]:
    """Each way of binding all the variables: some positive literals, and the comparisons."""
    names = {at: variables_of(part) - {"_"} for at, part in enumerate(rule.body)}
    parts = {
        at: Literal(part.atom) if isinstance(part, Literal) else part
        for at, part in enumerate(rule.body)
        if names[at] and (isinstance(part, Comparison) or not part.nots)
    }
    comparisons = [at for at, part in parts.items() if isinstance(part, Comparison)]
    binders = [at for at in parts if at not in comparisons]
    compared = {name for at in comparisons for name in names[at]}
    head = Function(
        "bound", tuple(map(Variable, sorted(compared.union(*(names[at] for at in parts)))))
    )

    def body(chosen: Iterable[int]) -> list[Part]:
        return [parts[at] for at in sorted([*chosen, *comparisons])]

    def unbound(chosen: Iterable[int]) -> list[str] | None:
        return _unsafe_variables(text_to_check(Rule(head, body(chosen), rule.place)))

    if not binders:
        yield body([])
        return
    if unbound(binders) is not None:
        return  # the rule itself is about to be refused
    pending, seen = [frozenset[int]()], set()
    while pending:
        if (unsafe := unbound(chosen := pending.pop())) is None:
            yield body(chosen)
            continue
        # One of the literals that mention a variable must bind it, unless an equation can.
        wanted = set([name for name in unsafe if name not in compared][:1] or unsafe)
        unused = [at for at in binders if at not in chosen]
        for at in [at for at in unused if names[at] & wanted] or unused:
            if (larger := chosen | {at}) not in seen:
                seen.add(larger)
                pending.append(larger)
