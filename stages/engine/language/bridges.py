"""Disguises subjective literals as ordinary ones, so that a grounder can take them.

`&k{p(X)}` becomes an atom `bridge(X)`, defined by `bridge(X) :- p(X), marker.` The marker is
external, so the grounder keeps that rule, and core/native/aspif.cpp knows the bridge by it. Terms
stay as the user wrote them, and so mean what they mean in clingo.
"""

import functools
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from ..core.names import HIDDEN, IDENTIFIER, MARKERS, SETTLED, Constant, Signature, bridge_name
from .dependencies import Dependencies
from .expansion import global_variables
from .printer import statement_text
from .safety import is_safe, text_to_check, ways_to_bind
from .source import Source, read_out
from .staging import Staging
from .tree import (
    Aggregate,
    Function,
    Literal,
    Rule,
    Statement,
    Term,
    Unread,
    Variable,
    general_atom,
    terms_in,
    variables_in,
)

FOUNDING = {"g94": "", "k15": "k", "s16": "k", "faeel": "km"}
"""For each semantics, the modalities under which a belief cannot support itself."""

# Each set of up to this many literals is tried as a rule's binders. If none will do, all bind.
_MOST_RECURSIVE_BINDERS = 3
_MARKED = {modality: Literal(Function(marker)) for modality, marker in MARKERS.items()}
_UNSETTLED = Literal(Function(SETTLED), nots=1)


class Bridged:
    """A program's statements with bridges in place of its subjective literals."""

    def __init__(self, sources: Sequence[Source], semantics: str, staging: Staging | None) -> None:
        self.predicates: dict[str, str] = {}
        """For each bridge that has its predicate's own arguments, that predicate's name."""
        self.late: set[tuple[str, Signature]] = set()
        """The modalities and predicates whose bridges can become facts, once SETTLED is one."""
        self.binds_recursively = False
        """Whether which instances there are can depend on what a grounder finds derivable."""
        self._written = [statement for source in sources for statement in source.statements]
        self._semantics = semantics
        self._staging = staging
        self._defined: set[Signature] = set()
        self._projections: dict[tuple[str, Function], str] = {}
        self._supported = functools.cache(self._find_supported)
        self.statements: list[Statement] = []
        for statement in self._written:
            rule = _with_harmless_choice(statement) if isinstance(statement, Rule) else None
            if rule and rule.is_subjective:
                self.statements += self._rewritten(rule, statement)
            else:
                self.statements.append(rule or statement)

    def _rewritten(self, rule: Rule, written: Statement) -> Iterator[Rule]:
        """The rule in ordinary literals, and then the rules that define its new bridges."""
        literals = {
            position: part
            for position, part in enumerate(rule.body)
            if isinstance(part, Literal) and part.modality
        }
        new: list[Rule] = []
        atoms = {at: self._bridge(literal, written, new) for at, literal in literals.items()}
        for binders in self._binder_sets(rule, literals, atoms):
            yield _ordinary(rule, literals, atoms, binders)
        if self._semantics == "s16" and not rule.directive:
            # s16 counts the literals of every instance, even of one that the grounder drops.
            for body, atom in itertools.product(ways_to_bind(rule), atoms.values()):
                yield Rule(atom, body, rule.place.at(atom.offset), "#project")
        yield from new

    def _bridge(self, literal: Literal, written: Statement, new: list[Rule]) -> Function:
        """Returns the atom that stands for a literal, and adds any rule that it needs to `new`."""
        atom, modality = literal.atom, literal.modality

        def define(head: Signature, read: Function | Signature, *more: Literal) -> None:
            if head not in self._defined:
                self._defined.add(head)
                first = Literal(read if isinstance(read, Function) else general_atom(read))
                body = [first, _MARKED[modality], *more]
                new.append(Rule(general_atom(head), body, written.place.at(atom.offset)))

        if "_" in variables_in(*atom.arguments):
            kept: list[Term] = []
            if (pattern := _projected(atom, kept)) is None:
                raise written.place.at(atom.offset).error(
                    "inside the braces, `_` cannot be computed with or stand beside a pool. "
                    "Define an atom for this, and put that inside."
                )
            fresh = f"{HIDDEN}some{len(self._projections)}"
            name = self._projections.setdefault((modality, pattern), fresh)
            define(Signature(name, len(kept)), pattern)
            return Function(name, tuple(kept), atom.offset)
        is_late = self._staging is not None and self._staging.is_late(written, atom)
        name = bridge_name(modality, atom.name, is_late)
        self.predicates[name] = atom.name
        for signature in atom.signatures:
            define(Signature(name, signature.arity), signature, *[_UNSETTLED] * is_late)
            if is_late:
                self.late.add((modality, signature))
        return Function(name, atom.arguments, atom.offset)

    def _binder_sets(
        self, rule: Rule, literals: Mapping[int, Literal], atoms: Mapping[int, Function]
    ) -> list[list[int]]:
        """The positions of the literals to write as positive ones: a copy of the rule for each set.

        Where the semantics lets a belief support itself, a literal that the rule's head can support
        binds only if the rule is unsafe without it, since binding loses such instances.
        """
        plain = [at for at, literal in literals.items() if not literal.nots]
        positive = [at for at in plain if literals[at].modality in FOUNDING[self._semantics]]
        binding = [at for at in plain if at not in positive and variables_in(atoms[at])]
        if not binding:
            return [positive]
        supported = self._supported(frozenset(_name(head.atom) for head in rule.heads))
        recursive = [at for at in binding if _name(literals[at].atom) in supported]
        certain = positive + [at for at in binding if at not in recursive]
        if not recursive:
            return [certain]
        least: list[set[int]] = []
        for size in range(min(len(recursive), _MOST_RECURSIVE_BINDERS) + 1):
            for chosen in map(set, itertools.combinations(recursive, size)):
                trial = _ordinary(rule, literals, atoms, [*certain, *chosen])
                if not any(fewer <= chosen for fewer in least) and is_safe(text_to_check(trial)):
                    least.append(chosen)
        self.binds_recursively |= least != [set()]
        return [[*certain, *chosen] for chosen in least] or [positive + binding]

    def _find_supported(self, names: frozenset[str]) -> set[str]:
        """The names of the predicates that these can support, with their own."""
        supported = self._parsed_graph.above(names)
        # Unread stretches matter only if they have one of those names, which is rare.
        return supported if supported.isdisjoint(self._unread_names) else self._graph.above(names)

    @functools.cached_property
    def _parsed_graph(self) -> Dependencies[str]:
        return _supporters(self._written)

    @functools.cached_property
    def _graph(self) -> Dependencies[str]:
        return _supporters(read_out(self._written))

    @functools.cached_property
    def _unread_names(self) -> set[str]:
        texts = (statement_text(found) for found in self._written if isinstance(found, Unread))
        return {word for text in texts if ":" in text for word in re.findall(IDENTIFIER, text)}


