"""Keeps what a solve needs of the earlier programs, and refuses what would change their answers."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...schemas.errors import InputError
from ...schemas.settings.solve import SolveSettings
from ..engine.core.names import Signature
from ..engine.language.dependencies import Dependencies
from ..engine.language.tree import Aggregate, Literal, Rule, literals_in
from ..engine.language.xlog.checks import default_semantics
from .programs import StageProgram, heads_of, read_by

_MEASURES = re.compile(r"\b(known|possible|lowest|highest)\s*\(", re.IGNORECASE)
_OR_READ_STATUS = "Or read the result's `status`, which takes its rows as certain data."


class Part(NamedTuple):
    """What the joined program has of one stage."""

    program: StageProgram
    rules: Sequence[Rule]
    queries: Sequence[str]
    """The text of each view."""


def restricting(rules: Sequence[Rule]) -> Iterator[Rule]:
    """Yields the rules that may rule out a belief set, or a world view."""
    level = Dependencies((heads_of(rule), read_by(rule)) for rule in rules).level
    for rule in (rule for rule in rules if rule.directive != "#show"):
        heads, head = heads_of(rule), rule.head
        is_free = not head.guards if isinstance(head, Aggregate) else len(rule.heads) == len(head)
        is_free &= rule.is_choice or not any(member.condition for member in rule.members)
        plain = [p for p in rule.body if isinstance(p, Literal) and not (p.nots or p.modality)]
        others = literals_in(part for part in rule.body if part not in plain)
        in_loop = heads and any(
            level[name] == level[heads[0]] for read in others for name in read.atom.signatures
        )
        is_negated = any(name.name.startswith("-") for name in heads)
        if in_loop or is_negated or not (heads and is_free) or rule.directive == "#edge":
            yield rule


def choosing(rules: Sequence[Rule]) -> Iterator[Rule]:
    """Yields the rules by which one filling can have several belief sets."""
    level = Dependencies((heads_of(rule), read_by(rule)) for rule in rules).level
    for rule in rules:
        negated = (name for read in rule.literals() if read.nots for name in read.atom.signatures)
        in_loop = rule.heads and any(level[name] == level[heads_of(rule)[0]] for name in negated)
        if in_loop or rule.is_choice or rule.members[1:] or rule.directive == "#external":
            yield rule


def joined_settings(
    parts: Sequence[Part], needs: Mapping[str, Iterable[str]], graph: Dependencies[str]
) -> SolveSettings:
    """Returns the settings of the last part, with the semantics and evidence that all need.

    `needs` has the stages that each reads, however indirectly, and `graph` the names.
    """
    *earlier, own = parts
    settings = own.program.settings
    assert settings
    subjective = [part for part in parts if any(rule.is_subjective for rule in part.rules)]
    semantics = {_semantics(part.program): part.program.stage for part in subjective or [own]}
    if len(semantics) > 1:
        (one, first), (other, _), *_ = semantics.items()
        raise InputError(
            f"Stage `{first}` is solved along with this one, and has the semantics {one}, where "
            f"another has {other}. Give both the same `semantics`. {_OR_READ_STATUS}",
            ("facts",),
        )
    limits = {part.program.stage: list(restricting(part.rules)) for part in parts}
    with_evidence = [p for p in parts if limits[p.program.stage] and _has_evidence(p.program)]
    for part in earlier:
        stage = part.program.stage
        if part in subjective or any(map(_MEASURES.search, part.queries)):
            for other in (p.program.stage for p in with_evidence if p is not part):
                if other not in needs[stage]:
                    raise limits[other][0].place.error(
                        f"as evidence, this would change what stage `{stage}` knows, whose result "
                        f"is solved along. Move it into that stage. {_OR_READ_STATUS}"
                    )
    if not settings.evidence:
        for rule in limits[own.program.stage]:
            below = graph.below(
                name.name.lstrip("-").lower() for name in (*heads_of(rule), *read_by(rule))
            )
            for part in earlier:
                is_read = not below.isdisjoint(_names(part.rules))
                if part in with_evidence or (is_read and any(choosing(part.rules))):
                    raise rule.place.error(
                        f"this may rule out some of what stage `{part.program.stage}` found "
                        "possible, and that cannot be checked here. Say `evidence: true` if it is "
                        f"meant to. {_OR_READ_STATUS}"
                    )
    changes = {
        "semantics": next(iter(semantics)),
        "evidence": settings.evidence or bool(with_evidence),
    }
    return settings.model_copy(update=changes)


def _names(rules: Sequence[Rule]) -> Iterator[str]:
    heads: Iterable[Signature] = (name for rule in rules for name in heads_of(rule))
    return (name.name.lstrip("-").lower() for name in heads)


def _semantics(program: StageProgram) -> str:
    return (program.settings and program.settings.semantics) or default_semantics(program.sources)


def _has_evidence(program: StageProgram) -> bool:
    return bool(program.settings and program.settings.evidence)
