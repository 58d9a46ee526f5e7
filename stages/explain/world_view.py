"""Finds the part of a stored world view that an atom depends on."""

from ..base.context import Reporter
from ..engine.language.values import Atom, signature_of
from .beliefs import Beliefs
from .demand import Demand
from .errors import CannotExplainError
from .ground import FILLING
from .ground_text import Writer, as_k15, as_subjective
from .matching import match
from .recorded import Recorded
from .slices import Slice
from .solving import View, slice_views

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
    goal: Atom, demand: Demand, semantics: str, recorded: Recorded, number: int, reporter: Reporter
) -> tuple[Beliefs, list[str]]:
    """And what to tell the user about them."""
    part = Slice(demand, "constraints" if semantics in ("g94", "faeel") else "braces").grow([goal])
    if not Writer(part, as_subjective).modals():
        return Beliefs(part, {}, semantics), []
    lines, reading = program_of(part, semantics)
    views = slice_views(lines, reading, 2, reporter)
    if len(views) > 1:
        # Whatever lies above can rule a world view out, or show which one was stored.
        part = Slice(demand, "everything").grow([goal])
        views = _fitting(part, semantics, recorded, number, reporter)
    if not views:
        raise CannotExplainError(DISAGREEMENT)
    return Beliefs(part, views[0], semantics), [SEVERAL_FIT] * (len(views) > 1)


def program_of(part: Slice, semantics: str) -> tuple[list[str], str]:
    """With the semantics to solve it under. For s16 it has every k15 world view."""
    if semantics in ("g94", "faeel"):
        return list(Writer(part, as_subjective).program()), semantics
    writer = Writer(part, as_k15)
    return [*writer.program(), *writer.k15_readings()], "g94"


def _fitting(
    part: Slice, semantics: str, recorded: Recorded, number: int, reporter: Reporter
) -> list[View]:
    writer = Writer(part, as_subjective)
    stored = {
        writer.name(atom): status
        for atom in part.atoms
        if atom[0] != FILLING and (status := recorded.status(atom, number))
    }
    lines, reading = program_of(part, semantics)
    demands = [_DEMANDS[status].replace("%s", name) for name, status in stored.items()]
    views = slice_views([*lines, *demands], reading, 2, reporter)
    if semantics != "s16" or len(views) < 2:
        return views

    def maximal(generously: bool) -> list[View]:
        dead = [f":- &{k}{{{writer.name(atom)}}}, never." for k, atom in _braced(part, generously)]
        found = slice_views([*writer.program(), *dead], "s16", MOST_COMPARED, reporter)
        return [
            view
            for view in found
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
