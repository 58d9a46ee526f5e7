"""Gives the shown atoms whose values rest on blanks one row for the same other values.

`net(7, W+500)` and `net(7, W-20)` both become `net(7, _)`. A new atom, which holds where either of
them does, gives that row its status.
"""

import numpy as np

from ..core.ground_program import FACT, UNMENTIONED, Atoms, GroundProgram, ShownColumns, Unmerged
from ..core.memory import Reserve
from ..core.program import Indices, with_more_watched
from ..exact.spelling import are_unwritten
from ..joins.ground_rules import GroundRules
from ..joins.relation import row_keys


def with_null_rows(ground: GroundProgram) -> GroundProgram:
    program, tests = ground.program, ground.tests
    rules = GroundRules(program.watched_count)
    columns = [_merged(shown, rules) for shown in ground.columns]
    if added := rules.last_atom - program.watched_count:
        if tests:
            moves = added * (tests.atoms > program.watched_count)
            tests = tests._replace(atoms=(tests.atoms + moves).astype(np.int32))
        program = with_more_watched(program, rules.last_atom, rules.words())
    return ground._replace(program=program, columns=columns, tests=tests)


def _merged(shown: ShownColumns, rules: GroundRules) -> ShownColumns:
    values, count = shown.values, len(shown.atoms)
    masks = [values.rest_on_blanks(column) for column in shown.arguments]
    if not any(mask.any() for mask in masks):
        return shown
    reserve = shown.memory.reserving(f"The result `{shown.signature}`")
    reserve(count * (64 + 16 * len(masks)))
    columns = [
        np.where(are_unwritten(values.exact, column), np.int64(values.exact.nothing), column)
        for column in shown.arguments
    ]
    # Compound terms may be spelt alike and yet differ, past the places that are written.
    own = np.where(np.any(masks, axis=0), 0, np.arange(1, count + 1))
    _, firsts, rows = np.unique(row_keys([*columns, own]), return_index=True, return_inverse=True)
    return shown._replace(
        arguments=[column[firsts] for column in columns],
        atoms=_atoms_of_rows(shown.atoms, rows, rules, reserve),
        unmerged=Unmerged(shown.arguments, shown.atoms, rows),
        names=None if shown.names is None else shown.names[firsts],
    )


def _atoms_of_rows(atoms: Atoms, rows: Indices, rules: GroundRules, reserve: Reserve) -> Atoms:
    """Returns for each row an atom that holds where any of its own does."""
    found = np.full(rows.max() + 1, UNMENTIONED, np.int32)
    found[rows[atoms != UNMENTIONED]] = atoms[atoms != UNMENTIONED]
    found[rows[atoms == FACT]] = FACT
    is_open = (atoms > FACT) & (found[rows] != FACT)
    needs_atom = np.bincount(rows[is_open], minlength=len(found)) > 1
    found[needs_atom] = rules.new_atoms(int(needs_atom.sum()))
    members = is_open & needs_atom[rows]
    rules.add(found[rows[members], None], [atoms[members]], reserve)
    return found
