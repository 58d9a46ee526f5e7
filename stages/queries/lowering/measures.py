"""Lowers `known` and `possible` into subjective literals."""

from ...engine.language.sql.relations import Measure
from ...engine.language.tree import Literal
from ..glossary import Gloss
from .conditions import conjunction, untrue
from .lowerer import Lowerer
from .rows import FALSE, NEVER, TRUE, Cell, Parts, Rows, meanings_of
from .writer import value_gloss


def measured(lowerer: Lowerer, measure: Measure, rows: Rows) -> Cell:
    """A condition is known if no outcome has the row without it, and possible if one has both."""
    writer, place, is_known = lowerer.writer, measure.place, measure.function == "known"
    assert is_known or measure.function == "possible", "`extremes` replaces the others"
    # Only the row itself counts, and not the conditions of a query around it.
    alone = rows._replace(outer_body=_possible_outer_rows(lowerer, rows, measure))
    evidence = (untrue if is_known else conjunction)(lowerer, measure.argument, alone)
    if NEVER in evidence + rows.body:
        return Cell(TRUE if is_known else FALSE)
    keys = rows.keys_in(rows.body + evidence)

    def may_hold(parts: Parts) -> Literal:
        gloss = Gloss("step", place, "", ())
        (found,) = writer.about(alone, gloss, [((), rows.body + parts)], keys=keys)
        assert isinstance(found, Literal)
        return Literal.subjective(0, "m", [], found.atom)

    seen, row = may_hold(evidence), may_hold(())
    unseen = Literal.subjective(1, "m", [], seen.atom)
    if_seen, if_unseen = (FALSE, TRUE) if is_known else (TRUE, FALSE)
    value = writer.variable(measure.function)
    gloss = value_gloss(measure.function, place)
    gloss = gloss._replace(arguments=(*meanings_of(keys), *gloss.arguments))
    own = seen.atom.arguments
    cases = [((*own, if_seen), (seen,)), ((*own, if_unseen), (row, unseen))]
    return Cell(value, writer.define(gloss, (*own, value), cases))


def _possible_outer_rows(lowerer: Lowerer, rows: Rows, measure: Measure) -> Parts:
    if not rows.outer_keys:
        return ()
    writer, own = lowerer.writer, tuple(key.variable for key in rows.outer_keys)
    gloss = Gloss("step", measure.place, "", meanings_of(rows.outer_keys))
    match writer.define(gloss, own, [(own, rows.outer_body)]):
        case (Literal(atom),):
            return writer.define(gloss, own, [(own, (Literal.subjective(0, "m", [], atom),))])
    return rows.outer_body
