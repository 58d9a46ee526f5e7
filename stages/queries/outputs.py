"""Checks the names of a program's views, and applies a stage's `outputs` to their tables."""

import dataclasses
import functools
import re
from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.settings.outputs import OutputSettings
from ...schemas.settings.solve import SolveOptions
from ..engine.core.observer import Observer
from ..engine.language.source import Source
from ..engine.solving.views import Deadline
from ..tables.description import Description
from ..tables.spool import Spool
from ..tables.stored import AnyTable, StoredTable

_FILE_NAME = re.compile(r"(?!\.)[^/\\\x00-\x1f]+")
_MOST_NAME_BYTES = 200


def check_view_names(sources: Sequence[Source], others: Collection[str]) -> None:
    """A view's table becomes a file of its name, beside those of the stage's `others`."""
    taken = {name.lower() for name in others}
    for view in (view for source in sources if source.sql for view in source.sql.definitions):
        if not _FILE_NAME.fullmatch(view.name) or len(view.name.encode()) > _MOST_NAME_BYTES:
            raise view.place.error(
                "a view's table is kept as a file of its name, and this name is not fit for one. "
                "Use letters, digits and `_`."
            )
        if view.name.lower() in taken:
            raise view.place.error(
                f"the stage has another table `{view.name}`, from its rules or its settings. "
                "Rename one of them."
            )


def with_outputs(
    name: str,
    table: AnyTable,
    world_views: int,
    options: SolveOptions,
    inputs: Mapping[str, AnyTable],
    observer: Observer,
    deadline: Deadline,
) -> AnyTable:
    """Renames a view's columns, and adds its `no` rows. `inputs` has the table that it is over."""
    from ..engine.batches.outputs import Outputs  # Most views have no `outputs`.

    own, settings = table.column_names[:-2], options.outputs[name]
    columns = settings.columns or own
    if len(columns) != len(own):
        raise InputError(
            f"The view `{name}` has {len(own)} column{'s' * (len(own) != 1)}, and `columns` names "
            f"{len(columns)}. Leave `columns` out: a view has names of its own.",
            ("outputs", name, "columns"),
        )
    metadata = None
    if table.schema.metadata:
        described = Description.of(table.schema, name)
        untold = [new for old, new in zip(own, columns, strict=True) if old in described.untold]
        metadata = (
            dataclasses.replace(described, untold=untold).attach(pa.table({})).schema.metadata
        )
    if settings.over and not isinstance(table, StoredTable):
        flat = [field.name for field in table.schema if not pa.types.is_nested(field.type)]
        table = table.sort_by([(column, "ascending") for column in ["world_view", *flat[:-2]]])
    new_spool = functools.partial(Spool, observer.scratch)
    outputs = Outputs(world_views, inputs, observer, deadline, new_spool)
    named = OutputSettings.model_construct(columns=columns, over=settings.over)
    made = outputs.table(name, table, named, lambda _schema: metadata)
    return made if isinstance(made, StoredTable) else made.replace_schema_metadata(metadata)
