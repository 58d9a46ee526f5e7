"""Lowers joins. In an outer one, a flag in the identity says whether a side is there."""

from ...engine.language.sql.relations import Join
from ...engine.language.tree import Term
from ..glossary import INTERNAL, Gloss
from .conditions import filtered
from .lowerer import Lowerer
from .rows import ONE, ZERO, Key, Parts, Rows, compared, filler, meanings_of, terms_of
from .subqueries import existence, is_single


def joined(lowerer: Lowerer, join: Join, around: Rows, as_set: bool) -> Rows:
    writer, place = lowerer.writer, join.place
    left = lowerer.rows(join.left, around, as_set)
    right = lowerer.rows(join.right, left.inside, as_set)
    both = filtered(lowerer, left.joined(right), join.condition)
    if join.kind == "inner":
        return both
    match = left.inside._replace(keys=right.keys, body=both.body[len(left.body) :])
    if join.kind == "left" and is_single(lowerer, match) and writer.is_certain(match.body):
        # A lookup adds no row, so the left side's identity will do.
        fields = join.right.fields
        return left.with_cells(fields, (both.cells[field].given(match.body) for field in fields))
    right = right._replace(outer_keys=around.outer_keys, outer_body=around.outer_body)
    sides = (left, join.left.fields, join.kind == "full"), (right, join.right.fields, True)
    keys, cells = tuple[Key, ...](), dict(both.cells)
    there, lacking = list[tuple[Term, ...]](), list[tuple[Term, ...]]()
    for side, fields, may_lack in sides:
        if may_lack:
            flag = writer.variable("matched")
            keys += (Key(flag, "integer", INTERNAL, side.keys[0].source if side.keys else flag),)
            cells |= {field: cells[field].given((compared(flag, "=", ONE),)) for field in fields}
        keys += side.keys
        there.append((ONE,) * may_lack + terms_of(side.keys))
        lacking.append((ZERO, *(filler(key.kind) for key in side.keys)))

    def alone(side: Rows, other: Rows) -> Parts:
        rest = other.body + both.body[len(left.body) + len(right.body) :]
        matched = existence(
            writer, side.inside._replace(keys=other.keys, body=rest), place, "matches"
        )
        return side.body + writer.neither(side, [matched], place)

    cases = [(there[0] + there[1], both.body), (there[0] + lacking[1], alone(left, right))]
    if join.kind == "full":
        cases.append((lacking[0] + there[1], alone(right, left)))
    gloss = Gloss("row", place, "", meanings_of(keys))
    body = writer.about(around, gloss, cases, terms_of(keys))
    return around._replace(keys=keys, body=body, cells=cells)
