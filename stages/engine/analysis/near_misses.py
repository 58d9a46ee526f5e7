"""Finds tests that cannot match the cells that they seem to be meant for."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ...tables import cells
from ..core.names import MISSING, OTHER, Constant, quoted
from .columns import Column
from .summary import Summary
from .term_types import Types
from .value_flow import Origin

_BOOLEAN_OTHERWISE = "^(True|TRUE|False|FALSE)$"
_YES_OR_NO = "(?i)^(yes|no|y|n|t|f)$"


class Miss(NamedTuple):
    """What is amiss with one test, and its cure."""

    text: str
    misleads: bool
    """Whether it changes what holds of some row. A rule is then refused, and else warned of."""


def near_misses(
    summary: Summary, column: Column, others: Collection[Origin], types: Types, is_alone: bool
) -> Iterator[Miss]:
    """`others` is all that one test in a rule can hold the column against."""
    texts = sorted(o.value for o in others if isinstance(o, Constant) and isinstance(o.value, str))
    is_only_text = is_alone and len(texts) == len(others)
    if {"true", "false"} & set(texts) and (
        column.holds_only(_YES_OR_NO) or column.ends in ((0, 0), (0, 1), (1, 1))
    ):
        yield Miss(
            f'`{column.name}` holds {column.first_value!r}, which never equals "true" or '
            '"false". Give the column `type: boolean`, or write what its cells do.',
            is_only_text and set(texts) <= {"true", "false"},
        )
    if column.description.key and others == {MISSING}:
        # Before another test, `X != missing` is only a guard that is not needed.
        tests = [*summary.equal, *summary.unequal, *summary.ordered, *summary.computed]
        is_guard = len(tests) > 1 and any(value == MISSING for _, value in summary.never)
        yield Miss(
            f"`{column.name}` is never `missing`: in a table with a key, a blank is unknown. "
            "To find such rows, ask for a value that is possible (&m) and not known (not &k). "
            "Or for them to give no fact, say `blank: absent`.",
            is_alone and column.has_unknowns and not is_guard,
        )
    if not column.holds_text:
        return
    dates = [text for text in texts if re.fullmatch(r"\d\d?[-./]\d\d?[-./]\d{4}", text)]
    if dates and column.holds_only(r"^\d{4}-\d\d-\d\d"):
        yield Miss(
            f"`{column.name}` holds dates as in {quoted(str(column.first_value))}, which never "
            f"equal {quoted(dates[0])}. Write the year first.",
            is_alone,
        )
    if types.sorts(others) == {"number"}:
        yield Miss(
            f"`{column.name}` holds text ({column.first_text()}), and so never equals the numbers "
            "that this rule matches it against. Quote them, or make the column numbers.",
            is_alone and (column.has_unknowns or column.holds_only(_YES_OR_NO)),
        )
    for other in (other for other in others if isinstance(other, Column)):
        if column.bare and other.holds_text and not other.bare:
            yield Miss(
                f"`{column.name}` holds constants, which never equal the text in {other}"
                f". Give both columns `type: symbol`, or neither.",
                is_alone,
            )
        if column.holds_booleans and other.has(_BOOLEAN_OTHERWISE):
            yield Miss(
                f'`{column.name}` is read as "true" and "false", which `{other.name}` of '
                f"{other.description.source} spells otherwise. Give both columns `type: text`.",
                is_alone,
            )
        elif other.table != column.table and not _is_as_written(other):
            yield from _other_spellings(column, other.labels, f"in {other}")
    named = [o for o in others if isinstance(o, Constant) and isinstance(o.value, str)]
    alike = {str(name.value) for name in named if name.bare == column.bare}
    yield from _other_spellings(column, alike, "in this rule", summary.place.file.text)
    unlike = {str(name.value) for name in named if name.bare != column.bare}
    for name in sorted(unlike - (set() if column.bare else {MISSING.value, OTHER})):
        words = "[^a-z0-9]*".join(re.findall("[a-z0-9]+", name.lower()))
        row = cells.first_index(cells.matches(column.texts, f"(?i)^{words}$"))
        if row is not None or len(unlike) == len(others):
            meant = name if row is None else column.texts[row].as_py()
            yield Miss(
                f"{quoted(name)} never equals a cell of `{column.name}`, which has `type: symbol`. "
                f"Did you mean `{meant}`, without quotes?"
                if column.bare
                else f"`{name}` never equals a cell of `{column.name}`, which holds text. "
                f"Did you mean {quoted(meant)}, in quotes? Or give the column `type: symbol`.",
                is_alone and meant not in alike and (row is not None or column.has_unknowns),
            )


def _other_spellings(
    column: Column, sought: set[str], where: str, file: str = ""
) -> Iterator[Miss]:
    """A cell that the rules' `file` names too is told apart on purpose."""
    for text in sorted(sought):
        for cell in sorted(column.look_alikes(text) - sought):
            yield Miss(
                f"`{column.name}` holds {_spelt(cell, column.bare)}, which does not equal the "
                f"{_spelt(text, column.bare)} {where}. If they mean the same, spell them alike. "
                "If they do not, give the column `spellings: keep`.",
                not _is_as_written(column) and quoted(cell) not in file,
            )


def _is_as_written(column: Column) -> bool:
    return column.declared_type == "text" or column.name in column.description.kept_spellings


def _spelt(text: str, bare: bool) -> str:
    return f"`{text}`" if bare else quoted(text)
