"""Chooses the values that are tried for a column's blanks: a few from each equivalence class.

If the rules only ask `A > 65`, then 65 stands for all ages up to it, and 66 for all above.
"""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....schemas.errors import InputError
from ...tables.description import snake_case
from ..core.names import MISSING, OTHER, Constant
from ..language.printer import term_text
from .blank_use import COMPUTES, Reason, Use
from .columns import Column
from .formulas import Formulas, Line, starts_of, within
from .ranges import Numbers, Rows, united
from .value_flow import Computed, Origin, Unknown, is_number

MOST_VALUES = 20_000
MOST_FILLINGS = 10_000_000
"""For a column with more than a few values to try: those, times its blanks."""

# Up to here a list is used as it was written, and an open domain has its column's own values.
_FEW = 100
_ALL_INTEGERS = range(-(2**63), 2**63)
_NO_TEXT = (MISSING.value, "#inf", "#sup")


class Domain(NamedTuple):
    """The values to try for one column's blanks."""

    values: tuple[Constant, ...]
    stands_for: list[str]
    """As in the `domains` trace."""
    tried: Numbers | None = None
    """As in `Facts`."""

    @property
    def numbers(self) -> list[int]:
        return [tried.value for tried in self.values if isinstance(tried.value, int)]


class _Cut(NamedTuple):
    """What one use of a blank divides its values at."""

    thresholds: Numbers | None
    line: Line
    otherwise: Reason
    """For where they cannot be listed."""


def choose_domain(column: Column, use: Use, shared: Formulas, by_row: Formulas) -> Domain:
    declared = column.declared
    if declared is not None and not declared:
        raise _refusal(column, Reason(None, "so is the rest of its column"))
    if use.operands and declared is None:
        raise _refusal(column, Reason(use.operands[0].summary, COMPUTES))
    if column.is_text and declared is not None:
        return _whole(column, Reason(None, "each value of a text's domain is tried"))
    if not column.is_text:
        return _numbers(column, use, shared, by_row)
    met = [origin for test in use.tests for origin in test.apart | test.beside]
    # With no cell to say what it holds, it holds whatever the rules expect of it.
    if column.is_untyped and any(map(is_number, met)):
        numbers = _numbers(column, use, shared, by_row)
        if not any(_texts(column, use)):
            return numbers
        texts = _open_text(column, use)
        return Domain(numbers.values + texts.values, numbers.stands_for + texts.stands_for)
    for test in use.tests:
        if test.orders:
            dates = " Or give it `type: date`, and compare day numbers."
            cure = dates if column.holds_only(r"^\d{4}-\d\d-\d\d$") else ""
            raise _refusal(column, Reason(test.summary, "this rule orders it as text", cure))
    return _open_text(column, use)


def _whole(column: Column, reason: Reason) -> Domain:
    if column.declared is None:
        raise _refusal(column, reason)
    _require_few(column, column.declared_size, reason)
    values = tuple(Constant(value, column.bare) for value in column.declared)
    return Domain(values, list(map(term_text, values)))


def _numbers(column: Column, use: Use, shared: Formulas, by_row: Formulas) -> Domain:
    declared = column.declared
    if reason := use.whole or use.shown:
        return _whole(column, reason)
    if isinstance(declared, list) and len(declared) <= _FEW:
        return _whole(column, Reason(None, "each value of a short list is tried"))
    cuts = list(_cuts(column, use, shared))
    sizes = [MOST_VALUES + 1 if cut.thresholds is None else len(cut.thresholds) for cut in cuts]
    if sum(sizes) > _FEW and (own := _by_row(column, use, by_row, sum(sizes))):
        return own
    starts, thresholds = set[int](), set[int]()
    for found, line, otherwise in cuts:
        if found is None or len(found) > MOST_VALUES:
            return _whole(column, otherwise)
        thresholds.update(found.tolist())
        starts.update(starts_of(found, line).tolist())
    values, stands_for = [], []
    for members in _classes(_ALL_INTEGERS if declared is None else declared, sorted(starts)):
        chosen = _representatives(members, thresholds, use.witnesses)
        values += chosen
        stands_for += [_interval(members, is_open=declared is None)] * len(chosen)
    if cuts:
        text = f"this rule compares it with {max(sizes):,} numbers"
        busiest = cuts[sizes.index(max(sizes))].otherwise.summary
        _require_few(column, len(values), Reason(busiest, text))
    return Domain(tuple(map(Constant, values)), stands_for)


