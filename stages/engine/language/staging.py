"""Finds a lower layer that is worth solving before the rest of the program is grounded.

To the grounder, whatever follows from a subjective literal is uncertain, so `N = #count{...}` over
such atoms gets a rule for every count. Once the layer below is solved they are facts: it gets one.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from .predicates import predicates_in, reach, without_arguments
from .source import Source
from .subjective import Span, SubjectiveLiteral, statement_spans

ASSIGNMENT = re.compile(r"[A-Z][\w']*\s*=\s*(?:#count|#sum|#min|#max|\{)|\}\s*=\s*_*[A-Z]")
_BRACES = re.compile(r"&\s*[km]\s*\{([^}]*)\}")
_DECLARATIONS = ("#const", "#defined", "#heuristic", "#include", "#program", "#project", "#show")
_ALL_EDGES = "#edge"


class _Statement(NamedTuple):
    """By predicate names alone, erring towards too many."""

    path: Path
    span: Span
    heads: set[str]
    body: set[str]
    braced: set[str]
    guesses: bool
    monotone: bool
    assigns: bool
    computes: bool

    @property
    def objective(self) -> set[str]:
        return self.heads | self.body


class Staging(NamedTuple):
    lower: Mapping[Path, Source]
    """Each file, with all but the lower layer blanked out."""
    solved_names: set[str]

    def is_late(self, source: Source, literal: SubjectiveLiteral) -> bool:
        """Whether this stands above the lower layer, and asks about it."""
        blanked = not self.lower[source.path].skeleton[slice(*literal.span)].strip()
        return blanked and literal.name.lstrip("-") in self.solved_names


def find_staging(sources: Sequence[Source], unknown_cells: Collection[str]) -> Staging | None:
    """`unknown_cells` names the predicates of table columns that have unknowns."""
    if not any("&" in source.skeleton for source in sources) or not any(
        ASSIGNMENT.search(source.skeleton) for source in sources
    ):
        return None
    statements = [statement for source in sources for statement in _statements(source)]
    supporters = _supporters(statements)
    uncertain = _uncertain(statements, supporters, unknown_cells)

    # A layer takes in every statement that mentions one of its uncertain atoms outside braces.
    entangled: dict[str, set[str]] = defaultdict(set)
    for statement in statements:
        for name in statement.objective & uncertain:
            entangled[name] |= (statement.objective | statement.braced) & uncertain
    costly = {name for s in statements if s.assigns for name in s.objective & uncertain}
    below_costly = reach(costly, supporters)
    asked = {name for s in statements if s.objective & below_costly for name in s.braced}
    solved_names = {name for name in asked if not reach([name], entangled) & costly}
    if not solved_names:
        return None
    layer = reach(solved_names, entangled)

    def is_lower(statement: _Statement) -> bool:
        return (statement.objective | statement.braced) & uncertain <= layer

    upper = [statement for statement in statements if not is_lower(statement)]
    lower = {
        source.path: _blanked(source, [s.span for s in upper if s.path == source.path])
        for source in sources
    }
    return Staging(lower, solved_names)


def has_certain_rule(sources: Sequence[Source]) -> bool:
    """Whether some rule with variables or arithmetic may rest on facts alone."""
    statements = [statement for source in sources for statement in _statements(source)]
    uncertain = _uncertain(statements, _supporters(statements), ())
    return any(one.computes and not (one.objective | one.braced) & uncertain for one in statements)


def _supporters(statements: Sequence[_Statement]) -> dict[str, set[str]]:
    supporters: dict[str, set[str]] = defaultdict(set)
    for statement in statements:
        for head in statement.heads:
            supporters[head] |= statement.objective | statement.braced
    return supporters


def _statements(source: Source) -> Iterator[_Statement]:
    for span in statement_spans(source.skeleton):
        text = source.skeleton[slice(*span)].strip()
        if text.startswith(_DECLARATIONS):
            continue
        braced = predicates_in(" ".join(_BRACES.findall(text)))
        head, _, body = _BRACES.sub(" ", text).partition(":-")
        heads = predicates_in(head) | ({_ALL_EDGES} if text.startswith("#edge") else set())
        yield _Statement(
            source.path,
            span,
            heads,
            predicates_in(body),
            braced,
            guesses=bool(braced or re.search(r"[#{;,|:]|\bnot\b", without_arguments(head))),
            monotone=not re.search(r"[{:]|\bnot\b", body),
            assigns=bool(ASSIGNMENT.search(body)),
            computes=bool(re.search(r"[A-Z+]|\.\.", text)),
        )


def _uncertain(
    statements: Sequence[_Statement],
    supporters: Mapping[str, set[str]],
    unknown_cells: Collection[str],
) -> set[str]:
    """All but the predicates that stratified rules derive from facts."""
    seeds = set(unknown_cells)
    for statement in statements:
        if statement.guesses or (
            not statement.monotone and statement.heads & reach(statement.body, supporters)
        ):
            seeds |= statement.heads
    dependents: dict[str, set[str]] = defaultdict(set)
    for head, names in supporters.items():
        for name in names:
            dependents[name].add(head)
    return reach(seeds, dependents)


def _blanked(source: Source, spans: Iterable[Span]) -> Source:
    shows = (
        span
        for span in statement_spans(source.skeleton)
        if source.skeleton[slice(*span)].lstrip().startswith("#show")
    )
    code, skeleton = list(source.code), list(source.skeleton)
    for start, end in (*spans, *shows):
        code[start:end] = skeleton[start:end] = " " * (end - start)
    return source._replace(code="".join(code), skeleton="".join(skeleton))
