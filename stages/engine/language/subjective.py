"""Finds the subjective literals of a file, and refuses those that have no meaning."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..core.names import IDENTIFIER
from .source import Source

Span = tuple[int, int]

_OPENING = re.compile(r"&\s*([km])\s*\{")
_FULL_STOP = re.compile(r"(?<!\.)\.(?!\.)(?:\s*\[[^\]]*\])?")
_OUTER_NOTS = re.compile(r"(?:(?<![\w'])not\s*){0,2}$")
_INNER = re.compile(
    rf"\s*(?P<nots>(?:not(?![\w'])\s*|~\s*)*)(?P<sign>-?)\s*(?P<name>{IDENTIFIER})\s*"
)
_LONGEST_QUOTED = 2000
_BRACKET_OR_MARK = re.compile(r"[(){},;:]")


class SubjectiveLiteral(NamedTuple):
    """Reduced to K or M of an atom: `&k{not a}` is `not &m{a}`, and `not not` is nothing."""

    span: Span
    modality: str
    negated: bool
    binds: bool
    name: str
    atom_start: int
    arguments: Span | None
    """Between the parentheses."""


class Statement(NamedTuple):
    span: Span
    literals: list[SubjectiveLiteral]


def top_level(skeleton: str, span: Span, marks: str) -> Iterator[int]:
    """Where these marks stand outside all brackets."""
    depth = 0
    for found in _BRACKET_OR_MARK.finditer(skeleton, *span):
        depth += (found[0] in "({") - (found[0] in ")}")
        if depth == 0 and found[0] in marks:
            yield found.start()


def split(skeleton: str, span: Span, mark: str) -> list[Span]:
    cuts = list(top_level(skeleton, span, mark))
    return list(zip([span[0], *(cut + 1 for cut in cuts)], [*cuts, span[1]], strict=True))


def statement_around(skeleton: str, offset: int) -> Span:
    start = offset
    while (start := skeleton.rfind(".", 0, start)) >= 0:
        if before := _FULL_STOP.match(skeleton, start):
            start = before.end()
            break
    after = _FULL_STOP.search(skeleton, offset)
    return max(start, 0), after.end() if after else len(skeleton)


def statement_text(source: Source, offset: int) -> str:
    """As the user wrote it, on one line. One that is very long ends in dots."""
    if source.translation:
        written, offset = source.as_written().text, source.origin(offset)
        text = re.sub(r"//.*", " ", written[offset : offset + 2 * _LONGEST_QUOTED])
        text = "".join(text.partition(".")[:2])
    else:
        text = source.code[slice(*statement_around(source.skeleton, offset))]
    text = re.sub(r"\s*\n\s*", " ", text.strip())
    return text if len(text) <= _LONGEST_QUOTED else f"{text[:_LONGEST_QUOTED]} ..."


def statement_spans(skeleton: str) -> Iterator[Span]:
    return itertools.pairwise([0, *(stop.end() for stop in _FULL_STOP.finditer(skeleton))])


def subjective_statements(source: Source) -> Iterator[Statement]:
    at = 0
    while first := _OPENING.search(source.skeleton, at):
        span = statement_around(source.skeleton, first.start())
        body = _body_start(source, span, first.start())
        openings = _OPENING.finditer(source.skeleton, *span)
        yield Statement(span, [_literal(source, (body, span[1]), found) for found in openings])
        at = span[1]


def _body_start(source: Source, span: Span, first: int) -> int:
    before = source.skeleton[span[0] : first]
    if before.lstrip().startswith("#show"):
        neck = next(top_level(source.skeleton, (span[0], first), ":"), None)
        if neck is not None:
            return neck + 1
    elif ":-" in before:
        return span[0] + before.index(":-") + 2
    raise source.error(
        first, "a subjective literal can stand only in a rule's body. Move it after the `:-`."
    )


def _literal(source: Source, body: Span, opening: re.Match[str]) -> SubjectiveLiteral:
    skeleton = source.skeleton
    nots = _OUTER_NOTS.search(skeleton, max(body[0], opening.start() - 200), opening.start())
    start = nots.start() if nots else opening.start()
    close = next(top_level(skeleton, (opening.end() - 1, body[1]), "}"), -1)
    close = close if close >= 0 else skeleton.find("}", opening.end(), body[1])
    if close < 0:
        raise source.error(
            opening.start(),
            "syntax error: this `{` is never closed before a full stop. "
            "Add the `}`; for a decimal, give the column a `scale`.",
        )
    _require_plain_position(source, body, (start, close + 1))

    inside = (opening.end(), close)
    if next(top_level(skeleton, inside, ",;:"), None) is not None:
        raise source.error(
            opening.end(),
            "the braces take one literal, with no condition. "
            "Define an atom for the combination, and put that inside.",
        )
    atom = _INNER.match(skeleton, *inside)
    rest = skeleton[atom.end() : close].rstrip() if atom else "?"
    inner_nots = len(re.findall("not|~", atom["nots"])) if atom else 0
    closing = next(top_level(skeleton, inside, ")"), -1)
    is_call = atom and rest.startswith("(") and closing == atom.end() + len(rest) - 1
    if not atom or atom["name"] == "not" or (rest and not is_call) or inner_nots > 2:
        raise source.error(
            opening.end(),
            "the braces take an atom or `-atom`, after at most two `not`. "
            "Define an atom for anything else, and put that inside.",
        )
    outer_nots = skeleton.count("not", start, opening.start())
    return SubjectiveLiteral(
        span=(start, close + 1),
        modality={"k": "m", "m": "k"}[opening[1]] if inner_nots == 1 else opening[1],
        negated=(outer_nots + inner_nots) % 2 == 1,
        binds=outer_nots + inner_nots == 0,
        name=atom["sign"] + atom["name"],
        atom_start=atom.start("sign"),
        arguments=(atom.end() + 1, closing) if rest else None,
    )


def _require_plain_position(source: Source, body: Span, literal: Span) -> None:
    skeleton = source.skeleton
    before = skeleton[body[0] : literal[0]]
    if (neck := before.find(":-")) >= 0:
        raise source.error(body[0] + neck, "syntax error: a full stop is missing before this rule.")
    marks = [skeleton[at] for at in top_level(skeleton, (body[0], literal[0]), ":;")]
    after = skeleton[literal[1] : body[1]].lstrip()[:1]
    if before.count("{") > before.count("}") or marks[-1:] == [":"] or after == ":":
        raise source.error(
            literal[0],
            "a subjective literal cannot stand in an aggregate or a condition. "
            "Give it a rule of its own, and use that rule's head here.",
        )
    if before.rstrip()[-1:] not in ("", ",", ";") or before.count("(") > before.count(")"):
        raise source.error(
            literal[0],
            "syntax error: a subjective literal follows `:-` or a comma, with at most two `not`.",
        )
    if after not in (",", ";", "."):
        raise source.error(
            literal[1], "syntax error: a subjective literal needs a comma or a full stop after it."
        )
