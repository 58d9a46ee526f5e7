"""Refuses uses of a column that would give a wrong "known", and finds what its blanks may hold."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from ...schemas.errors import InputError
from ..tables import cells
from ..tables.description import snake_case
from .clauses import Arithmetic, Clause, Compound, Constant, Variable, variables_in
from .columns import Column, Feed
from .names import Signature, quoted
from .value_flow import MISSING, Missing, Origin, Scope, aligned


def _is_number(origin: Origin) -> bool:
    if isinstance(origin, Constant):
        return isinstance(origin.value, int)
    return not origin.is_text if isinstance(origin, Column) else isinstance(origin, Arithmetic)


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
        self.partners: dict[Column, set[Column | Constant]] = defaultdict(set)
        """What the rules match each column against."""
        self._feeds: dict[Signature, Feed] = {feed.signature: feed for feed in feeds}
        self._warn = warn
        for scope in scopes:
            self._check(scope)

    def _check(self, scope: Scope) -> None:
        clause = scope.clause
        for term in clause.computed:
            for origins, _ in aligned(scope.values(term), set()):
                self._ordered(clause, origins, with_numbers=True)
        for pair in clause.ordered:
            for left, right in (pair, pair[::-1]):
                for origins, others in aligned(scope.values(left), scope.values(right)):
                    self._ordered(clause, origins, any(map(_is_number, others)))
        for left, right in scope.meetings():
            self._matched(clause, left, right)
            self._matched(clause, right, left)
        for counted, condition in clause.counted:
            for variable in variables_in(counted):
                if variable.name in clause.global_names:
                    continue
                for column in _columns(origin for _, origin in scope.values(variable)):
                    if not self._counted_by_key(clause, counted, condition, variable):
                        self._require_comparable(clause, column, column)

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
            if column.is_text and len(column.distinct) and (with_numbers or column.holds_decimals):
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
            for other in sorted(others - self.partners[column], key=_order):
                self._require_same_type(clause, column, other)
                if isinstance(other, Column):
                    self._require_comparable(clause, column, other)
                elif isinstance(other, Constant) and other.bare:
                    self._warn_of_missing_quotes(clause, column, str(other.value))
                elif isinstance(other, Arithmetic) and column.is_open:
                    self._ordered(clause, {column}, with_numbers=False)
                if isinstance(other, Column | Constant):
                    self.partners[column].add(other)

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
        if column.is_text and _is_number(other):
            if column.has(cells.INTEGER) or column.holds_decimals:
                raise _refusal(
                    clause,
                    f"`{column.name}` holds text ({column.first_text()}), and this rule matches it "
                    "against numbers, which never equal text.\nQuote the numbers or give their "
                    f"column `type: text`; or make `{column.name}` numbers with a `scale`.",
                )
        elif not column.is_text and isinstance(other, Constant) and not _is_number(other):  # noqa: SIM102
            if re.match(cells.INTEGER, str(other.value)):
                raise _refusal(
                    clause,
                    f"`{column.name}` in {column.description.source} holds integers, which never "
                    f'equal the text "{other.value}".\n'
                    "Remove the quotes, or give the column `type: text`.",
                )

    def _warn_of_missing_quotes(self, clause: Clause, column: Column, name: str) -> None:
        if not column.is_text or name == MISSING.value:
            return
        words = "[^a-z0-9]*".join(re.findall("[a-z0-9]+", name.lower()))
        row = cells.first_index(cells.matches(column.distinct, f"(?i)^{words}$"))
        if row is not None:
            self._warn(
                f"{clause.source.place(clause.offset)}: `{name}` never equals a cell of "
                f"`{column.name}`, which holds text. Did you mean "
                f"{quoted(column.distinct[row].as_py())}, in quotes?"
            )


def _order(origin: Origin) -> str:
    """Makes the first error, of several, the same in every run."""
    if isinstance(origin, Missing):
        origin = origin.column
    return f"{origin.table}.{origin.name}" if isinstance(origin, Column) else repr(origin)


def _refusal(clause: Clause, text: str) -> InputError:
    return clause.source.error(clause.offset, text)
