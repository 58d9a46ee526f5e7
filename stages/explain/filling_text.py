"""Puts blanks, their values and fillings into words, and into the fields that JSON has."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..engine.analysis.classes import range_text
from ..engine.core.formulas import Blank
from ..engine.core.names import OTHER
from ..engine.core.numbers import Number, Range, decimal_text
from ..engine.language.enclosures import UnsettledError
from ..engine.language.values import Value, spell
from .conditions import Condition, blanks_of, is_rounded, values_where
from .fillings import Filling, conditions_in
from .formula_text import column_names, condition_words, number_text, range_words
from .meanings import MOMENTS, joined
from .rows import Unknown, cell_of
from .wording import label, place, row_fields

Meaning = Range | str
"""A range of numbers or days, a term, or `other`."""

_MOST_VALUES = 8


def unknown_fields(unknown: Unknown) -> dict[str, Any]:
    key = zip(unknown.predicate.description.key, unknown.key, strict=False)
    plain = {name: value if isinstance(value, int | str) else spell(value) for name, value in key}
    return row_fields(unknown) | {"key": plain, "column": unknown.column}


def unknown_text(unknown: Unknown) -> str:
    row = place(row_fields(unknown))
    return f"`{unknown.column}` of {row}" if unknown.column else row


def meanings(cell: Unknown, values: Iterable[Value]) -> list[Meaning]:
    """Returns what some of a listed blank's values stand for."""
    chosen = set(values)
    if any(cell.values[value] == OTHER for value in chosen):
        chosen -= cell.predicate.unlisted
    texts = (text for value, text in cell.values.items() if value in chosen)
    return joined(texts, cell.predicate.kind)


def values_text(cell: Unknown, values: Sequence[Value]) -> str:
    said = meanings(cell, values)
    others = meanings(cell, cell.values.keys() - values)
    is_long = OTHER in said or len(said) > _MOST_VALUES
    if is_long and 0 < len(others) < _MOST_VALUES and set(others).isdisjoint([*said, OTHER]):
        return f"anything but {alternatives(cell, others)}"
    return alternatives(cell, said)


def alternatives(cell: Unknown, said: Sequence[Meaning]) -> str:
    kind = cell.predicate.kind_in_words
    texts = [
        range_words(meaning, kind, cell.range)
        if isinstance(meaning, Range)
        else "any other value"
        if meaning == OTHER
        else cell.predicate.term_in_words(meaning)
        for meaning in said
    ]
    if len(texts) > _MOST_VALUES:
        texts = [*texts[: _MOST_VALUES - 1], f"{len(texts) - _MOST_VALUES + 1:,} more"]
    return " or ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))


def spelt(cell: Unknown, said: Sequence[Meaning]) -> list[str]:
    """Spells them as the `domains` trace does, with `~` before an end that is rounded."""
    return [_range_text(cell, m) if isinstance(m, Range) else m for m in said]


def _range_text(cell: Unknown, numbers: Range) -> str:
    kind = cell.predicate.kind

    def end(number: Number | None) -> str:
        if number is None:
            return ""
        if kind in MOMENTS:
            return number_text(number, kind).replace("about ", "~")
        return (
            f"~{decimal_text(number)}"
            if is_rounded(number)
            else range_text(Range(number, number), kind)
        )

    low, high, is_low_strict, is_high_strict = numbers
    if low is not None and low == high:
        return f'"{end(low)}"' if kind in MOMENTS else end(low)
    return f"{end(low)}{'<' * is_low_strict}..{'<' * is_high_strict}{end(high)}"


def _by_blank(filling: Filling) -> tuple[dict[Unknown, list[Range]], list[Condition]]:
    """Returns the ranges that conditions on single blanks leave them, and the other conditions."""
    alone, others = defaultdict(list), []
    for condition in conditions_in(filling):
        blank, *more = blanks_of(condition.test)
        (others if more else alone[blank]).append(condition)
    ranges = {}
    for blank, conditions in alone.items():
        try:
            ranges[cell_of(blank)] = values_where(blank, tuple(conditions))
        except UnsettledError:  # as for "is odd", which no few ranges can say
            others += conditions
    return ranges, others


def _condition_text(condition: Condition) -> str:
    places = {place(row_fields(cell_of(blank))) for blank in blanks_of(condition.test)}
    files = {blank.column.description.source for blank in blanks_of(condition.test)}
    text = condition_words(condition, column_names(condition.test))
    return text if len(files) > 1 else f"{text} in {(files if len(places) > 1 else places).pop()}"


def filling_text(filling: Filling) -> str:
    ranges, conditions = _by_blank(filling)
    phrases = []
    for subject, value in filling.items():
        if isinstance(subject, tuple):
            phrases.append(f"{label(subject)} {'holds' if value else 'does not hold'}")
        elif isinstance(subject, Unknown) and isinstance(value, bool):
            phrases.append(f"{unknown_text(subject)} {'exists' if value else 'does not exist'}")
        elif isinstance(subject, Unknown) and isinstance(value, tuple):
            phrases.append(f"{unknown_text(subject)} is {values_text(subject, value)}")
    phrases += [
        f"{unknown_text(cell)} is {alternatives(cell, own)}" for cell, own in ranges.items()
    ]
    return ", and ".join(
        _first_few([*phrases, *map(_condition_text, conditions)], "conditions hold")
    )


def example_text(values: Mapping[Blank, Number]) -> str:
    name = column_names(*values)
    phrases = [
        f"{name(blank)} = {number_text(n, cell_of(blank).predicate.kind_in_words)}"
        for blank, n in values.items()
    ]
    return ", ".join(_first_few(phrases, "values"))


def _first_few(phrases: list[str], what: str) -> list[str]:
    rest = len(phrases) - _MOST_VALUES + 1
    return [*phrases[: _MOST_VALUES - 1], f"{rest:,} more {what}"] if rest > 1 else phrases


def filling_fields(filling: Filling) -> list[dict[str, Any]]:
    ranges, conditions = _by_blank(filling)
    entries = []
    for subject, value in filling.items():
        if isinstance(subject, tuple):
            entries.append({"atom": label(subject), "holds": value})
        elif isinstance(subject, Unknown) and isinstance(value, bool):
            entries.append(unknown_fields(subject) | {"exists": value})
        elif isinstance(subject, Unknown) and isinstance(value, tuple):
            entries.append(_cell_fields(subject, meanings(subject, value)))
    entries += [_cell_fields(cell, own) for cell, own in ranges.items()]
    for condition in conditions:
        text = condition_words(condition, column_names(condition.test))
        blanks = [unknown_fields(cell_of(blank)) for blank in blanks_of(condition.test)]
        entries.append({"condition": text, "blanks": blanks})
    return entries


def example_fields(values: Mapping[Blank, Number]) -> list[dict[str, Any]]:
    return [_cell_fields(cell_of(blank), [Range(n, n)]) for blank, n in values.items()]


def _cell_fields(cell: Unknown, said: Sequence[Meaning]) -> dict[str, Any]:
    return unknown_fields(cell) | {"values": spelt(cell, said)}
