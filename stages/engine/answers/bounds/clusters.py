"""Groups the rows of a bound whose part in the total depends on what blanks hold.

That is so where a row's weight is a formula, and where it may turn out to be the same atom as
another row. Rows and tests that share blanks form a *cluster*, and no blank is in two clusters.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...core.program import Indices, spans
from ...exact.exact_values import BLANK, Codes, ExactValues
from .ratios import Ratios

NO_FORMULA = 0
"""The code of the number zero."""
Columns = TypeVar("Columns", bound=tuple[Any, ...])


class Rows(NamedTuple):
    """Atoms that a bound adds up. Each weighs its firm part plus its formula."""

    atoms: Indices
    """FACT for one that is known."""
    groups: Indices
    firm: Ratios
    formulas: Codes


class OpenTests(NamedTuple):
    codes: Codes
    atoms: Indices
    """FACT for one that holds in every belief set, and UNMENTIONED for one that holds in none."""


class Repeats(NamedTuple):
    """Where the test holds, a row is the same atom as an earlier one, and must not count again."""

    rows: Indices
    earlier_atoms: Indices
    codes: Codes


NO_REPEATS = Repeats(*np.empty((3, 0), np.int64))


class Members(NamedTuple):
    """Says which items of a list each cluster has."""

    items: Indices
    starts: Indices
    counts: Indices

    @classmethod
    def of(cls, clusters: Indices, count: int) -> "Members":
        """Takes each item's cluster, or -1 for none."""
        order = np.argsort(clusters, kind="stable")[np.count_nonzero(clusters < 0) :]
        counts = np.bincount(clusters[order], minlength=count)
        return cls(order, np.cumsum(counts) - counts, counts)

    def at(self, cluster: int) -> Indices:
        return self.items[self.starts[cluster] :][: self.counts[cluster]]

    def of_each(self, clusters: Indices) -> tuple[Indices, Indices]:
        """Returns pairs: a position among these clusters, and each of that one's items."""
        counts = self.counts[clusters]
        owners = np.repeat(np.arange(len(clusters)), counts)
        return owners, self.items[spans(self.starts[clusters], counts)]


def only(columns: Columns, chosen: Any) -> Columns:
    """Picks the same rows from each column of a named tuple."""
    return type(columns)(*(column[chosen] for column in columns))


def in_order(parts: Sequence[tuple[Indices, tuple[Any, ...]]]) -> list[Any]:
    """Joins the columns that were worked out for some rows at a time."""
    order = np.argsort(np.concatenate([rows for rows, _ in parts]), kind="stable")
    columns = zip(*(columns for _, columns in parts), strict=True)
    return [
        (Ratios.joined(own) if isinstance(own[0], Ratios) else np.concatenate(own))[order]
        for own in columns
    ]


class Clusters:
    """Lists the rows, tests and repeats of each cluster, and the formulas in it."""

    def __init__(self, exact: ExactValues, rows: Rows, tests: OpenTests, repeats: Repeats) -> None:
        self.exact, self.rows, self.tests, self.repeats = exact, rows, tests, repeats
        with_blank = np.flatnonzero(exact.read(rows.formulas, "has_blank")[0])
        roots = np.concatenate([rows.formulas[with_blank], repeats.codes, tests.codes])
        self.parts, formulas, operands = _parts_with_blanks(exact, roots - exact.first)
        """The entries of all their formulas and blanks, in order."""
        as_nodes = exact.count + np.concatenate([with_blank, repeats.rows])
        labels = _connected(
            exact.count + len(rows.atoms),
            np.concatenate([formulas, as_nodes]),
            np.concatenate([operands, roots[: len(as_nodes)] - exact.first]),
        )
        # A test that shares no blank with any of the rows is in no cluster.
        distinct, numbers = np.unique(labels[as_nodes]), np.full(len(labels), -1)
        self.count, numbers[distinct] = len(distinct), np.arange(len(distinct))
        self.of_entry, self.of_row = np.split(numbers[labels], [exact.count])
        self.own_rows = Members.of(self.of_row, self.count)
        self.own_tests = Members.of(self.of_entry[tests.codes - exact.first], self.count)
        self.own_repeats = Members.of(self.of_row[repeats.rows], self.count)

    def first_blank(self, cluster: int) -> str:
        """Names a cell, for messages."""
        is_own = (self.of_entry[self.parts] == cluster) & self.are_blanks()
        return str(self.exact.value(self.exact.first + int(self.parts[is_own][0])))

    def are_blanks(self) -> np.ndarray:
        return self.exact.entries.sign[self.parts] == BLANK


def _parts_with_blanks(exact: ExactValues, roots: Indices) -> tuple[Indices, Indices, Indices]:
    """Returns the entries that these rest on, and pairs of a formula and an operand among them."""
    entries, is_seen = exact.entries, np.zeros(exact.count, np.bool_)
    formulas, operands = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    new = roots
    while len(new := np.unique(new[~is_seen[new]])):
        is_seen[new] = True
        new = new[entries.sign[new] > BLANK]
        below = np.concatenate([entries.left[new], entries.right[new]])
        has_blank = exact.holds(below)
        has_blank[has_blank] = entries.has_blank[below[has_blank] - exact.first]
        formulas.append(np.tile(new, 2)[has_blank])
        operands.append(new := below[has_blank] - exact.first)
    return np.flatnonzero(is_seen), np.concatenate(formulas), np.concatenate(operands)


def _connected(count: int, left: Indices, right: Indices) -> Indices:
    """Labels each node with the least one that edges lead to."""
    labels = np.arange(count)
    while (differ := (left := labels[left]) != (right := labels[right])).any():
        left, right = left[differ], right[differ]
        np.minimum.at(labels, np.maximum(left, right), np.minimum(left, right))
        while ((onward := labels[labels]) != labels).any():
            labels = onward
    return labels
