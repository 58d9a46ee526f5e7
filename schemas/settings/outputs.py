"""Defines the `outputs` of a `solve` stage, which name columns, and its `bounds` on totals."""

from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from .stage import Settings, TableName, Text, as_list, matching

REASON_COLUMNS = ("why", "ask")


def _unlike(*reserved: str) -> AfterValidator:
    def check(names: list[str]) -> list[str]:
        seen: set[str] = set()
        for name in names:
            if not name.strip():
                raise ValueError("a column needs a name")
            # SQL ignores case.
            if name.lower() in reserved:
                raise ValueError(f"the table has a column `{name}` of its own; use another name")
            if name.lower() in seen:
                raise ValueError(f"`{name}` is there twice; remove or rename one")
            seen.add(name.lower())
        return names

    return AfterValidator(check)


_TABLE_AND_COLUMN = matching(r"[^.]+\..+", "name a table and its column, as in `cost.amount`")
Columns = Annotated[list[Text], BeforeValidator(as_list)]


class OutputSettings(Settings):
    columns: Annotated[Columns, _unlike("status", "world_view")] = []
    """A name for each argument."""
    over: TableName | None = None
    """Each key of this table gets a row, with the status `no` if it has none."""
    carry: Annotated[Columns, _unlike()] = []
    """Columns of the `over` table to bring along."""
    why: bool = False
    """Whether to add `why`, each row's reason, and `ask`, the blank to find out next."""

    @model_validator(mode="after")
    def _can_be_a_sheet(self) -> Self:
        if self.carry and self.over is None:
            raise ValueError("`carry` takes its columns from the `over` table; name that too")
        if self.why:
            _unlike(*REASON_COLUMNS).func(self.columns)  # pyright: ignore[reportCallIssue]
        return self

    @property
    def is_sheet(self) -> bool:
        """Whether the table has more than the result's own columns."""
        return self.why or bool(self.carry)


class BoundSettings(Settings):
    count: str | None = None
    sum: Annotated[str, _TABLE_AND_COLUMN] | None = None
    by: Annotated[Columns, _unlike("min", "max", "world_view")] = []

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.count is None) == (self.sum is None):
            raise ValueError("give either `count: TABLE` or `sum: TABLE.COLUMN`")
        return self

    @property
    def table(self) -> str:
        return (self.sum or "").partition(".")[0] if self.count is None else self.count

    @property
    def column(self) -> str | None:
        return self.sum and self.sum.partition(".")[2]

    @property
    def form(self) -> str:
        return "sum" if self.count is None else "count"
