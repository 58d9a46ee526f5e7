"""Gives a type to a column that is all blank, in a source with no types: one that its queries take.

Such a column starts as text. A number is tried as a decimal first, whose blanks can be the most.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import pyarrow as pa

from ...schemas.errors import InputError
from ..engine.language.sql.script import Script
from ..tables.description import snake_case
from .data import Data
from .keyed_tables import KeyedTable

Plans = TypeVar("Plans")

_TYPES = (pa.float64(), pa.date32(), pa.bool_(), pa.int64())
_MOST_TRIES = 100


def with_types_found(resolve: Callable[[], Plans], scripts: Sequence[Script], data: Data) -> Plans:
    """Calls `resolve` again with other types while that changes its error, or raises the first."""
    try:
        return resolve()
    except InputError as error:
        first = error
    named, seen, tries = (
        {n for s in scripts for n in s.columns},
        {str(first)},
        iter(range(_MOST_TRIES)),
    )
    untyped = [
        (table, name)
        for table in data.values()
        for name in table.column_names
        if named & {name.lower(), snake_case(name)} and table.is_untyped(name)
    ]

    def search(left: list[tuple[KeyedTable, str]], message: str) -> list[Plans]:
        for table, name in sorted(left, key=lambda own: own[1].lower() not in message.lower()):
            for kind, _ in zip(_TYPES, tries, strict=False):
                table.retype(name, kind)
                try:
                    return [resolve()]
                except InputError as error:
                    text = str(error)
                if text not in seen:
                    seen.add(text)
                    if found := search([own for own in left if own != (table, name)], text):
                        return found
            table.retype(name, None)
        return []

    for plans in search(untyped, str(first)):
        return plans
    raise first
