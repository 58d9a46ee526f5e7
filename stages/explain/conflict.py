"""Says why there is no world view, by a minimal set of rule instances and rows that conflict.

Leaving a rule out would not do as a test of whether it is needed, since that can make a conflict
that the program never had. So a rule is *relaxed*: its head may then hold or not, at will. The set
conflicts however all else is relaxed, and relaxing any one member as well gives a world view.
"""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence

from ...schemas.errors import StoppedError
from ..engine.language.dependencies import Dependencies
from ..engine.language.values import Atom
from .beliefs import Beliefs
from .bisection import quickxplain
from .checked_solver import CheckedSolver
from .conditions import blanks_of
from .demand import Demand
from .errors import CannotExplainError
from .ground import Instance
from .ground_text import Writer
from .reasons import Reasons
from .rows import FILLING, TableFact
from .slices import Slice
from .wording import Reason, instance_reason, label, literal_reason, place, reason, row_fields

# Showing that no way of relaxing helps can take time exponential in the rules relaxed.
_SECONDS, _MOST_STALLS = 5.0, 3


class _ViolatedError(Exception):
    """The facts alone break a constraint, so no other needs grounding."""


def conflict(demand: Demand) -> list[Reason] | None:
    """Returns the members of a conflict, or None if there is a world view."""
    if (culprits := _culprits(demand)) is None:
        return None
    Slice(demand, culprits)  # grounds all that they rest on, before any of it is doubted
    try:
        members, is_minimal = _minimal(demand.doubting(), culprits)
    except CannotExplainError:  # a sum has too many outcomes once each of its facts is in doubt
        members, is_minimal = _minimal(demand, culprits)
    reasons = Reasons(Beliefs(Slice(demand, ()), {}))
    found = [_member(instances, demand, reasons) for instances in members]
    doubt = "search gave up on whether each of these is needed"
    return found if is_minimal else [*found, reason("omitted", doubt)]


def _member(instances: Sequence[Instance], demand: Demand, reasons: Reasons) -> Reason:
    if isinstance(fact := instances[0].source, TableFact):
        fields = row_fields(fact)
        facts = [given.source for given in instances if isinstance(given.source, TableFact)]
        atoms = [label(fact.atom) for fact in facts if not fact.is_blank]
        blanks = list({fact.predicate.headers[-1]: None for fact in facts if fact.is_blank})
        held = [*atoms, *(f"a blank `{column}`" for column in blanks)]
        text = f"{place(fields)}: {', '.join(held)}"
        return reason("row", text, **fields, atoms=atoms, blanks=blanks)
    atoms = dict.fromkeys(literal.atom for literal in instances[0].literals())
    missing = (atom for atom in atoms if atom[0] != FILLING and not demand.is_derivable(atom))
    below = [literal_reason(f"not {label(atom)}", reasons.about(atom)) for atom in missing]
    return instance_reason("rule", instances[0], below + reasons.totals_in(instances[0]))


def _culprits(demand: Demand) -> list[Instance] | None:
    """Returns the instances that can rule anything out, in one component with no world view."""
    suspects: dict[Instance, None] = {}

    def take(instance: Instance) -> None:
        suspects[instance] = None
        if instance.is_constraint and all(map(demand.truth, instance.parts.values())):
            raise _ViolatedError

    try:
        for rule in demand.index.conflicting:
            demand.ground_rule(rule, {}, take)
    except _ViolatedError:
        return [suspects.popitem()[0]]

    def conflicts(components: Sequence[Sequence[Instance]]) -> bool:
        writer = Writer(Slice(demand, itertools.chain(*components)))
        if writer.checks and not writer.modals():
            return not CheckedSolver(writer.program(), writer.checks).can()
        return not writer.world_views(writer.program(), 1)

    components = _components(demand, list(suspects))
    if not conflicts(components):
        return None
    while len(components) > 1:
        first, second = components[: len(components) // 2], components[len(components) // 2 :]
        components = first if conflicts(first) else second
    return components[0]


def _components(demand: Demand, suspects: Sequence[Instance]) -> list[list[Instance]]:
    """Groups the suspects that open atoms and blanks tie together."""
    part = Slice(demand, suspects)

    def tied(instance: Instance) -> list[Hashable]:
        atoms = [head for head, _ in instance.heads] + [read.atom for read in instance.literals()]
        opened = (a[1] if a[0] == FILLING else a for a in atoms if a in part.atoms)
        return [instance, *opened, *(blank for atom in atoms for blank in blanks_of(atom))]

    level = Dependencies((tied(instance), ()) for instance in part.instances).level
    components = defaultdict(list)
    for instance in suspects:
        components[level[instance]].append(instance)
    return list(components.values())


def _minimal(demand: Demand, culprits: Sequence[Instance]) -> tuple[list[list[Instance]], bool]:
    """Returns the members, and whether all are needed. Each is a rule's instance, or one row."""
    part, grouped = Slice(demand, culprits), defaultdict(list)
    for instance in part.instances:
        fact = instance.source
        owner = (fact.predicate.table, fact.row) if isinstance(fact, TableFact) else instance
        grouped[owner].append(instance)
    members, writer = list(grouped.values()), Writer(part)
    always = [*writer.choices(), *writer.k15_readings()]

    def heads(member: Sequence[Instance]) -> list[Atom]:
        return [atom for instance in member for atom, _ in instance.heads if atom in part.atoms]

    if not writer.modals():
        for n, member in enumerate(members):
            always += [f"{{s({n})}}.", *(writer.rule(instance, f"s({n})") for instance in member)]
            always += [f"{{{writer.name(atom)}}} :- not s({n})." for atom in heads(member)]
        solver = CheckedSolver(always, writer.checks)
        switches = {literal: n for n, literal in sorted(solver.numbered("s").items())}
        return [members[switches[literal]] for literal in solver.least([], list(switches))], True

    stalls = 0

    def conflicts(kept: Sequence[int]) -> bool:
        """False where search gives up, which can only keep a member too many."""
        nonlocal stalls
        if stalls == _MOST_STALLS:
            return False
        lines, loose = list(always), {}
        for n, member in enumerate(members):
            switch = [] if n in kept else [f"&k{{on({n})}}"]
            lines += [writer.rule(instance, *switch) for instance in member]
            if switch:
                lines.append(_guess(str(n)))
                loose |= dict.fromkeys(map(writer.name, heads(member)))
        for name in loose:
            lines += [f"{name} :- &k{{on({name},sure)}}.", _guess(f"{name},sure")]
            lines += [f"{{{name}}} :- &k{{on({name},free)}}.", _guess(f"{name},free")]
        try:
            return not writer.world_views(lines, 1, _SECONDS)
        except StoppedError:
            stalls += 1
            return False

    needed = sorted(quickxplain([], list(range(len(members))), conflicts))
    return [members[n] for n in needed], not stalls


def _guess(name: str) -> str:
    """Writes a choice that is made once for a whole world view."""
    return f"on({name}) :- not &k{{off({name})}}. off({name}) :- not &k{{on({name})}}."
