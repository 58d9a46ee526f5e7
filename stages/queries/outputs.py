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
from ..tables.description import Description, snake_case
from ..tables.spool import Spool
from ..tables.stored import AnyTable, StoredTable
from .results import PublishedView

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


def check_view(view: PublishedView, options: SolveOptions, inputs: Mapping[str, AnyTable]) -> None:
    """Finds before solving what would keep its table from being published."""
    for field in view.fields:
        if "INTERVAL" in field.type.name or "UNION(" in field.type.name:
            raise view.place.error(
                f"the column `{field.name}` is of a type that Parquet cannot store "
                f"({field.type.name}). Cast it to text or a number; `epoch(...)` gives seconds."
            )
    if (settings := options.outputs.get(view.name)) is None:
        return
    own = [field.name for field in view.fields]
    if len(columns := settings.columns or own) != len(own):
        raise InputError(
            f"The view `{view.name}` has {len(own)} column{'s' * (len(own) != 1)}, and `columns` "
            f"names {len(columns)}. Leave `columns` out: a view has names of its own.",
            ("outputs", view.name, "columns"),
        )
    if settings.over is None:
        return
    key = Description.of(inputs[settings.over].schema, settings.over).key
    named = {snake_case(name) for name in columns}
    if key and len(key) > len(own):
        fault = f"lacks part of the key of `{settings.over}`. Select {', '.join(key)}"
    elif not key and named.isdisjoint(map(snake_case, inputs[settings.over].column_names)):
        fault = f"shares no column with `{settings.over}`, which has no key. Give that a `key`"
    else:
        return
    raise InputError(f"The view `{view.name}` {fault}.", ("outputs", view.name, "over"))


def with_outputs(
    name: str,
    table: AnyTable,
    world_views: int,
    settings: OutputSettings,
    inputs: Mapping[str, AnyTable],
    observer: Observer,
    deadline: Deadline,
) -> AnyTable:
    """Renames a view's columns, and adds its `no` rows. `inputs` has the table that it is over."""
    from ..engine.batches.outputs import Outputs  # Most views have no `outputs`.

    own = table.column_names[:-2]
    columns = settings.columns or own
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
