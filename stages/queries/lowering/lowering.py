"""Turns the relations of a plan into rules, each kind by the module that is named for it."""

from ...engine.core.names import Signature
from ...engine.language.places import Place
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Read
from ...engine.language.sql.walking import outer_fields, walk
from ...engine.language.tree import Function, Literal, Operation, subterms
from ..data import Data
from ..glossary import Argument, Gloss
from ..keyed_tables import KeyedTable
from ..table_columns import TableColumn
from .conditions import filtered
from .groups import grouped
from .joins import joined
from .lowerer import Lowerer
from .measures import measured
from .other_types import OtherTypes
from .recursion import recursed
from .rows import Cell, Key, Parts, Rows, meanings_of, terms_of
from .sets import cells_of, counted_copies, distinct, set_against, united
from .values import value_of
from .writer import RuleWriter, value_gloss

# A value that is larger than this gets a predicate, so that views upon views stay small.
_MOST_INLINE = 40


class Lowering(Lowerer):
    """Lowers the plans of one program. A relation that several use gets its predicates once."""

    def __init__(self, data: Data, is_plain: bool = False) -> None:
        self.data, self.writer = data, RuleWriter(is_plain)
        self.faults: dict[Signature, str] = {}
        """Predicates that must hold in no outcome, each with the error to give if it does."""
        self.recurring: dict[str, tuple[Rows, r.Relation]] = {}
        self.columns: dict[str, tuple[KeyedTable, TableColumn]] = {}
        self.other_types = OtherTypes()
        self._named: dict[tuple[r.Relation, bool], Rows] = {}
        self._values: dict[tuple[int, int], tuple[Cell, Expression, Rows]] = {}

    def value(self, expression: Expression, rows: Rows) -> Cell:
        if (key := (id(expression), id(rows))) not in self._values:
            cell = value_of(self, expression, rows)
            if len(cell.parts) + len(list(subterms([cell.term]))) > _MOST_INLINE:
                cell = self._with_name(cell, "", expression, rows)
            self._values[key] = cell, expression, rows
        return self._values[key][0]

    def forbid(self, body: Parts, place: Place, fault: str) -> None:
        match self.writer.define(Gloss("step", place, "", ()), (), [((), body)]):
            case (Literal(atom),):
                self.faults[atom.signature] = place.message(fault)

    def _with_name(self, cell: Cell, name: str, expression: Expression, rows: Rows) -> Cell:
        gloss = value_gloss(name, expression.place)
        return self.writer.chosen(rows, [cell], gloss, cell.may_be_null)

    def rows(self, relation: r.Relation, around: Rows, as_set: bool = False) -> Rows:
        match relation:
            case r.Scan():
                return self._scanned(relation, around)
            case r.Derived():
                return self._derived(relation, around)
            case r.OneRow():
                return around
            case r.Use():
                return self._used(relation, around, as_set)
            case r.Filter():
                return filtered(self, self.rows(relation.input, around, as_set), relation.condition)
            case r.Project():
                return self.projected(relation, self.rows(relation.input, around, as_set))
            case r.Join():
                return joined(self, relation, around, as_set)
            case r.Group(totals=()) if as_set and relation.keys:
                return self.projected(relation, self.rows(relation.input, around, True))
            case r.Group():
                return grouped(self, relation, around)
            case r.UnionAll():
                return united(self, relation, around, as_set)
            case r.Compared(keeps_copies=True) if not (as_set and relation.word == "intersect"):
                return counted_copies(self, relation, around)
            case r.Compared() if as_set:
                return set_against(self, relation, around)
            case r.Compared():
                return grouped(self, distinct(relation, relation.fields, relation.place), around)
            case r.Recursion():
                return recursed(self, relation, around, as_set)
            case r.Recurrence():
                return self._again(*self.recurring[relation.name], relation, around)
            case r.Measured():
                rows = self.rows(relation.input, around)
                cells = [measured(self, measure, rows) for measure in relation.measures]
                return rows.with_cells(relation.fields[len(relation.input.fields) :], cells)
        assert isinstance(relation, r.ForeignQuery)
        raise relation.place.error(
            f"{relation.name} is not supported where an unknown reaches it.\n"
            "Apply it to filled cells only, or to this view's result in a later stage."
        )

    def projected(self, relation: r.Project | r.Group, rows: Rows) -> Rows:
        values = relation.values if isinstance(relation, r.Project) else relation.keys
        cells = [self.value(value, rows) for value in values]
        for at, (field, value) in enumerate(zip(relation.fields, values, strict=True)):
            is_computed = isinstance(cells[at].term, Operation) and not isinstance(value, Read)
            if self.writer.is_plain and is_computed:
                cells[at] = self._with_name(cells[at], field.name, value, rows)
        return rows.with_cells(relation.fields, cells)

    def _scanned(self, scan: r.Scan, around: Rows) -> Rows:
        table, writer = self.data[scan.table], self.writer
        identity = {name: writer.variable(name) for name in table.key}
        own, source = tuple(identity.values()), identity[table.key[0]]
        keys = tuple(
            Key(variable, table.column(name).type.kind, Argument("key", name, scan.table), source)
            for name, variable in identity.items()
        )

        def cell(column: TableColumn) -> Cell:
            column = self.other_types.for_rules(table, column)
            if (name := column.origin if column.is_as_it_is else column.name) in identity:
                return Cell(identity[name])
            value = writer.variable(column.name)
            self.columns[column.predicate] = table, column
            if column.has_unknowns or table.has_uncertain_rows:
                writer.unknown.add(column.predicate)
            parts = (Literal(Function(column.predicate, (*own, value))),)
            is_told = column.domain in (None, "listed")
            told = None if is_told else cell(table.as_it_is(column.name))
            return Cell(value, parts, column.has_absent, told)

        if table.has_uncertain_rows:
            writer.unknown.add(table.predicate)
        rows = around._replace(keys=keys, body=(Literal(Function(table.predicate, own)),))
        return rows.with_cells(scan.fields, (cell(table.column(f.name)) for f in scan.fields))

    def _derived(self, derived: r.Derived, around: Rows) -> Rows:
        own = tuple(self.writer.variable(field.name) for field in derived.fields)
        keys = tuple(
            Key(variable, field.type.kind, Argument("value", field.name), own[0], is_told=False)
            for variable, field in zip(own, derived.fields, strict=True)
        )
        self.writer.unknown.add(derived.signature.name)
        body = (Literal(Function(derived.signature.name, own)),)
        return around._replace(keys=keys, body=body).with_cells(derived.fields, map(Cell, own))

    def _used(self, use: r.Use, around: Rows, as_set: bool) -> Rows:
        given = use.input
        recurs = self.recurring and any(isinstance(node, r.Recurrence) for node in walk(given))
        if recurs or outer_fields(given):
            rows = self.rows(given, around, as_set)
            return rows.with_cells(use.fields, cells_of(rows, given))
        if (given, as_set) not in self._named:
            rows = self.rows(given, Rows(), as_set)
            if rows.body[1:]:
                own, meanings = terms_of(rows.keys), meanings_of(rows.keys)
                gloss = Gloss("row", given.place, use.name, meanings)
                rows = rows._replace(body=self.writer.define(gloss, own, [(own, rows.body)]))
            self._named[given, as_set] = rows
        return self._again(self._named[given, as_set], given, use, around)

    def _again(self, rows: Rows, old: r.Relation, new: r.Relation, around: Rows) -> Rows:
        """Returns the same rows with variables of their own, under the fields of `new`."""
        shape = rows.keys, rows.body, tuple(cells_of(rows, old))
        keys, body, cells = self.writer.renamed(shape, kept=terms_of(rows.outer_keys))
        return around._replace(keys=keys, body=body).with_cells(new.fields, cells)
