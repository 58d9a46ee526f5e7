"""Makes the relations that a solve for `lowest` and `highest` shows."""

from collections.abc import Sequence
from fractions import Fraction

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import QUOTIENT, Expression, Field, Value, read
from ...engine.language.sql.relations import Relation
from ..reach import Reach
from .identities import ONE, Identified, as_number, is_filled, without_nulls


class Members:
    """Each relation has a row's keys, a weight and its identity, as `Outcomes` reads them."""

    def __init__(self, rows: Identified, keys: Sequence[Expression], reach: Reach) -> None:
        self._rows, self._reach = rows, reach
        self._scope = reach.relation(rows.relation).fields
        self.keys = without_nulls(keys, reach, self._scope)
        identity = [read(field, rows.relation.place) for field in rows.identity]
        identity = [value for value in identity if value not in keys]
        self._identity = without_nulls(identity, reach, self._scope)
        self.relations: dict[tuple[Expression, Expression | None], Relation] = {}
        self.has_copies = rows.has_copies

    def weighing(self, value: Expression, factor: Fraction = Fraction(1)) -> Relation:
        """Returns the rows in which it is not NULL. Each weighs the factor times the value."""
        pair = Value(factor, type=QUOTIENT), value
        scaled = e.Compute("*", pair, type=QUOTIENT, place=value.place)
        return self._relation(as_number(value) if factor == 1 else scaled, value)

    def counting(self, value: Expression = ONE) -> Relation:
        """Likewise, with any weight."""
        if (key := (value, tested := self._tested(value))) in self.relations:
            return self.relations[key]  # A mean's two sums are quickest over the same atoms.
        known = (relation for (_, own), relation in self.relations.items() if own == tested)
        return next(known, None) or self._relation(ONE, value)

    def _tested(self, value: Expression) -> Expression | None:
        return value if self._reach.value(value, self._scope).may_be_null else None

    def _relation(self, weight: Expression, value: Expression) -> Relation:
        if (key := (weight, tested := self._tested(value))) not in self.relations:
            rows, place = self._rows.relation, self._rows.relation.place
            if tested is not None:
                rows = r.Filter(rows.fields, rows, is_filled(tested), place=place)
            values = (*self.keys, weight, *self._identity)
            fields = tuple(Field(f"c{at}", own.type) for at, own in enumerate(values))
            self.relations[key] = r.Project(fields, rows, values, place=place)
        return self.relations[key]
