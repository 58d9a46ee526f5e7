"""Rewrites what depends on types: `/` and `**` where they are exact, above all.

Whatever solves, checks or explains a program starts from `typed_sources`. Most programs have
nothing to rewrite, and that is told from their text, with no analysis and no heavy import.
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from ..core.names import Constant
from ..language.rules import Rules
from ..language.source import Source, read_out
from ..language.tree import (
    Declaration,
    Function,
    Operation,
    Pool,
    Rule,
    Statement,
    Term,
    with_terms,
)
from .written_forms import computes, divides, has_decimals, has_times, needs_typing

if TYPE_CHECKING:
    from .surveys import SeenTable
    from .term_types import Sign


def typed_sources(
    sources: Sequence[Source],
    tables: Mapping[str, "SeenTable"],
    constants: Mapping[str, str],
    warn: Callable[[str], None] = lambda _warning: None,
) -> list[Source]:
    """Returns the sources with exact signs and respelt dates.

    A program with no table also gets its type errors and warnings here. `Analysis` gives the rest.
    """
    given = constants.values()
    if not needs_typing(sources, tables, given):
        return list(sources)

    # These import Arrow's compute functions, which is slow.
    from .analysis import Analysis, feeds_for
    from .fact_samples import sampled
    from .filled_cells import asking_filled_cells, known_by_filled_cells
    from .type_checks import respellings

    is_whole = bool(tables) or (computes(sources) and has_times(sources))
    keeps_types = has_decimals(sources, given) and divides(sources)

    def analysed(files: Sequence[Source]) -> Analysis:
        read = files if is_whole else sampled(files, constants, keeps_types)
        # Under this semantics every positive literal binds, whichever semantics is asked for.
        rules = Rules(read, constants, "faeel", over_tables=bool(tables), check=False)
        return Analysis(rules, feeds_for(files, tables))

    analysis = analysed(sources)
    flow, types = analysis.flow, analysis.types
    signs = types.exact_signs | types.over_days(flow.scopes.values())
    dates = respellings(flow, types)
    dates = {old: new for old, new in dates.items() if not any(old in text for text in given)}
    typed = [_rewritten(source, signs, dates) for source in sources]
    if not tables:
        for warning in (analysed(typed) if dates else analysis).check_types():
            warn(warning)
    elif asked := known_by_filled_cells(flow, analysis.uses, analysis.feeds):
        return [asking_filled_cells(source, asked) for source in typed]
    return typed


def _rewritten(source: Source, signs: "Collection[Sign]", dates: Mapping[str, str]) -> Source:
    starts = [start for file, start, _ in signs if file is source.file]
    if not starts and not dates:
        return source

    def is_touched(found: Statement) -> bool:
        file, start, end = found.place[:3]
        has_date = any(file.text.find(date, start, end) >= 0 for date in dates)
        return has_date or any(start <= at < end for at in starts)

    def statement(old: Statement) -> Statement:
        def term(old_term: Term) -> Term:
            match old_term:
                case Constant(str(text), False) if text in dates:
                    return Constant(dates[text])
                case Pool(alternatives):
                    return Pool(tuple(tuple(map(term, terms)) for terms in alternatives))
                case Function(name, arguments, offset):
                    return Function(name, tuple(map(term, arguments)), offset)
                case Operation("..", ends, offset) if (*old.place[:2], offset) in signs:
                    # A product takes a day as its number.
                    numbers = (Operation("*", (term(end), Constant(1)), offset) for end in ends)
                    return Operation("..", tuple(numbers), offset)
                case Operation(sign, arguments, offset):
                    is_exact = sign in ("/", "**") and (*old.place[:2], offset) in signs
                    return Operation(sign + "." * is_exact, tuple(map(term, arguments)), offset)
            return old_term

        if isinstance(old, Rule):
            return old.rebuilt(term, lambda element: with_terms(element, term))
        assert isinstance(old, Declaration)
        return old._replace(value=old.value and term(old.value))

    statements = [
        new
        for old in source.statements
        for new in (map(statement, read_out([old], facts=True)) if is_touched(old) else [old])
    ]
    return dataclasses.replace(source, statements=statements)
