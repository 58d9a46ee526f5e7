"""Gives the reasons for the results of a program that has queries.

The views are compiled again with no shortcut, so that each of their conditions is a rule.
"""

from collections.abc import Collection, Iterator

import pyarrow as pa

from ..engine.core.names import Signature
from ..engine.core.observer import Listener, Observer
from ..engine.language.sql import relations as r
from ..engine.language.sql.expressions import Expression, Field, Read
from ..engine.solving.views import Deadline
from ..explain.sentences.columns import Explainer
from ..queries.companions import feeding, makers_of
from ..queries.lowering.other_types import spelt
from ..queries.program import Program, compile_program
from ..queries.query_answer import QueryAnswer
from ..queries.reach import uncast
from ..queries.results import PublishedView
from ..queries.wording import Wording
from ..tables.cells import pc, plain
from ..upstream.along import Whole
from ..upstream.views import with_views
from .origins import Origin, origins_in_rules


class QueryReasons:
    """Only the views that are `wanted`, and those that they or the rules read, are compiled."""

    def __init__(
        self,
        whole: Whole,
        answer: QueryAnswer,
        wanted: Collection[str],
        observer: Observer,
        deadline: Deadline,
    ) -> None:
        sources = [
            with_views(
                source, [v._replace(is_published=v.name in wanted) for v in source.sql.definitions]
            )
            if source.sql
            else source
            for source in whole.sources
        ]
        # The run has given its warnings, and a listener has no kernel chain.
        quiet = Listener(lambda _: None, observer.progress, observer.stage)
        changes = {"engine": "search", "bounds": {}, "time_limit": deadline.seconds_left()}
        settings = whole.settings.model_copy(update=changes)
        self._wording = Wording(observer, sources, deadline)
        with Wording(quiet, sources, deadline).rewording_errors() as compiling:
            given = sources, whole.tables, settings, compiling, settings.parameter_values
            self._program = program = compile_program(*given, shortcuts=False)
        self._wording.learn(program)
        self._views = {view.name: view for view in program.views}
        self._signatures = {name: own for own, name in answer.solved.table_names.items()}
        options = program.options.model_copy(update={"engine": whole.settings.engine})
        with self._wording.rewording_errors() as explaining:
            self._explainer = Explainer(
                program.sources, program.tables, options, explaining, deadline, _names(program)
            )

    def origins(self, name: str) -> list[list[Origin]]:
        program = self._program
        if name not in self._views:
            rules = [source for source in program.sources if not source.sql]
            return origins_in_rules(self._signatures[name], rules, program.data.given)
        (view,) = (view for view in program.plans if view.name == name)
        makers = makers_of([view])

        def of_field(field: Field) -> Iterator[Origin]:
            for maker in makers.get(field, ()):
                if isinstance(maker, r.Scan):
                    yield Origin(maker.table, field.name)
                for value in map(uncast, _passed_on(maker, field)):
                    yield from of_field(value.field) if isinstance(value, Read) else ()

        return [list(of_field(field)) for field in view.relation.fields]

    def columns(self, name: str, rows: pa.Table) -> tuple[pa.Array, pa.Array]:
        """Returns `why` and `ask` for the rows of a result."""
        view = self._views.get(name)
        signature = view.signature if view else self._signatures[name]
        assert signature
        with self._wording.rewording_errors():
            return self._explainer.columns(signature, _as_atoms(view, rows) if view else rows)


def _passed_on(relation: r.Relation, field: Field) -> list[Expression]:
    """Returns the values that a relation gives as this field."""
    at = relation.fields.index(field)
    match relation:
        case r.Group():
            return list(relation.keys[at : at + 1])
        case r.Compared():
            return feeding(relation, field)[:1]
        case r.Project() | r.Use() | r.UnionAll() | r.Recursion():
            return feeding(relation, field)
    return []


def _as_atoms(view: PublishedView, rows: pa.Table) -> pa.Table:
    """Returns a column for each argument of the view's predicate. A null is any value."""
    arguments, is_refused = {}, pc.equal(rows["status"], "no")
    for slot, column in zip(view.slots, rows.columns, strict=False):
        cells = spelt(plain(column)) if slot.spellings else plain(column)
        arguments[slot.value] = cells.cast(pa.string()) if cells.type == pa.bool_() else cells
        if slot.flag is not None:
            is_null = cells.is_null()
            flags = is_null.cast(pa.int64())
            arguments[slot.flag] = pc.if_else(pc.and_(is_null, is_refused), None, flags)
    columns = {f"arg{at + 1}": arguments[at] for at in sorted(arguments)}
    return pa.table(columns | {name: rows[name] for name in ("status", "world_view")})


def _names(program: Program) -> dict[Signature, str]:
    """Returns what the queries call each computed value."""
    return {
        signature: gloss.name
        for signature, gloss in program.glossary.items()
        if gloss.kind == "value" and gloss.name
    }
