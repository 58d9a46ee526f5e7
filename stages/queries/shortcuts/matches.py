"""Works out in DuckDB whether a row must, may or cannot find a match, where keys are blank.

Each key of a pair of rows is filled on both sides, blank on one, or blank on both. The rows may
match if each filled key equals the other, or lies in the domain of the other's blank, and the
domains of two blanks meet. They are free to, since no blank is read twice.

A row must find a match only among the sure rows with filled keys: any other row can be left out,
or its blank can take another value, since that has at least two. If the row has blanks itself,
those sure rows must have all that the blanks can be between them, which is a matter of counting.

Blanks that are compared by size favour all pairs at once at one end of their domains, and none at
the other. So a row may find a match if it may at the first, and must if it must at the second.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Field
from ...engine.language.sql.relations import Relation
from ..certain.columns import is_quotient
from ..certain.running import run_sql
from .domains import Domain, as_keys, domain_of
from .independent_rows import end_value, independent_rows
from .plain_forms import same_or_absent
from .trees import InapplicableError, Tree, fields_read, joined, require, without
from .writing import TRUE, when

_MOST_BLANK_KEYS = 3
_TURNED = {"=": "=", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_BY_SIZE = ("<", "<=", ">", ">=")
SAME = "is not distinct from"


class Tie(NamedTuple):
    """A comparison of our value with theirs."""

    ours: Expression
    relation: str
    theirs: Expression


class Key(NamedTuple):
    """A tie with blanks. A side that has none has no domain."""

    name: str
    relation: str
    ours: Domain | None
    theirs: Domain | None


class Way(NamedTuple):
    """One way for two rows to match, as SQL over our row `l` and their row `r`."""

    ours: str
    both: str
    takes_their_blank: bool


class Order(NamedTuple):
    """A tie by size that has blanks, as SQL for where it may hold and where it must."""

    may: str
    must: str


class Match(NamedTuple):
    """The rows of both sides. For a key `k`, each has `k`, `k_is_blank` and `k_fits`.

    That says whether a filled key is in the other side's domain. Our rows are all those of a scan,
    each with its `row`, and theirs have `is_sure`.
    """

    scan: r.Scan
    ours: pa.Table
    theirs: pa.Table
    keys: list[Key]
    others: dict[str, str]
    """The certain values that both sides have, and how ours must compare with theirs."""
    is_with_itself: bool
    """Whether both sides read one column's blanks. No row with such a blank then meets itself."""
    orders: Sequence[Order] = ()

    @property
    def is_theirs_sure(self) -> bool:
        return all(chunk.false_count == 0 for chunk in self.theirs["is_sure"].chunks)

    @property
    def is_theirs_certain(self) -> bool:
        return self.is_theirs_sure and not self.orders and not any(k.theirs for k in self.keys)

    @property
    def tied(self) -> list[str]:
        certain = [f"l.{name} {relation} r.{name}" for name, relation in self.others.items()]
        return certain + [order.may for order in self.orders]

    @property
    def _is_firm(self) -> str:
        """The test that a row of theirs is there, and passes the ties by size, in every outcome."""
        return _all(["r.is_sure", *(order.must for order in self.orders)])

    def ways(self) -> list[Way]:
        """The first has no blank. No row of theirs matches one of ours in two ways."""
        return [
            Way(
                _all([way.ours for way in ways]),
                _all([*(way.both for way in ways), *self.tied]),
                any(way.takes_their_blank for way in ways),
            )
            for ways in itertools.product(*map(_ways, self.keys))
        ]

    def verdicts(self) -> str:
        """Returns a query of our rows in `ours`, with `may` and `must`."""
        filled, *others = self.ways()
        may = " or ".join(["is_found", *map(found, others)])
        sure = found(filled._replace(both=f"{self._is_firm} and {filled.both}"))
        sure = "is_found" if self.is_theirs_sure and not self.orders else sure
        must = " or ".join([sure, *self._coverings()])
        first = f"select *, {found(filled)} as is_found from ours l"
        return f"select *, {may} as may, {must} as must from ({first}) l"

    def _coverings(self) -> Iterator[str]:
        """Yields, for each set of our keys, the test that they are blank and cannot escape."""
        finite = [key for key in self.keys if key.ours and key.ours.size <= len(self.theirs)]
        for count in range(1, len(finite) + 1):
            for blank in itertools.combinations(finite, count):
                rest = [next(_ways(key)) for key in self.keys if key not in blank]
                ours = [*(f"l.{key.name}_is_blank" for key in blank), *(way.ours for way in rest)]
                both = [*(f"r.{key.name}_fits" for key in blank), *(way.both for way in rest)]
                values = ", ".join(f"r.{key.name}" for key in blank)
                counted = f"select count(distinct ({values})) from theirs r where {self._is_firm}"
                size = math.prod(key.ours.size for key in blank if key.ours)
                yield _all([*ours, f"({counted} and {_all([*both, *self.tied])}) = {size}"])


