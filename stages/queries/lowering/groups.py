"""Lowers GROUP BY and DISTINCT. A group's identity is the values of its keys."""

from collections.abc import Sequence
from typing import NamedTuple

from ...engine.language.places import Place
from ...engine.language.sql.expressions import Field
from ...engine.language.sql.relations import Group, Total
from ...engine.language.tree import Term
from ..glossary import INTERNAL, NULL_FLAG, Argument, Gloss
from .lowerer import Lowerer
from .rows import ONE, ZERO, Cell, Key, Members, Parts, Rows, compared, meanings_of, terms_of
from .totals import total_cell
from .writer import Case, RuleWriter


class ValueKeys(NamedTuple):
    """An identity that consists of some fields' values. One that may be NULL has a flag too."""

    fields: Sequence[Field]
    keys: tuple[Key, ...]
    cells: list[Cell]

    @classmethod
    def of(cls, writer: RuleWriter, fields: Sequence[Field], like: Sequence[Cell]) -> "ValueKeys":
        """`like` says which values may be NULL, and which may be untold."""
        keys, cells, source = list[Key](), list[Cell](), writer.variable()
        for field, model in zip(fields, like, strict=True):
            flag, value = writer.variable("null"), writer.variable(field.name)
            keys += [Key(flag, "integer", NULL_FLAG, source)] * model.may_be_null
            meaning = Argument("value", field.name)
            keys.append(Key(value, field.type.kind, meaning, source, not model.told))
            is_filled = (compared(flag, "=", ZERO),) * model.may_be_null
            cells.append(Cell(value, is_filled, model.may_be_null))
        return cls(fields, tuple(keys), cells)

    def bound(self, writer: RuleWriter, rows: Rows, cells: Sequence[Cell], place: Place) -> Case:
        """Returns the identity that a row with these cells has, and what binds it."""
        terms, parts = tuple[Term, ...](), tuple[Parts]()
        for field, own, cell in zip(self.fields, self.cells, cells, strict=True):
            both, binding = writer.flagged(rows, cell, field.type.kind, place)
            terms, parts = terms + both[not own.may_be_null :], parts + binding
        return terms, parts  # pyright: ignore[reportReturnType]


class _Groups:
    """Defines predicates of a group, from what holds of its members."""

    def __init__(self, lowerer: Lowerer, group: Group, around: Rows, inner: Rows) -> None:
        self._lowerer, self._writer, self._inner = lowerer, lowerer.writer, inner
        self._place, self._has_keys = group.place, bool(group.keys)
        given = [lowerer.value(key, inner) for key in group.keys]
        own = ValueKeys.of(self._writer, group.fields[: len(given)], given)
        self._keys, self._around = own.keys, around
        self._terms, parts = own.bound(self._writer, inner, given, group.place)
        self._body = inner.body + parts
        exists = self._of_members(Gloss("row", group.place, "", ())) if given else ()
        self.rows = around._replace(keys=own.keys, body=exists)
        self.key_cells = list(map(self._key_cell, own.cells, given))

    def _of_members(
        self, gloss: Gloss, parts: Parts = (), terms: Sequence[Term] = (), read: Sequence[Term] = ()
    ) -> Parts:
        """Returns an atom of the group and of `read`, for each member that has these `terms`."""
        gloss = gloss._replace(arguments=meanings_of(self._keys) + gloss.arguments)
        case = (*self._terms, *terms), self._body + parts
        return self._writer.about(self._around, gloss, [case], (*terms_of(self._keys), *read))

    def _key_cell(self, own: Cell, given: Cell) -> Cell:
        """A key is told if it is in some member."""
        if not (told := given.told):
            return own
        value, gloss = self._writer.variable(), Gloss("step", self._place, "", (INTERNAL,))
        parts = self._of_members(gloss, told.parts, [told.term], [value])
        return own._replace(told=Cell(value, parts, True))

    def total(self, total: Total) -> Cell:
        writer, inner, place = self._writer, self._inner, total.place
        given = Cell(ONE) if total.argument is None else self._lowerer.value(total.argument, inner)
        cell = self._total_of(total, given)
        if total.function == "count" or not given.told:
            return cell
        is_untold = given.exists + writer.neither(inner, [given.told.exists], place)
        untold = self._of_members(Gloss("step", place, "", ()), is_untold)
        told, is_told = (
            self._total_of(total, given.told),
            writer.neither(self.rows, [untold], place),
        )
        return cell._replace(told=Cell(told.term, is_told + told.parts, True))

    def _total_of(self, total: Total, given: Cell) -> Cell:
        writer, function, place = self._writer, total.function, total.place
        keys = self._inner.keys
        is_weighed = function != "count" or total.is_distinct
        weight, identity = writer.variable(function), writer.renamed(terms_of(keys))
        meanings = meanings_of(keys) + (Argument("value", place.text),) * is_weighed
        condition = self._of_members(
            Gloss("total", place, function, meanings),
            given.parts if is_weighed else given.exists,
            terms_of(keys) + (given.term,) * is_weighed,
            identity + (weight,) * is_weighed,
        )
        is_never_null = function == "count" or (self._has_keys and not given.may_be_null)
        has_some = () if is_never_null else writer.atom(self.rows, [condition], place)
        if total.is_distinct or function in ("min", "max"):
            identity = (weight,)
        return total_cell(writer, Members(function, weight, identity, condition, has_some, place))


def grouped(lowerer: Lowerer, group: Group, around: Rows) -> Rows:
    ignores_copies = all(t.is_distinct or t.function in ("min", "max") for t in group.totals)
    groups = _Groups(lowerer, group, around, lowerer.rows(group.input, around, ignores_copies))
    cells = [*groups.key_cells, *map(groups.total, group.totals)]
    return groups.rows.with_cells(group.fields, cells)
