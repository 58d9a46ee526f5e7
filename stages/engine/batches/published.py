"""Builds all the tables of a `solve` stage in which the row engine had a part."""

import functools
from collections.abc import Collection, Mapping

from ....schemas.settings.outputs import OutputSettings
from ....schemas.settings.solve import DECISIVE_BLANKS, SolveOptions
from ...tables.stored import AnyTable, StoredTable, in_memory
from ..answers.answer import Answer
from ..answers.descriptions import with_units
from ..core.observer import Observer
from ..solving.views import Deadline


def published_tables(
    answer: Answer,
    options: SolveOptions,
    inputs: Mapping[str, AnyTable],
    fed: Collection[str],
    observer: Observer,
    deadline: Deadline,
) -> dict[str, AnyTable]:
    """Returns the results, then the bounds, then any decisive blanks.

    `inputs` has each table by the name that `over` calls it. Those in `fed` gave the facts.
    """
    assert answer.rows
    tables = dict(answer.tables)
    if options.outputs or options.bounds:
        from ..answers.bounds.names import check_names

        check_names(options, {name: result.arity for name, result in answer.results.items()})
    of_rest = _of_bounded_rest(answer, options, inputs, fed, observer, deadline)
    stored = [name for name, table in tables.items() if isinstance(table, StoredTable)]
    if named := [
        name for name in {**options.outputs, **dict.fromkeys(stored)} if name not in of_rest
    ]:
        from .outputs import Outputs, result_metadata

        views = len(answer.world_views)
        outputs = Outputs(views, inputs, observer, deadline, answer.rows.new_spool)
        for name in named:
            settings = options.outputs.get(name, OutputSettings())
            describe = functools.partial(result_metadata, answer, name)
            tables[name] = outputs.table(name, tables[name], settings, describe)
    made = dict(of_rest)
    for byproduct, findings in answer.rows.byproducts:
        made |= byproduct.tables(findings, answer, observer, deadline)
    order = [*tables, *options.bounds, *[DECISIVE_BLANKS] * options.decisive_blanks]
    return with_units({name: (tables | made)[name] for name in order}, answer, options)


def _of_bounded_rest(
    answer: Answer,
    options: SolveOptions,
    inputs: Mapping[str, AnyTable],
    fed: Collection[str],
    observer: Observer,
    deadline: Deadline,
) -> dict[str, AnyTable]:
    """Returns the bounds on the general engine's results, and those results."""
    bounds = {name: own for name, own in options.bounds.items() if own.table in answer.relations}
    if not bounds:
        return {}
    from ..answers.bounds.stage_tables import stage_tables

    bounded = {bound.table for bound in bounds.values()}
    outputs = {name: own for name, own in options.outputs.items() if name in bounded}
    options = options.model_copy(update={"bounds": bounds, "outputs": outputs})
    read = {name: in_memory(table) for name, table in inputs.items()}
    made = stage_tables(answer, options, read, fed, observer, deadline)
    return {name: made[name] for name in [*bounded, *bounds]}