def _cuts(column: Column, use: Use, formulas: Formulas) -> Iterator[_Cut]:
    assert column.blanks is not None

    ends, ranges = column.declared_ends, formulas.ranges

    def cut(found: Numbers | None, line: Line, otherwise: Reason) -> _Cut:
        return _Cut(found if found is None or not ends else within(found, *ends), line, otherwise)

    for operand in use.operands:
        found = formulas.starts(operand, Rows(column.blanks, operand.place))
        yield cut(found, "below", Reason(operand.summary, COMPUTES))
    for test in use.tests:
        text = "this rule compares it with a number that could be almost anything"
        otherwise = Reason(test.summary, text, " Or compare them in a `sql` stage.")
        here = {o for o in test.apart if isinstance(o, Computed) and o.summary is test.summary}
        parts = [ranges.numbers(test.apart - here), ranges.numbers(test.beside, column.blanks)]
        parts += [ranges.results_of(origin, Rows(column.blanks, test.place)) for origin in here]
        yield cut(united(parts), test.line, otherwise)


def _by_row(column: Column, use: Use, formulas: Formulas, shared_count: int) -> Domain | None:
    """Tries for each row only what its own thresholds call for, if that is far less."""
    whole = _ALL_INTEGERS if column.declared is None else column.declared
    if not isinstance(whole, range) or column.is_text:
        return None
    cuts = _cuts(column, use, formulas)
    starts = united(None if found is None else starts_of(found, line) for found, line, _ in cuts)
    if starts is None or starts.ndim == 1 or not starts.size:
        return None
    count = (starts.shape[1] + 1) * use.witnesses
    is_less = 2 * count < min(shared_count, whole.stop - whole.start)
    if not is_less or not _are_few(column, count) or np.abs(starts.astype(float)).max() > 2**62:
        return None
    steps = np.arange(use.witnesses)
    firsts = np.hstack([starts.min(axis=1, keepdims=True) - use.witnesses, starts])
    own = np.sort((firsts[:, :, None] + steps).reshape(len(starts), count))
    own = own.clip(whole[0], whole[-1])
    # Repeats move up to the next free values, and down again from the end of the range.
    places = np.arange(count)
    own = np.minimum(np.maximum.accumulate(own - places, axis=1), whole[-1] - count + 1) + places
    values, tried = np.unique(own, return_inverse=True)
    classes = list(_classes(whole, np.unique(starts).tolist()))
    held_by = np.searchsorted([members[0] for members in classes], values, "right") - 1
    stands_for = [_interval(classes[at], column.is_open) for at in held_by.tolist()]
    return Domain(tuple(map(Constant, values.tolist())), stands_for, tried.reshape(own.shape))


def _classes(domain: Sequence[int] | list[str], starts: Sequence[int]) -> Iterator[Sequence[int]]:
    """A sorted domain, cut before each of `starts`."""
    if isinstance(domain, range):
        cuts = [start for start in starts if domain.start < start < domain.stop]
        yield from map(range, [domain.start, *cuts], [*cuts, domain.stop])
    else:
        numbers = list(map(int, domain))
        cuts = sorted({0, len(numbers), *(bisect.bisect_left(numbers, start) for start in starts)})
        yield from (numbers[start:stop] for start, stop in itertools.pairwise(cuts))


def _representatives(members: Sequence[int], thresholds: set[int], count: int) -> list[int]:
    """Near a threshold or near zero, since they are shown in explanations and must stay small."""
    low, high = members[0], members[-1]
    if low in thresholds or (low - 1 in thresholds and high not in thresholds):
        return list(members[:count])
    if high in thresholds or high + 1 in thresholds or high < count:
        return list(members[-count:])
    return list(range(count) if isinstance(members, range) and low < 0 else members[:count])


