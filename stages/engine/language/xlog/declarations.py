"""What an xlog file says beyond its rules: the types of predicates, and what to show."""

from typing import NamedTuple

from ...core.names import Signature
from ...core.numbers import Number, days_of
from ..places import Place

INTEGER_TYPES = {
    "u32": range(2**32),
    "u64": range(2**64),
    "i32": range(-(2**31), 2**31),
    "i64": range(-(2**63), 2**63),
    "bool": range(2),
}
DECIMAL_TYPES = ("f32", "f64")
"""Either holds any number, exactly."""
TYPES = (*INTEGER_TYPES, *DECIMAL_TYPES, "symbol")


class TypeDeclaration(NamedTuple):
    """A statement such as `pred p(u32, symbol).`"""

    name: str
    types: tuple[str, ...]
    place: Place

    @property
    def signature(self) -> Signature:
        return Signature(self.name, len(self.types))


class Use(NamedTuple):
    """An atom in a fact, a rule or a query."""

    signature: Signature
    constants: tuple[Number | str | None, ...]
    place: Place


class XlogNotes(NamedTuple):
    """What the front end found in one file, for the checks that span a whole program."""

    semantics: tuple[str, Place] | None
    declarations: list[TypeDeclaration]
    uses: list[Use]
    queried: list[Signature]
    modal_heads: dict[Signature, Place]
    bare_symbols: set[str]
    quoted_symbols: set[str]


def fits(value: Number | str, type_name: str) -> bool:
    """A date is a symbol, and also its day number."""
    if isinstance(value, str):
        is_named = type_name == "symbol" or (type_name == "bool" and value in ("true", "false"))
        return is_named or ((days := days_of(value)) is not None and fits(days, type_name))
    is_whole = isinstance(value, int)
    return type_name in DECIMAL_TYPES or (is_whole and value in INTEGER_TYPES.get(type_name, ()))
