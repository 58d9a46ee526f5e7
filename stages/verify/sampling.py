"""Finds a part of a problem whose world views are exactly those of the whole, cut down to it.

Some predicates get a *key* argument, such that every statement that mentions them does so under
one key. The statements' instances then fall apart by key, and a sample is all those of some keys,
with everything that has no key. That is sound unless other keys' rows could rule out a belief set
of what they share with the sample. A statement that mixes keys can only be left out, with all that
rests on it, and only if none of that can rule anything out.
"""

import random
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..engine.core.names import HIDDEN, IDENTIFIER, MISSING, Signature, integer_term, quoted
from ..engine.core.table_facts import Facts
from ..engine.language.dependencies import reach
from ..tables.cells import pc
from .dependencies import SHOWN_TERM, Statement, read_statements, supporters
from .program_text import Problem
from .statements import parse

_SAMPLED = f"{HIDDEN}sampled"


class NoSampleError(Exception):
    """Its text says why no sample is sound."""


class Sample(NamedTuple):
    """A problem cut down to the rows of some keys, with the rules that go with it."""

    problem: Problem
    rules: str
    table: str
    keys: pa.Array
    """As the text that a result's cell would have."""
    all_keys: int
    positions: dict[Signature, int]
    left_out: set[Signature]


class _Plan(NamedTuple):
    """Where each predicate has its key, and which predicates mix keys and are left out."""

    positions: dict[Signature, int]
    left_out: set[Signature]
    kept: list[tuple[Statement, str | None]]
    """Each statement, and its key if it has one."""


def draw_sample(problem: Problem, size: int, seed: int) -> Sample:
    """Picks `size` keys from the column of the largest table that leaves out the least."""
    if not problem.facts:
        raise NoSampleError("there is no table")
    # s16 only ranks k15's world views, and a sample cannot tell their rank.
    problem = problem._replace(semantics=problem.semantics.replace("s16", "k15"))
    declarations, statements = read_statements(problem.rules()[0])
    main = max(problem.facts, key=_rows)
    plans, reasons = [], []
    for position in range(main.signature.arity):
        for greedy in (True, False) if _can_key(problem.facts, main.table, position) else ():
            try:
                plans.append(_plan(problem.facts, statements, main.table, position, greedy))
            except NoSampleError as reason:
                reasons.append(reason)
    if not plans:
        raise reasons[0] if reasons else NoSampleError(f"`{main.table}` has no key")

    def cost(plan: _Plan) -> tuple[int, int, int]:
        whole = sum(_rows(f) for f in problem.facts if f.signature not in plan.positions)
        return len(plan.left_out), whole, -len(pc.unique(_keys(main, plan)))

    plan = min(plans, key=cost)
    distinct = pc.unique(_keys(main, plan))
    chosen = random.Random(seed).sample(range(len(distinct)), min(size, len(distinct)))
    keys = distinct.take(pa.array(sorted(chosen), pa.int64()))
    facts = [
        _only(fed, pc.is_in(_keys(fed, plan), keys)) if fed.signature in plan.positions else fed
        for fed in problem.facts
    ]
    defined = {*problem.constants, *re.findall(r"#const\s+([\w']+)", "".join(declarations))}
    rules = [
        *declarations,
        *(_with_key(statement, key) for statement, key in plan.kept if not statement.implied),
        *(f"{_SAMPLED}({term})." for key in keys.to_pylist() for term in _terms_like(key, defined)),
    ]
    return Sample(
        problem._replace(facts=facts),
        "\n".join(rules),
        main.table,
        keys,
        len(distinct),
        plan.positions,
        plan.left_out,
    )


def _rows(facts: Facts) -> int:
    return len(facts.arguments[0].values)


def _keys(facts: Facts, plan: _Plan) -> pa.Array:
    values = facts.arguments[plan.positions[facts.signature]].values
    return values.cast(pa.string()).fill_null(MISSING.value)


def _can_key(given: Sequence[Facts], table: str, position: int) -> bool:
    """A table's rows stay whole, so all of its predicates must have the same column there."""
    own = [facts for facts in given if facts.table == table]
    return all(
        position < facts.signature.arity - (facts.unknown is not None)
        and facts.arguments[position].values.equals(own[0].arguments[position].values)
        for facts in own
    )


