"""Finds the part of a stored world view that an atom depends on."""

from collections import defaultdict

from ..engine.language.dependencies import reach
from ..engine.language.values import Atom, signature_of
from .beliefs import Beliefs
from .demand import Demand
from .errors import CannotExplainError
from .ground_text import View, Writer, as_subjective
from .matching import match
from .recorded import Recorded
from .rows import FILLING
from .slices import Slice

MOST_COMPARED = 4096
SEVERAL_FIT = (
    "Several world views agree with the stored results, and differ in atoms that are not shown. "
    "This is one of them."
)
DISAGREEMENT = "the stored results do not follow from the stored rules and tables as it reads them"

_DEMANDS = {
    "known": ":- not &k{%s}.",
    "possible": ":- &k{%s}. :- not &m{%s}.",
    "false": ":- &m{%s}.",
}


def beliefs_about(
    goal: Atom, demand: Demand, recorded: Recorded, number: int
) -> tuple[Beliefs, list[str]]:
    """Returns the belief sets of the stored world view of that number, and notes for the user."""
    part = Slice(demand, [goal], "braces" if demand.is_k15 else "constraints")
    if not (writer := Writer(part)).modals():
        return Beliefs(part, {}), []
    if writer.checks and _is_layered(part):
        return _layer_by_layer(part, writer), []
    views = writer.world_views(writer.program(), 2)
    if len(views) > 1:
        # Whatever lies above can rule a world view out, or show which one was stored.
        part = Slice(demand, [goal], "everything")
        views = _fitting(part, recorded, number)
    if not views:
        raise CannotExplainError(DISAGREEMENT)
    return Beliefs(part, views[0]), [SEVERAL_FIT] * (len(views) > 1)


def _is_layered(part: Slice) -> bool:
    """Whether no constraint, and no cycle through negation, rests on a belief.

    Then there is one world view, and each belief follows from those below it.
    """
    users, conflicting = defaultdict(list), set(part.demand.index.conflicting)
    for instance in part.instances:
        for literal in instance.literals():
            users[None if literal.modality else literal.atom].append(instance)
        users[instance] += [atom for atom, _ in instance.heads]
    above = reach([None], users)
    return not any(
        instance.source in conflicting for instance in part.instances if instance in above
    )


def _layer_by_layer(part: Slice, writer: Writer) -> Beliefs:
    """Each turn gets one more layer of beliefs right, and needs no list of the tests' outcomes."""
    view: View = {}
    while True:
        beliefs = Beliefs(part, view)
        literals = {writer.name(atom): beliefs.atom(atom) for _, atom in writer.modals()}
        both = {way * literal for literal in literals.values() for way in (1, -1)}
        seen = beliefs.attainable([beliefs.everywhere], both)
        found = {
            name: "possible" if -n in seen else "known" for name, n in literals.items() if n in seen
        }
        if found == view:
            return beliefs
        view = found


def _fitting(part: Slice, recorded: Recorded, number: int) -> list[View]:
    """Returns the slice's world views that agree with the stored statuses. Two are enough."""
    writer = Writer(part)
    stored = {
        writer.name(atom): status
        for atom in part.atoms
        if atom[0] != FILLING and (status := recorded.status(atom, number))
    }
    demands = [_DEMANDS[status].replace("%s", name) for name, status in stored.items()]
    views = writer.world_views([*writer.program(), *demands], 2)
    if part.demand.semantics != "s16" or len(views) < 2:
        return views
    writer = Writer(part, as_subjective)

    def maximal(generously: bool) -> list[View]:
        dead = [f":- &{k}{{{writer.name(atom)}}}, never." for k, atom in _braced(part, generously)]
        return [
            view
            for view in writer.world_views([*writer.program(), *dead], MOST_COMPARED)
            if all(view.get(name, "false") == status for name, status in stored.items())
        ]

    generous = maximal(generously=True)
    if not (views := [view for view in maximal(generously=False) if view in generous]):
        raise CannotExplainError("the stored results do not tell which s16 world view they show")
    return views


def _braced(part: Slice, generously: bool) -> list[tuple[str, Atom]]:
    """s16 also counts the literals of rules that never apply: surely, if they have no variables."""
    return [
        (literal.modality, atom)
        for atom in part.atoms
        for rule, literal in part.demand.index.uses.get(signature_of(atom), ())
        if literal.modality and (generously or not rule.variables) and match(literal.atom, atom, {})
    ]
