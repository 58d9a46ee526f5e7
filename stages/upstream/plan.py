"""Decides which of a solve's tables it can take as they are, and which stages it solves along."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...schemas.errors import InputError
from ...schemas.settings.stage import as_sql_value
from ..base.scratch import temporary_scratch
from ..engine.core.names import Signature
from ..engine.language.source import Source, with_default_queries
from ..engine.language.tree import Rule
from ..tables.description import ROWS
from ..tables.doubts import Doubts
from ..tables.sheets import plain_result, sheet_columns
from ..tables.stored import AnyTable, in_memory
from .earlier import Upstream, stage_of
from .forms import (
    as_for_sql,
    columns_by_rule,
    form_of,
    has_nulls,
    known_rows,
    short_form,
    with_source_key,
)
from .programs import (
    StageProgram,
    looks_for_missing,
    predicates_of,
    with_given_constants,
)

if TYPE_CHECKING:
    from ..engine.language.sql.script import Definition

_READ_STATUS = "read its `status`, which takes its rows as certain data"


@dataclass(eq=False)
class Supply:
    """Gives the rows of a table: the table itself, or the `program` that made it."""

    doubts: Doubts
    program: StageProgram | None = None
    read: set[str] = field(default_factory=set)
    """The columns that any program reads."""
    advice: str = ""
    """What an error in solving it along must add."""


class Use(NamedTuple):
    """Some rules or views of one program that read a table under one name, and in one way."""

    program: StageProgram
    name: str
    supply: Supply
    is_without_status: bool
    rules: Mapping[Rule, set[str]] | None
    """Each with the columns that it reads. None for all rules, where the table has a key."""
    views: "Collection[Definition]" = ()


def cures(stage: str) -> str:
    return (
        f"Move the query of stage `{stage}` into the program, as a view of a `.sql` file. "
        "Or say `blanks: null` on that stage, for plain SQL, to which a blank is NULL."
    )


class Plan:
    """Holds the programs of a solve, each after those that it reads, and how they read tables."""

    def __init__(
        self, own: StageProgram, tables: Mapping[str, AnyTable], upstream: Upstream
    ) -> None:
        self.own, self._upstream = own, upstream
        self._forced: set[str] = set()
        """The tables that hold a second copy of some unknown."""
        self._plain: dict[str, AnyTable] = {}
        """Sheets, without the columns that `carry` and `why` add."""
        while True:
            self.programs: list[StageProgram] = []
            self.uses: list[Use] = []
            self._supplies: dict[tuple[str, str], Supply] = {}
            self._add(own, tables)
            if not (copy := next(self._copies(), None)):
                return
            self._forced.add(copy)

    def _add(self, program: StageProgram, tables: Mapping[str, AnyTable]) -> None:
        for name, reference in program.facts.items():
            try:
                doubts = self._original(reference, tables[reference])
                self.uses += self._uses(program, name, with_source_key(program, name, doubts))
            except InputError as error:
                if program is self.own and error.setting == ():
                    raise InputError(str(error), ("facts", name)) from None
                raise
        self.programs.append(program)

    def _original(self, reference: str, table: AnyTable) -> Doubts:
        """Looks through a stage of the user's own that has passed a table on as it was."""
        earlier = self._upstream.get(stage_of(reference))
        if earlier and not (earlier.settings or earlier.query):
            for name, given in earlier.inputs.items():
                if given.schema.equals(table.schema, True) and in_memory(given) == in_memory(table):
                    return self._original(name, given)
        return Doubts(reference, table)

    def _uses(self, program: StageProgram, name: str, given: Doubts) -> Iterator[Use]:
        """A sheet is read as a plain result, but by a view that names a column beyond that."""
        added = sheet_columns(given.table.schema) if given.statuses else []
        doubts = given
        if added and Signature(name, len(given.table.column_names)) not in program.read:
            if given.name not in self._plain:
                self._plain[given.name] = plain_result(given.table, temporary_scratch())
            doubts = Doubts(given.name, self._plain[given.name])
        headers, description = doubts.table.column_names, doubts.description
        fed = predicates_of(name, headers, description)
        in_rules = {column for own in fed.keys() & program.read for column in fed[own]}
        views, in_views = program.views_over(name), program.columns_in_views(name, headers)
        short = short_form(name, doubts)
        has_short_form = short in program.read and not (in_rules and short in program.derived)
        if not (in_rules or views or has_short_form):
            if program is self.own:
                yield Use(program, name, self._supply(doubts, form_of(doubts)), False, None)
            return
        if description.key and in_rules:
            is_read = not in_rules.isdisjoint(doubts.status_columns)
            yield self._use(program, name, doubts, in_rules, is_read)._replace(rules=None)
        elif not description.key:
            by_row = defaultdict[bool, dict[Rule, set[str]]](dict)
            for rule, read in columns_by_rule(program, name, doubts):
                is_read = not read.isdisjoint(doubts.status_columns)
                is_read |= looks_for_missing(rule) and has_nulls(doubts, read)
                by_row[is_read][rule] = read
            if Signature(name, len(headers)) in program.shown:
                yield self._use(program, name, doubts, set(headers), True)
            for is_read, rules in by_row.items():
                read = set[str]().union(*rules.values())
                yield self._use(program, name, doubts, read, is_read)._replace(rules=rules)
            if has_short_form:
                yield self._use(program, name, doubts, set(doubts.data_columns), False)
        if views:
            from .views import reads_column

            # A row with a null that rests on a blank stands for any number, and SQL can count.
            in_views.update(doubts.untold)
            for is_read in (True, False):
                own = [v for v in views if reads_column(v, name, doubts.status_columns) == is_read]
                whole = [v for v in own if added and (is_read or reads_column(v, name, added))]
                if plain := [view for view in own if view not in whole]:
                    use = self._use(program, name, as_for_sql(doubts), in_views, is_read)
                    yield use._replace(views=plain)
                if whole:
                    read = in_views | program.columns_in_views(name, added)
                    use = self._use(program, name, as_for_sql(given), read, is_read)
                    yield use._replace(views=whole)

    def _use(
        self, program: StageProgram, name: str, doubts: Doubts, read: set[str], is_data: bool
    ) -> Use:
        """`is_data` says that it reads a result's status, or asks which cells are null."""
        description = doubts.description
        is_without_status = bool(doubts.statuses) and not is_data
        reasons = [description.rests_on.get(column) for column in (ROWS, *sorted(read))]
        if doubts.name in self._forced:
            reasons.append(f"`{doubts.name}` has unknowns that another of its tables has too")
        if is_without_status:
            reasons.append(description.rests_on_status)
            if "possible" in doubts.other_statuses:
                reasons.append(f"`{doubts.name}` has rows that are only possible")
            if description.statuses is None:
                untold = sorted(read.intersection(doubts.untold))
                reasons += (f"`{column}` of `{doubts.name}` rests on a blank" for column in untold)
        if reason := next(filter(None, reasons), None):
            supply = self._solved(doubts, reason, read, is_data)
        elif is_without_status and doubts.other_statuses:
            supply = self._supply(
                Doubts(doubts.name, known_rows(doubts)), f"known {form_of(doubts)}"
            )
        else:
            supply = self._supply(doubts, form_of(doubts))
        supply.read |= read
        return Use(program, name, supply, is_without_status, {})

    def _supply(self, doubts: Doubts, form: str) -> Supply:
        return self._supplies.setdefault((doubts.name, form), Supply(doubts))

    def _solved(self, doubts: Doubts, reason: str, read: set[str], is_data: bool) -> Supply:
        stage, own_blanks = stage_of(doubts.name), doubts.description.own_blanks
        if doubts.description.key:  # to rules, such a cell is unknown
            missing = doubts.description.unmatched
            own_blanks = {name: f"blanks of its own in `{name}`" for name in missing} | own_blanks
        earlier, fault = self._upstream.get(stage), f"{reason[0].upper()}{reason[1:]}"
        if doubts.statuses and (added := sheet_columns(doubts.table.schema)):
            raise InputError(f"{fault}. {_cures_for_sheet(added, is_data)}", ())
        if not earlier or not (earlier.settings or earlier.query):
            raise InputError(f"{fault}. {_cures_without_rules(doubts, bool(earlier))}", ())
        if not earlier.has_one_world_view:
            raise InputError(
                f"{fault}, and stage `{stage}` has several world views, so their dependence cannot "
                f"be carried. Choose one by its `world_view`, and {_READ_STATUS}.",
                (),
            )
        if said := next(filter(None, map(own_blanks.get, (ROWS, *sorted(read)))), None):
            raise InputError(
                f"{fault}. It cannot be solved along with the program, since it has {said}.\n"
                "Give such settings where the table is loaded, and `blank: absent` to a column in "
                f"which the query makes NULL. Or else: {cures(stage)}",
                (),
            )
        if is_data:
            raise InputError(
                f"{fault}, so it has no one `status` or `missing` to read. {cures(stage)}", ()
            )
        supply = self._supply(doubts, "solved")
        cure = cures(stage) if earlier.query else f"Or {_READ_STATUS}."
        supply.advice = f"{fault}, so stage `{stage}` is solved along with the program. {cure}"
        supply.program = next((own for own in self.programs if own.stage == stage), None)
        if not supply.program:
            supply.program = self._program(stage, supply.advice)
            self._add(supply.program, earlier.inputs)
        return supply

    def _program(self, stage: str, advice: str) -> StageProgram:
        earlier = self._upstream[stage]
        if settings := earlier.settings:
            sources = with_default_queries([Source.parse_anew(*file) for file in earlier.rules])
            sources = with_given_constants(stage, sources, settings.constants)
            facts, values = settings.facts, settings.parameter_values
        else:
            text = str(earlier.query).encode()
            sources = [Source.parse_anew(Path(f"<stage {stage}>.sql"), text, advice)]
            facts = {reference: reference for reference in earlier.inputs}
            values = {name: as_sql_value(value) for name, value in earlier.params.items()}
        if any(source.sql for source in sources):
            from .views import with_values

            sources = [with_values(source, values) for source in sources]
        return StageProgram(stage, sources, facts, settings)

    def _copies(self) -> Iterator[str]:
        """Yields the tables that are read beside another that has the same unknowns."""
        holders = defaultdict[str, list[Doubts]](list)
        in_play = {use.supply for use in self.uses if not use.supply.program and use.supply.read}
        supplies = [supply for supply in self._supplies.values() if supply in in_play]
        if len(supplies) < 2 or not any(own.doubts.description.copies for own in supplies):
            return
        by_row = {u.supply for u in self.uses if not u.supply.doubts.description.key}
        by_row -= {use.supply for use in self.uses if use.views}
        for supply in supplies:
            # To rules, a blank in a table with no key is the constant `missing`.
            for column in (ROWS, *(() if supply in by_row else sorted(supply.read))):
                for root in supply.doubts.roots(column):
                    holders[root].append(supply.doubts)
        for sharing in (own for own in holders.values() if len(set(own)) > 1):
            yield from (doubts.name for doubts in sharing if doubts.description.copies)


def _cures_for_sheet(added: Collection[str], is_data: bool) -> str:
    return (
        f"Leave out `{'`, `'.join(added)}`, which `carry` or `why` added, and join the table "
        "that it is `over` for the columns that you need." + f" Or {_READ_STATUS}." * (not is_data)
    )


def _cures_without_rules(doubts: Doubts, is_own_stage: bool) -> str:
    if is_own_stage:
        return (
            "A stage of your own cannot be solved along with the program. Move it before the "
            "unknowns come in, or put a `sql` stage before it that takes its table as certain "
            "data: one that reads `status`, or says `blanks: null`."
        )
    if doubts.statuses or doubts.description.rows_with_status:
        return (
            "Its rows may depend on each other, and the rules that made them are not at hand. "
            f"Solve both programs as one, or as two stages of one pipeline. Or {_READ_STATUS}."
        )
    return (
        "Solve it as a stage of the pipeline that made it. Or to take it as it stands, give "
        "`table.replace_schema_metadata()`."
    )
