"""Builds the columns `why` and `ask` for the rows of a result, once the solve has found them."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ....schemas.settings.solve import SolveOptions
from ...engine.analysis.columns import Column, feeds_of
from ...engine.core.names import Signature
from ...engine.core.numbers import PLACES
from ...engine.core.observer import Observer
from ...engine.language.constants import read_value
from ...engine.language.enclosures import UnsettledError
from ...engine.language.source import Source
from ...engine.solving.views import Deadline
from ...tables.cells import pc, plain
from ...tables.stored import AnyTable
from ..errors import CannotExplainError
from .batch import Batch, Group
from .claims import Claim, all_of, any_of
from .comparing import compare
from .expressions import ASKED, Cell, Compound, Operation, Phrase, Value, is_firm
from .following import Follower
from .program import Program
from .sentence import why_possible, why_settled
from .spelling import spelt
from .tables import Positions
from .words import Words

_TRUTHS = {"known": True, "possible": None, "no": False}
_ROWS_OF_A_BATCH, _ROWS_OF_A_CHUNK = 2**22, 2**18
_MOST_REMEMBERED, _STEPS_BETWEEN_REPORTS = 500_000, 2000


class Explainer:
    """Takes what the solve took. `names` has words for predicates whose names were made up."""

    def __init__(
        self,
        sources: Sequence[Source],
        facts: Mapping[str, AnyTable],
        options: SolveOptions,
        observer: Observer,
        deadline: Deadline,
        names: Mapping[Signature, str] = {},
    ) -> None:
        observer.progress("reading the tables for the reasons")
        self._program = Program(sources, facts, options, names)
        self._observer, self._deadline = observer, deadline

    def columns(
        self, signature: Signature, rows: pa.Table
    ) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
        """Returns `why` and `ask`, aligned with `rows`.

        `rows` starts with a column for each argument, where null is any value. It has `status`.
        """
        program, count, shown = self._program, len(rows), self._program.as_shown(signature)
        arguments = _columns_of(rows.select(range(signature.arity)))
        statuses = pc.index_in(plain(rows["status"]), pa.array(list(_TRUTHS))).to_numpy()
        whys, asks, refusals = _Texts(count), _Texts(count), Counter[str]()
        steps, done = itertools.count(1), 0

        def report() -> None:
            if not next(steps) % _STEPS_BETWEEN_REPORTS:
                self._deadline.check()
                self._observer.progress(f"finding reasons: {done:,} of {count:,} rows")

        starts = range(0, count, _ROWS_OF_A_BATCH)
        waiting = [Group(np.arange(at, min(at + _ROWS_OF_A_BATCH, count)), {}) for at in starts]
        while waiting:
            batch = Batch(program.tables, waiting.pop(), waiting)
            truth = list(_TRUTHS.values())[batch.entry(statuses, ASKED)]
            batch.is_open = truth is None
            try:
                why, ask = _explained(Words(program, batch), shown, arguments, truth, report)
            except (CannotExplainError, UnsettledError, RecursionError) as error:
                cause = (
                    str(error) if isinstance(error, CannotExplainError) else "it is too involved"
                )
                why, ask = (f"no short reason can be given, since {cause}",), None
                refusals[cause] += len(batch.rows)
            whys.add(batch.rows, spelt(batch, why))
            if ask:
                asks.add(batch.rows, spelt(batch, ask))
            done += len(batch.rows)
            if len(program.tables.remembered) > _MOST_REMEMBERED:
                program.tables.remembered.clear()
        title = f"`{name}`" if (name := program.name_of(signature)) else "a result"
        for cause, refused in refusals.items():
            self._observer.warn(
                f"`why` has no reason for {refused:,} of the rows of {title}, since {cause}. "
                "Ask `kenflow explain` about such a row."
            )
        return whys.column(), asks.column()


def _columns_of(arguments: pa.Table) -> list[Column]:
    if not arguments.num_columns:
        return []
    return list(next(feeds_of({"": arguments.replace_schema_metadata()})).columns)


def _explained(
    words: Words,
    signature: Signature,
    arguments: Sequence[Column],
    truth: bool | None,
    count: Callable[[], None],
) -> tuple[Phrase, Phrase | None]:
    batch, follower = words.batch, Follower(words, count)
    cells = [
        None if batch.entry(batch.tables.cells(column).states, ASKED) else Cell(ASKED, column)
        for column in arguments
    ]
    claim = _claim(follower, signature, cells, truth)
    if claim.truth not in (None, truth):
        # A column of text may also hold numbers and compound terms, as they are written.
        terms = [_term(batch.fixed(own)) if own and own.is_text else own for own in cells]
        claim = _claim(follower, signature, terms, truth, is_thorough=True)
    if claim.truth not in (None, truth):
        raise CannotExplainError("its status rests on more than the rules above its cells")
    return why_possible(words, claim) if truth is None else (why_settled(words, claim, truth), None)


def _term(text: str) -> Value:
    def value(found: Any) -> Value:
        if not isinstance(found, tuple):
            return found
        return Compound(found[0], *map(value, found[1:])) if found[1:] else found[0]

    if text in ("#inf", "#sup", "missing"):
        return (text,)
    return text if (found := read_value(text)) is None else value(found)


def _claim(
    follower: Follower,
    signature: Signature,
    given: Sequence[Value | None],
    truth: bool | None,
    is_thorough: bool = False,
) -> Claim:
    """A result rounds a number that has no last place, and has a null for one that is open.

    If it `is_thorough`, it also asks whether such a value is defined.
    """
    rounded = {
        at: own
        for at, own in enumerate(given)
        if isinstance(own, Cell) and getattr(own.column.stored.type, "scale", 0) >= PLACES
    }
    nulls = [at for at, own in enumerate(given) if own is None and truth is not False]
    call = tuple(None if at in rounded else own for at, own in enumerate(given))
    if not rounded and not nulls and not is_thorough:
        return follower.holds(signature, call, is_outermost=True)
    answers = list(follower.answers(signature, call))
    live = [(values, claim) for values, claim in answers if values is not None]
    live = [pair for pair in live if not any(is_firm(pair[0][at]) for at in nulls)] or live

    def is_written(value: Value, cell: Cell) -> Claim:
        near = Operation("@round", value, PLACES)
        return compare(follower.batch, near if is_firm(value) else value, "=", cell)

    def is_shown(values: Sequence[Value], claim: Claim) -> Claim:
        defined = map(follower.terms.defined, values) if is_thorough else ()
        return all_of([claim, *defined, *(is_written(values[at], c) for at, c in rounded.items())])

    each = itertools.starmap(is_shown, live)
    return any_of(itertools.chain(each, (claim for values, claim in answers if values is None)))


class _Texts:
    """Collects the texts of batches, and puts them in the order of the rows."""

    def __init__(self, count: int) -> None:
        self._places, self._count = np.zeros(count, np.int64), 1
        self._arrays: list[pa.Array] = []
        self._texts: list[str | None] = [None]

    def add(self, rows: Positions, texts: list[str] | pa.Array) -> None:
        """Takes a text for each row, or one for them all."""
        self._places[rows] = np.arange(self._count, self._count + len(texts))
        self._count += len(texts)
        if isinstance(texts, list):
            self._texts += texts
        else:
            self._arrays += [
                pa.array(self._texts, pa.large_string()),
                texts.cast(pa.large_string()),
            ]
            self._texts = []

    def column(self) -> pa.ChunkedArray:
        texts = pa.concat_arrays([*self._arrays, pa.array(self._texts, pa.large_string())])
        starts = range(0, len(self._places), _ROWS_OF_A_CHUNK)
        chunks = (texts.take(self._places[at : at + _ROWS_OF_A_CHUNK]) for at in starts)
        return pa.chunked_array([chunk.cast(pa.string()) for chunk in chunks], pa.string())
