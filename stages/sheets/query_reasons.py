"""Gives the reasons for the results of a program that has queries.

The views are compiled again with no shortcut, so that each of their conditions is a rule.
"""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from ..engine.core.names import Signature
from ..engine.core.observer import Listener, Observer
from ..engine.language.sql.relations import View
from ..engine.solving.views import Deadline
from ..explain.sentences.columns import Explainer
from ..queries.data import Data
from ..queries.lowering.other_types import spelt
from ..queries.program import Program, compile_program
from ..queries.query_answer import QueryAnswer
from ..queries.results import PublishedView
from ..queries.wording import Wording
from ..tables.cells import pc, plain
from ..tables.stored import AnyTable
from ..upstream.along import Whole
from .carried import key_in
from .origins import Over, origins_in_rules, over_of
from .questions import Lineage, question, telling_columns

_QUESTION = "{} (why)"


class QueryReasons:
    """Explains the rows of some `results`. `inputs` has the tables that they may be `over`."""

    def __init__(
        self,
        whole: Whole,
        answer: QueryAnswer,
        results: Mapping[str, AnyTable],
        inputs: Mapping[str, AnyTable],
        observer: Observer,
        deadline: Deadline,
    ) -> None:
        self._whole, self._results, self._inputs = whole, results, inputs
        self._signatures = {name: own for own, name in answer.solved.table_names.items()}
        self._overs: dict[str, Over | None] = {}
        self._asked: dict[str, list[int]] = {}
        # The run has given its warnings, and a listener has no kernel chain.
        quiet = Listener(lambda _: None, observer.progress, observer.stage)
        changes = {"engine": "search", "bounds": {}, "time_limit": deadline.seconds_left()}
        settings = whole.settings.model_copy(update=changes)
        with Wording(quiet, whole.sources, deadline).rewording_errors() as compiling:
            given = whole.sources, whole.tables, settings, compiling, settings.parameter_values
            self._program = program = compile_program(
                *given, shortcuts=False, questions=self._questions
            )
        self._wording = Wording(observer, whole.sources, deadline)
        self._wording.learn(program)
        with self._wording.rewording_errors() as explaining:
            given = program.sources, program.tables, program.options, explaining, deadline
            self._explainer = Explainer(*given, _names(program))

    def _questions(self, views: Sequence[View], data: Data) -> list[View]:
        questions = []
        for view in (view for view in views if view.name in self._results):
            name, result, lineage = view.name, self._results[view.name], Lineage(view)
            if (output := self._whole.settings.outputs.get(name)) and output.over:
                key = key_in(name, result, output.over, self._inputs)
            else:
                origins = [list(lineage.origins(field)) for field in view.relation.fields]
                found = self._overs[name] = over_of(origins, data.given)
                key = found.key if found else {}
            self._asked[name] = telling_columns(view, key, result)
            questions.append(question(view, _QUESTION.format(name), self._asked[name]))
        return questions

    def over(self, name: str) -> Over | None:
        """Returns the table that a result is about."""
        if name in self._overs:
            return self._overs[name]
        rules, tables = [own for own in self._whole.sources if not own.sql], self._whole.tables
        return over_of(origins_in_rules(self._signatures[name], rules, tables), tables)

    def columns(self, name: str, rows: pa.Table) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
        """Returns `why` and `ask` for the rows of a result."""
        if name in self._asked:
            (view,) = (own for own in self._program.views if own.name == _QUESTION.format(name))
            signature, rows = view.signature, _as_atoms(view, rows, self._asked[name])
        else:
            signature = self._signatures[name]
        assert signature
        with self._wording.rewording_errors():
            why, ask = self._explainer.columns(signature, rows)
        # A column that stands for a test of a blank, as under LIKE, is settled by that blank.
        columns = (own for table in self._program.data.values() for own in table.columns)
        for column in sorted(columns, key=lambda own: -len(own.name)):
            if column.origin and column.has_unknowns:
                ask = pc.replace_substring(ask, column.name, column.origin)
        return why, ask


def _as_atoms(view: PublishedView, rows: pa.Table, positions: Sequence[int]) -> pa.Table:
    """Returns a column for each argument of the view's predicate. A null is any value."""
    arguments, names, is_refused = {}, {}, pc.equal(rows["status"], "no")
    for slot, position in zip(view.slots, positions, strict=True):
        cells = spelt(plain(rows[position])) if slot.spellings else plain(rows[position])
        arguments[slot.value] = cells.cast(pa.string()) if cells.type == pa.bool_() else cells
        names[slot.value] = rows.column_names[position]
        if slot.flag is not None:
            is_null = cells.is_null()
            flags = is_null.cast(pa.int64())
            arguments[slot.flag] = pc.if_else(pc.and_(is_null, is_refused), None, flags)
    columns = {names.get(at, f"flag {at}"): arguments[at] for at in sorted(arguments)}
    return pa.table(columns | {name: rows[name] for name in ("status", "world_view")})


def _names(program: Program) -> dict[Signature, str]:
    """Returns what the queries call each table, view and computed value."""
    names = {
        signature: gloss.name.removesuffix(_QUESTION.format(""))
        for signature, gloss in program.glossary.items()
        if gloss.kind in ("value", "result") and gloss.name
    }
    for name in program.data.given:
        if (table := program.data[name]).predicate in program.tables:
            names[Signature(table.predicate, len(table.key))] = name
    return names
