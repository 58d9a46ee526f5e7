"""Lowers WITH RECURSIVE. A row's identity is its values, so the recursion ends as UNION's does."""

from collections.abc import Sequence

from ...engine.core.names import Constant
from ...engine.language.sql.relations import Recursion
from ...engine.language.sql.walking import outer_fields
from ...engine.language.tree import Aggregate, Function, Literal, Term
from ..glossary import INTERNAL, Gloss
from .groups import ValueKeys
from .lowerer import Lowerer
from .rows import ONE, Cell, Parts, Rows, element, meanings_of, terms_of
from .sets import cells_of
from .writer import context


def recursed(lowerer: Lowerer, recursion: Recursion, around: Rows, as_set: bool) -> Rows:
    as_set = as_set or not recursion.keeps_copies
    start = lowerer.rows(recursion.start, around, as_set)
    like = cells_of(start, recursion.start)
    # A round that finds more values that may be NULL or untold is done again.
    while True:
        rows, found = _attempt(lowerer, recursion, around, start, like, as_set)
        if all(map(_covers, like, found)):
            return rows
        like = [
            Cell(old.term, (), old.may_be_null or new.may_be_null, old.told or new.told)
            for old, new in zip(like, found, strict=True)
        ]


def _covers(cell: Cell, other: Cell) -> bool:
    return cell.may_be_null >= other.may_be_null and bool(cell.told) >= bool(other.told)


def _attempt(
    lowerer: Lowerer,
    recursion: Recursion,
    around: Rows,
    start: Rows,
    like: Sequence[Cell],
    as_set: bool,
) -> tuple[Rows, list[Cell]]:
    """Returns the rows if their values are no worse than `like`, and the values of the step."""
    writer, place, name = lowerer.writer, recursion.place, recursion.name
    own = ValueKeys.of(writer, recursion.fields, like)
    outer = around.outer_keys if outer_fields(recursion) else ()
    shared, meanings = terms_of(outer), meanings_of(outer + own.keys)

    def atom(predicate: str, *more: Term) -> Parts:
        return (Literal(Function(predicate, (*shared, *terms_of(own.keys), *more))),)

    predicate = writer.declare(Gloss("row", place, name, meanings))
    writer.unknown.add(predicate)
    cells, told = list(own.cells), dict[int, str]()
    for at in (at for at, cell in enumerate(like) if cell.told):
        told[at] = writer.declare(Gloss("step", place, "", (*meanings, INTERNAL)))
        value = writer.variable()
        cells[at] = cells[at]._replace(told=Cell(value, atom(told[at], value), True))
    rows = around._replace(keys=own.keys, body=atom(predicate))
    rows = rows.with_cells(recursion.fields, cells)
    before = dict(lowerer.recurring)
    lowerer.recurring[name] = rows, recursion
    step = lowerer.rows(recursion.step, around, as_set)
    lowerer.recurring = before
    derivations = []
    for source, relation in ((start, recursion.start), (step, recursion.step)):
        given = cells_of(source, relation)
        terms, parts = own.bound(writer, source, given, place)
        body = context(around, outer, source.body) + source.body + parts
        writer.add(predicate, (shared + terms, body), relation.place)
        for at, its_predicate in told.items():
            cell = given[at].published
            writer.add(its_predicate, ((*shared, *terms, cell.term), body + cell.parts), place)
        origin, gloss = terms_of(source.keys), Gloss("step", place, "", meanings)
        gloss = gloss._replace(arguments=meanings + (INTERNAL,) * len(origin))
        others = writer.renamed(origin)
        read = (*shared, *terms_of(own.keys), *others)
        found = writer.define(gloss, read, [(shared + terms + origin, body)])
        derivations.append(element((Constant(len(derivations)), *others), found))
    if not as_set:
        # While no row is derived twice, UNION ALL gives the same rows as UNION.
        twice = Aggregate("#count", tuple(derivations), ((">", ONE),))
        lowerer.forbid(
            (*rows.body, twice),
            place,
            "an unknown reaches this recursion, and its UNION ALL can give a row twice, which "
            "would count here.\nWrite UNION, with a column that tells the rows apart.",
        )
    return rows, cells_of(step, recursion.step)
