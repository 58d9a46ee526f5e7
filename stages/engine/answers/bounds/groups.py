"""Finds what each row of a result weighs in a bound, and which `by` group it falls in."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .....schemas.errors import InputError, Setting, suggest
from ....tables import cells
from ....tables.cells import pc
from ...analysis.columns import Column, feeds_of
from ...core.names import atom_text, variables
from ...core.program import Indices
from ...joins.values import Codes
from .keys import Link, as_in_results, distinct_rows, key_by_name, key_of, position_of
from .outputs import Output
from .ratios import Ratios, narrowed

_NUMERAL = r"^-?\d+(\.\d+)?$"


class Groups(NamedTuple):
    columns: list[pa.Array]
    """The `by` columns, with a row for each group, in order."""
    of_row: Indices
    listed: np.ndarray
    """For each group, whether it is listed even where it has no row."""


class Weights(NamedTuple):
    """What each row of a result weighs."""

    firm: Ratios
    argument: int | None = None
    """In place of `firm`: the result's own argument, whose exact values the table does not have."""
    fewest_places: int = 0
    """1 where the totals are decimals, even if they are whole today."""


class Field(NamedTuple):
    """A column of the result itself, or of the table that `link` leads to."""

    values: pa.Array
    link: Link | None = None
    header: str = ""
    argument: int | None = None

    def by_row(self) -> pa.Array:
        return self.values if self.link is None else self.values.take(self.link.rows)


