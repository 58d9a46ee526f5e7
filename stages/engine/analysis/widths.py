"""Keeps wide integers from clingo's arithmetic, whose 32 bits wrap without a word."""

from collections.abc import Callable, Collection, Iterable

from ..core.names import Constant, Signature, is_wide
from ..language.places import Place
from .analysis import Analysis
from .column_use import columns_among
from .columns import Column
from .ranges import Span
from .value_flow import Computed, Origin, Scope, Unknown


def require_32_bits(
    analysis: Analysis,
    on_clingo: Callable[[Place], bool],
    wide: Collection[tuple[Signature, int]] = (),
) -> None:
    """Refuses what the rules that go to clingo's grounder would get wrong.

    `on_clingo` takes the place of a rule. `wide` has the arguments, counted from 0,
    in which the other rules were found to give wide values; it matters only where no range can
    be told beforehand.
    """
    found_wide = {
        origin
        for signature, index in wide
        for place, origins in analysis.flow.atoms.get(signature, {}).items()
        if place.path[:1] == ((signature, index),)
        for origin in origins
    }

    def is_computed_wide(origin: Computed) -> bool:
        if on_clingo(origin.summary.place):
            return False
        span = analysis.ranges.span([origin])
        return not span.fits(32) if span else origin in found_wide

    for summary, scope in analysis.flow.scopes.items():
        is_numeric = summary.computed or summary.extremes or scope.ordered
        if not is_numeric or not on_clingo(summary.place):
            continue
        if fault := _wide_operand(analysis, scope, is_computed_wide) or _overflow(analysis, scope):
            raise summary.place.error(fault)


def _wide_operand(
    analysis: Analysis, scope: Scope, is_computed_wide: Callable[[Computed], bool]
) -> str | None:
    terms = [*scope.summary.computed, *scope.summary.extremes]
    terms += [term for order in scope.ordered for term in order[:2]]
    origins = {origin for term in terms for origin in scope.origins(term)}
    limit = "past 32 bits, which a rule of this kind can only test for equality."
    for column in columns_among(origin for origin in origins if not _fits(analysis, origin)):
        return (
            f"`{column.name}` in {column.description.source} holds integers {limit}\n"
            "Do this in a plain rule of its own or in a `sql` stage, or use larger units."
        )
    cure = "Do this in a plain rule of its own, or use larger units."
    for number in sorted(filter(is_wide, _integers(origins))):
        return f"{number} is {limit}\n{cure}"
    computed = filter(is_computed_wide, (o for o in origins if isinstance(o, Computed)))
    for place in sorted(str(origin.summary.place) for origin in computed):
        return f"the rule at {place} can compute integers {limit}\n{cure}"
    return None


def _fits(analysis: Analysis, origin: Origin) -> bool:
    if isinstance(origin, Unknown):
        numbers = analysis.domains[origin.column].numbers
        return not numbers or Span(numbers[0], numbers[-1]).fits(32)
    return not (isinstance(origin, Column) and origin.ends) or Span(*origin.ends).fits(32)


def _overflow(analysis: Analysis, scope: Scope) -> str | None:
    for result in scope.summary.results:
        span = analysis.ranges.span([Computed(scope.summary, result)])
        if span is None and result.sign == "#sum":
            weights = _integers(scope.origins(result.arguments[0]))
            span = Span(sum(min(n, 0) for n in weights), sum(max(n, 0) for n in weights))
        if span and not span.fits(32):
            column = span.column
            what = f"with {column} " if column else ""
            return (
                f"computing {what}could reach {max(span.least, span.greatest, key=abs):,} here, "
                "and integers in a rule of this kind wrap at 32 bits.\n"
                "Use larger units, or compute this in a plain rule of its own."
            )
    return None


def _integers(origins: Iterable[Origin]) -> list[int]:
    return [o.value for o in origins if isinstance(o, Constant) and isinstance(o.value, int)]
