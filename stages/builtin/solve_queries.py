"""Runs a `solve` stage that has `.sql` files: compiles them, and publishes their views."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...schemas.errors import InputError, suggest
from ...schemas.settings.solve import DECISIVE_BLANKS, SolveSettings
from ..base.context import StageContext, StageResult
from ..engine.answers.answer import Answer, possible_outputs
from ..engine.core.observer import Observer
from ..engine.language.source import Source, read_sources
from ..engine.language.sql.relations import Derived, Measured
from ..engine.language.sql.walking import walk
from ..engine.solve import Interrupted, TimeLimitError
from ..engine.solving.views import Deadline, OutOfTimeError
from ..queries.keyed_tables import PRIVATE
from ..queries.mixing import arrow_type_of
from ..queries.outputs import check_view, check_view_names, with_outputs
from ..queries.program import Program, compile_program
from ..queries.query_answer import QueryAnswer
from ..queries.reach import Reach
from ..queries.results import view_tables
from ..queries.view_bounds import bound_table
from ..queries.wording import Wording, naming_the_cell
from ..tables.encoding import is_result
from ..tables.misreading import require_sure_reading
from ..tables.stored import AnyTable, in_memory

Tables = Mapping[str, AnyTable]
SolveRules = Callable[[Sequence[Source], Tables, SolveSettings, Observer], StageResult]

_PLAIN_SECONDS = 10


def table_names(sources: Sequence[Source], settings: SolveSettings) -> list[str] | None:
    """Checks the names of the stage's tables, and returns them if they can be told unsolved."""
    rules = [source for source in sources if not source.sql]
    shown = possible_outputs(rules) if rules else []
    added = [*settings.bounds, *[DECISIVE_BLANKS] * settings.decisive_blanks]
    check_view_names(sources, [*(shown or ()), *added])
    if shown is None:
        return None
    names = [*(name for source in sources if source.sql for name in source.sql.view_names), *shown]
    named = [(("outputs", name), name) for name in settings.outputs]
    named += [(("bounds", name, own.form), own.table) for name, own in settings.bounds.items()]
    for setting, name in named:
        if name not in names:
            raise InputError(f"There is no view `{name}`. {suggest(name, names, 'views')}", setting)
    return [*names, *added]


def _compiled(
    sources: Sequence[Source],
    facts: Tables,
    settings: SolveSettings,
    inputs: Tables,
    observer: Any,
    only_checks: bool = False,
) -> Program:
    """`observer` is a `Wording`, which learns the program's names."""
    table_names(sources, settings)
    observer.progress("reading the queries")
    sql = "\n".join(source.sql.file.text for source in sources if source.sql)
    require_sure_reading(list(facts.values()), sql, settings.params.values(), None)
    # A shortcut would hide from `decisive_blanks` which blanks a row rests on.
    given = sources, facts, settings, observer, settings.parameter_values
    with naming_the_cell(facts):
        program = compile_program(
            *given, shortcuts=not settings.decisive_blanks, only_checks=only_checks
        )
    observer.learn(program)
    for view in program.views:
        check_view(view, settings, inputs)
    return program


def check_queries(
    sources: Sequence[Source],
    facts: Tables,
    settings: SolveSettings,
    inputs: Tables,
    context: StageContext,
) -> Tables:
    """Returns the columns of its results, if a later `solve` reads them."""
    from ..engine.checking import check_rules
    from ..upstream.foreseeing import ForeseenView, foreseen_results

    with Wording(context, sources).rewording_errors() as observer:
        program = _compiled(sources, facts, settings, inputs, observer, only_checks=True)
        check_rules(program.sources, program.tables, program.options, observer)
    if not context.feeds_a_solve:
        return {}
    views = [
        ForeseenView(
            view.name,
            view.signature,
            [(field.name, arrow_type_of(field)) for field in view.fields],
            any(slot.may_be_untold for slot in view.slots),
        )
        for view in program.views
    ]
    options = program.options.model_copy(update={"outputs": settings.outputs})
    return foreseen_results(program.sources, program.tables, options, context.stage, views)


def solve_queries(
    sources: Sequence[Source],
    facts: Tables,
    settings: SolveSettings,
    inputs: Tables,
    context: StageContext,
    deadline: Deadline,
    solve_rules: SolveRules,
) -> StageResult:
    started = time.monotonic()
    try:
        with Wording(context, sources, deadline).rewording_errors() as observer:
            program = _compiled(sources, facts, settings, inputs, observer)
            deadline.check()
            left = {"time_limit": deadline.seconds_left()}
            options = settings.model_copy(update=dict(program.options) | left)
            solved = solve_rules(program.sources, program.tables, options, observer)
            answer = _published(program, solved.detail, solved.tables)
            tables = dict(answer.tables)
            if settings.decisive_blanks:
                from ..explain.queries.decisive import in_query_terms

                blanks = in_memory(tables[DECISIVE_BLANKS])
                tables[DECISIVE_BLANKS] = in_query_terms(blanks, program)
            if settings.plain_sql and answer.world_views:
                # It is only a summary, so it may at most double the time of a long solve.
                now = time.monotonic()
                until = min(now + max(now - started, _PLAIN_SECONDS), deadline.at or math.inf)
                views = {name: tables[name] for name in _comparable(program)}
                _compare(views, settings, inputs, context, Deadline(until))
            for name in filter(settings.outputs.__contains__, answer.views):
                output, count = settings.outputs[name], len(answer.world_views)
                tables[name] = with_outputs(
                    name, tables[name], count, output, inputs, context, deadline
                )
    except OutOfTimeError:
        raise _out_of_time(settings) from None
    except (TimeLimitError, Interrupted) as stop:
        # What was found has made-up names, and only a program of several world views finds a part.
        stop.so_far = None
        raise _out_of_time(settings) if isinstance(stop, TimeLimitError) else stop from None
    results = {name: table for name, table in tables.items() if "status" in table.column_names}
    return solved._replace(tables=tables, detail=answer._replace(tables=results))


def _out_of_time(settings: SolveSettings) -> TimeLimitError:
    return TimeLimitError(
        f"Stopped at the time limit of {settings.time_limit:g} s. Allow more time."
    )


def _published(program: Program, answer: Answer, of_engine: Tables) -> QueryAnswer:
    views = view_tables(program, answer)
    others = {name: table for name, table in of_engine.items() if not name.startswith(PRIVATE)}
    check_view_names(program.sources, others)
    others |= {
        name: bound_table(own, in_memory(others[name])) for name, own in program.bounds.items()
    }
    return QueryAnswer(views | others, answer, list(views))


def _comparable(program: Program) -> list[str]:
    """Returns the views that an unknown reaches, and that plain SQL can say."""
    published, reach = {view.name for view in program.views}, Reach(program.data)
    return [
        view.name
        for view in program.plans
        if view.name in published
        and not any(isinstance(node, Measured | Derived) for node in walk(view.relation))
        and not reach.relation(view.relation).is_certain
    ]


def _compare(
    views: Tables, settings: SolveSettings, inputs: Tables, observer: Observer, deadline: Deadline
) -> None:
    """Plain SQL gets the stage's own files and tables, and nothing that is solved along."""
    given = {name: inputs[table] for name, table in settings.facts.items()}
    # It has no way to read an earlier result, but as certain data.
    if views and not any(map(is_result, given.values())):
        from ..queries.plain import compare_with_plain_sql  # DuckDB is slow to import.

        sources, parameters = read_sources(settings.program), settings.parameter_values
        compare_with_plain_sql(sources, given, parameters, views, observer, deadline)
