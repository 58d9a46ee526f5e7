"""Hands clingo the statements that the join engine has left, with the relations that they read.

Certain rows become facts, and the others externals that are linked to the join engine's atoms.
"""

from collections.abc import Mapping

from ....schemas.traces.joins import JoinRow
from ..core.names import HIDDEN, LINK, Signature, atom_text, variables
from ..joins.ground_rules import Extent
from ..joins.lowering import SHOWN
from ..joins.outcomes import Outcomes
from ..joins.values import Codes, Values
from .divided_program import DividedProgram
from .grounder import Grounder
from .guards.callbacks import Callbacks
from .guards.spans import EXACT, TEXT, Span, between, hull
from .guards.symbols import Symbols
from .job import Job

_CLINGO_BYTES_PER_CELL = 120


class Handover:
    """What goes to clingo once the join engine has evaluated its share into `extents`."""

    def __init__(self, program: DividedProgram, extents: Mapping[Signature, Extent]) -> None:
        self._program = program
        self.statements = theirs = program.division.for_clingo
        bridges = {head for found in theirs if found.is_bridge for head in found.heads}
        mentioned = {name for found in theirs for name in (*found.reads, *found.heads)}
        self._given = {
            name: extents[name] for name in sorted(mentioned - bridges) if name in extents
        }
        heads = {head for found in theirs for head in found.heads}
        given = self._given if program.shows_everything else ()
        self.shown = heads.union(given).intersection(program.shown)
        """The predicates that clingo shows."""

    def grounder(self, job: Job, values: Values, outcomes: Outcomes) -> Grounder:
        """Returns a grounder that has all of it, and is ready to ground."""
        program, theirs = self._program, set(self.statements)
        ours = (found for found in program.statements if found in theirs)
        statements = [
            *(program.plain_facts if program.compound_constant else ()),
            *(rule for found in ours for rule in found.exact or found.written),
            *(found for found in program.declarations if found.directive != "#show"),
        ]
        given = {
            signature: extent
            for signature, extent in self._given.items()
            if not (program.compound_constant and signature in program.plain.rows)
        }
        spans = {
            signature: [_span(column, values) for column in extent.upper.columns]
            for signature, extent in given.items()
        }
        has_blanks = any(facts.ranges for facts in job.facts)
        symbols, atoms = Symbols(lambda: values.exact), outcomes.atoms if has_blanks else None
        callbacks = Callbacks(program.rules.constants.values, symbols, atoms)
        grounder = Grounder(program.rules, statements, spans, callbacks)
        for signature, extent in given.items():
            size = _CLINGO_BYTES_PER_CELL * extent.upper.rows * (1 + signature.arity)
            job.memory.reserve(size, f"`{signature}`, as facts for clingo's grounder,")
            grounder.add(_as_text(signature, extent, values))
        hidden = sorted(found for found in program.declared if found.name.startswith(HIDDEN))
        grounder.add("".join(f"#defined {signature}." for signature in hidden))
        if not program.shows_everything:
            shown = sorted(found for found in self.shown if SHOWN not in found.name)
            links = Signature(LINK, 1), Signature(LINK, 2)  # those of rows, and those of tests
            grounder.add("".join(f"#defined {link}. #show {link}." for link in links))
            grounder.add("".join(f"#show {signature}." for signature in shown))
        for statement in self.statements:
            if statement.reason and not statement.is_bridge:
                place = statement.place
                job.observer.trace(JoinRow.of_clingo(place.text, str(place), statement.reason))
        return grounder


def _span(column: Codes, values: Values) -> Span:
    is_symbol = values.is_symbol(column)
    integers = column[~is_symbol] if is_symbol.any() else column
    spans = [between(int(integers.min()), int(integers.max()))] if len(integers) else []
    return hull([*spans, *[TEXT] * bool(is_symbol.any()), *[EXACT] * values.has_exact(column)])


def _as_text(signature: Signature, extent: Extent, values: Values) -> str:
    """Writes facts, and for each uncertain atom an external, which native/aspif.cpp links to it."""
    name, lower, open_rows = signature.name, extent.lower, extent.open
    text = f"#defined {signature}. {values.facts(name, lower.columns, lower.rows)}"
    if open_rows is None or not open_rows.rows:
        return text
    numbered, terms = f"{HIDDEN}open_{name.replace('-', 'N')}", variables(signature.arity)
    row, link = atom_text(numbered, [*terms, "N"]), f"{LINK}(N)"
    return (
        f"{text}{values.facts(numbered, open_rows.columns, open_rows.rows)}"
        f"#external {link} : {row}. {atom_text(name, terms)} :- {row}, {link}."
    )
