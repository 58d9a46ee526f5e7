"""Follows an aggregate: gathers its elements, and makes a value of them that has a name."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from ...engine.language.tree import Aggregate, Element, Literal, Part, Variable
from ...engine.language.values import GREATEST, LEAST
from ..errors import CannotExplainError
from ..ordering import Step
from . import pools
from .batch import Batch
from .claims import (
    TRUE,
    Claim,
    Settled,
    Statement,
    all_of,
    any_of,
    blanks_below,
    is_partly_unlisted,
    negated,
)
from .comparing import compare
from .expressions import (
    SUM,
    Cell,
    Counted,
    Opaque,
    Operation,
    Phrase,
    Row,
    Total,
    Value,
    blanks_of,
    is_firm,
    is_text,
    source_of,
    unnamed,
    varies,
)
from .program import Move, Program
from .sums import added
from .terms import Binding, Instance, Terms, UndefinedTermError
from .total_words import mean_of, member_of, total_words
from .words import Words

_MOST_COMPARED = 16


class Follower(Protocol):
    """What a total needs of the class in `following.py`."""

    words: Words
    batch: Batch
    program: Program
    terms: Terms

    def instances(
        self, moves: Sequence[Move], binding: Binding, level: int
    ) -> Iterator[Instance]: ...

    def once(self, key: tuple[Any, ...], find: Any) -> Any: ...

    def of_batch(self, batch: Batch) -> "Follower": ...


class Member(NamedTuple):
    terms: tuple[Value, ...]
    claim: Claim


class _Outcomes(NamedTuple):
    """The values that an aggregate can have, and what may be said of its elements."""

    values: list[tuple[Value, Claim]]
    counted: Sequence[Statement] = ()
    left_out: Sequence[Statement] = ()


def aggregate_instances(
    follower: Follower, step: Step, binding: Binding, level: int
) -> Iterator[Instance]:
    part = step.part
    assert isinstance(part, Aggregate)
    shared = {name: binding[name] for name in part.shared}
    if not part.function and not step.is_recursive:
        yield binding, all_of(_conditional(follower, part, shared, level))
        return
    key = id(part.elements), tuple(shared.values()), part.function
    values, counted, left_out = follower.once(key, lambda: _outcomes(follower, step, shared, level))
    if (mean := mean_of(follower.program, part)) is not None:
        values = [(_as_mean(value, mean), claim) for value, claim in values]
    for value, claim in values:
        found, tests = dict(binding), []
        if isinstance(value, Total):
            members = (member_of(follower.words, element) for element in part.elements)
            value.tables = value.tables or {member[1] for member in members if member}
        for relation, term in sorted(part.guards, key=lambda guard: guard[0] != "="):
            if relation == "=" and mean is None:
                tests.append(follower.terms.matched(term, value, found))
                continue
            limit = follower.terms.value(term, found)
            test = compare(follower.batch, value, relation, limit if mean is None else mean)
            if test.truth is not None:
                details = counted if test.truth == (">" in relation) else left_out
                test = Settled(test.truth, [*test.statements, *details])
            tests.append(test)
        whole = all_of(tests) if part.function else compare(follower.batch, value, "=", 0)
        yield found, all_of([claim, negated(whole) if part.nots == 1 else whole])


def _as_mean(excess: Value, mean: Value) -> Value:
    """Returns a value that compares with the mean as the total of the excesses does with 0."""
    assert isinstance(excess, Total | Opaque)
    inner = unnamed(excess)
    if not isinstance(inner, Opaque):
        return Total(excess.phrase, added(inner, mean))
    moved = Opaque((*inner.phrase, ""), inner.blanks)
    moved.ends = tuple(None if end is None else added(end, mean) for end in inner.ends)
    moved.varies = inner.varies
    return moved


def _ways(
    follower: Follower, owner: Any, body: Sequence[Part], binding: Binding, level: int, read: Any
) -> Iterator[Instance]:
    moves = follower.program.moves(owner, body, binding, level, read)
    return follower.instances(moves, binding, level)


def _conditional(
    follower: Follower, part: Aggregate, shared: Binding, level: int
) -> Iterator[Claim]:
    """Yields, for each instance of the condition, that it fails or its consequence holds."""
    for element in part.elements:
        last = element.consequence
        assert last is not None
        read = [last.atom] if isinstance(last, Literal) else last.terms
        for found, claim in _ways(follower, element, element.condition, shared, level, read):
            ways = () if found is None else _ways(follower, last, [last], found, level, ())
            yield any_of([*(own for _, own in ways), negated(claim)])


def _outcomes(follower: Follower, step: Step, shared: Binding, level: int) -> _Outcomes:
    part, members, failures = step.part, list[Member](), list[Statement]()
    assert isinstance(part, Aggregate)
    phrase, has_details = total_words(follower.words, part, shared)
    if step.is_recursive:
        return _Outcomes([(Opaque(phrase), TRUE)])
    if (pooled := _pooled(follower, part, shared, level, phrase)) is not None:
        return _Outcomes([(Total(phrase, pooled), TRUE)])
    for element in part.elements:
        for found, claim in _ways(
            follower, element, element.condition, shared, level, element.terms
        ):
            if found is None:
                failures += claim.statements if has_details else ()
            elif (terms := _terms(follower, element, found)) is not None:
                members.append(Member(terms, claim))
    if any(is_partly_unlisted(claim) for _, claim in members):
        return _Outcomes([(_opaque(phrase, members), TRUE)])
    if part.function in ("#min", "#max"):
        return _Outcomes(_extremes(follower.batch, part.function, phrase, members))
    if (distinct := _distinct(follower.batch, members)) is None:
        return _Outcomes([(_opaque(phrase, members), TRUE)])
    total = Total(phrase, _sum(part.function, distinct))
    sure = (s for _, claim in members if claim.truth and has_details for s in claim.statements)
    return _Outcomes([(total, TRUE)], _as_details(sure), _as_details(iter(failures)))


def _pooled(
    follower: Follower, part: Aggregate, shared: Binding, level: int, phrase: Phrase
) -> Value | None:
    """Returns a sum or a count over the rows of a large table, if it has at most one group."""
    program, groups = follower.program, [source_of(own) for own in shared.values()] or [0]
    if part.function in ("#min", "#max") or len(part.elements) != 1 or groups[1:]:
        return None
    (element,) = part.elements
    if max(map(program.tables.size_of, program.tables.columns), default=0) < pools.FEWEST_ROWS:
        return None
    name, table = member_of(follower.words, element) or ("", "")
    if not table or name in shared or program.tables.size_of(table) < pools.FEWEST_ROWS:
        return None
    key = program.tables.label_of(table)[0]
    if key.description.key != [key.name] or not is_firm(groups[0]):
        return None

    def share_of(batch: Batch, row: Row) -> tuple[Value, list[Value]]:
        own = follower if batch is follower.batch else follower.of_batch(batch)
        read = (*element.terms, *map(Variable, shared))
        ways = _ways(own, element, element.condition, {name: Cell(row, key)}, level, read)
        live = [(found, claim) for found, claim in ways if found is not None]
        tuples = [(_terms(own, element, found), claim) for found, claim in live]
        members = _distinct(batch, [Member(terms, c) for terms, c in tuples if terms is not None])
        if members is None or any(is_partly_unlisted(claim) for _, claim in members):
            raise CannotExplainError("a member adds too many tuples")
        return _sum(part.function, members), [found[n] for found, _ in live for n in shared]

    if (pooling := (id(element), part.function)) not in program.tables.shared:
        program.tables.shared[pooling] = None
        with contextlib.suppress(CannotExplainError):
            program.tables.shared[pooling] = pools.pool_of(program.tables, key, share_of)
    group = groups[0] if isinstance(groups[0], Cell) else follower.batch.fixed(groups[0])
    pool = program.tables.shared[pooling]
    return pool and pools.pooled_total(follower.batch, pool, group, phrase, share_of)


def _terms(follower: Follower, element: Element, binding: Binding) -> tuple[Value, ...] | None:
    try:
        return tuple(follower.terms.value(term, binding) for term in element.terms)
    except UndefinedTermError:
        return None


def _as_details(statements: Iterator[Statement]) -> list[Statement]:
    said = (own._replace(is_detail=True) for own in statements if not own.is_link)
    return list(itertools.islice(said, _MOST_COMPARED))


def _opaque(phrase: Phrase, members: Sequence[Member]) -> Opaque:
    of_terms = (blank for terms, _ in members for term in terms for blank in blanks_of(term))
    of_claims = (blank for _, claim in members for blank in blanks_below(claim))
    return Opaque(phrase, dict.fromkeys([*of_terms, *of_claims]))


def _distinct(batch: Batch, members: Sequence[Member]) -> list[Member] | None:
    """Lets equal tuples count once. Returns None if too many rest on blanks to compare them."""
    groups = defaultdict(list)
    for member in members:
        sources = map(source_of, member.terms)
        keys = [own for own in sources if isinstance(own, Cell) and own.column.description.key]
        whole = [
            own
            for own in keys
            if set(own.column.description.key) <= {k.column.name for k in keys if k.row == own.row}
        ]
        # Tuples that hold the keys of different rows differ.
        groups[len(member.terms), frozenset(own.row for own in whole)].append(member)
    found = []
    for group in groups.values():
        values = [term for terms, _ in group for term in terms]
        if len(group) == 1:
            found += group
        elif all(map(is_firm, values)) and (group[_MOST_COMPARED:] or not any(map(varies, values))):
            alike = defaultdict(list)
            for member in group:
                alike[tuple(map(batch.fixed, member.terms))].append(member)
            found += (Member(own[0].terms, any_of(c for _, c in own)) for own in alike.values())
        elif group[_MOST_COMPARED:]:
            return None
        else:
            for at, (terms, claim) in enumerate(group):
                repeats = (all_of([_are_equal(batch, terms, own), c]) for own, c in group[:at])
                found.append(Member(terms, all_of([claim, negated(any_of(repeats))])))
    return found


def _are_equal(batch: Batch, first: Sequence[Value], second: Sequence[Value]) -> Claim:
    pairs = sorted(zip(first, second, strict=True), key=lambda pair: any(map(varies, pair)))
    return all_of(compare(batch, left, "=", right) for left, right in pairs)


def _sum(function: str, members: Sequence[Member]) -> Value:
    constant, shares = 0, list[Value]()
    for terms, claim in members:
        weight: Any = 1 if function == "#count" else terms[0] if terms else ""
        if claim.truth is False or is_text(weight):
            continue
        if function == "#sum+":
            weight = max(weight, 0) if isinstance(weight, int) else Operation("@max", weight, 0)
        if claim.truth is None:
            shares.append(Counted(claim, weight, blanks_below(claim)))
        elif isinstance(weight, int):
            constant += weight
        else:
            shares.append(weight)
    return Operation(SUM, *shares, *[constant] * bool(constant)) if shares else constant


def _extremes(
    batch: Batch, function: str, phrase: Phrase, members: Sequence[Member]
) -> list[tuple[Value, Claim]]:
    weights = [(terms[0], claim) for terms, claim in members if terms]
    is_least = function == "#min"
    if weights and all(claim.truth and not is_text(weight) for weight, claim in weights):
        values = [weight for weight, _ in weights]
        while len(values) > 1:
            pairs = zip(values[::2], values[1::2], strict=False)
            values = [
                *(Operation(f"@{function[1:]}", *own) for own in pairs),
                *values[len(values) & ~1 :],
            ]
        return [(Total(phrase, values[0]), TRUE)]
    if len(weights) > _MOST_COMPARED:
        return [(_opaque(phrase, members), TRUE)]
    found: list[tuple[Value, Claim]] = []
    for weight, claim in weights:
        relation = "<" if is_least else ">"
        beaten = any_of(all_of([c, compare(batch, own, relation, weight)]) for own, c in weights)
        found.append((weight, all_of([claim, negated(beaten)])))
    empty: Any = GREATEST if is_least else LEAST
    none = negated(any_of(claim for _, claim in weights))
    return [*found, (empty if weights else Total(phrase, empty), none)]
