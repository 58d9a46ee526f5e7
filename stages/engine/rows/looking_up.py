"""Matches an atom against a lookup: row by row if it is small, and by a join if it is large."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from ...tables.cells import pc
from ..core.names import Constant, Signature
from ..core.table_facts import Terms
from .circuit import FALSE, Gate, LookedUp, Matches, Text, Value
from .policy import Lookup
from .symbols import Symbols, UnfitError, constant

Found = list[tuple[tuple[Value, ...], Gate]]

# Up to here a lookup's rows become tests. Those settle a blank key, which a join cannot.
_FEW_ROWS, _MOST_ROWS, _MOST_TEXTS = 16, 500, 20_000


class Lookups:
    def __init__(self, symbols: Symbols, lookups: Mapping[Signature, Lookup]) -> None:
        self._symbols, self._lookups = symbols, lookups
        self._rows: dict[Signature, list[tuple[Constant, ...]]] = {}
        self._found: dict[object, Found] = {}
        self.joined: dict[Signature, Lookup] = {}
        """Those that a `Matches` gate reads."""

    def matches(
        self, signature: Signature, given: tuple[Value | None, ...], wanted: tuple[int, ...]
    ) -> Found:
        """Returns the values at the `wanted` positions of each row that has the `given` ones."""
        key = signature, tuple(map(type, given)), given, wanted
        if key not in self._found:
            self._found[key] = self._matches(signature, given, wanted)
        return self._found[key]

    def _matches(
        self, signature: Signature, given: tuple[Value | None, ...], wanted: tuple[int, ...]
    ) -> Found:
        lookup = self._lookups[signature]
        cells = [value for value in given if value is not None and not isinstance(value, Constant)]
        is_firm = self._symbols.are_firm(*cells)
        is_one_text = len(cells) == 1 and isinstance(cells[0], Text)
        if len(lookup) <= (_MOST_TEXTS if is_one_text else _MOST_ROWS) and not is_firm:
            listed = self._listed(signature, given, wanted)
            if len(listed) <= _MOST_ROWS:
                return listed
        if cells and len(lookup) > _FEW_ROWS and self._can_join(lookup, given, wanted):
            return self._joined(signature, given, wanted)
        if len(lookup) <= (_MOST_TEXTS if is_one_text or not cells else _MOST_ROWS):
            listed = self._listed(signature, given, wanted)
            if len(listed) <= _MOST_ROWS:
                return listed
        raise UnfitError(f"a row may meet many of the {len(lookup):,} atoms of `{signature}`")

    def _listed(
        self, signature: Signature, given: tuple[Value | None, ...], wanted: tuple[int, ...]
    ) -> Found:
        if signature not in self._rows:
            self._rows[signature] = [
                tuple(constant(value.value, value.bare) for value in row)
                for row in self._lookups[signature].rows()
            ]
        positions = [at for at, value in enumerate(given) if value is not None]
        values = [value for value in given if value is not None]
        gates: dict[tuple[Value, ...], list[Gate]] = defaultdict(list)
        for row in self._rows[signature]:
            if (gate := self._symbols.are_equal(values, [row[at] for at in positions])) != FALSE:
                gates[tuple(row[at] for at in wanted)].append(gate)
        return [(found, self._symbols.some_of(own)) for found, own in gates.items()]

    def _can_join(
        self, lookup: Lookup, given: tuple[Value | None, ...], wanted: tuple[int, ...]
    ) -> bool:
        if (columns := lookup.columns) is None:
            return False
        for value, column in zip(given, columns, strict=True):
            if value is None or isinstance(value, Constant):
                continue
            if self._symbols.kind_of(value) != (column.kind, column.bare):
                return False
        keys = [column for value, column in zip(given, columns, strict=True) if value is not None]
        return not wanted or _are_distinct(keys)

    def _joined(
        self, signature: Signature, given: tuple[Value | None, ...], wanted: tuple[int, ...]
    ) -> Found:
        symbols, lookup = self._symbols, self._lookups[signature]
        self.joined[signature] = lookup
        gate, values = symbols.circuit.add(Matches(signature, given)), []
        for position in wanted:
            column = (lookup.columns or ())[position]
            quantity = symbols.circuit.add(LookedUp(gate, position))
            values.append(symbols.value_of(quantity, column.kind, column.bare))
            symbols.set_size(quantity, _size(column))
        return [(tuple(values), gate)]


def _are_distinct(columns: Sequence[Terms]) -> bool:
    codes = np.zeros(len(columns[0].values), np.int64)
    for number, column in enumerate(columns):
        coded = pc.dictionary_encode(column.values)
        if len(coded.dictionary) == len(codes):
            return True
        codes = codes * len(coded.dictionary) + coded.indices.to_numpy()
        codes = np.unique(codes, return_inverse=True)[1] if number else codes
    return int(codes.max()) + 1 == len(codes)


def _size(column: Terms) -> float:
    if column.kind in ("integer", "decimal"):
        return pc.max(pc.abs(column.values.cast("float64", safe=False))).as_py()
    return 3e6  # the days of the year 9999
