"""Says what a value in a query is made from, and how that combines through functions."""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

Node = Mapping[str, Any]

# The result of each has the unit of its first argument, or of all of them, or none.
_OF_THE_FIRST = {
    *("abs", "any_value", "arg_max", "arg_min", "avg", "ceil", "first", "first_value", "floor"),
    *("lag", "last", "last_value", "lead", "max", "max_by", "mean", "median", "min", "min_by"),
    *("nullif", "quantile_cont", "quantile_disc", "round", "sum", "trunc"),
}
_OF_ALL = {"+", "-", "greatest", "ifnull", "least", "operator_coalesce"}
_OF_NONE = {"count", "dense_rank", "ntile", "rank", "row_number", "sign"}


class Source(NamedTuple):
    """A column of one of the query's inputs."""

    table: str
    name: str


class Origin(NamedTuple):
    """What a value in a query is made from. A constant has no sources."""

    sources: frozenset[Source] = frozenset()
    scale: int | None = 1
    """What it is multiplied by, through the `scale` of its sources. None if that cannot be told."""
    is_cast_to_decimal: bool = False
    cells: frozenset[Source] = frozenset()
    """The columns whose cells it can be, as they stand."""
    reads: frozenset[Source] = frozenset()
    """The columns that it is computed from, or chosen by."""
    may_lack_a_match: bool = False
    """Whether it comes from the side of an outer join that can be missing."""

    @property
    def used(self) -> frozenset[Source]:
        return self.cells | self.reads


def computed_origin(origin: Origin, reads: Iterable[Source]) -> Origin:
    return origin._replace(cells=frozenset(), reads=frozenset(reads))


def merged_origin(origins: Iterable[Origin]) -> Origin:
    """Of a value that is one of several, or their sum. A constant is in the others' unit."""
    origins = list(origins)
    scales = {origin.scale for origin in origins if origin.sources} or {1}
    return Origin(
        frozenset(source for origin in origins for source in origin.sources),
        scales.pop() if len(scales) == 1 else None,
        any(origin.is_cast_to_decimal for origin in origins),
        frozenset(cell for origin in origins for cell in origin.cells),
        frozenset(source for origin in origins for source in origin.reads),
        any(origin.may_lack_a_match for origin in origins),
    )


def mixed_origin(origins: Iterable[Origin]) -> Origin:
    """Of a value that is made from others in an unknown way."""
    merged = merged_origin(origins)
    return merged._replace(scale=1 if merged.scale == 1 else None)


def applied_origin(function: str, parts: Sequence[Node], operands: Sequence[Origin]) -> Origin:
    if function in _OF_NONE:
        return Origin()
    if function in _OF_ALL or function in _OF_THE_FIRST:
        return merged_origin(operands if function in _OF_ALL else operands[:1])
    scales = [origin.scale for origin in operands if origin.scale]
    if function not in ("*", "/", "//") or len(scales) != 2:
        return mixed_origin(operands)
    left, right = scales
    # Dividing by its scale takes a column back to plain units. Other numbers leave its unit.
    if function != "*" and left > 1 and (divisor := _power_of_ten(parts[1])):
        right = divisor
    scale = Fraction(left * right) if function == "*" else Fraction(left, right)
    return merged_origin(operands)._replace(scale=int(scale) if scale.denominator == 1 else None)


def _power_of_ten(node: Node) -> int | None:
    whole, _, part = str(node.get("literal", {}).get("text")).partition(".")
    return int(whole) if whole.rstrip("0") == "1" and not part.strip("0") else None