class Fields:
    """Finds a column by name: in the result, its `over` table, or an input whose key it has."""

    def __init__(self, output: Output, facts: Mapping[str, pa.Table]) -> None:
        self._output = output
        self._facts = facts
        self._links = [
            Link(name, table, key, output.relation.arguments)
            for name, table in facts.items()
            if not (output.over and output.over.name == name)
            and 0 < len(key := key_by_name(key_of(table), output.columns)) == len(key_of(table))
        ]

    def weights(self, name: str | None, setting: Setting) -> Weights:
        """1 for a count."""
        relation = self._output.relation
        if name is None:
            return Weights(Ratios.whole(np.ones(len(relation.known), np.int64)))
        field = self.find(name, setting)
        if field.link and (column := field.link.columns[field.header]).kind == "decimal":
            return Weights(_fractions(column.values)[field.link.rows], fewest_places=1)
        if field.link:
            field = field._replace(values=as_in_results(field.link.columns[field.header]))
        values = field.by_row()
        is_decimal = pa.types.is_decimal(values.type)
        if values.null_count < len(values) and not (is_decimal or pa.types.is_integer(values.type)):
            texts = values.drop_null().cast(pa.string())
            odd = cells.first_index(pc.invert(cells.matches(texts, _NUMERAL)))
            raise InputError(
                f"`{name}` of `{self._output.name}` holds {texts[odd or 0].as_py()!r}, which is no "
                "number, and so cannot be summed. Bound a predicate that has only numbers there.",
                setting,
            )
        if is_decimal or (field.argument is not None and values.null_count):
            places = int(is_decimal and values.type.scale > 0)
            return Weights(Ratios.zeros(0), field.argument if len(values) else None, places)
        whole = pa.nulls(len(values), pa.int64()) if values.type != pa.int64() else values
        return Weights(Ratios.whole(whole.fill_null(0).to_numpy()))

    def groups(self, names: Sequence[str], setting: Setting) -> Groups:
        if not names:
            rows = len(self._output.relation.known)
            return Groups([], np.zeros(rows, np.int64), np.ones(1, np.bool_))
        fields = [self.find(name, (*setting, at)) for at, name in enumerate(names)]
        # Where one table has all the columns, it also has the groups that no row falls in.
        link = fields[0].link if all(field.link is fields[0].link for field in fields) else None
        columns = [field.values if link else field.by_row() for field in fields]
        for at, (name, field) in enumerate(zip(names, fields, strict=True)):
            self._require_firm(name, field, (*setting, at))
        # Two numbers may be written alike, and yet be two groups.
        codes = [self._codes(field) for field in fields if pa.types.is_decimal(field.values.type)]
        columns, numbers = distinct_in_order(columns, [pa.array(c) for c in codes if c is not None])
        filled = [column.is_valid().to_numpy(zero_copy_only=False) for column in columns]
        of_row = numbers[link.rows] if link else numbers
        return Groups(columns, of_row, np.all(filled, axis=0) & (link is not None))

    def _codes(self, field: Field) -> Codes | None:
        relation = self._output.relation
        if field.argument is None or relation.source is None:
            return None
        return relation.source.arguments[field.argument][relation.source_rows]

    def _require_firm(self, name: str, field: Field, setting: Setting) -> None:
        output, codes = self._output, self._codes(field)
        if codes is None or not (source := output.relation.source):
            return
        if len(rows := np.flatnonzero(source.values.rest_on_blanks(codes))):
            (atom,) = output.relation.names(rows[:1])
            raise InputError(
                f"`{name}` rests on a blank in {atom}, so that row could fall in any group.\n"
                "Group by a band that the rules give it, as in `band(P, low) :- income(P, I), "
                "I < 1000.`, or list the blank's `domain`.",
                setting,
            )

    def find(self, name: str, setting: Setting) -> Field:
        output, over = self._output, self._output.over
        if (at := position_of(name, output.columns)) is not None:
            if over and at in over.key and not over.stray_key():
                return Field(over.pairs[at][1], over, over.key[at])
            return Field(output.relation.arguments[at], argument=at)
        for links in ([over] if over else [], self._links):
            found = [
                (link, link.table.column_names[at])
                for link in links
                if (at := position_of(name, link.table.column_names)) is not None
            ]
            if len(found) > 1:
                raise InputError(
                    f"Both `{found[0][0].name}` and `{found[1][0].name}` have a column `{name}`. "
                    f"Say which is meant, with `over:` for `{output.name}` under `outputs`.",
                    setting,
                )
            if found:
                return self._looked_up(*found[0], setting)
        raise InputError(f"`{output.name}` has no column `{name}`. {self._hint(name)}", setting)

    def _looked_up(self, link: Link, header: str, setting: Setting) -> Field:
        column, result = link.columns[header], self._output.name
        values = cells.plain(link.table[header])
        if cells.has_several_values(values.type):
            raise InputError(f"`{header}` of `{link.name}` has several values in a cell.", setting)
        if stray := link.stray_key():
            raise InputError(
                f"`{result}` has a row with {stray}, which `{link.name}` has no `{header}` for. "
                f"Add that row, or make `{header}` an argument of a predicate and bound that.",
                setting,
            )
        if len(link.keys) < len(link.table):
            raise InputError(
                f"`{link.name}` has several rows for one of `{result}`. Give it a `key`.", setting
            )
        blanks = column.blanks if column.has_unknowns else None
        if blanks is not None and len(unknown := link.rows[blanks[link.rows]]):
            raise InputError(
                f"{column.description.place(int(unknown[0]))}: `{header}` is blank, so it differs "
                f"between belief sets, and only the rules can tell how.\n"
                f"Make `{header}` an argument, and bound that: {self._rule_for(link, column)}",
                setting,
            )
        return Field(values, link, header)

    def _rule_for(self, link: Link, column: Column) -> str:
        name, terms = self._output.name, variables(len(self._output.columns))
        feeds = feeds_of({link.name: link.table})
        fed = next(feed.signature.name for feed in feeds if feed.columns[-1].name == column.name)
        cell = atom_text(fed, [*(terms[at] for at in link.key), "X"])
        return f"{atom_text(f'{name}_{fed}', [*terms, 'X'])} :- {atom_text(name, terms)}, {cell}."

    def _hint(self, name: str) -> str:
        output = self._output
        for other, table in self._facts.items():
            if key_of(table) and position_of(name, table.column_names) is not None:
                entry = f"{output.name}: {{over: {other}}}"
                return f"To take it from `{other}`, add `{entry}` under `outputs`."
        links = [output.over, *self._links] if output.over else self._links
        known = [*output.columns, *(name for link in links for name in link.table.column_names)]
        return f"{suggest(name, known, 'columns')} They are named under `outputs`."


def distinct_in_order(
    columns: Sequence[pa.Array], identities: Sequence[pa.Array]
) -> tuple[list[pa.Array], Indices]:
    """Returns the distinct rows in order, and where each row is among those.

    Rows that differ only in their `identities` are distinct too, and keep the order that they had.
    """
    numbers, firsts = distinct_rows([*columns, *identities])
    distinct = pa.table({str(at): column.take(firsts) for at, column in enumerate(columns)})
    order = pc.sort_indices(distinct, [(name, "ascending") for name in distinct.column_names])
    rank = np.empty(len(order), np.int64)
    rank[order.to_numpy()] = np.arange(len(order))
    return [column.combine_chunks() for column in distinct.take(order).columns], rank[numbers]


def _fractions(numerals: pa.Array) -> Ratios:
    """Reads a column's decimals, with zero for a blank."""
    coded = numerals.fill_null("0").dictionary_encode()
    texts = coded.dictionary.to_pylist()
    tops = np.array([int(text.replace(".", "")) for text in texts], object)
    bottoms = np.array([10 ** len(text.partition(".")[2]) for text in texts], object)
    return Ratios(narrowed(tops), narrowed(bottoms))[coded.indices.to_numpy()]
