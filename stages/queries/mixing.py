"""Lets the queries of a program read what its `.lp` and `.xlog` files derive, as tables."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from ...schemas.settings.solve import SolveOptions
from ..engine.analysis.held_values import Held, HeldValues, rules_as_text
from ..engine.answers.answer import table_names
from ..engine.answers.result_rows import arrow_type
from ..engine.core.names import HIDDEN, Signature
from ..engine.language.dependencies import Dependencies
from ..engine.language.places import Place
from ..engine.language.source import Source, rules_in
from ..engine.language.sql.expressions import BOOLEAN, INTEGER, NULL, QUOTIENT, TEXT, Field, Type
from ..engine.language.sql.relations import Derived, Scan, View
from ..engine.language.sql.resolving import resolve
from ..engine.language.sql.script import Script
from ..engine.language.sql.types import DATE, TIMESTAMP
from ..tables.description import snake_case
from .data import Data
from .keyed_tables import PRIVATE

_TYPES = {
    "integer": INTEGER,
    "decimal": QUOTIENT,
    "date": DATE,
    "timestamp": TIMESTAMP,
    "text": TEXT,
}
_SAMPLES = {"integer": 1, "decimal": 0.5, "text": "text", "boolean": True}


class MixedCatalog(Mapping[str, Scan | Derived]):
    """The tables, and each derived predicate under the name that its result table would have."""

    def __init__(
        self,
        sources: Sequence[Source],
        data: Data,
        options: SolveOptions,
        parameters: Mapping[str, object],
    ) -> None:
        self._data, self._options, self._parameters = data, options, parameters
        self._scripts = [source.sql for source in sources if source.sql]
        self._rules = [source for source in sources if not source.sql]
        self._views = {snake_case(v.name): v for own in self._scripts for v in own.definitions}
        self.added: list[Source] = []
        """Rules that give SQL as text what the others hold as names."""
        self._derived: dict[str, Derived] = {}
        self._pending: set[str] = set()
        read = {name for view in self._views.values() for name in view.tables}
        taken = {name.lower() for name in data.given} | {
            v.name.lower() for v in self._views.values()
        }
        self._names = {}
        if read - taken:
            named = table_names(sorted(self._places)).items()
            self._names = {name: own for own, name in named if name.lower() not in taken}

    def __iter__(self) -> Iterator[str]:
        return iter([*self._data.given, *self._names])

    def __len__(self) -> int:
        return len(self._data.given) + len(self._names)

    def __getitem__(self, name: str) -> Scan | Derived:
        if name not in self._names:
            return self._data.catalog[name]
        if name not in self._derived:
            self._derived[name] = self._relation(name)
        return self._derived[name]

    @functools.cached_property
    def _places(self) -> dict[Signature, Place]:
        """Each derived predicate, and a rule for it."""
        return {
            signature: rule.place
            for rule in rules_in(self._rules, facts=True)
            for head in rule.heads
            for signature in head.atom.signatures
            if not signature.name.startswith(HIDDEN)
        }

    def _relation(self, name: str) -> Derived:
        signature = self._names[name]
        place = self._places[signature]
        if name in self._pending:
            raise place.error(
                f"a view reads `{signature}`, whose rules read that view. Write the recursion in "
                "one language: in rules, or with WITH RECURSIVE."
            )
        self._pending.add(name)
        samples = {snake_case(view.name): _sample(view) for view in self._views_below(signature)}
        tables = {**self._data.given, **samples}
        held = HeldValues(self._rules, tables, self._options.constants).of(signature)
        if samples:  # a view's texts are not those of its sample
            held = [own._replace(texts=None) for own in held]
        for at, own in enumerate(held, 1):
            if own.obstacle:
                raise place.error(
                    f"a view reads `{signature}`, whose argument {at} holds {own.obstacle}, and a "
                    "column has one type. Derive a predicate with plain numbers or text for it."
                )
        if any(own.spelt for own in held):
            target = f"{PRIVATE}text{len(self.added)}_{snake_case(name)}"
            text = rules_as_text(signature.name, target, held, range(len(held)))
            self.added.append(Source.parse_anew(Path(f"<{name} as text>"), text.encode()))
            signature = signature._replace(name=target)
        output = self._options.outputs.get(name)
        headers = [f"arg{at}" for at in range(1, len(held) + 1)]
        headers = output.columns if output and len(output.columns) == len(held) else headers
        return Derived(
            tuple(map(Field, headers, map(_type, held))), signature, [own.texts for own in held]
        )

    @functools.cached_property
    def _graph(self) -> Dependencies[str]:
        """Goes by name, through the rules alone."""
        return Dependencies(
            ([head.atom.name for head in rule.heads], (read.atom.name for read in rule.literals()))
            for rule in rules_in(self._rules)
        )

    def _views_below(self, signature: Signature) -> list[View]:
        """Resolves the views that a predicate's rules read, since its types follow from theirs."""
        read = self._graph.below([signature.name]) & self._views.keys()
        by_name = {view.name.lower(): view for view in self._views.values()}
        graph = Dependencies(([name], view.tables) for name, view in by_name.items())
        needed = graph.below(self._views[name].name.lower() for name in read)
        scripts = [_with_only(script, needed.__contains__) for script in self._scripts]
        views = resolve(scripts, self, self._parameters)
        return [view for view in views if snake_case(view.name) in read]


def _with_only(script: Script, is_kept: Callable[[str], bool]) -> Script:
    kept = tuple(view for view in script.definitions if is_kept(view.name.lower()))
    return dataclasses.replace(script, definitions=kept)


def _type(held: Held) -> Type:
    return BOOLEAN if held.is_boolean else _TYPES.get(held.kind or "", NULL)


def arrow_type_of(field: Field) -> pa.DataType:
    kind = field.type.kind
    if kind == "boolean":
        return pa.bool_()
    return pa.string() if kind in ("null", "other") else arrow_type(kind)


def _sample(view: View) -> pa.Table:
    """Returns a table with the types of a view, and one row."""
    columns = [
        pa.array([_SAMPLES[field.type.kind]]).cast(arrow_type_of(field))
        if field.type.kind in _SAMPLES
        else pa.array([0], pa.timestamp("us")).cast(arrow_type_of(field))
        for field in view.relation.fields
    ]
    return pa.table(columns, [f"c{at}" for at in range(len(columns))])
