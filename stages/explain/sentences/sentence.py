"""Makes the sentence and the question of a batch's rows from their claim and their status."""

from collections.abc import Iterator, Sequence
from typing import Any

from .cases import Cases
from .claims import (
    MORE,
    Claim,
    Statement,
    Test,
    below,
    blanks_below,
    is_partly_unlisted,
    negated,
    pins,
    saying,
    support,
)
from .expressions import (
    ASKED,
    Blank,
    Cell,
    Expression,
    Named,
    OfGroup,
    Operation,
    Phrase,
    Row,
    Said,
    Total,
    Value,
    is_text,
    unnamed,
)
from .shortening import conjoined, with_searches_folded
from .variables import Ways
from .words import Several, Words, joined, length_of

MOST_LETTERS = 240
_MOST_NAMED, _MOST_CASES = 4, 12
_WHATEVER = "whatever"


def whatever(blanks: Sequence[Blank]) -> Statement:
    """Says that a reason holds in every case of these blanks."""
    return Statement(Several(blanks), _WHATEVER)


def why_settled(words: Words, claim: Claim, truth: bool) -> Phrase:
    """Gives the reason for a known row, or for a `no`. The solve has found that it is one."""
    if claim.truth is not None:
        return _conjunction(words, claim.statements) or (
            "it needs no condition" if truth else "nothing gives this row",
        )
    claim = claim if truth else negated(claim)
    cases = Cases(words.batch, claim, as_written=True)
    tests = [part.statement for part, _ in below(claim) if isinstance(part, Test)]
    read = [own for test in tests for side in (test.left, test.right) for own in _leaves(side)]
    rows = {own.row for own in read if isinstance(own, Cell)}
    statements = [own for own in support(claim, True) if own.left not in rows]
    if cases.node != 1:
        # The solve has shown that the tests which are left come out so, whatever the blanks are.
        phrase, is_all = condition(words, cases, MOST_LETTERS // 2, is_nested=bool(statements))
        if is_all:
            statements.append(saying(phrase))
        elif all(isinstance(own, Cell | Blank) for own in read):
            statements += pins(own for own in read if isinstance(own, Cell))
        else:
            statements.append(MORE)
        if words.program.has_evidence:
            return (*_conjunction(words, statements), ", given the evidence")
    return _conjunction(words, [*statements, whatever(blanks_below(claim))]) or ("in every case",)


def _leaves(value: Value | None) -> Iterator[Expression]:
    """Yields the cells and the totals in a value, through the names of formulas."""
    if isinstance(value, Operation):
        yield from (own for operand in value.operands for own in _leaves(operand))
    elif isinstance(value, Named) and not isinstance(value, Total):
        yield from _leaves(value.value)
    elif isinstance(value, Expression):
        yield value


def why_possible(words: Words, claim: Claim) -> tuple[Phrase, Phrase | None]:
    """Also returns what to ask next."""
    cases = Cases(words.batch, claim)
    phrase, is_all = condition(words, cases, MOST_LETTERS)
    blank = cases.next_question(claim)
    ask = words.question(blank) if blank else None
    if phrase:
        return ("holds if ", *phrase, ", among other cases" * (not is_all)), ask
    blanks = cases.deciding() if cases.is_complete else []
    named = _listing(words, blanks or blanks_below(claim), not is_partly_unlisted(claim))
    return ("depends on ", *(named or ("the rules' choices",))), ask


def condition(
    words: Words, cases: Cases, most: int, is_nested: bool = False
) -> tuple[Phrase, bool]:
    """Says as many of the cases as fit in so many letters, and whether those are all."""
    found: list[list[Phrase]] = []
    is_all = cases.is_complete
    for case in cases.cover() if cases.node > 1 else ():
        if case is None or len(found) >= _MOST_CASES:
            is_all = False
            break
        if len(case) == 1:
            found += (list(map(words.statement, way)) for way in case[0])
        else:
            found.append([phrase for ways in case for phrase in _of_ways(words, ways)])
    found.sort(key=len)
    while found and length_of(_factored(found, is_nested)) > most:
        found, is_all = found[:-1], False
    return _factored(found, is_nested), is_all and bool(found)


def _of_ways(words: Words, ways: Ways) -> list[Phrase]:
    each = [list(map(words.statement, way)) for way in ways]
    return [_factored(each, is_nested=True)] if each[1:] else each[0]


def _factored(cases: Sequence[Sequence[Phrase]], is_nested: bool) -> Phrase:
    """Joins alternatives, and says only once what they all need."""
    if len(cases) < 2:
        return conjoined(cases[0]) if cases else ()
    shared = [own for own in cases[0] if all(own in case for case in cases)]
    rests = [[own for own in case if own not in shared] for case in cases]
    each = (("(", *conjoined(rest), ")") if rest[1:] else rest[0] for rest in rests)
    either = joined(each, " or ")
    return conjoined([*shared, ("(", *either, ")") if shared or is_nested else either])


def _listing(words: Words, blanks: Sequence[Blank], are_all: bool = True) -> Phrase:
    names = list(map(words.question, blanks[: _MOST_NAMED - (len(blanks) > _MOST_NAMED)]))
    if not are_all:
        names.append(("more",))
    elif len(blanks) > len(names):
        names.append((f"{len(blanks) - len(names):,} more",))
    return (*joined(names[:-1], ", "), " and ", *names[-1]) if names[1:] else joined(names, "")


def _conjunction(words: Words, statements: Sequence[Statement]) -> Phrase:
    cases: Any = [own.left for own in statements if own.relation == _WHATEVER]
    blanks = list(dict.fromkeys(blank for several in cases for blank in several.values))
    said = [own for own in statements if own.relation != _WHATEVER and own != MORE]
    said = with_searches_folded(words, said)
    phrases, is_cut, length = dict[Phrase, None](), MORE in statements, 0
    for statement in sorted(_strongest(words, said), key=lambda own: own.is_detail):
        if (phrase := words.statement(statement)) in phrases:
            continue
        if statement.is_detail and length_of(phrase) > MOST_LETTERS // 3:
            continue
        length += length_of(phrase) + len(" and ")
        if length <= MOST_LETTERS or not phrases:
            phrases[phrase] = None
        else:
            is_cut |= not statement.is_detail
    phrase = conjoined(phrases)
    if is_cut:
        return (*phrase, ", and more") if phrase else ("it takes too many cases for one sentence",)
    if not blanks:
        return phrase
    verb = " are" if blanks[1:] else " is"
    cells = [blank for blank in blanks if blank.column]
    ending = ("whatever ", *_listing(words, blanks), verb)
    if len(cells) < len(blanks):
        ending = (
            "whichever of the uncertain rows exist",
            " and whatever the blanks are" * bool(cells),
        )
    return (*phrase, ", ", *ending) if phrase else ending


def _strongest(words: Words, statements: Sequence[Statement]) -> list[Statement]:
    """Leaves out the statements that others imply."""
    groups: dict[Any, list[Statement]] = {}
    for own in (words.turned(s) for o in dict.fromkeys(statements) for s in _worked_out(o)):
        is_plain = words.is_plain_value(own.right, own.left) and not words.is_cited(own.right)
        if own.right is None or own.is_detail or not is_plain:
            key = own
        else:
            key = own.left, "=" if own.relation in "!=" else own.relation[0]
        groups.setdefault(key, []).append(own)
    kept = [found for group in groups.values() for found in _merged(words, group)]
    said = [own for own in kept if not own.is_link and own.right is not None]
    read = {part for own in said for side in (own.left, own.right) for part in _read_by(side)}
    stated = (own.left for own in kept if own.right is not None)
    quoted = {(own.row, own.column.name) for own in stated if isinstance(own, Cell)}
    pinned = {own.left for own in kept if own.relation == "=" and isinstance(own.right, Said)}
    totalled = {table for part in read if isinstance(part, Total) for table in part.tables}
    read |= {
        own.left.row for own in kept if isinstance(own.left, Cell | Blank) and own.right is None
    }

    def is_implied(statement: Statement) -> bool:
        """A row that is read exists, a cell that is read applies, and a total has its members."""
        left, tables = statement.left, words.program.tables
        if statement.relation in ("exists", "applies", "is filled in") and left in read:
            return True
        if statement.relation == "is filled in" and isinstance(left, Cell):
            return (left.row, left.column.name) in quoted
        if isinstance(left, Row) and statement.relation == "exists":
            is_linked = any(isinstance(own.left, Cell) and own.left.row == left for own in kept)
            return is_linked or left.table in totalled or words.batch.is_main(left)
        if not isinstance(left, Cell) or statement.relation != "=":
            return False
        if isinstance(statement.right, Cell):
            return {left, statement.right} <= pinned
        if not statement.is_link:
            is_label = left.row is not ASKED and tables.label_of(left.row.table) == [left.column]
            return (
                is_label and isinstance(statement.right, Said) and not words.batch.is_own(left.row)
            )
        return left.row.table in totalled and left.row not in read

    return [own for own in kept if not is_implied(own)] or kept


def _worked_out(statement: Statement) -> list[Statement]:
    """Gives a limit that rests only on totals as a number, after those totals."""
    limit = statement.right
    if not isinstance(limit, Operation) or not limit.is_firm:
        return [statement]
    counts = list(_named_in(limit))
    if not all(
        isinstance(own, Named) and isinstance(unnamed(own), int | OfGroup) for own in counts
    ):
        return [statement]
    said = [own._replace(is_detail=statement.is_detail) for own in pins(counts)]
    return [*said, statement._replace(right=Said(limit))]


def _named_in(value: Value) -> Iterator[Expression]:
    if isinstance(value, Operation):
        yield from (own for operand in value.operands for own in _named_in(operand))
    elif isinstance(value, Expression):
        yield value


def _merged(words: Words, group: Sequence[Statement]) -> Sequence[Statement]:
    """Takes statements that compare one thing with plain values, all from the same side."""
    best, *others = group
    if not others:
        return group
    if best.relation in "!=":
        if equal := [own for own in group if own.relation == "="]:
            return equal[:1]
        if isinstance(best.left, Cell) and is_text(best.left) and (pinned := pins([best.left])):
            return pinned
        values: Any = list(dict.fromkeys(own.right for own in group))
        return [best._replace(right=Several(values))]
    for own in others:
        limits: Any = own.right, best.right
        beyond = best.relation[0] + "=" * ("=" not in own.relation)
        best = own if words.batch.holds(limits[0], beyond, limits[1]) else best
    return [best]


def _read_by(value: Value | None) -> Iterator[Value]:
    """Yields the cells in a value, and their rows."""
    if isinstance(value, Cell | Blank):
        yield from (value, value.row)
    elif isinstance(value, Total):
        yield value
    elif isinstance(value, Named):
        yield from _read_by(value.value)
    elif isinstance(value, Operation):
        yield from (part for operand in value.operands for part in _read_by(operand))
