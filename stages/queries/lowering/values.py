"""Lowers the values of a plan into terms, and the conjunctions that bind them."""

from collections.abc import Sequence

from ...engine.core.names import Constant
from ...engine.language.arithmetic import EXACT_POWER, EXACT_QUOTIENT
from ...engine.language.sql import expressions as e
from ...engine.language.tree import Operation, Term
from .conditions import CONDITIONS, conjunction, may_be_null, untrue, ways
from .lowerer import Lowerer
from .rows import FALSE, NEVER, TRUE, ZERO, Cell, Parts, Rows, constant, null
from .subqueries import scalar
from .writer import value_gloss

_SIGNS = {
    **{"/": EXACT_QUOTIENT, "//": "/", "%": "\\", "**": EXACT_POWER, "abs": "|"},
    **{"round": "@round", "sqrt": "@sqrt", "ln": "@ln", "exp": "@exp"},
    **{"least": "@min", "greatest": "@max"},
}
_DIVISIONS, _PARTIAL = ("/", "//", "%"), ("**", "sqrt", "ln")
# Past this many earlier branches, a CASE gives a name to "none so far".
_MOST_PASSED = 6


def value_of(lowerer: Lowerer, expression: e.Expression, rows: Rows) -> Cell:
    match expression:
        case e.Read(field):
            return rows.cells[field]
        case e.Value(value):
            kind = expression.type.kind
            return null(kind) if value is None else Cell(constant(value, kind))
        case e.Compute("cast", (argument,)):
            return lowerer.value(argument, rows)
        case e.Compute("least" | "greatest"):
            return _extreme(lowerer, expression, rows)
        case e.Compute(_, arguments):
            return _computed(expression, [lowerer.value(own, rows) for own in arguments])
        case e.Case():
            return _case(lowerer, expression, rows)
        case e.Scalar():
            return scalar(lowerer, expression, rows)
    if not isinstance(expression, CONDITIONS):
        name = expression.name if isinstance(expression, e.Foreign) else "this LIKE"
        raise expression.place.error(
            f"{name} is not supported where an unknown reaches it.\n"
            "Apply it to filled cells only, or write it with CASE and comparisons."
        )
    options = [
        Cell(TRUE if truth else FALSE, way)
        for truth in (True, False)
        for way in ways(lowerer, expression, rows, truth)
    ]
    gloss = value_gloss("", expression.place)
    return lowerer.writer.chosen(rows, options, gloss, may_be_null(lowerer, expression, rows))


def _computed(compute: e.Compute, cells: Sequence[Cell]) -> Cell:
    sign, terms = compute.sign, [cell.term for cell in cells]
    if sign == "//" and compute.type.kind == "decimal":
        sign = "/"
    last = terms[-1]
    is_undefined = sign in _PARTIAL or (
        sign in _DIVISIONS and not (isinstance(last, Constant) and last.value)
    )
    terms += [ZERO] * (sign == "round" and len(terms) == 1)
    term: Term = Operation(_SIGNS.get(sign, sign), tuple(terms), compute.place.offset)
    is_told = not any(cell.told for cell in cells)
    return Cell(
        term,
        tuple(dict.fromkeys(part for cell in cells for part in cell.parts)),
        is_undefined or any(cell.may_be_null for cell in cells),
        None if is_told else _computed(compute, [cell.published for cell in cells]),
    )


def _extreme(lowerer: Lowerer, compute: e.Compute, rows: Rows) -> Cell:
    """LEAST and GREATEST pass over NULL."""
    writer, place = lowerer.writer, compute.place
    first, *others = (lowerer.value(argument, rows) for argument in compute.arguments)
    for other in others:
        options = [_computed(compute, [first, other])]
        for one, two in ((first, other), (other, first)):
            if two.may_be_null:
                options.append(one.given(writer.neither(rows, [two.exists], place)))
        is_nullable = first.may_be_null and other.may_be_null
        gloss = value_gloss("", place)
        first = writer.chosen(rows, options, gloss, is_nullable) if options[1:] else options[0]
    return first


def _case(lowerer: Lowerer, case: e.Case, rows: Rows) -> Cell:
    writer, options, is_nullable = lowerer.writer, list[Cell](), False
    passed: Parts = ()
    filled: list[e.Expression] = []
    for condition, result in (*case.branches, (e.Value(True), case.otherwise)):
        cell, holds = lowerer.value(result, rows), passed + conjunction(lowerer, condition, rows)
        options.append(cell.given(holds))
        is_filled = result in filled or condition == e.Connect("not", (e.IsNull(result),))
        is_nullable |= cell.may_be_null and not is_filled and NEVER not in holds
        filled += [condition.argument] if isinstance(condition, e.IsNull) else []
        passed += untrue(lowerer, condition, rows)
        if len(options) % _MOST_PASSED == 0:
            passed = writer.atom(rows, [passed], case.place)
    options = [option for option in options if NEVER not in option.parts]
    if not options:
        return null(case.type.kind)
    return writer.chosen(rows, options, value_gloss("", case.place), is_nullable)
