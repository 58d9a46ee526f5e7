"""What an xlog file says beyond its rules: the types of predicates, and what to show."""

from typing import NamedTuple

from ...core.names import HIDDEN, Signature

INTEGER_TYPES = {
    "u32": range(2**32),
    "u64": range(2**64),
    "i32": range(-(2**31), 2**31),
    "i64": range(-(2**63), 2**63),
    "bool": range(2),
}
OWN_OTHER = f"{HIDDEN}other"
"""The symbol `other` in an xlog file. It is text like any, and not what a blank may hold."""

TYPES = (*INTEGER_TYPES, "symbol")


class Declaration(NamedTuple):
    name: str
    types: tuple[str, ...]
    offset: int

    @property
    def signature(self) -> Signature:
        return Signature(self.name, len(self.types))


class Use(NamedTuple):
    """An atom in a fact, a rule or a query."""

    signature: Signature
    constants: tuple[int | str | None, ...]
    offset: int


class Translation(NamedTuple):
    """Offsets count in the user's text, but for `starts`."""

    original: str
    starts: list[int]
    """Of the pieces of the translated text."""
    origins: list[int]
    semantics: tuple[str, int] | None
    declarations: list[Declaration]
    uses: list[Use]
    queried: list[Signature]
    modal_heads: list[Signature]
    bare_symbols: set[str]
    quoted_symbols: set[str]


def fits(value: int | str, type_name: str) -> bool:
    if isinstance(value, int):
        return value in INTEGER_TYPES.get(type_name, ())
    return type_name == "symbol" or (type_name == "bool" and value in ("true", "false"))
