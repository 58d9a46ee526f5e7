"""The settings of the `solve` stage."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from .settings import FilePath, Predicate, StageSettings, TableName, Text, as_list
from .workspace import WorkspaceCapacities


def _world_view_limit(value: Any) -> Any:
    if isinstance(value, str) and value.isdecimal():
        value = int(value)
    if value not in ("unique", "all") and not (type(value) is int and value > 0):
        raise ValueError("use `unique`, `all` or a positive number")
    return value


def check_semantics(name: Any) -> str:
    if name in ("k15", "s16", "faeel"):
        raise ValueError(f"semantics `{name}` is not available in this version; use g94")
    if name not in ("g94", "g91"):
        raise ValueError(
            f"`{name}` is none of the semantics g94, k15, s16 and faeel; this version solves g94"
        )
    return "g94"


class SolveSettings(StageSettings):
    program: Annotated[list[FilePath], BeforeValidator(as_list), Field(min_length=1)]
    facts: dict[Predicate, TableName] = {}
    constants: dict[Predicate, Text] = {}
    semantics: Annotated[str, BeforeValidator(check_semantics)] = "g94"
    world_views: Annotated[int | Literal["unique", "all"], BeforeValidator(_world_view_limit)] = (
        "unique"
    )
    engine: Literal["auto", "kernel", "search"] = "auto"
    threads: Annotated[int, Field(gt=0, le=4096)] | None = None
    workspace: WorkspaceCapacities = Field(default_factory=WorkspaceCapacities)
