"""Disguises subjective literals as ordinary ones, so that clingo's grounder can take them.

`&k{p(X)}` becomes an atom `bridge(X)`, defined by `bridge(X) :- p(X), marker.` The marker is
external, so the grounder keeps that rule, and native/aspif.cpp knows the bridge by it. Terms stay
as the user wrote them, and so mean what they mean in clingo.
"""

import bisect
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from ..core.names import (
    HIDDEN,
    IDENTIFIER,
    MARKERS,
    SETTLED,
    Signature,
    atom_text,
    bridge_name,
    variables,
)
from .predicates import predicates_in, reach
from .repairs import repairs
from .safety import VARIABLE, is_safe, ways_to_bind
from .source import Source
from .staging import Staging
from .subjective import Span, Statement, SubjectiveLiteral, split, subjective_statements, top_level

_ANONYMOUS = re.compile(r"(?<![\w'])_(?![\w'])")
_COMPOUND = re.compile(rf"\s*(-?\s*{IDENTIFIER})?\s*\((.*)\)\s*", re.DOTALL)
# Each set of up to this many literals is tried as a rule's binders. If none will do, all bind.
_MOST_RECURSIVE_BINDERS = 3


class Rewritten:
    """Text for clingo, and where in the user's file each piece of it came from."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._pieces: list[str] = []
        self._starts = [0]
        self._origins: list[tuple[int, bool]] = []

    def copy(self, start: int, end: int) -> None:
        every = repairs(self.source.skeleton)
        first, last = (bisect.bisect(every, (offset,)) for offset in (start, end))
        for at, after, text in every[first:last]:
            self._append(self.source.code[start:at], (start, True))
            self.insert(text, at)
            start = after
        self._append(self.source.code[start:end], (start, True))

    def insert(self, text: str, origin: int) -> None:
        self._append(text, (origin, False))

    def _append(self, text: str, origin: tuple[int, bool]) -> None:
        self._pieces.append(text)
        self._starts.append(self._starts[-1] + len(text))
        self._origins.append(origin)

    @functools.cached_property
    def text(self) -> str:
        return "".join(self._pieces)

    @functools.cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(newline.end() for newline in re.finditer("\n", self.text))]

    def offset_in_source(self, line: int, byte_column: int) -> int:
        if line > len(self._line_starts):
            return len(self.source.code.rstrip())
        start = self._line_starts[line - 1]
        before = self.text[start : start + byte_column].encode()[: byte_column - 1]
        offset = start + len(before.decode(errors="ignore"))
        piece = min(bisect.bisect_right(self._starts, offset), len(self._pieces)) - 1
        origin, copied = self._origins[piece]
        offset = origin + (offset - self._starts[piece] if copied else 0)
        return min(offset, len(self.source.code.rstrip()))


class Rewriter:
    def __init__(self, sources: Sequence[Source], semantics: str, staging: Staging | None) -> None:
        self.bridged: dict[str, str] = {}
        """For each bridge that has its predicate's own arguments, that predicate's name."""
        self.late: set[tuple[str, Signature]] = set()
        """The modalities and predicates whose bridges can become facts, once SETTLED is one."""
        self.binds_recursively = False
        """Whether which instances there are can depend on what a grounder finds derivable."""
        self._sources = sources
        self._semantics = semantics
        self._staging = staging
        self._bridge_rules: set[str] = set()
        self._projections: dict[tuple[str, str], str] = {}
        self._ancestors: dict[str, set[str]] = {}

    def rewrite(self, source: Source) -> Rewritten:
        rewritten, at = Rewritten(source), 0
        edits = [
            *subjective_statements(source),
            *(Statement(i.span(), []) for i in source.includes()),
        ]
        for statement in sorted(edits, key=lambda statement: statement.span):
            rewritten.copy(at, statement.span[0])
            at = statement.span[1]
            if not statement.literals:
                continue  # an #include, whose file is a source of its own
            for binders in self._binder_sets(source, statement):
                self._write(rewritten, statement, binders)
            if self._semantics == "s16":
                self._count(rewritten, statement)
            for literal in statement.literals:
                for rule in self._bridge(source, literal)[2]:
                    if rule not in self._bridge_rules:
                        self._bridge_rules.add(rule)
                        rewritten.insert(f" {rule} ", literal.atom_start)
        rewritten.copy(at, len(source.code))
        return rewritten

    def _write(
        self, rewritten: Rewritten, statement: Statement, binders: Collection[SubjectiveLiteral]
    ) -> None:
        at = statement.span[0]
        for literal in statement.literals:
            rewritten.copy(at, literal.span[0])
            # The grounder drops a rule whose positive body it cannot derive first, as it would
            # `p :- &k{p}.` Under `not not` it keeps the rule.
            sign = "not " if literal.negated else "" if literal in binders else "not not "
            self._write_bridge(rewritten, sign, literal)
            at = literal.span[1]
        rewritten.copy(at, statement.span[1])

    def _write_bridge(self, rewritten: Rewritten, before: str, literal: SubjectiveLiteral) -> None:
        name, arguments, _ = self._bridge(rewritten.source, literal)
        rewritten.insert(f" {before}{name}(", literal.atom_start)
        for index, argument in enumerate(arguments):
            rewritten.insert("," if index else "", argument[0])
            rewritten.copy(*argument)
        rewritten.insert(")", literal.span[1] - 1)

    def _count(self, rewritten: Rewritten, statement: Statement) -> None:
        """Has the grounder list the literals of every instance, even of one that it drops."""
        if rewritten.source.skeleton[slice(*statement.span)].lstrip().startswith("#show"):
            return
        for body in ways_to_bind(rewritten.source, statement):
            for literal in statement.literals:
                self._write_bridge(rewritten, "#project ", literal)
                for index, part in enumerate(body):
                    rewritten.insert("; " if index else " : ", part[0])
                    rewritten.copy(*part)
                rewritten.insert(".", literal.span[1] - 1)

    def _bridge(
        self, source: Source, literal: SubjectiveLiteral
    ) -> tuple[str, list[Span], list[str]]:
        """The bridge's name, the user's terms that are its arguments, and the rules it needs."""
        skeleton, marker = source.skeleton, MARKERS[literal.modality]
        span = literal.arguments or (literal.atom_start, literal.atom_start)
        if _ANONYMOUS.search(skeleton, *span):
            kept: list[Span] = []
            pattern = f"{literal.name}({_project(source, span, kept)})"
            fresh = f"{HIDDEN}some{len(self._projections)}"
            name = self._projections.setdefault((marker, pattern), fresh)
            return name, kept, [f"{atom_text(name, variables(len(kept)))} :- {pattern}, {marker}."]
        late = self._staging is not None and self._staging.is_late(source, literal)
        name = bridge_name(literal.modality, literal.name, late)
        self.bridged[name] = literal.name
        rules = []
        for start, end in split(skeleton, span, ";"):
            arity = len(split(skeleton, (start, end), ",")) if skeleton[start:end].strip() else 0
            terms = variables(arity)
            body = [atom_text(literal.name, terms), marker]
            if late:
                self.late.add((literal.modality, Signature(literal.name, arity)))
                body.append(f"not {SETTLED}")
            rules.append(f"{atom_text(name, terms)} :- {', '.join(body)}.")
        return name, [span], rules

    def _binder_sets(self, source: Source, statement: Statement) -> list[list[SubjectiveLiteral]]:
        """Which literals to write as positive ones: a copy of the rule for each set.

        Where the semantics lets a belief support itself, a literal that the rule's head can support
        binds only if the rule is unsafe without it, since binding loses such instances.
        """
        founding = {"g94": "", "faeel": "km"}.get(self._semantics, "k")
        positive = [one for one in statement.literals if one.binds and one.modality in founding]
        binding = [
            literal
            for literal in statement.literals
            if literal.binds
            and literal not in positive
            and literal.arguments
            and VARIABLE.search(source.skeleton, *literal.arguments)
        ]
        if not binding:
            return [positive]
        heads = predicates_in(source.skeleton[slice(*statement.span)].partition(":-")[0])
        recursive = [literal for literal in binding if heads & self._supporters(literal.name)]
        certain = positive + [literal for literal in binding if literal not in recursive]
        if not recursive:
            return [certain]
        least: list[set[SubjectiveLiteral]] = []
        for size in range(min(len(recursive), _MOST_RECURSIVE_BINDERS) + 1):
            for chosen in map(set, itertools.combinations(recursive, size)):
                if not any(smaller <= chosen for smaller in least):
                    trial = Rewritten(source)
                    self._write(trial, statement, [*certain, *chosen])
                    if is_safe(trial.text):
                        least.append(chosen)
        self.binds_recursively |= least != [set()]
        return [[*certain, *chosen] for chosen in least] or [positive + binding]

    @functools.cached_property
    def _dependencies(self) -> dict[str, set[str]]:
        """From each predicate name to those that may support it. Errs towards too many."""
        dependencies = defaultdict(set)
        for source in self._sources:
            for statement in source.skeleton.replace("..", "  ").split("."):
                if ":" in statement:
                    supporters = predicates_in(statement, after_not=False)
                    for head in predicates_in(statement.partition(":-")[0]):
                        dependencies[head] |= supporters
        return dependencies

    def _supporters(self, name: str) -> set[str]:
        name = name.lstrip("-")
        if name not in self._ancestors:
            self._ancestors[name] = reach([name], self._dependencies)
        return self._ancestors[name]


def _project(source: Source, span: Span, kept: list[Span]) -> str:
    """Some arguments, with a variable for each largest term that has no `_` in it."""
    skeleton, patterns = source.skeleton, []
    refusal = (
        "inside the braces, `_` cannot be computed with or stand beside a pool. "
        "Define an atom for this, and put that inside."
    )
    if len(split(skeleton, span, ";")) > 1:
        raise source.error(span[0], refusal)
    for start, end in split(skeleton, span, ","):
        term, compound = skeleton[start:end].strip(), _COMPOUND.fullmatch(skeleton, start, end)
        if term in ("_", ""):
            patterns.append(term)
        elif not _ANONYMOUS.search(term):
            patterns.append(f"V{len(kept)}")
            kept.append((start, end))
        elif compound and next(top_level(skeleton, (start, end), ")")) == compound.end(2):
            patterns.append(f"{compound[1] or ''}({_project(source, compound.span(2), kept)})")
        else:
            raise source.error(start, refusal)
    return ",".join(patterns)
