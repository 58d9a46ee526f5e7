"""Finds a part of a problem whose world views are exactly those of the whole, cut down to it.

Some predicates get a *key* argument, such that every statement that mentions them does so under
one key. The statements' instances then fall apart by key, and a sample is all those of some keys,
with everything that has no key. That is sound unless other keys' rows could rule out a belief set
of what they share with the sample. A statement that mixes keys can only be left out, with all that
rests on it, and only if none of that can rule anything out.
"""

import functools
import itertools
import re
from collections.abc import Callable, Collection, Iterator
from fractions import Fraction
from typing import NamedTuple

import pyarrow as pa

from ..engine.analysis.columns import Column, Feed
from ..engine.core.names import IDENTIFIER, Constant, Signature, quoted
from ..engine.language import tree
from .dependencies import Statement, read_statements
from .distinct import count_distinct, draw_distinct
from .inputs import ROWS, Chosen, Inputs, rows_among, rows_in, texts_at
from .keys import Key, Link, NoSampleError, Plan, can_key, plan_keys
from .program_text import Problem
from .rule_rewriting import SAMPLED
from .values import number_text

_LARGEST_GROUPS = 20
"""How many members the groups of a link may have, on average."""


class Sample(NamedTuple):
    """The rows of some keys, with the problem and the rules that go with them."""

    problem: Problem
    chosen: Chosen
    rules: list[tree.Statement]
    table: str
    keys: pa.Array
    """As the text that a result's cell would have."""
    all_keys: int
    positions: dict[Signature, tuple[int, pa.Array]]
    """For each keyed predicate, its key's position and the keys that it is cut down to."""
    left_out: set[Signature]


def draw_sample(problem: Problem, size: int, seed: int) -> Sample:
    """Picks `size` keys from the column that leaves out the least."""
    if not (inputs := problem.inputs) or not inputs.feeds:
        raise NoSampleError("there is no table")
    # s16 only ranks k15's world views, and a sample cannot tell their rank.
    problem = problem._replace(semantics=problem.semantics.replace("s16", "k15"))
    constants = problem.definitions()
    declarations, statements = read_statements(problem.rules()[0], constants)
    count = functools.cache(count_distinct)
    main, start, plan = _best_plan(inputs, statements, size, count)
    column = main.columns[start.group if isinstance(start, Link) else start]
    keys = {False: draw_distinct(column, count(column), size, seed)}
    if isinstance(start, Link):
        members = rows_in(rows_among(column, keys[False]))
        keys[True] = texts_at(main.columns[start.member], members)
    positions = {fed: (at, keys[is_member]) for fed, (at, is_member) in plan.positions.items()}
    chosen = {}
    for feed in inputs.feeds:
        if feed.signature in positions and feed.table not in chosen:
            at, wanted = positions[feed.signature]
            chosen[feed.table] = rows_among(feed.columns[at], wanted)
    sampled = "".join(
        f"{SAMPLED}({int(is_member)},{term})."
        for is_member, texts in keys.items()
        for text in texts.to_pylist()
        for term in _terms_like(text, constants)
    )
    rules = (_with_key(statement, key) for statement, key in plan.kept if not statement.implied)
    return Sample(
        problem._replace(more_facts=sampled),
        chosen,
        [*declarations, *rules],
        main.signature.name.removeprefix(ROWS) if isinstance(start, Link) else main.table,
        keys[False],
        count(column),
        positions,
        plan.left_out,
    )


def _best_plan(
    inputs: Inputs, statements: list[Statement], size: int, count: Callable[[Column], int]
) -> tuple[Feed, int | Link, Plan]:
    """Tries each key of the largest table, and if those leave something out, each link."""
    given = inputs.feeds
    largest, found, reasons = max(given, key=inputs.rows), [], []

    def attempt(main: Feed, start: int | Link) -> None:
        for greedy in (True, False):
            try:
                found.append((main, start, plan_keys(given, statements, main, start, greedy)))
            except NoSampleError as reason:
                reasons.append(reason)

    def cost(candidate: tuple[Feed, int | Link, Plan]) -> tuple[int, int, int]:
        main, start, plan = candidate
        whole = sum(inputs.rows(feed) for feed in given if feed.signature not in plan.positions)
        keys = main.columns[start.group if isinstance(start, Link) else start]
        return len(plan.left_out), whole, -count(keys)

    for position in range(largest.signature.arity):
        if can_key(given, largest.table, position):
            attempt(largest, position)
    if all(plan.left_out for *_, plan in found):
        for main in given:
            for link in _links_in(inputs, main, size, count):
                attempt(main, link)
    if not found:
        raise reasons[0] if reasons else NoSampleError(f"`{largest.table}` has no key")
    return min(found, key=cost)


def _links_in(
    inputs: Inputs, feed: Feed, size: int, count: Callable[[Column], int]
) -> Iterator[Link]:
    """Yields each pair of columns that puts the rows into many small groups."""
    firm = feed.columns[: feed.signature.arity - (feed.unknown is not None)]
    for member, group in itertools.permutations(range(len(firm)), 2):
        if can_key(inputs.feeds, feed.table, member) and count(firm[member]) == inputs.rows(feed):
            groups = count(firm[group])
            if size < groups < inputs.rows(feed) <= _LARGEST_GROUPS * groups:
                yield Link(member, group)


def _with_key(statement: Statement, key: Key | None) -> tree.Rule:
    if key is None:
        return statement.rule
    sampled = tree.Function(SAMPLED, (Constant(int(key.is_member)), key.term))
    return statement.rule.with_body([*statement.rule.body, tree.Literal(sampled)])


def _terms_like(text: str, constants: Collection[str]) -> Iterator[str]:
    """Every term that a result would show as this text."""
    yield quoted(text)
    if re.fullmatch(r"0|-?[1-9][0-9]{0,40}", text):
        yield number_text(int(text))
    elif re.fullmatch(r"-?(0|[1-9][0-9]{0,400})\.[0-9]{0,400}[1-9]", text):
        yield number_text(Fraction(text))
    elif re.fullmatch(IDENTIFIER, text) and text != "not" and text not in constants:
        yield text