def _all(conditions: Sequence[str]) -> str:
    return " and ".join(conditions) or "true"


def found(way: Way) -> str:
    return f"({way.ours} and exists (from theirs r where {way.both}))"


def _ways(key: Key) -> Iterator[Way]:
    k = key.name
    if key.relation == SAME:
        yield Way(f"not l.{k}_is_blank", f"not r.{k}_is_blank and l.{k} {SAME} r.{k}", False)
    else:
        yield Way("true", f"l.{k} = r.{k}", False)
    if key.ours:
        yield Way(f"l.{k}_is_blank", f"r.{k}_fits", False)
    if key.theirs:
        yield Way(f"l.{k}_fits", f"r.{k}_is_blank", True)
    if key.ours and key.theirs and key.ours.meets(key.theirs):
        yield Way(f"l.{k}_is_blank", f"r.{k}_is_blank", True)


def match_of(tree: Tree, subquery: Relation, shown: Sequence[Field] = ()) -> Match:
    """Reads a subquery that is tied to the rows of one scan. Their rows get `shown` as `g0`…"""
    outer = tree.reach.free_fields(subquery)
    scans = {tree.scans.get(field) for field in outer}
    scan = scans.pop() if len(scans) == 1 else None
    if not scan or set(outer) & tree.padded:
        raise InapplicableError
    tying = [c for c in joined(subquery)[1] if set(outer) & set(tree.reach.free_fields(c))]
    require(not tree.is_small_lookup(subquery))
    ties = [_tie(tree, condition, set(outer)) for condition in tying]
    blank = [tie for tie in ties if tree.column(tie.ours) or tree.column(tie.theirs)]
    require(len(blank) <= _MOST_BLANK_KEYS and tree.are_private(subquery))
    require(any(tree.column(tie.theirs) or tie.relation in ("=", SAME) for tie in blank))
    reads = tree.unknowns(subquery)
    shared = []
    for at, tie in enumerate(blank):
        own = tree.unknowns(tie.ours, tie.theirs)
        require(all(reads[name] == count for name, count in own.items()))
        shared += [f"k{at}"] * (2 in own.values())

    named = {f"k{at}": tie for at, tie in enumerate(blank)}
    keys = [_key(tree, name, tie) for name, tie in named.items() if tie.relation not in _BY_SIZE]
    certain = {f"c{at}": tie for at, tie in enumerate(ties) if tie not in blank}
    rows = independent_rows(tree, without(subquery, tying), *(tie.theirs for tie in blank))
    ours = {"row": tree.row_number(scan)} | {name: tie.ours for name, tie in certain.items()}
    theirs = {"is_sure": rows.is_sure} | {name: tie.theirs for name, tie in certain.items()}
    theirs |= {f"g{at}": e.read(field) for at, field in enumerate(shown)}
    for name, tie in named.items():
        if name in shared:
            theirs[f"{name}_row"] = tree.row_number(tree.scan_of(tie.theirs))
        for values, side in ((ours, tie.ours), (theirs, tie.theirs)):
            values |= {name: side, f"{name}_is_blank": tree.is_blank(side)}
            values |= _ends(tree, name, side) if tie.relation in _BY_SIZE else {}
    left, right = tree.rows(scan, ours), tree.rows(rows.relation, theirs)
    require(not any(map(is_quotient, (*left.columns, *right.columns))))
    require(all(left[name].type == right[name].type for name in certain))
    for key in keys:
        left, right = _with_fit(left, key.name, key.theirs), _with_fit(right, key.name, key.ours)
    others = {name: tie.relation for name, tie in certain.items()}
    orders = [
        _order(k, tie.relation, k in shared) for k, tie in named.items() if tie.relation in _BY_SIZE
    ]
    match = Match(scan, left, right, keys, others, bool(shared), orders)
    for key in (key.name for key in keys if key.name in shared):
        itself = Way(f"l.{key}_is_blank", _all([f"l.row = r.{key}_row", *match.tied]), False)
        query = f"select 1 from ours l where {found(itself)} limit 1"
        require(not len(run_sql(query, {"ours": left, "theirs": right}, tree.data)))
    return match


