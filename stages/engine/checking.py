"""Finds a program's errors and warnings, and which engine would get what, without solving it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...schemas.settings.solve import SolveOptions
from ..tables.description import Description
from ..tables.stored import AnyTable, in_memory
from .analysis.analysis import Analysis
from .analysis.columns import feeds_of
from .analysis.domains import Domain
from .analysis.equal_rows import Counted, equal_rows_under
from .analysis.facts import check_tables, facts_of
from .analysis.summary import summarise
from .analysis.thresholds import can_be_zero
from .analysis.typed_rules import typed_sources
from .answers.answer import table_names
from .core.names import HIDDEN, Constant
from .core.observer import Observer
from .grounding.divided_program import DividedProgram, visible
from .language.arithmetic import EXACT_QUOTIENT
from .language.diagnostics import undefined_predicate
from .language.rules import Rules
from .language.source import Source
from .language.tree import Variable, general_atom, variables_in
from .language.xlog.checks import default_semantics
from .over_tables import analyse, place
from .solving.engines import Engines, Limits

_DIVISIONS = ("/", EXACT_QUOTIENT, "\\")


def _rules(sources: Sequence[Source], options: SolveOptions, over_tables: bool) -> Rules:
    semantics = options.semantics or default_semantics(sources)
    return Rules(sources, options.constants, semantics, over_tables=over_tables)


def check_rules(
    sources: Sequence[Source],
    tables: Mapping[str, AnyTable],
    options: SolveOptions,
    observer: Observer,
) -> None:
    """Gives a run's errors and warnings, and foresees those that would come from grounding."""
    observer.progress("checking the rules")
    if tables:
        analysis = analyse(sources, tables, options)
    else:
        analysis = Analysis(
            _rules(typed_sources(sources, {}, options.constants), options, False), []
        )
    check_tables(analysis, observer)
    rules, domains = analysis.rules, analysis.domains
    facts = [facts_of(f, domains.get(f.columns[-1]), with_cells=False) for f in analysis.feeds]
    # Dividing the program refuses the rules that neither grounder can take.
    DividedProgram(rules, facts if tables else None, needs_atoms=False, to_clingo=False)
    engines = Engines(options, observer, Limits())
    plan = place(analysis, tables, options, observer, engines) if tables else None
    listed: Iterable[Domain | None] = domains.values()
    if plan and plan.division:
        listed = plan.rest.fed.values() if plan.rest else ()
    for refusal in (domain.too_large for domain in listed if domain and domain.too_large):
        raise refusal
    warn_of_equal_rows_in_bounds(sources, tables, options, observer)
    for warning in dict.fromkeys([*_undefined(rules, analysis), *_zero_divisors(analysis)]):
        observer.warn(warning)


def warn_of_equal_rows_in_bounds(
    sources: Sequence[Source],
    tables: Mapping[str, AnyTable],
    options: SolveOptions,
    observer: Observer,
) -> None:
    keyless = (name for name, own in tables.items() if not Description.of(own.schema, name).key)
    by_row = list(feeds_of({name: in_memory(tables[name]) for name in keyless}))
    if not options.bounds or not by_row:
        return
    rules = _rules(sources, options, bool(tables))
    names = table_names(
        rules.derived if rules.shown_signatures is None else sorted(rules.shown_signatures)
    )
    counted = [
        Counted(f"The bound `{name}`", [atom], variables_in(atom), variables_in(atom))
        for name, bound in options.bounds.items()
        for atom in map(general_atom, names)
        if names[atom.signature] == bound.table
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
        for divisor in (r.arguments[1] for r in summary.results if r.sign in _DIVISIONS):
            is_guarded = guarded & {divisor, *map(Variable, variables_in(divisor))}
            if not is_guarded and can_be_zero(analysis.flow, scope.origins(divisor)):
                yield summary.warning(
                    "a divisor here can be zero, and then an instance of this rule is dropped. "
                    "Guard against zero divisors."
                )
