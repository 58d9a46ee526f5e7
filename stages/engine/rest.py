"""Finds the *rest* of a program: what the general engine solves once the rows are decided.

The local rules have one belief set for each filling. So as long as no other rule can rule a filling
out, what they make known and possible does not depend on the rest, which can read it as facts. That
will not do for a rule that reads an uncertain atom outside braces: it keeps the rules below it.
"""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from .analysis.analysis import Analysis
from .analysis.term_types import sign_of
from .analysis.value_flow import Computed, origins_in, unknowns_among
from .core.names import HIDDEN, Signature
from .language.arithmetic import EXACT_POWER, IRRATIONAL
from .language.tree import Literal, Rule, variables_in, with_literals
from .outline import Outline, Written
from .rows.policy import Asked


class Rest(NamedTuple):
    rules: Mapping[Rule, Rule]
    """Each as it was written, and as it reads the row engine's results."""
    needs: Mapping[Signature, str]
    """The predicates that it works out for itself, each with the first reason."""
    handed: Mapping[Signature, Asked]
    """What it gets from the row engine, by the predicate under which it reads that."""


def find_rest(
    analysis: Analysis,
    outline: Outline,
    local: Collection[Signature],
    roots: Iterable[Written],
    wanted: Mapping[Signature, str],
    follows_blanks: bool = False,
) -> Rest:
    """The rest has the rules `roots` and the predicates `wanted`, and all that those need.

    If it `follows_blanks`, as to find the decisive ones, it keeps every rule between it and them.
    """
    needs, found, fringe = dict[Signature, str](), dict[Rule, Written](), list(roots)
    over_blanks = outline.graph.above(outline.blank) if follows_blanks else ()

    def need(signature: Signature, reason: str) -> None:
        if signature not in needs:
            needs[signature] = reason
            fringe.extend(outline.defining.get(signature, ()))

    for signature, reason in wanted.items():
        need(signature, reason)
    for own in fringe:
        if own.rule in found:
            continue
        found[own.rule] = own
        for head in own.heads:
            need(head, "")
        for read in own.reads:
            is_local = (signature := read.atom.signature) in local
            if not is_local:
                need(signature, "")
            elif obstacle := _obstacle(analysis, outline, read, own.rule):
                need(signature, f"the rule at {own.rule.place} {obstacle}")
            elif signature in over_blanks:
                need(signature, f"the rule at {own.rule.place} reads it, and has decisive blanks")

    handed: dict[Signature, Asked] = {}
    for read in (read for own in found.values() for read in own.reads):
        if (signature := read.atom.signature) not in needs:
            modality = read.modality if signature in outline.uncertain else "k"
            handed[_as_read(read, outline).atom.signature] = Asked(signature, modality)

    def rewritten(read: Literal) -> Literal:
        is_handed = read.modality and read.atom.signatures[0] not in needs
        return _as_read(read, outline) if is_handed else read

    rules = {rule: with_literals(rule, rewritten) if rule.is_subjective else rule for rule in found}
    return Rest(rules, needs, handed)


def _as_read(read: Literal, outline: Outline) -> Literal:
    """Returns the ordinary literal that takes the place of one about the row engine's results."""
    name = read.atom.name
    if read.atom.signatures[0] in outline.uncertain:
        name = f"{HIDDEN}rows{read.modality}{'n' if name[0] == '-' else 'p'}_{name.lstrip('-')}"
    return Literal(dataclasses.replace(read.atom, name=name), read.nots)


def _obstacle(analysis: Analysis, outline: Outline, read: Literal, rule: Rule) -> str | None:
    """Says why a literal about a local predicate cannot be answered from facts."""
    signature = read.atom.signature
    if signature in outline.uncertain:
        if not read.modality:
            return "reads it outside `&k` and `&m`, and it is uncertain"
        # That some atom holds in every belief set does not make any of them known.
        if read.modality == "k" and any(v.startswith("_#") for v in variables_in(read.atom)):
            return "asks whether it is known for some `_`"
    elif signature in outline.feeds:
        return "reads it"
    if read.modality and analysis.rules.semantics == "s16":
        return "has it in braces, which s16 counts"
    braced = (part.atom for part in rule.body if isinstance(part, Literal) and part.modality)
    if any(len(set(atom.signatures)) > 1 for atom in braced):
        return "has a pool of several predicates in braces"
    values = analysis.flow.atoms.get(signature, {})
    origins = analysis.types.ingredients(origins_in(values))
    if any(len(place.path) > 1 for place in values):
        return "reads the compound terms in it"
    if any(isinstance(o, Computed) and sign_of(o) in (*IRRATIONAL, EXACT_POWER) for o in origins):
        return "reads it, and it may hold an irrational number"
    if any(analysis.domains[blank.column].ranges for blank in unknowns_among(origins)):
        return "reads it, and it may hold a blank number"
    return None