def _plan(
    given: Sequence[Facts], statements: list[Statement], main: str, position: int, greedy: bool
) -> _Plan:
    """If `greedy`, what a keyed statement reads under its key gets that key too."""
    table_of = {facts.signature: facts.table for facts in given}
    positions = {fed: position for fed, table in table_of.items() if table == main}
    left_out: set[Signature] = set()

    def give_key(signature: Signature, at: int) -> None:
        if signature not in table_of:
            positions[signature] = at
        elif _can_key(given, table_of[signature], at):
            positions.update({s: at for s, t in table_of.items() if t == table_of[signature]})

    while True:
        before, kept = (len(positions), len(left_out)), []
        for statement in statements:
            atoms = statement.atoms
            keys = {a.arguments[positions[a.signature]] for a in atoms if a.signature in positions}
            key = next(iter(keys), None)
            unkeyed_heads = [a for a in statement.heads if a.signature not in positions]
            is_local = key and len(keys) == 1 and all(key in a.arguments for a in unkeyed_heads)
            if (keys and not is_local) or any(atom.signature in left_out for atom in atoms):
                if statement.may_fail or any(a.signature == SHOWN_TERM for a in statement.heads):
                    raise NoSampleError(f"{_named(statement)} ties rows of `{main}` together")
                left_out.update(atom.signature for atom in statement.heads)
                continue
            kept.append((statement, key))
            for atom in (atoms if greedy else statement.heads) if key else ():
                if atom.signature not in positions and key in atom.arguments:
                    give_key(atom.signature, atom.arguments.index(key))
        if before == (len(positions), len(left_out)):
            plan = _Plan(positions, left_out, kept)
            _require_independence(given, plan, main)
            return plan


def _require_independence(given: Sequence[Facts], plan: _Plan, main: str) -> None:
    failing = [statement for statement, key in plan.kept if key and statement.may_fail]
    if not failing:
        return
    # What can fail under one key can rule out the other values of anything uncertain that it reads.
    read = [str(atom.signature) for statement in failing for atom in statement.atoms]
    below = reach(read, supporters([statement for statement, _ in plan.kept]))
    uncertain = [f.signature for f in given if f.unknown is not None or f.optional is not None]
    uncertain += [a.signature for s, _ in plan.kept if s.chooses for a in s.heads]
    for signature in uncertain:
        if signature not in plan.positions and str(signature) in below:
            raise NoSampleError(
                f"all rows of `{main}` share the uncertain `{_plain(signature)}`, and constrain it"
            )


def _plain(signature: Signature) -> str:
    return re.sub(rf"{HIDDEN}(?:row|[km][np])_", "", str(signature))


def _named(statement: Statement) -> str:
    names = dict.fromkeys(f"`{_plain(atom.signature)}`" for atom in statement.atoms)
    return "a rule over " + ", ".join([name for name in names if HIDDEN not in name][:4])


def _with_key(statement: Statement, key: str | None) -> str:
    node = statement.node
    if key is None:
        return str(node)
    return str(node.update(body=[*node.body, *parse(f":- {_SAMPLED}({key}).").body]))


def _terms_like(text: str, constants: set[str]) -> Iterator[str]:
    """Every term that a result would show as this text."""
    yield quoted(text)
    if re.fullmatch(r"0|-?[1-9][0-9]{0,18}", text):
        yield integer_term(int(text))
    elif re.fullmatch(IDENTIFIER, text) and text != "not" and text not in constants:
        yield text


def _only(facts: Facts, chosen: pa.Array) -> Facts:
    rows = chosen.to_numpy(zero_copy_only=False)
    masks = {
        name: array[rows[facts.unknown] if name == "tried" else rows]
        for name, array in facts._asdict().items()
        if isinstance(array, np.ndarray)
    }
    arguments = [terms._replace(values=terms.values.filter(chosen)) for terms in facts.arguments]
    return facts._replace(arguments=arguments, **masks)
