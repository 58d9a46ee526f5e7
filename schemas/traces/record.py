"""Defines the base of every trace record, and unsigned integers of a fixed width."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from ..errors import TraceError


class Width(int):
    """Marks an unsigned integer's bits, for its Arrow type."""


U32 = Annotated[int, Field(ge=0, lt=2**32), Width(32)]
U64 = Annotated[int, Field(ge=0, lt=2**64), Width(64)]
U128 = Annotated[int, Field(ge=0, lt=2**128), Width(128)]


class Record(BaseModel):
    # A command uses few of the models, and building them all would slow its start.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def checked(name: str, value: int, bits: int) -> int:
    if not 0 <= value < 2**bits:
        raise TraceError(
            f"`{name}` would be {value}, which overflows an unsigned {bits}-bit integer."
        )
    return value
