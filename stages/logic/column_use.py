"""Refuses uses of a column that would give a wrong "known", and finds what its blanks may hold."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from ...schemas.errors import InputError
from ..tables import cells
from ..tables.description import snake_case
from .clauses import MISSING, Clause, Compound, Constant, Variable, variables_in
from .columns import Column, Feed
from .names import Signature, quoted
from .near_misses import near_misses
from .ranges import Computed
from .value_flow import Missing, Origin, Scope, aligned, is_number


def _columns(origins: Iterable[Origin]) -> list[Column]:
    found = [origin for origin in origins if isinstance(origin, Column)]
    return sorted(found, key=lambda column: (column.table, column.name))


def declare_a_domain(column: Column) -> str:
    example = "a,b,c" if column.is_text and not column.holds_decimals else "0..99"
    name = snake_case(column.name)
    return (
        f"Say what a blank can hold: `columns: {{{name}: {{domain: [...]}}}}` in its stage, or "
        f"--domain {column.table}.{name}={example}."
    )


class ColumnUse:
    def __init__(
        self, scopes: Sequence[Scope], feeds: Sequence[Feed], warn: Callable[[str], None]
    ) -> None:
        self._matched_with: dict[Column, set[Column | Constant]] = defaultdict(set)
        self._counted_with: dict[Column, set[Column | Constant]] = defaultdict(set)
        self._feeds: dict[Signature, Feed] = {feed.signature: feed for feed in feeds}
        self._warnings: dict[str, None] = {}
        for scope in scopes:
            self._check(scope)
        for warning in self._warnings:
            warn(warning)

    def partners(self, column: Column) -> set[Column | Constant]:
        """What the rules test a column's cells against."""
        return self._matched_with[column] | self._counted_with[column]

    def _check(self, scope: Scope) -> None:
        clause = scope.clause
        for term in clause.computed:
            for origins, _ in aligned(scope.values(term), set()):
                self._ordered(clause, origins, with_numbers=True)
        for pair in clause.ordered:
            for left, right in (pair, pair[::-1]):
                for origins, others in aligned(scope.values(left), scope.values(right)):
                    self._ordered(clause, origins, any(map(is_number, others)))
                    self._require_numeric_bound(clause, origins, others)
        for result in map(scope.computed, clause.results):
            if result.overflows and result.column and result.ends:
                raise _refusal(
                    clause,
                    f"computing with `{result.column.name}` of {result.column.description.source} "
                    f"could reach {max(result.ends, key=abs):,} here, and integers in rules wrap "
                    "at 32 bits.\nUse larger units, or compute this in a `sql` stage.",
                )
        for left, right in scope.meetings():
            self._matched(clause, left, right)
            self._matched(clause, right, left)
        self._counted(scope)

    def _counted(self, scope: Scope) -> None:
        """An aggregate counts equal tuples once, and so compares its elements with each other."""
        clause = scope.clause
        at_position: dict[tuple[Signature, int], set[Origin]] = defaultdict(set)
        for counted, condition in clause.counted:
            for index, term in enumerate(counted.arguments):
                at_position[counted.signature, index] |= {o for _, o in scope.values(term)}
            for variable in variables_in(counted):
                if variable.name in clause.global_names:
                    continue
                for column in _columns(origin for _, origin in scope.values(variable)):
                    if not self._counted_by_key(clause, counted, condition, variable):
                        self._require_comparable(clause, column, column)
        for origins in at_position.values():
            for column in _columns(origins):
                for other in _columns(origins - {column}):
                    self._require_comparable(clause, column, other)
                self._counted_with[column] |= {
                    other for other in origins - {column} if isinstance(other, Column | Constant)
                }

    def _require_numeric_bound(
        self, clause: Clause, origins: set[Origin], others: set[Origin]
    ) -> None:
        numeric = [column for column in _columns(origins) if column.ends]
        names = [other for other in others if isinstance(other, Constant) and not is_number(other)]
        names = [name for name in names if name.value not in ("#inf", "#sup")]
        if numeric and names and len(names) == len(others):
            name = min(names, key=_order)
            cure = f"Define it: `#const {name.value} = ...`" if name.bare else "Remove the quotes."
            raise _refusal(
                clause,
                f"`{numeric[0].name}` holds numbers, and every number is less than "
                f"`{name.value if name.bare else quoted(str(name.value))}`, which is none.\n{cure}",
            )

    def _counted_by_key(
        self, clause: Clause, counted: Compound, condition: list[Compound], variable: Variable
    ) -> bool:
        """Whether two rows' cells always give different tuples, whatever they hold."""
        fixed = {v.name for v in variables_in(counted)} | clause.global_names
        return any(
            atom.signature in self._feeds
            and atom.arguments[-1] == variable
            and all(v.name in fixed for v in variables_in(atom))
            for atom in condition
        )

    def _ordered(self, clause: Clause, origins: set[Origin], with_numbers: bool) -> None:
        self._require_present(clause, origins, "orders or computes with")
        for column in _columns(origins):
            if len(column.texts) and (with_numbers or column.holds_decimals):
                cure = (
                    "Give the column a `scale` in a pipeline's `load` stage: "
                    "at `scale: 100`, 3.5 is 350."
                    if column.holds_decimals
                    else "Mend that cell, or leave it blank if it is unknown; "
                    "for decimals or leading zeros, give the column a `scale`."
                )
                raise _refusal(
                    clause,
                    f"`{column.name}` holds text ({column.first_text()}), so ordering or computing "
                    f"with it as a number would go wrong.\n{cure}",
                )
            if column.is_wide:
                raise _refusal(
                    clause,
                    f"`{column.name}` in {column.description.source} holds integers past 32 bits, "
                    "which rules can only test for equality.\n"
                    "Do this comparison in a `sql` stage, or divide the column there.",
                )
            if column.is_open:
                raise _refusal(
                    clause,
                    f"`{column.name}` is blank at {column.first_blank()}, and this rule orders or "
                    f"computes with it.\n{declare_a_domain(column)}",
                )

    def _matched(self, clause: Clause, origins: set[Origin], others: set[Origin]) -> None:
        if any(isinstance(other, Column | Missing) for other in others) or (
            len(others) > 1 and MISSING not in others
        ):
            self._require_present(clause, origins, "joins on")
        for column in _columns(origins):
            for text in near_misses(column, others):
                self._warnings[f"{clause.source.place(clause.offset)}: {text}"] = None
            for other in sorted(others - self._matched_with[column], key=_order):
                self._require_same_type(clause, column, other)
                if isinstance(other, Column):
                    self._require_comparable(clause, column, other)
                elif isinstance(other, Computed) and column.is_open:
                    self._ordered(clause, {column}, with_numbers=False)
                if isinstance(other, Column | Constant):
                    self._matched_with[column].add(other)

    def _require_present(self, clause: Clause, origins: set[Origin], action: str) -> None:
        for column in _columns(origin.column for origin in origins if isinstance(origin, Missing)):
            raise _refusal(
                clause,
                f"`{column.name}` is blank at {column.first_blank()}, and this rule {action} it. "
                "In a table without a key, a blank is the constant `missing`.\n"
                f"Give the table a key (`key:`, or --key {column.table}=COLUMN) to make the blank "
                "an unknown, or add `X != missing` to the rule to skip such rows.",
            )

    def _require_comparable(self, clause: Clause, column: Column, other: Column) -> None:
        if (
            column.is_open
            and other.is_open
            and (column is not other or column.values.null_count > 1)
        ):
            raise _refusal(
                clause,
                f"this rule compares blanks of `{column.name}` (the first at "
                f"{column.first_blank()}) with other blanks, which takes a finite domain.\n"
                f"{declare_a_domain(column)}",
            )

    def _require_same_type(self, clause: Clause, column: Column, other: Origin) -> None:
        if is_number(other) and (column.has(cells.INTEGER) or column.holds_decimals):
            raise _refusal(
                clause,
                f"`{column.name}` holds text ({column.first_text()}), and this rule matches it "
                "against numbers, which never equal text.\nQuote the numbers or give their "
                f"column `type: text`; or make `{column.name}` numbers with a `scale`.",
            )
        text = other.value if isinstance(other, Constant) else None
        if not column.is_text and isinstance(text, str) and re.match(cells.INTEGER, text):
            raise _refusal(
                clause,
                f"`{column.name}` in {column.description.source} holds integers, which never "
                f'equal the text "{text}".\nRemove the quotes, or give the column `type: text`.',
            )


def _order(origin: Origin) -> str:
    """Makes the first error, of several, the same in every run."""
    if isinstance(origin, Missing):
        origin = origin.column
    return f"{origin.table}.{origin.name}" if isinstance(origin, Column) else repr(origin)


def _refusal(clause: Clause, text: str) -> InputError:
    return clause.source.error(clause.offset, text)
