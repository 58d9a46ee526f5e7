"""Defines the `plain_sql` trace, which says what a view would have given with blanks as NULL."""

from collections.abc import Iterable

from .record import U64, Record


class PlainSqlRow(Record):
    """One view, against what DuckDB returns for it on the tables as they are. Rows are distinct."""

    view_name: str
    returned: U64
    not_known: U64
    """How many of those are only possible, or in no outcome at all."""
    missed_known: U64
    missed_possible: U64

    @property
    def missed(self) -> int:
        return self.missed_known + self.missed_possible

    @property
    def sentence(self) -> str:
        """Says it as every summary does."""
        faults = []
        if self.missed:
            kinds = {"known": self.missed_known, "possible": self.missed_possible}
            listed = ", ".join(f"{rows:,} {status}" for status, rows in kinds.items() if rows)
            is_mixed = all(kinds.values())
            rows = f"row{'s' * (self.missed > 1)}"
            faults.append(
                f"missed {self.missed:,} {rows} ({listed})"
                if is_mixed
                else f"missed {listed} {rows}"
            )
        if self.not_known:
            which = "row that is" if self.not_known == 1 else "rows that are"
            faults.append(f"returned {self.not_known:,} {which} not known")
        return f"Plain SQL would have {', and '.join(faults) or 'returned the same rows'}."


def by_view(rows: Iterable[Record]) -> dict[str, PlainSqlRow]:
    """Picks these out of a stage's trace rows."""
    return {row.view_name: row for row in rows if isinstance(row, PlainSqlRow)}


def as_json(rows: Iterable[Record]) -> dict[str, dict[str, int]]:
    return {
        view: row.model_dump(exclude={"view_name"}) | {"missed": row.missed}
        for view, row in by_view(rows).items()
    }
