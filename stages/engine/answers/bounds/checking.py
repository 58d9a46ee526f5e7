"""Finds the mistakes in `outputs` and `bounds` that show before anything is solved."""

from collections.abc import Mapping

import pyarrow as pa

from .....schemas.settings.outputs import OutputSettings
from .....schemas.settings.solve import SolveSettings
from ...language.rules import Rules
from ...language.source import read_sources
from ...language.xlog.checks import default_semantics
from ..result_rows import Relation
from .groups import Fields
from .names import expected_arities
from .outputs import describe_output


def check_columns(settings: SolveSettings, inputs: Mapping[str, pa.Table]) -> None:
    """Tries them on results with no rows."""
    if not settings.outputs and not settings.bounds:
        return
    sources = read_sources(settings.program)
    rules = Rules(sources, settings.constants, settings.semantics or default_semantics(sources))
    named = {name: len(one.columns) for name, one in settings.outputs.items() if one.columns}
    facts = {table: inputs[table] for table in settings.facts.values()}
    for table, arity in (expected_arities(settings, rules) or named).items():
        relation = Relation.empty(arity)._replace(arguments=[pa.array([], pa.int64())] * arity)
        described = settings.outputs.get(table, OutputSettings())
        fields = Fields(describe_output(table, relation, described, inputs), facts)
        for name, bound in settings.bounds.items():
            if bound.table == table:
                fields.groups(bound.by, ("bounds", name, "by"))
                fields.weights(bound.column, ("bounds", name, "sum"))
