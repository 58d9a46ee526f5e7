"""Gives the tables and the predicates of earlier stages names that the program does not use."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from ..engine.core.names import Signature
from ..tables.description import snake_case
from ..tables.doubts import described
from ..tables.stored import AnyTable
from .plan import Plan, Supply
from .programs import StageProgram, predicates_of


class Given(NamedTuple):
    """A table as the joined program gets it."""

    name: str
    table: AnyTable
    predicates: dict[Signature, list[str]]


class Names:
    """An earlier stage's `rich` becomes `first_rich`. A table keeps its names where it can."""

    def __init__(self, plan: Plan) -> None:
        self._plan, own = plan, plan.own
        self._taken = {name.lower() for name in own.facts}
        self._taken |= {snake_case(view.name) for view in own.views}
        self._taken |= {name for script in own.scripts for name in script.tables}
        self.has_views = any(program.views for program in plan.programs[:-1])
        self._of_stages: dict[tuple[str, str], str] = {}
        self.stands_for: dict[str, str] = {}
        """What a user calls each name that was made up: `first.rich` for `first_rich`."""
        self.tables: dict[Supply, Given] = {}
        uses = [use for use in plan.uses if not use.supply.program]
        uses.sort(key=lambda use: (use.program is not own, use.is_without_status))
        own_supplies = {use.supply: use.name for use in uses if use.program is own}
        fed = Counter(s for supply, name in own_supplies.items() for s in _fed(supply, name))
        self._taken |= {signature.name for signature in fed}
        shared = {use.supply for use in uses if use.program is not own}
        for program, name, supply, *_ in uses:
            if supply in self.tables:
                continue
            predicates = _fed(supply, name)
            if program is own:
                views = {snake_case(view.name) for view in own.views}
                is_clash = name in (given.name for given in self.tables.values()) or (
                    supply in shared
                    and any(s in own.derived or fed[s] > 1 or s.name in views for s in predicates)
                )
            else:
                is_clash = not all(self._is_free(signature.name) for signature in predicates)
                is_clash |= "." in name or name != snake_case(name)
            self.tables[supply] = self._private(supply) if is_clash else _given(supply, name)
            self._taken |= {signature.name for signature in self.tables[supply].predicates}

    def _is_free(self, name: str) -> bool:
        sources = self._plan.own.sources
        return name.lower() not in self._taken and not any(own.mentions(name) for own in sources)

    def fresh(self, hint: str, stands_for: str = "") -> str:
        """Returns a name that is free, and that is the same in SQL and in rules."""
        stem = snake_case(hint)
        stem = name = stem if stem[:1].isalpha() else f"table_{stem}".rstrip("_")
        number = 1
        while not self._is_free(name):
            name = f"{stem}_{(number := number + 1)}"
        self._taken.add(name)
        self.stands_for[name] = stands_for or name
        return name

    def of(self, program: StageProgram, name: str) -> str:
        """Returns what a predicate, a view or a constant of a program is called."""
        if program is self._plan.own:
            return name
        key = program.stage, name.removeprefix("-")
        if key not in self._of_stages:
            words = key if program.settings else key[:1]
            self._of_stages[key] = self.fresh(
                "_".join(words), ".".join(w.split()[-1] for w in words)
            )
        return "-" * name.startswith("-") + self._of_stages[key]

    def _private(self, supply: Supply) -> Given:
        doubts = supply.doubts
        name, description = self.fresh(f"{doubts.name}_row", doubts.name), doubts.description
        cells = (own for own in doubts.table.column_names if own not in description.key)
        predicates = {
            own: self.fresh(f"{doubts.name}_{own}", f"{doubts.name}.{snake_case(own)}")
            for own in cells
            if description.key
        }
        description = replace(description, predicates=predicates)
        table = described(doubts.table, description) if predicates else doubts.table
        return Given(name, table, predicates_of(name, table.column_names, description))


def _fed(supply: Supply, name: str) -> dict[Signature, list[str]]:
    return predicates_of(name, supply.doubts.table.column_names, supply.doubts.description)


def _given(supply: Supply, name: str) -> Given:
    return Given(name, supply.doubts.table, _fed(supply, name))
