"""Lowers conditions. Each has ways to be true and ways to be false, and is otherwise NULL."""

from ...engine.language.sql import expressions as e
from ...engine.language.tree import MIRRORED, OPPOSITES
from ..glossary import GlossKind
from .lowerer import Lowerer
from .rows import FALSE, TRUE, Parts, Rows, Ways, compared
from .subqueries import equation, existence, membership
from .totals import compared_total

CONDITIONS = (e.Compare, e.Connect, e.IsNull, e.Exists, e.In)


def _kind(truth: bool) -> GlossKind:
    return "holds" if truth else "fails"


def ways(lowerer: Lowerer, condition: e.Expression, rows: Rows, truth: bool = True) -> Ways:
    """Returns the ways in which a condition has this truth value."""
    writer, place = lowerer.writer, condition.place
    match condition:
        case e.Value(value):
            return [()] if value is truth else []
        case e.Connect("not", (argument,)):
            return ways(lowerer, argument, rows, not truth)
        case e.Connect(word, arguments) if (word == "and") == truth:
            return [tuple(p for own in arguments for p in conjunction(lowerer, own, rows, truth))]
        case e.Connect(_, arguments):
            return [way for own in arguments for way in ways(lowerer, own, rows, truth)]
        case e.Compare():
            return _comparison(lowerer, condition, rows, truth)
        case e.IsNull(argument):
            exists = lowerer.value(argument, rows).exists
            return [writer.neither(rows, [exists], place, "fails") if truth else exists]
        case e.Exists(relation):
            found = existence(writer, lowerer.rows(relation, rows.inside, True), place, "holds")
            return [found if truth else writer.neither(rows, [found], place)]
        case e.In():
            return membership(lowerer, condition, rows, truth)
    cell = lowerer.value(condition, rows)
    return [(*cell.parts, compared(cell.term, "=", TRUE if truth else FALSE, place))]


def conjunction(lowerer: Lowerer, condition: e.Expression, rows: Rows, truth: bool = True) -> Parts:
    found = ways(lowerer, condition, rows, truth)
    return lowerer.writer.either(rows, found, condition.place, _kind(truth))


def _comparison(lowerer: Lowerer, compare: e.Compare, rows: Rows, truth: bool) -> Ways:
    relation, place = compare.relation if truth else OPPOSITES[compare.relation], compare.place
    left, right = lowerer.value(compare.left, rows), lowerer.value(compare.right, rows)
    if right.members and not left.members:
        left, right, relation = right, left, MIRRORED[relation]
    if relation == "=" and not left.members:
        return [equation(rows, left, right, place)]
    if not left.members or right.members:
        return [(*left.parts, *right.parts, compared(left.term, relation, right.term, place))]
    found = compared_total(lowerer.writer, rows, left, relation, right, place)
    return (
        [lowerer.writer.atom(rows, found, place, _kind(truth))]
        if lowerer.writer.is_plain
        else found
    )


def may_be_null(lowerer: Lowerer, condition: e.Expression, rows: Rows) -> bool:
    match condition:
        case e.IsNull() | e.Exists():
            return False
        case e.In():
            return True
        case e.Connect(_, arguments):
            return any(may_be_null(lowerer, argument, rows) for argument in arguments)
        case e.Compare(_, left, right):
            return any(lowerer.value(side, rows).may_be_null for side in (left, right))
    return lowerer.value(condition, rows).may_be_null


def untrue(lowerer: Lowerer, condition: e.Expression, rows: Rows) -> Parts:
    """Returns a conjunction that holds where the condition is false or NULL."""
    if not may_be_null(lowerer, condition, rows):
        return conjunction(lowerer, condition, rows, False)
    return lowerer.writer.neither(rows, ways(lowerer, condition, rows), condition.place, "holds")


def _conjuncts(condition: e.Expression) -> list[e.Expression]:
    if isinstance(condition, e.Connect) and condition.word == "and":
        return [found for argument in condition.arguments for found in _conjuncts(argument)]
    return [condition]


def filtered(lowerer: Lowerer, rows: Rows, condition: e.Expression | None) -> Rows:
    """Equations of columns go first, so that the rules for the rest are about joined rows."""

    def is_link(conjunct: e.Expression) -> bool:
        match conjunct:
            case e.Compare("=", e.Read(), e.Read()):
                return True
        return False

    conjuncts = _conjuncts(condition) if condition else []
    for conjunct in filter(is_link, conjuncts):
        rows = rows.where(conjunction(lowerer, conjunct, rows))
    rest = (conjunction(lowerer, own, rows) for own in conjuncts if not is_link(own))
    return rows.where(tuple(part for parts in rest for part in parts))
