"""Grounds all of a problem, a lower layer first where the rules count what follows from it."""

from collections.abc import Callable

from ..engine.core.names import SETTLED, Signature, bridge_name
from ..engine.language.staging import Staging, find_staging
from .ground_rules import GroundRules, ground
from .inputs import ROWS
from .program_text import Problem
from .reduct import FALSE, KNOWN
from .values import BLANK, NEAR
from .view_finder import OTHERS, ViewFinder


def ground_whole(
    problem: Problem, most_literals: float, progress: Callable[[str], None]
) -> GroundRules:
    staging = _staging(problem)
    rules, late = problem.rules(staging)
    if not staging or not late:
        return ground(problem, rules, most_literals, progress)
    shows = "".join(f"#show {signature}." for _, signature in late)
    lower = problem._replace(sources=staging.lower, shows=shows)
    finder = ViewFinder(ground(lower, lower.rules()[0], most_literals, progress), progress)
    settled = problem._replace(more_facts=_settled(finder, late))
    return ground(settled, rules, most_literals, progress)


def _staging(problem: Problem) -> Staging | None:
    if problem.semantics not in ("g94", "faeel"):
        return None
    uncertain = [f for f in problem.facts if f.unknown is not None or f.optional is not None]
    return find_staging(problem.sources, {f.signature.name.removeprefix(ROWS) for f in uncertain})


def _settled(lower: ViewFinder, late: set[tuple[str, Signature]]) -> str:
    """The subjective atoms about the lower layer, as facts, unless it has several world views."""
    if not (view := lower.find([])):
        return f"{SETTLED}."
    lower.forbid(view.literals)
    if lower.find([], share=OTHERS):
        return ""
    facts = [f"{SETTLED}."]
    for symbol, atom in lower.program.shown.items():
        if BLANK in str(symbol) or NEAR in str(symbol):
            return ""
        status = view.statuses[atom]
        signature = Signature("-" * symbol.negative + symbol.name, len(symbol.arguments))
        for modality, holds in (("k", status == KNOWN), ("m", status != FALSE)):
            if holds and (modality, signature) in late:
                facts.append(f"{bridge_name(modality, str(symbol), late=True)}.")
    return "\n".join(facts)