def _name(atom: Function) -> str:
    return atom.name.lstrip("-")


def _supporters(statements: Iterable[Statement]) -> Dependencies[str]:
    """By name, and only through literals that can support a head: those without `not`."""
    return Dependencies(
        (
            [_name(head.atom) for head in rule.heads],
            (_name(literal.atom) for literal in rule.literals() if not literal.nots),
        )
        for rule in statements
        if isinstance(rule, Rule)
    )


def _ordinary(
    rule: Rule,
    literals: Mapping[int, Literal],
    atoms: Mapping[int, Function],
    binders: Collection[int],
) -> Rule:
    """The grounder drops a rule whose positive body it cannot derive first, as it would
    `p :- &k{p}.` So a literal that need not bind is put under `not not`, which keeps the rule.
    """
    body = list(rule.body)
    for at, atom in atoms.items():
        body[at] = Literal(atom, literals[at].nots or (0 if at in binders else 2))
    return rule.with_body(body)


def _projected(term: Function, kept: list[Term]) -> Function | None:
    """Puts a variable for each largest term that has no `_` in it, and adds that term to `kept`."""
    patterns = []
    for argument in term.arguments:
        if "_" not in variables_in(argument):
            patterns.append(Variable(f"V{len(kept)}"))
            kept.append(argument)
        elif isinstance(argument, Variable):
            patterns.append(argument)
        elif isinstance(argument, Function) and (inner := _projected(argument, kept)):
            patterns.append(inner)
        else:
            return None
    return Function(term.name, tuple(patterns), term.offset)


def _with_harmless_choice(rule: Rule) -> Rule:
    """clingo moves the condition of a choice with one element and no bound into the body.

    There its variables capture those of an aggregate that have the same names, and the answer is
    silently wrong. A lower bound of 0 prevents the move.
    """
    head = rule.head
    if not isinstance(head, Aggregate) or head.guards or len(head.elements) != 1:
        return rule
    if not (aggregates := [part for part in rule.body if isinstance(part, Aggregate)]):
        return rule
    shared = variables_in(*terms_in([head])) & variables_in(*terms_in(aggregates))
    if not head.elements[0].condition or shared <= global_variables(rule) | {"_"}:
        return rule
    return Rule(head._replace(guards=((">=", Constant(0)),)), rule.body, rule.place)
