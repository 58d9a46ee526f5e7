"""Gives clingo's grounder its statements, and just the relations that they read."""

from collections.abc import Mapping

from ..core.memory import Memory
from ..core.names import HIDDEN, LINK, Signature, atom_text, variables
from ..joins.ground_rules import Extent
from ..joins.lowering import SHOWN
from ..joins.values import Values
from ..language.tree import Statement
from .divided_program import DividedProgram
from .grounder import Grounder

_CLINGO_BYTES_PER_CELL = 120


def wanted_by_clingo(
    program: DividedProgram, extents: Mapping[Signature, Extent]
) -> list[Signature]:
    theirs = program.division.for_clingo
    bridges = {head for one in theirs if one.is_bridge for head in one.heads}
    mentioned = {signature for one in theirs for signature in (*one.reads, *one.heads)}
    return sorted((mentioned - bridges) & extents.keys())


def shown_by_clingo(program: DividedProgram, extents: Mapping[Signature, Extent]) -> set[Signature]:
    heads = {head for statement in program.division.for_clingo for head in statement.heads}
    given = wanted_by_clingo(program, extents) if program.shows_everything else ()
    return heads.union(given).intersection(program.shown)


def hand_over(
    program: DividedProgram, extents: Mapping[Signature, Extent], values: Values, memory: Memory
) -> Grounder:
    grounder = Grounder(program.rules, _statements(program))
    grounder.add("".join(statement.text for statement in program.division.for_clingo))
    for signature in wanted_by_clingo(program, extents):
        if not (program.compound_constant and signature in program.in_files):
            size = _CLINGO_BYTES_PER_CELL * extents[signature].upper.rows * (1 + signature.arity)
            memory.reserve(size, f"`{signature}`, as facts for clingo's grounder,")
            grounder.add(_as_text(signature, extents[signature], values))
    hidden = sorted(one for one in program.declared if one.name.startswith(HIDDEN))
    grounder.add("".join(f"#defined {signature}." for signature in hidden))
    if not program.shows_everything:
        shown = sorted(one for one in shown_by_clingo(program, extents) if SHOWN not in one.name)
        grounder.add(f"#defined {LINK}/1." + "".join(f"#show {s}." for s in (f"{LINK}/1", *shown)))
    return grounder


def _statements(program: DividedProgram) -> list[Statement]:
    """In the files' order. `hand_over` writes the `#show p/1.` statements that are wanted."""
    theirs = set(program.division.for_clingo)
    return [
        *(program.plain_facts if program.compound_constant else ()),
        *(rule for found in program.statements if found in theirs for rule in found.written),
        *(found for found in program.declarations if found.directive != "#show"),
    ]


def _as_text(signature: Signature, extent: Extent, values: Values) -> str:
    """Facts, and for each uncertain atom an external, which native/aspif.cpp links to it."""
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
