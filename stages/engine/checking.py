"""Finds a program's errors and warnings without grounding it, so that a dry run can give them."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from ...schemas.settings.solve import SolveOptions
from .analysis.analysis import Analysis, feeds_for
from .analysis.columns import feeds_of
from .analysis.equal_rows import equal_rows_under
from .analysis.facts import table_facts
from .analysis.summary import summarise
from .analysis.widths import require_32_bits
from .answers.answer import table_names
from .core.names import HIDDEN, Constant
from .core.observer import Observer
from .grounding.divided_program import DividedProgram, visible
from .language.diagnostics import undefined_predicate
from .language.rules import Rules
from .language.source import Source
from .language.tree import Variable, variables_in
from .language.xlog.checks import default_semantics


def _rules(sources: Sequence[Source], options: SolveOptions, over_tables: bool) -> Rules:
    semantics = options.semantics or default_semantics(sources)
    return Rules(sources, options.constants, semantics, over_tables=over_tables)


def check_rules(
    sources: Sequence[Source],
    tables: Mapping[str, pa.Table],
    options: SolveOptions,
    observer: Observer,
) -> None:
    """Gives a run's errors and warnings, and foresees those that would come from grounding."""
    observer.progress("checking the rules")
    rules = _rules(sources, options, bool(tables))
    analysis = Analysis(rules, feeds_for(sources, tables))
    facts = table_facts(analysis, observer)
    program = DividedProgram(rules, facts if tables else None, needs_atoms=False, to_clingo=False)
    require_32_bits(analysis, program.on_clingo())
    warn_of_equal_rows_in_bounds(sources, tables, options, observer)
    for warning in dict.fromkeys([*_undefined(rules, analysis), *_zero_divisors(analysis)]):
        observer.warn(warning)


def warn_of_equal_rows_in_bounds(
    sources: Sequence[Source],
    tables: Mapping[str, pa.Table],
    options: SolveOptions,
    observer: Observer,
) -> None:
    by_row = [feed for feed in feeds_of(tables) if not feed.columns[0].description.key]
    if not options.bounds or not by_row:
        return
    rules = _rules(sources, options, bool(tables))
    names = table_names(
        rules.derived if rules.shown_signatures is None else sorted(rules.shown_signatures)
    )
    counted = [
        (f"The bound `{name}`", signature)
        for name, bound in options.bounds.items()
        for signature, table in names.items()
        if table == bound.table
    ]
    for warning in equal_rows_under(counted, summarise(rules), by_row):
        observer.warn(warning)


def _undefined(rules: Rules, analysis: Analysis) -> Iterator[str]:
    defined = {head.signature for summary in analysis.summaries for head in summary.heads}
    defined |= {feed.signature for feed in analysis.offered}
    declared = {
        found.signature for source in rules.sources for found in source.declared("#defined")
    }
    written = visible(sorted(defined))
    for summary in analysis.summaries:
        for signature in (literal.atom.signature for literal in summary.literals):
            if signature not in defined | declared and not signature.name.startswith(HIDDEN):
                yield summary.warning(undefined_predicate(signature, written))


def _zero_divisors(analysis: Analysis) -> Iterator[str]:
    for summary, scope in analysis.flow.scopes.items():
        tests = [*summary.unequal, *(order[:2] for order in scope.ordered)]
        pairs = (pair for test in tests for pair in (test, test[::-1]))
        guarded = {term for term, other in pairs if isinstance(other, Constant)}
        for divisor in (r.arguments[1] for r in summary.results if r.sign in ("/", "\\")):
            is_guarded = guarded & {divisor, *map(Variable, variables_in(divisor))}
            numbers = None if is_guarded else analysis.ranges.numbers(scope.origins(divisor))
            if numbers is not None and (numbers == 0).any():
                yield summary.warning(
                    "a divisor here can be zero, and then an instance of this rule is dropped. "
                    "Guard against zero divisors."
                )
