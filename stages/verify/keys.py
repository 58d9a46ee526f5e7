"""Gives predicates a *key* argument, under which the instances of the rules fall apart.

Keys may be of two sorts, such as households and their members. A *link* is then a predicate that
gives each member one group. A member's key stands for its group's, wherever a rule links the two.
"""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..engine.analysis.columns import Feed
from ..engine.core.names import HIDDEN, Constant, Signature
from ..engine.language.dependencies import reach
from ..engine.language.expansion import global_variables
from ..engine.language.tree import Aggregate, Literal, Rule, Term, Variable
from .dependencies import SHOWN_TERM, Atom, Statement, supporters


class NoSampleError(Exception):
    """Its text says why no sample is sound."""


class Position(NamedTuple):
    """Says which argument of a predicate is its key, and of which sort."""

    at: int
    is_member: bool = False


class Key(NamedTuple):
    """The term under which a statement has all its keyed atoms."""

    term: Term
    is_member: bool


class Link(NamedTuple):
    """The arguments in which a predicate has a member, and that member's only group."""

    member: int
    group: int


class Plan(NamedTuple):
    """Where each predicate has its key, and which predicates mix keys and are left out."""

    positions: dict[Signature, Position]
    left_out: set[Signature]
    kept: list[tuple[Statement, Key | None]]
    """Each statement, and its key if it has one."""


def can_key(given: Sequence[Feed], table: str, position: int) -> bool:
    """A table's rows stay whole, so all of its predicates must have the same column there."""
    own = [feed for feed in given if feed.table == table]
    return all(
        position < feed.signature.arity - (feed.unknown is not None)
        and feed.columns[position].name == own[0].columns[position].name
        for feed in own
    )


def plan_keys(
    given: Sequence[Feed],
    statements: list[Statement],
    main: Feed,
    start: int | Link,
    greedy: bool,
) -> Plan:
    """If `greedy`, what a keyed statement reads under its key gets that key too."""
    table_of = {feed.signature: feed.table for feed in given}
    first = Position(start.member, True) if isinstance(start, Link) else Position(start)
    positions = {fed: first for fed, table in table_of.items() if table == main.table}
    links = _links(statements, {main.signature: start}) if isinstance(start, Link) else {}
    keyed = [_Keys(statement.rule, links) for statement in statements]
    left_out: set[Signature] = set()

    def give_key(signature: Signature, position: Position) -> None:
        if signature not in table_of:
            positions[signature] = position
        elif can_key(given, table := table_of[signature], position.at):
            positions.update({fed: position for fed in table_of if table_of[fed] == table})

    while True:
        before, kept = (len(positions), len(left_out)), []
        for statement, own in zip(statements, keyed, strict=True):
            atoms = statement.atoms
            keys = {own.of(a, positions[a.signature]) for a in atoms if a.signature in positions}
            key = next(iter(keys), None)
            unkeyed_heads = [a for a in statement.heads if a.signature not in positions]
            is_local = key and len(keys) == 1 and all(own.find(a, key) for a in unkeyed_heads)
            if (keys and not is_local) or any(atom.signature in left_out for atom in atoms):
                if statement.may_fail or any(a.signature == SHOWN_TERM for a in statement.heads):
                    raise NoSampleError(f"{_named(statement)} ties rows of `{main.table}` together")
                left_out.update(atom.signature for atom in statement.heads)
                continue
            kept.append((statement, key))
            for atom in atoms if greedy else statement.heads:
                if key and atom.signature not in positions and (position := own.find(atom, key)):
                    give_key(atom.signature, position)
        if before == (len(positions), len(left_out)):
            plan = Plan(positions, left_out, kept)
            _require_independence(given, plan, main.table)
            return plan


class _Keys:
    """Knows which of a rule's terms can be keys, and the group of each member that it links."""

    def __init__(self, rule: Rule, links: Mapping[Signature, Link]) -> None:
        self._globals = {name for name in global_variables(rule) if not name.startswith("_#")}
        self._has_members = bool(links)
        self.groups: dict[Term, Term] = {}
        elements = [e for part in rule.body if isinstance(part, Aggregate) for e in part.elements]
        local = [part for element in (*elements, *rule.members) for part in element.condition]
        for parts in (rule.body, local) if links else ():
            for part in (part for part in parts if isinstance(part, Literal) and not part.nots):
                if link := links.get(part.atom.signature):
                    member, group = (part.atom.arguments[at] for at in link)
                    # A condition says nothing of a member that the whole rule shares.
                    is_own = isinstance(member, Variable) and member.name not in self._globals
                    if self._is_fixed(group) and (
                        is_own or (parts is rule.body and self._is_fixed(member))
                    ):
                        self.groups.setdefault(member, group)

    def _is_fixed(self, term: Term) -> bool:
        """Whether it has one value in an instance of the rule."""
        return (
            term.name in self._globals if isinstance(term, Variable) else isinstance(term, Constant)
        )

    def of(self, atom: Atom, position: Position) -> Key | None:
        term = atom.arguments[position.at]
        if position.is_member and term in self.groups:
            return Key(self.groups[term], False)
        return Key(term, position.is_member) if self._is_fixed(term) else None

    def find(self, atom: Atom, key: Key) -> Position | None:
        sorts = (False, True) if self._has_members else (False,)
        found = (Position(at, sort) for at in range(len(atom.arguments)) for sort in sorts)
        return next((position for position in found if self.of(atom, position) == key), None)


def _links(statements: Sequence[Statement], links: dict[Signature, Link]) -> dict[Signature, Link]:
    """Adds the predicates that only pass a link on, as `member(H,P) :- household(P,H).` does."""
    found: dict[Signature, set[Link]] = {}
    for statement in statements:
        groups = _Keys(statement.rule, links).groups
        for signature, terms in statement.heads:
            pairs = itertools.permutations(range(len(terms)), 2) if groups else ()
            own = {Link(i, j) for i, j in pairs if groups.get(terms[i]) == terms[j]}
            found[signature] = found.get(signature, own) & own
    new = {signature: min(own) for signature, own in found.items() if own} | links
    return _links(statements, new) if len(new) > len(links) else links


def _require_independence(given: Sequence[Feed], plan: Plan, main: str) -> None:
    failing = [statement for statement, key in plan.kept if key and statement.may_fail]
    if not failing:
        return
    # What can fail under one key can rule out the other values of anything uncertain that it reads.
    read = [str(atom.signature) for statement in failing for atom in statement.atoms]
    below = reach(read, supporters([statement for statement, _ in plan.kept]))
    uncertain = [f.signature for f in given if f.unknown is not None or f.optional is not None]
    uncertain += [a.signature for s, _ in plan.kept if s.chooses for a in s.heads]
    for signature in uncertain:
        if signature not in plan.positions and str(signature) in below:
            raise NoSampleError(
                f"all rows of `{main}` share the uncertain `{_plain(signature)}`, and constrain it"
            )


def _plain(signature: Signature) -> str:
    return re.sub(rf"{HIDDEN}(?:row|[km][np])_", "", str(signature))


def _named(statement: Statement) -> str:
    names = dict.fromkeys(f"`{_plain(atom.signature)}`" for atom in statement.atoms)
    return "a rule over " + ", ".join([name for name in names if HIDDEN not in name][:4])
