"""Which parts of a rule's body bind its variables. clingo is the judge."""

import re
from collections.abc import Iterator

import clingo

from .predicates import without_arguments
from .source import Source
from .subjective import Span, Statement, split, top_level

VARIABLE = re.compile(r"(?<![\w'])_*[A-Z][\w']*")


def is_safe(rule: str) -> bool:
    return _unsafe_variables(rule) is None


def _unsafe_variables(rule: str) -> list[str] | None:
    messages: list[str] = []
    control = clingo.Control(logger=lambda _code, message: messages.append(message))
    try:
        control.add(rule)
        control.ground([])
    except RuntimeError:
        return re.findall(r"note: '(\S+)' is unsafe", "".join(messages))
    return None


def ways_to_bind(source: Source, statement: Statement) -> Iterator[list[Span]]:
    """Each way of binding all the variables: some positive literals, and the comparisons."""

    def names(span: Span) -> set[str]:
        outside_aggregates = re.sub(r"\{.*\}", " ", source.skeleton[slice(*span)], flags=re.DOTALL)
        return set(VARIABLE.findall(outside_aggregates))

    binders, comparisons = (
        [span for span in spans if names(span)] for spans in _positive_parts(source, statement)
    )
    compared = {name for span in comparisons for name in names(span)}
    head = f"bound({','.join(sorted(compared.union(*map(names, binders))))})"

    def unbound(body: list[Span]) -> list[str] | None:
        return _unsafe_variables(f"{head} :- {';'.join(source.code[slice(*s)] for s in body)}.")

    if not binders:
        yield comparisons
        return
    if unbound(binders + comparisons) is not None:
        return  # the rule itself is about to be refused
    pending, seen = [frozenset[Span]()], set()
    while pending:
        body = sorted([*(chosen := pending.pop()), *comparisons])
        if (unsafe := unbound(body)) is None:
            yield body
            continue
        # One of the literals that mention a variable must bind it, unless an equation can.
        wanted = set([name for name in unsafe if name not in compared][:1] or unsafe)
        unused = [span for span in binders if span not in chosen]
        for span in [span for span in unused if names(span) & wanted] or unused:
            if (larger := chosen | {span}) not in seen:
                seen.add(larger)
                pending.append(larger)


def _positive_parts(source: Source, statement: Statement) -> tuple[list[Span], list[Span]]:
    """The parts of the body that can bind a variable, and its comparisons."""
    skeleton = source.skeleton
    binders = [
        (literal.atom_start, literal.span[1] - 1) for literal in statement.literals if literal.binds
    ]
    comparisons = []
    body = (skeleton.index(":-", statement.span[0]) + 2, statement.span[1] - 1)
    for group in split(skeleton, body, ";"):
        condition = next(top_level(skeleton, group, ":"), group[1])
        for span in split(skeleton, group, ","):
            text = without_arguments(skeleton[slice(*span)])
            if span[1] > condition or re.search(r"&\s*[km]\s*\{", text):
                continue
            if "{" not in text and re.search("[<=>]", text):
                comparisons.append(span)
            elif not re.match(r"\s*not(?![\w'])", text):
                binders.append(span)
    return binders, comparisons
