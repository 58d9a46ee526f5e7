"""Lowers UNION ALL, EXCEPT and INTERSECT."""

from collections.abc import Sequence

from ...engine.language.places import Place
from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.tree import Operation, Term
from ..glossary import INTERNAL, Gloss
from .lowerer import Lowerer
from .rows import ONE, Cell, Key, Rows, compared, constant, filler, meanings_of, terms_of
from .subqueries import existence
from .writer import RuleWriter, value_gloss


def _shared_keys(
    writer: RuleWriter, branches: Sequence[Rows]
) -> tuple[list[Key], list[tuple[Term, ...]]]:
    """Returns an identity for the rows of all branches, and how each branch fills it.

    Branches share the keys that mean the same, so a union over one table stays local to its rows.
    """
    number = writer.variable("branch")
    keys = [Key(number, "integer", INTERNAL, number)]
    filled = [{0: constant(at, "integer")} for at in range(len(branches))]
    for branch, own in zip(branches, filled, strict=True):
        for key in branch.keys:
            new = key._replace(variable=number, source=number)
            fits = (at for at, old in enumerate(keys) if old._replace(variable=number) == new)
            if (at := next((at for at in fits if at not in own), len(keys))) == len(keys):
                keys.append(new._replace(variable=writer.variable(key.meaning.name)))
            own[at] = key.variable  # pyright: ignore[reportArgumentType]
    return keys, [tuple(own.get(at, filler(k.kind)) for at, k in enumerate(keys)) for own in filled]


def united(lowerer: Lowerer, union: r.UnionAll, around: Rows, as_set: bool) -> Rows:
    writer, place = lowerer.writer, union.place
    branches = [lowerer.rows(given, around, as_set) for given in union.inputs]
    keys, identities = _shared_keys(writer, branches)
    own, meanings = terms_of(keys), meanings_of(keys)
    cases = [(terms, rows.body) for terms, rows in zip(identities, branches, strict=True)]

    def merged(name: str, cells: Sequence[Cell]) -> Cell:
        value, gloss = writer.variable(name), value_gloss(name, place)
        gloss = gloss._replace(arguments=meanings + gloss.arguments)
        each = zip(cases, cells, strict=True)
        valued = [((*terms, cell.term), body + cell.parts) for (terms, body), cell in each]
        parts = writer.about(around, gloss, valued, (*own, value))
        told = merged(name, [c.published for c in cells]) if any(c.told for c in cells) else None
        return Cell(value, parts, any(cell.may_be_null for cell in cells), told)

    columns = zip(*map(cells_of, branches, union.inputs), strict=True)
    cells = [merged(field.name, own) for field, own in zip(union.fields, columns, strict=True)]
    body = writer.about(around, Gloss("row", place, "", meanings), cases, own)
    return around._replace(keys=tuple(keys), body=body).with_cells(union.fields, cells)


def cells_of(rows: Rows, relation: r.Relation) -> list[Cell]:
    return [rows.cells[field] for field in relation.fields]


def set_against(lowerer: Lowerer, both: r.Compared, around: Rows) -> Rows:
    """Returns the left rows that have an equal on the right, or that have none. Copies remain."""
    writer, place = lowerer.writer, both.place
    left = lowerer.rows(both.left, around, True)
    right = lowerer.rows(both.right, left.inside, True)
    pairs = zip(both.fields, cells_of(left, both.left), cells_of(right, both.right), strict=True)
    matching = right
    for field, own, other in pairs:
        if own.may_be_null and other.may_be_null:
            terms, parts = writer.flagged(left, own, field.type.kind, place)
            others, more = writer.flagged(right, other, field.type.kind, place)
        else:
            terms, parts, others, more = [own.term], own.parts, [other.term], other.parts
        equal = (compared(a, "=", b) for a, b in zip(terms, others, strict=True))
        matching = matching.where((*parts, *more, *equal))
    found = existence(writer, matching, place, "matches")
    kept = left.where(found if both.word == "intersect" else writer.neither(left, [found], place))
    return kept.with_cells(both.fields, cells_of(left, both.left))


def distinct(relation: r.Relation, fields: tuple[e.Field, ...], place: Place) -> r.Group:
    return r.Group(fields, relation, tuple(map(e.read, relation.fields)), (), place=place)


def counted_copies(lowerer: Lowerer, both: r.Compared, around: Rows) -> Rows:
    """Lowers EXCEPT ALL and INTERSECT ALL, by counting each row's copies on both sides."""
    writer, place = lowerer.writer, both.place

    def fresh(fields: Sequence[e.Field]) -> tuple[e.Field, ...]:
        return tuple(e.Field(field.name, field.type) for field in fields)

    counts = fresh([e.Field("copies", e.INTEGER)] * 2)
    marks = [e.Value(value, type=e.INTEGER) for value in (1, None)]
    sides = tuple(
        r.Project(fresh(both.fields + counts), side, (*map(e.read, side.fields), *own), place=place)
        for side, own in ((both.left, marks), (both.right, marks[::-1]))
    )
    union = r.UnionAll(fresh(both.fields + counts), sides, place=place)
    *keys, left, right = map(e.read, union.fields)
    totals = r.Total("count", left, False, place), r.Total("count", right, False, place)
    groups = lowerer.rows(
        r.Group(both.fields + counts, union, (*keys,), totals, place=place), around
    )
    own, other = (groups.cells[field] for field in counts)
    copy = writer.variable("copy")
    last = Operation("-", (own.term, other.term)) if both.word == "except" else own.term
    parts = (*own.parts, *other.parts, compared(copy, "=", Operation("..", (ONE, last))))
    parts += (compared(copy, "<=", other.term),) * (both.word == "intersect")
    identity = (*groups.keys, Key(copy, "integer", INTERNAL, groups.keys[0].source))
    terms, gloss = terms_of(identity), Gloss("row", place, "", meanings_of(identity))
    body = writer.about(around, gloss, [(terms, groups.body + parts)], terms)
    return groups._replace(keys=identity, body=body)
