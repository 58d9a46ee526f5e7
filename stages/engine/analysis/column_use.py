"""Refuses uses of a column that go against its type, or that miss the cells they are meant for."""

import re
from collections.abc import Collection, Iterator

from ...tables import cells
from ...tables.misreading import accented_cells, lost_first_row, misreadings
from ..core.names import MISSING, OTHER, Constant, quoted
from .columns import BOOLEANS, Column
from .near_misses import near_misses
from .summary import Summary
from .term_types import Types
from .value_flow import Missing, Origin, Scope, columns_among

# A number, perhaps with a currency sign or a percent sign.
_AMOUNT = r"^[^0-9A-Za-z]{0,3}[0-9][0-9,. ]*(?:[eE][-+]?[0-9]+)?[^0-9A-Za-z]{0,2}$"
_UNQUOTE = "Remove the quotes and write a plain number, or give the column `type: text`."


def check_columns(scope: Scope, types: Types) -> Iterator[str]:
    """Yields the warnings."""
    summary = scope.summary
    # A query's types were checked as SQL's, where text is text whatever it looks like.
    is_typed = summary.place.file.is_query
    for term in () if is_typed else summary.computed:
        _ordered(summary, scope.origins(term), types, with_numbers=True)
    for _, origins, others, _ in () if is_typed else types.doubtful(scope.orders):
        _ordered(summary, origins, types, "number" in types.sorts(others))
        _require_numeric_bound(summary, origins, others, types)
    for _, origins, others, _ in types.doubtful(scope.equalities):
        if any(isinstance(other, Column | Missing) for other in others) or (
            len(others) > 1 and MISSING not in others
        ):
            _require_present(summary, origins, "joins on")
        elif others != {MISSING}:
            _require_told(summary, origins)
        for column in columns_among(origins):
            if not is_typed:
                _require_same_type(summary, column, others, types)
            _require_sure_reading(summary, column, others)
            _require_sure_header(summary, column, others)
            # Where a variable holds several columns, a test may be meant for another of them.
            is_alone = len(columns_among(origins)) == 1
            for text, misleads in near_misses(summary, column, others, types, is_alone):
                if misleads and not is_typed:
                    raise summary.place.error(text)
                yield f"{summary.place_of(column.name, others)}: {text}"


def _require_numeric_bound(
    summary: Summary, origins: Collection[Origin], others: Collection[Origin], types: Types
) -> None:
    numbers = [origin for origin in origins if types.sorts([origin]) == {"number"}]
    columns = columns_among(numbers) or columns_among(types.ingredients(numbers))
    names = [o for o in others if isinstance(o, Constant) and types.sorts([o]) == {"text"}]
    if columns and names and len(names) == len(others):
        name = min(names, key=repr)
        cure = f"Define it: `#const {name.value} = ...`" if name.bare else _UNQUOTE
        what = "holds numbers" if columns_among(numbers) else "goes into a number here"
        raise summary.place.error(
            f"`{columns[0].name}` {what}, and every number is less than "
            f"`{name.value if name.bare else quoted(str(name.value))}`, which is none.\n{cure}",
        )


def _ordered(
    summary: Summary, origins: Collection[Origin], types: Types, with_numbers: bool
) -> None:
    _require_present(summary, origins, "orders or computes with")
    for column in columns_among(origins):
        if "text" in types.sorts([column]) and (with_numbers or column.holds_decimals):
            raise summary.place.error(
                f"`{column.name}` holds text ({column.first_text()}), so ordering or computing "
                f"with it as a number would go wrong.\n{column.cure_for_text}",
            )


def _require_told(summary: Summary, origins: Collection[Origin]) -> None:
    for column in columns_among(origin.column for origin in origins if isinstance(origin, Missing)):
        if column.name in column.description.untold:
            raise summary.place.error(
                f"`{column.name}` is null at {column.first_blank()}, where an earlier result's "
                "value rests on a blank, and this rule tests it.\nMove the test into that solve, "
                "or give the table a key in a `sql` stage, to make the null an unknown."
            )


def _require_present(summary: Summary, origins: Collection[Origin], action: str) -> None:
    _require_told(summary, origins)
    for column in columns_among(origin.column for origin in origins if isinstance(origin, Missing)):
        raise summary.place.error(
            f"`{column.name}` is blank at {column.first_blank()}, and this rule {action} it. "
            "In a table without a key, a blank is the constant `missing`.\n"
            f"Give the table a key (`key:`, or --key {column.table}=COLUMN) to make the blank "
            "an unknown, or add `X != missing` to the rule to skip such rows.",
        )


def _require_sure_header(summary: Summary, column: Column, others: Collection[Origin]) -> None:
    description, name = column.description, column.name
    if not description.has_unsure_header or not column.is_text or summary.place.file.is_query:
        return
    if Constant(name, bare=column.bare) in others:
        raise summary.place.error(lost_first_row(description, name, "what this rule matches"))
    pattern = "".join(rf"\x{{{ord(letter):x}}}" for letter in name)
    for other in columns_among(others):
        if other.description.source != description.source and other.has(f"^{pattern}$"):
            raise summary.place.error(lost_first_row(description, name, str(other)))


def _require_sure_reading(summary: Summary, column: Column, others: Collection[Origin]) -> None:
    if not column.description.guessed_encodings or not column.is_text:
        return
    sought = {str(other.value) for other in others if isinstance(other, Constant)}
    for other in columns_among(others):
        sought |= accented_cells(list(other.stretches())) if other.is_text else set()
        sought |= set(map(str, other.declared or ())) if other.is_text else set()
    for fault in misreadings(column.description, accented_cells([*column.stretches()]), sought):
        raise summary.place.error(fault)


def _require_same_type(
    summary: Summary, column: Column, others: Collection[Origin], types: Types
) -> None:
    constants = [other for other in others if isinstance(other, Constant) and not other.bare]
    texts = sorted(other.value for other in constants if isinstance(other.value, str))
    if column.kind not in ("text", "integer") and set(others) == {Constant(OTHER, bare=True)}:
        raise summary.place.error(
            f"{column} holds {column.kind}s, and only a blank text is ever `{OTHER}`.\nTo find its "
            "blanks, ask for a value that is possible (&m) and not known (not &k). Or give the "
            "column `type: text`.",
        )
    if column.is_text:
        names = [str(other.value) for other in others if isinstance(other, Constant)]
        for text in sorted(filter(column.misspells_a_boolean, names)):
            raise summary.place.error(f"`{column.name}` never equals {quoted(text)}. {BOOLEANS}")
        numbers = [other for other in others if types.sorts([other]) == {"number"}]
        has_decimals = any(map(types.is_fractional, numbers))
        if numbers and (
            column.has(_AMOUNT if has_decimals else cells.INTEGER) or column.holds_decimals
        ):
            cure = next(
                (f"Give {other} `type: text`" for other in columns_among(numbers)),
                "Quote the numbers",
            )
            raise summary.place.error(
                f"`{column.name}` holds text ({column.first_text()}), and this rule matches it "
                f"against numbers, which never equal text.\n{cure}; or make `{column.name}` "
                f"numbers. {column.cure_for_text}",
            )
    elif not column.is_moment:
        is_all_text = column.kind == "decimal" and len(texts) == len(others)
        for text in (text for text in texts if is_all_text or re.match(_AMOUNT, text)):
            raise summary.place.error(
                f"`{column.name}` in {column.description.source} holds {column.kind}s, which never "
                f"equal the text {quoted(text)}.\n{_UNQUOTE}",
            )
