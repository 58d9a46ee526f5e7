"""All that can be said against a program and its tables before it is ground."""

import re
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from ...schemas.settings.solve import SolveOptions
from .analysis.analysis import Analysis, analyse
from .analysis.columns import feeds_of
from .analysis.equal_rows import equal_rows_under
from .analysis.facts import offered_signatures, table_facts
from .analysis.widths import require_32_bits
from .answers.answer import table_names
from .core.names import HIDDEN, IDENTIFIER, Signature
from .core.observer import Observer
from .grounding.divided_program import DividedProgram
from .grounding.division import Policy
from .language.clauses import Constant, read_clauses, variables_in
from .language.diagnostics import undefined_predicate
from .language.plain_facts import take_plain_facts
from .language.rules import Rules
from .language.source import Source
from .language.xlog.checks import default_semantics

_DEFINED = rf"#defined\s*(-?)\s*({IDENTIFIER})\s*/\s*(\d{{1,9}})"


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
    facts = table_facts(rules, tables, observer)
    plain = [take_plain_facts(file) for file in rules.rewritten]
    program = DividedProgram(rules, plain, facts if tables else None, Policy())
    require_32_bits(rules, tables, program.on_clingo())
    warn_of_equal_rows_in_bounds(sources, tables, options, observer)
    analysis = analyse(rules, tables)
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
    clauses = read_clauses(rules)
    heads = {head.signature for clause in clauses for head in clause.heads}
    shown = heads if rules.shown_signatures is None else set(rules.shown_signatures)
    names = table_names(sorted(one for one in shown if not one.name.startswith(HIDDEN)))
    counted = [
        (f"The bound `{name}`", signature)
        for name, bound in options.bounds.items()
        for signature, table in names.items()
        if table == bound.table
    ]
    for warning in equal_rows_under(counted, clauses, by_row):
        observer.warn(warning)


def _undefined(rules: Rules, analysis: Analysis) -> Iterator[str]:
    defined = {head.signature for clause in analysis.clauses for head in clause.heads}
    defined |= set(offered_signatures(analysis.tables))
    declared = {
        Signature(sign + name, int(arity))
        for source in rules.sources
        for sign, name, arity in re.findall(_DEFINED, source.skeleton)
    }
    written = sorted(one for one in defined if not one.name.startswith(HIDDEN))
    for clause in analysis.clauses:
        for signature in (literal.atom.signature for literal in clause.literals):
            if signature not in defined | declared and not signature.name.startswith(HIDDEN):
                yield clause.message(undefined_predicate(signature, written))


def _zero_divisors(analysis: Analysis) -> Iterator[str]:
    for clause, scope in analysis.flow.scopes.items():
        tests = [*clause.unequal, *(order[:2] for order in scope.ordered)]
        for result in clause.results:
            if result.operator not in ("Division", "Modulo"):
                continue
            divisor = result.operands[1]
            is_guarded = any(
                term in (divisor, *variables_in(divisor)) and isinstance(other, Constant)
                for pair in tests
                for term, other in (pair, pair[::-1])
            )
            numbers = None if is_guarded else analysis.ranges.numbers(scope.origins(divisor))
            if numbers is not None and (numbers == 0).any():
                yield clause.message(
                    "a divisor here can be zero, and then an instance of this rule is dropped. "
                    "Guard against zero divisors."
                )