def _interval(members: Sequence[int], is_open: bool) -> str:
    if members[0] == members[-1]:
        return str(members[0])
    low = "" if is_open and members[0] == _ALL_INTEGERS[0] else members[0]
    high = "" if is_open and members[-1] == _ALL_INTEGERS[-1] else members[-1]
    return f"{low}..{high}"


def _texts(column: Column, use: Use) -> Iterator[list[str]]:
    """What the rules match an open column against."""
    for test in use.tests:
        for origin in test.apart | test.beside:
            yield _texts_of(origin, column, own_rows=origin in test.beside)


def _texts_of(origin: Origin, column: Column, own_rows: bool) -> list[str]:
    if isinstance(origin, Constant):
        is_text = isinstance(origin.value, str) and not (origin.bare and origin.value in _NO_TEXT)
        return [str(origin.value)] if is_text and origin.bare == column.bare else []
    other = origin.column if isinstance(origin, Unknown) else origin
    if not isinstance(other, Column) or not other.is_text or other.bare != column.bare:
        return []
    if isinstance(origin, Unknown):
        return list(map(str, other.declared or ()))
    held = other.values.filter(pa.array(column.blanks)).drop_null() if own_rows else other.distinct
    return held.unique()[: MOST_VALUES + 1].to_pylist()


def _open_text(column: Column, use: Use) -> Domain:
    if use.whole:
        raise _refusal(column, use.whole)
    matched = {text for texts in _texts(column, use) for text in texts}
    matched -= {OTHER} if column.bare else set()
    # To the rules, a value that they never match is the same as `other`.
    own = column.distinct[: MOST_VALUES + 1] if use.shown or len(column.distinct) <= _FEW else []
    named = sorted(matched.union(cell.as_py() for cell in own))
    reason = use.shown if len(named) > 2 * len(matched) else None
    _require_few(column, len(named) + 1, reason or Reason(None, "the rules match it against many"))
    wanted = max(use.witnesses, 2 if use.shown and not named else 1)
    is_asked_for = any(Constant(OTHER, bare=True) in test.apart for test in use.tests)
    spare = 1 if is_asked_for else max(1, wanted - (len(named) - len(matched)))
    values = [Constant(text, column.bare) for text in named]
    others = [Constant(OTHER + "'" * primes, bare=True) for primes in range(spare)]
    return Domain((*values, *others), [*map(term_text, values), *[""] * spare])


def _are_few(column: Column, count: int) -> bool:
    return count <= MOST_VALUES and (count <= _FEW or count * column.blank_count <= MOST_FILLINGS)


def _require_few(column: Column, count: int, reason: Reason) -> None:
    if _are_few(column, count):
        return
    size, limit = f"{count:,} values", f", and the limit is {MOST_FILLINGS:,} in all"
    if count > MOST_VALUES:
        size, limit = f"more than {MOST_VALUES:,} values, the limit,", ""
    blanks = "it" if column.blank_count == 1 else f"each of its {column.blank_count:,} blanks"
    raise _error(
        column,
        reason,
        f". So {size} would have to be tried for {blanks}{limit}.\n"
        f"Declare a smaller domain, or use larger units.{reason.other_cure}",
    )


def _refusal(column: Column, reason: Reason) -> InputError:
    is_text = column.holds_text and not column.holds_decimals
    listed, typed = ("[a, b, c]", "a,b,c") if is_text else ("{min: 0, max: 99}", "0..99")
    if column.declared_type == "date":
        listed, typed = "{min: 1900-01-01, max: 2099-12-31}", "1900-01-01..2099-12-31"
    name = snake_case(column.name)
    return _error(
        column,
        reason,
        ", which takes a finite domain.\nSay what a blank can hold: "
        f"`columns: {{{name}: {{domain: {listed}}}}}` in its stage, or "
        f"--domain {column.table}.{name}={typed}.{reason.other_cure}",
    )


def _error(column: Column, reason: Reason, rest: str) -> InputError:
    text = f"`{column.name}` is blank at {column.first_blank()}, and {reason.text}{rest}"
    summary = reason.summary
    return summary.place.error(text) if summary else InputError(text)
