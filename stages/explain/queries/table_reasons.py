"""Says what a table has in a row or a cell that a query reads."""

from collections.abc import Callable

from ...engine.core.formulas import Blank
from ...engine.language.values import Atom, signature_of
from ..rows import Predicate
from ..wording import Reason, reason, row_fields
from .statements import Statements, column_name, stands_in, values_text


def table_reasons(
    atom: Atom, predicate: Predicate, words: Statements, truth: Callable[[Atom], bool | None]
) -> list[Reason]:
    """The atom may hold or not."""
    table, column = words.feeds[signature_of(atom)]
    is_own = column and words.is_given(table) and column.name in table.column_names
    if column and not is_own and column.name.endswith((" top", " bottom")):
        return []  # It is one half of a stored quotient.
    fact = next(predicate.facts(atom), None)
    if column and not fact and None not in atom[:-1]:
        atom_of_cell = (*atom[:-1], None)
        if not (fact := next(predicate.facts(atom_of_cell), None)):
            rows, atom = words.predicate_of(table), atom_of_cell
            if not any(rows.facts(row := (rows.signature.name, *atom[1:-1]))):
                atom = row
    if not fact:
        return [reason("no_row", words.said(atom, False), file=table.description.source)]
    if not words.is_given(table):
        text = f"{words.said(fact.atom)}, as was worked out beforehand"
        return [reason("worked_out", text)] if column else []
    fields, row = row_fields(fact), predicate.description.place(fact.row)
    exists = truth(fact.optional.atoms[0]) if fact.optional else True
    if not column and not fact.optional:
        return [reason("row", f"{row} exists", **fields, exists=True)]
    if exists is False or not column:
        state = {True: "exists here", False: "does not exist here", None: "may exist"}[exists]
        return [reason("row", f"{row} {state}", **fields)]
    fields["column"] = name = column_name(column)
    if not fact.is_blank:
        if stands_in(column) and column.origin:
            own = words.predicate_of(table, column.origin)
            return table_reasons((own.signature.name, *atom[1:-1], None), own, words, truth)
        return [reason("row", words.said(fact.atom), **fields, value=values_text(fact.atom[-1])[0])]
    text = f"`{name}` is blank in {row}"
    if not isinstance(fact.atom[-1], Blank) and atom[-1] is not None:
        is_other = fact.atom != atom or (fact.blank and truth(fact.blank.atom(atom[-1])) is False)
        value = "a text such as " * stands_in(column) + values_text(atom[-1])[0]
        text += f", and {'is not' if is_other else 'taken as'} {value}"
    return [reason("row", text, **fields)]
