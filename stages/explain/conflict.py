"""Why there is no world view: a minimal set of rule instances and rows that conflict.

Leaving a rule out would not do as a test of whether it is needed, since that can make a conflict
that the program never had. So a rule is *relaxed*: its head may then hold or not, at will. The set
conflicts however all else is relaxed, and relaxing any one member as well gives a world view.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from ...schemas.errors import StoppedError
from ..base.context import Reporter
from ..engine.language.values import Atom
from .beliefs import Beliefs
from .bisection import quickxplain
from .demand import Demand
from .errors import CannotExplainError
from .ground import FILLING, Instance, TableFact
from .ground_text import Writer, as_k15, as_subjective
from .questions import Solver
from .reasons import Reasons
from .slices import Slice, ground_rule
from .solving import slice_views
from .wording import Reason, instance_reason, label, place, reason, row_fields
from .world_view import program_of

# Showing that no way of relaxing helps can take time exponential in the rules relaxed.
_SECONDS, _MOST_STALLS = 5.0, 3


class _ViolatedError(Exception):
    """The facts alone break a constraint, so no other needs grounding."""


def conflict(demand: Demand, semantics: str, reporter: Reporter) -> list[Reason] | None:
    """None if there is a world view."""
    if (culprits := _culprits(demand, semantics, reporter)) is None:
        return None
    Slice(demand, "nothing").grow(instances=culprits)
    try:
        members, is_minimal = _minimal(demand.doubting(), culprits, semantics, reporter)
    except CannotExplainError:  # clingo cannot take a wide sum apart
        members, is_minimal = _minimal(demand, culprits, semantics, reporter)
    reasons = Reasons(Beliefs(Slice(demand, "nothing"), {}, semantics))
    found = [_member(instances, demand, reasons) for instances in members]
    doubt = "search gave up on whether each of these is needed"
    return found if is_minimal else [*found, reason("omitted", doubt)]


def _member(instances: Sequence[Instance], demand: Demand, reasons: Reasons) -> Reason:
    if isinstance(fact := instances[0].source, TableFact):
        fields = row_fields(fact)
        facts = [one.source for one in instances if isinstance(one.source, TableFact)]
        atoms = [label(one.atom) for one in facts if not one.blank]
        blanks = list({one.blank.column: None for one in facts if one.blank})
        held = [*atoms, *(f"a blank `{column}`" for column in blanks)]
        text = f"{place(fields)}: {', '.join(held)}"
        return reason("row", text, **fields, atoms=atoms, blanks=blanks)
    atoms = dict.fromkeys(literal.atom for literal in instances[0].literals())
    below = [
        reason("literal", f"not {label(atom)}", reasons.about(atom), literal=f"not {label(atom)}")
        for atom in atoms
        if not demand.is_derivable(atom)
    ]
    return instance_reason("rule", instances[0], below + reasons.totals_in(instances[0]))


def _culprits(demand: Demand, semantics: str, reporter: Reporter) -> list[Instance] | None:
    """Of one component that has no world view: the instances that can rule anything out."""
    suspects: dict[Instance, None] = {}

    def take(instance: Instance) -> None:
        suspects[instance] = None
        if instance.is_constraint and all(map(demand.truth, instance.parts.values())):
            raise _ViolatedError

    try:
        for rule in demand.index.conflicting:
            ground_rule(demand, rule, {}, take)
    except _ViolatedError:
        return [suspects.popitem()[0]]

    def conflicts(components: Sequence[Sequence[Instance]]) -> bool:
        part = Slice(demand, "nothing").grow(instances=(one for some in components for one in some))
        return not slice_views(*program_of(part, semantics), 1, reporter)

    components = _components(demand, list(suspects))
    if not conflicts(components):
        return None
    while len(components) > 1:
        first, second = components[: len(components) // 2], components[len(components) // 2 :]
        components = first if conflicts(first) else second
    return components[0]


def _components(demand: Demand, suspects: Sequence[Instance]) -> list[list[Instance]]:
    part = Slice(demand, "nothing").grow(instances=suspects)
    parents: dict[Hashable, Hashable] = {}

    def root(node: Hashable) -> Hashable:
        while (parent := parents.get(node, node)) != node:
            parents[node] = parents.get(parent, parent)
            node = parents[node]
        return node

    for instance in part.instances:
        atoms = [*(head for head, _ in instance.heads), *(one.atom for one in instance.literals())]
        for atom in (atom for atom in atoms if atom in part.atoms):
            parents[root(atom[1] if atom[0] == FILLING else atom)] = root(instance)
    components = defaultdict(list)
    for instance in suspects:
        components[root(instance)].append(instance)
    return list(components.values())


def _minimal(
    demand: Demand, culprits: Sequence[Instance], semantics: str, reporter: Reporter
) -> tuple[list[list[Instance]], bool]:
    """Each member is one instance of a rule, or what one row gives. And whether all are needed."""
    part = Slice(demand, "nothing").grow(instances=culprits)
    grouped = defaultdict(list)
    for one in part.instances:
        fact = one.source
        grouped[(fact.predicate.table, fact.row) if isinstance(fact, TableFact) else one].append(
            one
        )
    members = list(grouped.values())
    is_k15 = semantics in ("k15", "s16")
    writer = Writer(part, as_k15 if is_k15 else as_subjective)
    always = [*map(writer.unknown, part.unknowns), *(writer.k15_readings() if is_k15 else ())]

    def heads(member: Sequence[Instance]) -> list[Atom]:
        return [atom for one in member for atom, _ in one.heads if atom in part.atoms]

    if not writer.modals():
        for n, member in enumerate(members):
            always += [f"{{s({n})}}.", *(writer.rule(one, f"s({n})") for one in member)]
            always += [f"{{{writer.name(atom)}}} :- not s({n})." for atom in heads(member)]
        solver = Solver(always)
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
            lines += [writer.rule(one, *switch) for one in member]
            if switch:
                lines.append(_guess(str(n)))
                loose |= dict.fromkeys(map(writer.name, heads(member)))
        for name in loose:
            lines += [f"{name} :- &k{{on({name},sure)}}.", _guess(f"{name},sure")]
            lines += [f"{{{name}}} :- &k{{on({name},free)}}.", _guess(f"{name},free")]
        try:
            return not slice_views(lines, "g94" if is_k15 else semantics, 1, reporter, _SECONDS)
        except StoppedError:
            stalls += 1
            return False

    needed = sorted(quickxplain([], list(range(len(members))), conflicts))
    return [members[n] for n in needed], not stalls


def _guess(name: str) -> str:
    """It is made for a whole world view."""
    return f"on({name}) :- not &k{{off({name})}}. off({name}) :- not &k{{on({name})}}."
