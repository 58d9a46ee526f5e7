"""Carries unknown cells, absent cells, uncertain rows and domains through a `sql` stage.

An unknown is carried if it comes through as it stands, and only once. Anything else that a query
makes from one is noted in `rests_on`, and the `solve` that reads it then solves the query along.
"""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...schemas.settings.tables import ColumnSettings, SqlSettings
from .description import ROWS, Description, StoredDomain, packed
from .doubts import Doubts, blanks_in
from .encoding import is_result
from .lineage import Lineage
from .numbering import SourceRows
from .origins import Source
from .preparation import resolve_columns, values_in
from .sheets import sheet_columns

Mask = NDArray[np.bool_]


class _NotCarriedError(Exception):
    """Says what a stage does with an unknown."""


def needs_row_numbers(given: Doubts, may_repeat: bool, settings: SqlSettings) -> bool:
    description = given.description
    if (
        description.uncertain
        or description.absent
        or description.cell_ranges
        or description.unmatched
    ):
        return True
    is_asked = may_repeat or any(own.domain or own.blank for own in settings.columns.values())
    return is_asked and any(given.unknown(name) is not None for name in given.table.column_names)


class Carrier:
    """Works out what a stage's table, which has the stage's own settings already, inherits.

    `rows` has the inputs whose rows could be numbered.
    """

    def __init__(
        self,
        result: pa.Table,
        lineage: Lineage,
        inputs: Mapping[str, Doubts],
        rows: Mapping[str, SourceRows],
        settings: SqlSettings,
    ) -> None:
        self._result, self._lineage, self._inputs = result, lineage, inputs
        self._settings, self._made = settings, Description.of(result.schema, "")
        self._rows = {name: own for name, own in rows.items() if lineage.scans[name] == 1}
        self._origins = dict(zip(result.column_names, lineage.origins, strict=True))
        said = resolve_columns(settings, result.column_names, self._made.source)[1]
        self._said = dict.fromkeys(result.column_names, ColumnSettings()) | said
        self._unread = [
            name
            for name, given in inputs.items()
            if given.statuses
            and not any(Source(name, column) in lineage.named for column in given.status_columns)
        ]
        """The results whose status the query does not read."""

    def description(self) -> Description:
        with self._noting(ROWS):
            self._carry_statuses()
            self._carry_rows()
        for name in self._origins:
            self._carry_absent(name)
            with self._noting(name):
                self._carry_unknowns(name)
        for name, setting in self._said_beyond_the_query():
            self._made.own_blanks[name] = f"`{setting}`" + f" for `{name}`" * (name != ROWS)
        return replace(self._made, source_key=self._source_key())

    @contextlib.contextmanager
    def _noting(self, name: str) -> Iterator[None]:
        try:
            yield
        except _NotCarriedError as reason:
            self._made.rests_on[name] = str(reason)

    def _fault(self, deed: str) -> _NotCarriedError:
        return _NotCarriedError(f"{self._made.source} {deed}")

    def _unknown(self, source: Source) -> Mask | None:
        return self._inputs[source.table].unknown(source.name)

    def _require_certain(self, sources: Iterable[Source], verb: str) -> None:
        for table, column in sorted(sources):
            if reason := self._inputs[table].description.rests_on.get(column):
                raise _NotCarriedError(reason)
            if self._inputs[table].unknown(column) is not None:
                raise self._fault(f"{verb} `{column}` of `{table}`, which has unknown cells")

    def _is_computed(self, source: Source) -> bool:
        """Whether an earlier stage made this column from an unknown, so that a null is no blank."""
        given = self._inputs[source.table]
        is_untold = source.table in self._unread and source.name in given.untold
        return is_untold or source.name in given.description.rests_on

    def _carry_statuses(self) -> None:
        """If `*` passes a status on, it is for the next stage to read it or not."""
        statuses = {
            name: holds
            for table in self._unread
            for column, holds in self._inputs[table].statuses.items()
            if (name := self._column_of(Source(table, column)))
        }
        if statuses or is_result(self._result):
            carried = [
                name
                for table in self._unread
                for column in sheet_columns(self._inputs[table].table.schema)
                if (name := self._column_of(Source(table, column)))
            ]
            self._made = replace(self._made, statuses=statuses, carried=carried)
        for name in self._unread:
            # A row with a null that rests on a blank stands for any number of rows.
            if lost := [
                n for n in self._inputs[name].untold if not self._column_of(Source(name, n))
            ]:
                raise self._fault(f"reads `{name}`, whose `{lost[0]}` rests on a blank")
        for name in (name for name in self._unread if self._inputs[name].has_other_rows):
            reason = self._fault(f"reads `{name}`, whose rows are not all known")
            if self._unread != [name] or "status" not in statuses.values():
                raise reason
            self._made = replace(self._made, rests_on_status=str(reason))

    def _carry_rows(self) -> None:
        uncertain = np.zeros(len(self._result), np.bool_)
        for name, given in self._inputs.items():
            if reason := given.description.rests_on.get(ROWS):
                raise _NotCarriedError(reason)
            if (marks := given.unknown(ROWS)) is None or self._drops_uncertainty:
                continue
            rows = self._rows.get(name)
            if not rows or not rows.are_independent or _repeats(marks, rows):
                raise self._fault(f"combines rows of `{name}`, of which some may not exist")
            uncertain |= _taken(marks, rows)
            self._made.copies.setdefault(ROWS, []).extend(sorted(given.roots(ROWS)))
        own = self._mask(self._made.uncertain)
        if (own & ~uncertain).any():
            self._made.own_blanks[ROWS] = "`uncertain_if`"
        self._made = replace(self._made, uncertain=_packed(own | uncertain))
        self._require_certain(self._lineage.deciding, "chooses or groups its rows by")
        self._require_certain(filter(self._is_computed, self._lineage.tested), "tests")

    @property
    def _drops_uncertainty(self) -> bool:
        return (self._settings.uncertain_if or "").strip().lower() == "false"

    def _carry_absent(self, name: str) -> None:
        made, blanks = self._made, blanks_in(self._result[name])
        absent, unknown, unmatched = (np.zeros_like(blanks) for _ in range(3))
        for source in self._origins[name].used:
            given, rows = self._inputs[source.table], self._rows.get(source.table)
            if marks := given.description.absent.get(source.name):
                absent |= _taken(given.marked(marks), rows) if rows else blanks
            if rows and (marks := given.description.unmatched.get(source.name)):
                unmatched |= _taken(given.marked(marks), rows)
            if (cells := self._unknown(source)) is not None:
                unknown |= _taken(cells, rows) if rows else blanks
            elif given.statuses and made.key and not self._origins[name].may_lack_a_match:
                absent |= blanks  # a result's null is SQL's NULL, unless it is untold
            elif given.statuses:
                unmatched |= blanks
        absent &= blanks & ~unknown & (self._said[name].blank != "unknown")
        own = self._mask(made.absent.get(name))
        made_here = blanks & ~(absent | unknown | own)
        if self._origins[name].may_lack_a_match:
            unmatched |= made_here
        is_declared = self._said[name].domain or self._said[name].blank
        if not is_declared and (marks := _packed(unmatched & blanks & ~(own | absent))):
            made.unmatched[name], made_here = marks, made_here & ~unmatched
        if (own & unknown).any() or made_here.any():
            made.own_blanks[name] = f"blanks of its own in `{name}`"
        if marks := _packed(own | absent):
            made.absent[name] = marks

    def _carry_unknowns(self, name: str) -> None:
        origin, said = self._origins[name], self._said[name]
        unknown = sorted(source for source in origin.used if self._unknown(source) is not None)
        self._require_certain(origin.used.difference(unknown), "reads")
        # A stage may say anew what the blanks of a value can hold, if each is still a blank.
        is_declared = said.domain is not None or said.blank is not None
        is_restated = is_declared and all(self._stays_blank(source, name) for source in unknown)
        if not is_restated:
            self._require_certain(origin.reads, f"computes `{name}` from")
            self._require_certain(filter(self._is_computed, unknown), "reads")
        self._require_certain(filter(self._is_repeated, unknown), "repeats or mixes")
        if unknown:
            roots = (self._inputs[table].roots(column) for table, column in unknown)
            self._made.copies[name] = sorted(set[str]().union(*roots))
        if unknown and origin.cells.issuperset(unknown):
            self._carry_domain(name, unknown)

    def _stays_blank(self, source: Source, name: str) -> bool:
        if source.name in self._inputs[source.table].description.rests_on:
            return False
        if source not in self._origins[name].reads:
            return True
        marks, rows = self._unknown(source), self._rows.get(source.table)
        if marks is None or not rows or not rows.are_independent:
            return False
        return bool(blanks_in(self._result[name])[_taken(marks, rows)].all())

    def _is_repeated(self, source: Source) -> bool:
        """Whether the result may have one of this column's unknown cells in several places."""
        declared = (own for name, own in self._origins.items() if self._said[name].domain)
        uses = sum(source in own.cells for own in self._origins.values())
        if uses + sum(source in own.reads for own in declared) > 1:
            return True
        marks, rows = self._unknown(source), self._rows.get(source.table)
        if marks is not None and rows:
            return _repeats(marks, rows)
        description = self._inputs[source.table].description
        has_marks = source.name in description.absent | description.cell_ranges
        return has_marks or self._lineage.may_repeat or self._lineage.scans[source.table] > 1

    def _carry_domain(self, name: str, sources: list[Source]) -> None:
        made, said = self._made, self._said[name]
        given = [(source.name, self._inputs[source.table].description) for source in sources]
        is_rescaled = any(own.scales.get(n, 1) != made.scales.get(name, 1) for n, own in given)
        if said.domain is None and said.blank not in ("absent", "error"):
            first, *others = map(self._domain, sources)
            if any(other != first for other in others) or (first and is_rescaled):
                raise self._fault(f"puts blanks of unlike domains or scales into `{name}`")
            if first:
                made.domains[name] = first
        for (table, column), (_, own) in zip(sources, given, strict=True):
            if column in own.cell_ranges:
                if is_rescaled or name in made.cell_ranges:
                    raise self._fault(f"changes `{column}` of `{table}`, which has ranges")
                positions = own.range_positions(column, len(self._inputs[table].table))
                made.cell_ranges[name] = own.cell_ranges[column]
                made.ranged_rows[name] = packed(_taken(positions, self._rows[table]))
        kind, *other_kinds = {own.types.get(column) for column, own in given}
        if kind in ("date", "boolean") and not other_kinds and name in made.domains:
            made.types.setdefault(name, kind)

    def _domain(self, source: Source) -> StoredDomain | None:
        """Returns a column's domain, in terms that hold of the result too."""
        given = self._inputs[source.table]
        domain = given.description.domains.get(source.name)
        if domain == "seen":
            return values_in(given.table, source.name)
        if not isinstance(domain, dict):
            return domain
        moved = dict(domain)
        for side, end in ((side, end) for side, end in domain.items() if side.endswith("_column")):
            if (column := self._column_of(Source(source.table, str(end)))) is None:
                raise self._fault(f"leaves out `{end}`, where the range of `{source.name}` ends")
            moved[side] = column
        return moved

    def _column_of(self, source: Source) -> str | None:
        """Returns the result's column that holds this one as it stands."""
        alike = (n for n, own in self._origins.items() if own.cells == {source} and not own.reads)
        return next(alike, None)

    def _said_beyond_the_query(self) -> Iterator[tuple[str, str]]:
        """Yields the settings that solving the query along would lose, each with its column."""
        made, settings = self._made, self._settings
        is_cut = bool(made.rests_on.get(ROWS) or made.rests_on_status)
        if self._drops_uncertainty or (is_cut and settings.uncertain_if):
            yield ROWS, "uncertain_if"
        yield from (
            (ROWS, key) for key in ("missing", "decimal", "dates") if getattr(settings, key)
        )
        for name, said in self._said.items():
            origin = self._origins[name]
            given = [(column, self._inputs[table]) for table, column in origin.used]
            kinds = {own.table.schema.field(column).type for column, own in given}
            domains = [own.description.domains.get(column) for column, own in given]
            changes_nothing = {
                "domain": not origin.reads and all(d == made.domains.get(name) for d in domains),
                "type": said.type != "symbol" and self._result[name].type in kinds,
                "blank": not any(
                    column in own.description.absent
                    if said.blank == "unknown"
                    else own.unknown(column) is not None
                    for column, own in given
                ),
                "absent_if": not is_cut and name not in made.rests_on,
            }
            yield from ((name, key) for key, own in said if own and not changes_nothing.get(key))

    def _source_key(self) -> list[str]:
        keys = [
            [self._column_of(Source(name, column)) or "" for column in own.key or own.source_key]
            for name, own in ((name, given.description) for name, given in self._inputs.items())
        ]
        is_kept = len(keys) == 1 and all(keys[0]) and not self._lineage.may_repeat
        return keys[0] if is_kept and not self._made.key else []

    def _mask(self, marks: str | None) -> Mask:
        count = len(self._result)
        return self._made.unpacked(marks, count) if marks else np.zeros(count, np.bool_)


def _taken(marks: NDArray, rows: SourceRows) -> NDArray:
    """Returns an input's marks for the result's rows. A row that comes from none has 0."""
    return np.append(marks, marks.dtype.type(0))[rows.positions]


def _repeats(marks: Mask, rows: SourceRows) -> bool:
    marked = rows.positions[_taken(marks, rows)]
    return len(np.unique(marked)) < len(marked)


def _packed(marks: Mask) -> str | None:
    return packed(marks) if marks.any() else None
