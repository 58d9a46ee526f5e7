"""Answers a call from a table's rows, or from the facts among the rules."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...engine.analysis.columns import Column, Feed
from ...engine.analysis.filled_cells import FilledColumn
from ...engine.core.names import Signature
from .claims import TRUE, UNLISTED, Answer, Claim, Settled, Statement, Test, all_of, pins, saying
from .comparing import compare
from .expressions import (
    ASKED,
    MISSING,
    Blank,
    Cell,
    Compound,
    Conceivable,
    Expression,
    Named,
    Row,
    Said,
    Value,
    is_firm,
    is_identity,
    source_of,
    unnamed,
)
from .shortening import NoOtherRows, Search
from .tables import ABSENT_CELL, BLANK_CELL
from .words import Words

Given = tuple[Value | None, ...]
"""The arguments of a call. None stands for any."""

_MOST_LISTED_ROWS = 64
"""A blank key is tried against each row of a table with up to this many."""
_MOST_TRIED_ROWS = 200


def table_answers(words: Words, feed: Feed, given: Given) -> Iterator[Answer]:
    batch, columns = words.batch, feed.columns
    width = len(columns[0].description.key) or len(columns)
    by_key = feed.table, given[:width]
    if (row := batch.by_key.get(by_key) or _row_named(columns[:width], given)) is not None:
        yield _answer(words, feed, row, given, range(width))
        return
    sought = _sought(given, width, bool(columns[0].description.key))
    searched = tuple(columns[at] for at in sought)
    values: list[Any] = [given[at] for at in sought]
    if not sought:
        yield from _scanned(words, feed, given, width)
        return
    sources = map(source_of, values)
    keys = tuple(o if isinstance(o, Cell) and o.varies else batch.fixed(o) for o in sources)
    pinned, rows, pairs = pins(values), list[Row](), tuple(zip(searched, keys, strict=True))
    # Where rows are named by the columns that were searched, naming one says what those hold.
    name, label = words.table(feed.table), set(batch.tables.label_of(feed.table))
    unsaid = [(column, key) for column, key in pairs if name and column not in label]
    for row in batch.search(searched, keys):
        rows.append(row)
        if len(sought) == len(columns[0].description.key) == sought[-1] + 1 and not pinned:
            batch.by_key[by_key] = row
        own = () if not unsaid or batch.needs_no_name(row) else unsaid
        links = [Statement(Cell(row, column), "=", Said(key), True) for column, key in own]
        yield _answer(words, feed, row, given, sought, Settled(True, [*pinned, *links]))
    blank = batch.tables.cells(searched[-1]).blank_rows if sought[-1] >= width else []
    yield from _tried(words, feed, blank, given)
    if name and not (rows and label <= set(searched)):
        end = NoOtherRows(Search(name, pairs, tuple(rows), not blank))
        pinned.append(Statement(end, "", is_link=bool(rows or blank)))
    yield Answer(None, Settled(False, pinned))


def _row_named(key: Sequence[Column], given: Given) -> Row | None:
    """Returns the row whose own key is given."""
    first = given[0] if given else None
    if not isinstance(first, Cell) or not key[0].description.key:
        return None
    is_its_key = all(
        Cell(first.row, column) == own for column, own in zip(key, given, strict=False)
    )
    return first.row if is_its_key else None


def _sought(given: Given, width: int, has_key: bool) -> list[int]:
    """Returns the arguments to search by. The others are tested, so that a reason names them."""
    firm = [
        at
        for at, value in enumerate(given)
        if value is not None and is_firm(value) and not isinstance(unnamed(value), tuple | Compound)
    ]
    if has_key:
        return [at for at in firm if at < width] or firm
    return [at for at in firm if isinstance(given[at], Expression)] or firm


def _scanned(words: Words, feed: Feed, given: Given, width: int) -> Iterator[Answer]:
    tables, columns = words.batch.tables, feed.columns
    blank = [at for at, own in enumerate(given[:width]) if own is not None and not is_firm(own)]
    searched, count = tuple(columns[at] for at in blank), tables.size_of(feed.table)
    if not blank or count <= _MOST_LISTED_ROWS or not tables.index(searched).is_unique:
        is_open = not all(own is None or is_firm(own) for own in given)
        each = (_answer(words, feed, Row(feed.table, at), given, ()) for at in range(count))
        yield from _tried(words, feed, range(count), given) if is_open else each
        return
    keys: Any = tuple(given[at] for at in blank)
    row = Row(feed.table, None, searched, keys)
    values = [own if at in blank else Blank(row, columns[at]) for at, own in enumerate(given)]
    claims: list[Claim] = [Test(Statement(Blank(row, None), "exists"))]
    if columns[-1].absent is not None:
        claims.append(Test(Statement(Blank(row, columns[-1]), "applies")))
    yield _matched(words, values, given, claims)


def _tried(words: Words, feed: Feed, rows: Sequence[int], given: Given) -> Iterator[Answer]:
    """Tries rows that only a blank may match. Past a limit, one answer stands for all the rest."""
    listed = rows if len(rows) <= _MOST_TRIED_ROWS else rows[:_MOST_LISTED_ROWS]
    yield from (_answer(words, feed, Row(feed.table, at), given, ()) for at in listed)
    if len(listed) < len(rows):
        whose = f" of another {words.table(feed.table) or 'row'}"
        cells = (Conceivable((own.name + whose,), Cell(ASKED, own)) for own in feed.columns)
        values = (cell if own is None else own for cell, own in zip(cells, given, strict=True))
        yield Answer(tuple(values), UNLISTED)


def _answer(
    words: Words, feed: Feed, row: Row, given: Given, matched: Sequence[int], so_far: Claim = TRUE
) -> Answer:
    """The arguments in `matched` are known to be as given."""
    batch, tables = words.batch, words.batch.tables
    states = tuple(
        0 if at in matched else batch.entry(tables.cells(column).states, row)
        for at, column in enumerate(feed.columns)
    )
    is_optional = batch.entry(feed.optional, row)
    key = feed.signature, row, states, is_optional
    if (found := tables.remembered.get(key)) is None:
        found = _row_answer(words, feed, row, states, bool(is_optional))
        if row.varies and feed.columns[0].description.key:
            tables.remembered[key] = found
    wanted = tuple(None if at in matched else own for at, own in enumerate(given))
    if found.arguments is None or (so_far is TRUE and all(own is None for own in wanted)):
        return found
    return _matched(words, found.arguments, wanted, [so_far, found.claim])


def _row_answer(
    words: Words, feed: Feed, row: Row, states: Sequence[int], is_optional: bool
) -> Answer:
    claims, values, key = list[Claim](), list[Value](), feed.columns[0].description.key
    if is_optional:
        claims.append(Test(Statement(Blank(row, None), "exists")))
    elif words.table(feed.table) and (len(feed.columns) == len(key) or not key):
        claims.append(Settled(True, [Statement(row, "exists", is_link=True)]))
    for column, state in zip(feed.columns, states, strict=True):
        verb = "is filled in" if isinstance(column, FilledColumn) else "applies"
        if state == ABSENT_CELL:
            there = Statement(Blank(row, column), verb) if key else Statement(row, "exists")
            return Answer(None, Settled(False, [there.denied]))
        value: Value = Blank(row, column) if state == BLANK_CELL else Cell(row, column)
        if key and column.absent is not None:
            claims.append(Settled(True, [Statement(value, verb, is_link=True)]))
        values.append(value if key or not state else Named(words.of(value), MISSING))
    return Answer(tuple(values), all_of(claims) if claims else TRUE)


def _matched(words: Words, values: Sequence[Any], given: Given, claims: Sequence[Claim]) -> Answer:
    pairs = ((own, g) for own, g in zip(values, given, strict=True) if g is not None)
    claim = all_of([*claims, *(compare(words.batch, own, "=", wanted) for own, wanted in pairs)])
    return Answer(None if claim.truth is False else tuple(values), claim)


def fact_answers(words: Words, signature: Signature, given: Given) -> Iterator[Answer]:
    batch, program = words.batch, words.program
    firm: dict[int, Any] = {
        n: own for n, own in enumerate(given) if own is not None and is_firm(own)
    }
    facts = program.facts[signature]
    for turn, (at, value) in enumerate(firm.items()):
        by_value, values = program.facts_by_value(signature, at)
        if not facts or not batch.is_among(value, values):
            facts = []
        elif turn:
            facts = [fact for fact in facts if fact[at] == batch.fixed(value)]
        else:
            facts = by_value[batch.fixed(value)]
    said = pins(firm.values())
    # A fact about a cell's value is a part of the policy. One about a row is that row's reason.
    name = program.name_of(signature)
    is_of_row = any(map(is_identity, firm.values())) or len(firm) == len(given)
    is_told = name and not said and is_of_row
    rest = tuple(None if at in firm else own for at, own in enumerate(given))
    for fact in facts:
        told = [saying(words.atom(signature, fact), "is a fact")] if is_told else []
        yield _matched(words, fact, rest, [Settled(True, said + told)])
    if is_told and not facts and signature not in program.rules:
        said = [saying(words.atom(signature, given), "is not a fact")]
    yield Answer(None, Settled(False, said))
