"""Adds a table that a shortcut has made, with its own blanks and uncertain rows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Field, Kind, read
from ...tables.description import Description, StoredDomain, packed
from ..certain.columns import is_quotient
from ..data import Data
from .trees import require


class Blanks(NamedTuple):
    """The unknown cells of a column. Its other nulls are SQL's NULL."""

    rows: NDArray[np.bool_]
    kind: Kind
    domain: StoredDomain | None


def new_relation(
    data: Data,
    hint: str,
    cells: pa.Table,
    names: Mapping[Field, str],
    blanks: Mapping[str, Blanks],
    is_uncertain: NDArray[np.bool_],
    like: r.Relation,
) -> r.Project:
    """Returns the rows under the fields of `names`, to stand in the place of `like`."""
    require(not any(map(is_quotient, cells.columns)))
    marks = packed(is_uncertain) if is_uncertain.any() else None
    description = Description(f"`{hint}`", uncertain=marks)
    for name in names.values():
        is_absent = cells[name].is_null().to_numpy()
        if own := blanks.get(name):
            require(own.kind != "integer" or cells[name].type == pa.int64())
            is_absent = is_absent & ~own.rows
            description.domains.update({} if own.domain is None else {name: own.domain})
        if own or cells[name].type == pa.string():
            description.types[name] = own.kind if own else "text"
        if is_absent.any():
            description.absent[name] = packed(is_absent)
    table = data.add_table(hint, description.attach(cells))
    scan = data.scan(table.name, list(names.values()), like.place)
    return r.Project(tuple(names), scan, tuple(map(read, scan.fields)), place=like.place)
