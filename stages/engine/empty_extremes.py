"""Warns where `#min` or `#max` is taken over a group with no rows, and the rule holds all the same.

As in clingo, the least of nothing is `#sup`, which is above every number, and the greatest `#inf`.
A small solve of its own finds such a group, so the warning is the same under every engine.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence

from ...schemas.errors import KenflowError
from ..tables.stored import AnyTable
from .answers.answer import Answer
from .core.names import Constant, Signature
from .language.dependencies import Dependencies
from .language.places import NOWHERE
from .language.source import Source, read_out
from .language.tree import (
    MIRRORED,
    Aggregate,
    Comparison,
    Declaration,
    Function,
    Rule,
    Statement,
    Variable,
    literals_in,
    terms_in,
    variables_in,
)
from .solving.views import OutOfTimeError

MOST_ROWS = 200_000
"""Past this, no table is solved a second time."""

_EMPTY = "kenflow_empty_group"
# The value of each over nothing, and the comparisons with a number that it passes.
_OF_NOTHING = {"#min": ("#sup", (">", ">=", "!=")), "#max": ("#inf", ("<", "<=", "!="))}


def warnings_of_empty_groups(
    sources: Sequence[Source],
    tables: Mapping[str, AnyTable],
    solve: Callable[[Sequence[Source]], Answer],
) -> Iterator[str]:
    """`solve` solves other rules over the same tables."""
    own = (s for s in sources if not (s.xlog or s.file.is_query))
    for source in (s for s in own if any(function in s.file.text for function in _OF_NOTHING)):
        for rule in (found for found in read_out(source.statements) if isinstance(found, Rule)):
            for part in rule.body:
                if not isinstance(part, Aggregate) or not (probe := _probe(rule, part)):
                    continue
                try:
                    is_small = all(len(table) <= MOST_ROWS for table in tables.values())
                    group = (
                        _group(probe, solve(_asking(sources, source, probe))) if is_small else None
                    )
                except (KenflowError, OutOfTimeError):  # The probe can meet a limit of its own.
                    group = None
                if group != "":
                    where = group or "for a group with no rows, which was not looked for,"
                    yield (
                        f"{rule.place}: {where} this `{part.function}` is "
                        f"`{_OF_NOTHING[part.function][0]}`, and the rule holds. To leave such "
                        "groups out, add `#count{...} > 0` over the same rows."
                    )


def _probe(rule: Rule, aggregate: Aggregate) -> Rule | None:
    """Returns a rule that derives the groups in which the aggregate is empty and `rule` applies."""
    if aggregate.function not in _OF_NOTHING:
        return None
    rest = [part for part in rule.body if part is not aggregate]
    relations = [relation for relation, _ in aggregate.guards]
    match aggregate.guards:
        case (("=", Variable(name) as value),) if not aggregate.nots:
            uses = [part for part in rest if name in variables_in(*terms_in([part]))]
            rest, relations = [part for part in rest if part not in uses], []
            for use in uses:
                if not isinstance(use, Comparison) or use.negated or value not in use.terms:
                    return None
                if any(
                    term in (Constant("#sup", True), Constant("#inf", True)) for term in use.terms
                ):
                    return None
                at = use.terms.index(value)
                relations += [
                    *use.relations[at : at + 1],
                    *map(MIRRORED.get, use.relations[:at][-1:]),
                ]
    passes = all(relation in _OF_NOTHING[aggregate.function][1] for relation in relations)
    if passes == (aggregate.nots == 1):
        return None
    elements = tuple(element._replace(terms=(Constant(1),)) for element in aggregate.elements)
    is_empty = Aggregate("#count", elements, (("=", Constant(0)),), offset=aggregate.offset)
    shared = variables_in(*terms_in(elements)) & variables_in(*terms_in(rest, local=False)) - {"_"}
    return Rule(
        Function(_EMPTY, tuple(map(Variable, sorted(shared)))), [*rest, is_empty], rule.place
    )


def _asking(sources: Sequence[Source], home: Source, probe: Rule) -> list[Source]:
    """Returns the probe, with only the rules that it needs."""

    def heads(rule: Rule) -> list[Signature]:
        return [own for head in rule.heads for own in head.atom.signatures]

    written = {source: list(read_out(source.statements)) for source in sources}
    graph = Dependencies(
        (heads(rule), (own for read in rule.literals() for own in read.atom.signatures))
        for statements in written.values()
        for rule in statements
        if isinstance(rule, Rule)
    )
    needed = graph.below(own for read in literals_in(probe.body) for own in read.atom.signatures)

    def is_kept(found: Statement) -> bool:
        if isinstance(found, Rule):
            return not needed.isdisjoint(heads(found))
        return not isinstance(found, Declaration) or found.directive != "#show"

    added = [probe, Declaration("#show", NOWHERE, heads(probe)[0])]
    return [
        dataclasses.replace(own, statements=[*filter(is_kept, found), *added * (own is home)])
        for own, found in written.items()
    ]


def _group(probe: Rule, answer: Answer) -> str:
    """Names the first empty group, or returns "" if there is none."""
    names = ",".join(
        term.name for term in probe.heads[0].atom.arguments if isinstance(term, Variable)
    )
    for status, verb in (("known", "are"), ("possible", "may be")):
        atoms = [a for view in answer.named_views() for a in view[status] if a.startswith(_EMPTY)]
        if atoms:
            group = f" for {names} = {atoms[0].removeprefix(_EMPTY)[1:-1]}" if names else ""
            more = f" and {len(atoms) - 1:,} more" if atoms[1:] else ""
            return f"there {verb} no rows{group}{more}, so"
    return ""