def _tie(tree: Tree, condition: Expression, outer: set[Field]) -> Tie:
    def is_ours(value: Expression) -> bool:
        return outer.issuperset(tree.reach.free_fields(value))

    if is_ours(condition):
        require(tree.is_certain(condition))
        return Tie(condition, "=", TRUE)
    is_either = isinstance(condition, e.Connect) and condition.word == "or"
    compared = condition.arguments[0] if is_either else condition  # pyright: ignore[reportAttributeAccessIssue]
    if not isinstance(compared, e.Compare):
        raise InapplicableError
    left, relation, right = compared.left, compared.relation, compared.right
    require(tree.is_plain(left) and tree.is_plain(right))
    require(not is_either or condition == same_or_absent(tree, left, right))
    if not is_ours(left):
        left, relation, right = right, _TURNED[relation], left
    require(is_ours(left) and outer.isdisjoint(fields_read(right)))
    return Tie(left, SAME if is_either else relation, right)


def _key(tree: Tree, name: str, tie: Tie) -> Key:
    kind = tie.ours.type.kind
    require(tie.relation in ("=", SAME))
    require(kind == tie.theirs.type.kind and kind in ("integer", "text", "date"))
    columns = tree.column(tie.ours), tree.column(tie.theirs)
    ours, theirs = (column and domain_of(column) for column in columns)
    require(not theirs or theirs.size > 1)
    return Key(name, tie.relation, ours, theirs)


def _ends(tree: Tree, name: str, side: Expression) -> dict[str, Expression]:
    """Returns the least and the greatest that it can be. An open end is NULL."""
    low = high = side
    if column := tree.column(side):
        domain, is_blank, filled = domain_of(column), tree.is_blank(side), tree.as_it_is(side)
        low, high = (when(is_blank, end_value(side, end), filled) for end in domain[2:])
    return {f"{name}_low": low, f"{name}_high": high}


def _order(k: str, relation: str, is_shared: bool) -> Order:
    best, worst = ("high", "low") if ">" in relation else ("low", "high")
    has_values = " and ".join(f"({side}.{k}_is_blank or {side}.{k} is not null)" for side in "lr")
    may = f"coalesce(l.{k}_{best} {relation} r.{k}_{worst}, {has_values})"
    must = f"l.{k}_{worst} {relation} r.{k}_{best}"
    if is_shared:  # A blank equals itself.
        itself = f"l.row = r.{k}_row and l.{k}_is_blank, {'=' in relation}"
        may, must = f"if({itself}, {may})", f"if({itself}, {must})"
    return Order(may, must)


def _with_fit(rows: pa.Table, name: str, domain: Domain | None) -> pa.Table:
    """Adds whether each key is in the domain, and makes dates their days."""
    cells = as_keys(rows[name])
    fits = domain.holds(cells) if domain else pa.repeat(False, len(rows))
    return rows.drop_columns(name).append_column(name, cells).append_column(f"{name}_fits", fits)
