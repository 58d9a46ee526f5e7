"""Reads the live rows of a Delta Lake table, whose folder also keeps those that were deleted."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.settings.addresses import Address
from .cells import has_several_values
from .intake import Intake
from .limits import require_modest_table


def read_delta(folder: Path | Address, intake: Intake) -> pa.Table:
    intake.settle_format("Delta Lake", "version")
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InputError(
            f"{folder} is a Delta Lake table. Install its reader: pip install deltalake",
            ("path",),
        ) from None
    place, options, safe = _reached(folder)
    try:
        delta = DeltaTable(place, storage_options=options)
        if (version := intake.settings.version) != "latest":
            if version > delta.version():
                raise InputError(
                    f"{folder} has no version {version}. Its latest is {delta.version()}.",
                    ("version",),
                )
            delta.load_as_version(version)
        schema = pa.schema(delta.schema().to_arrow())
        names = [name for name in schema.names if intake.wants(name)] or schema.names[:1]
        schema = pa.schema(map(schema.field, names))
        stored = sum(pa.table(delta.get_add_actions())["size_bytes"].to_pylist())
        batches, size = [], 0
        for batch in pa.RecordBatchReader.from_stream(delta.scan(names)):
            batches.append(batch.cast(schema))
            require_modest_table(size := size + batches[-1].nbytes, stored, folder)
    except (DeltaError, pa.ArrowException, OSError) as error:
        reason = safe(str(error))
        raise InputError(f"{folder} is not readable as a Delta Lake table.\n{reason}") from None
    intake.decide("version", delta.version())
    # Its rows come in no fixed order, and their numbers must be the same on every run.
    order = [(field.name, "ascending") for field in schema if not has_several_values(field.type)]
    table = pa.Table.from_batches(batches, schema)
    return table.sort_by(order) if order else table


def _reached(folder: Path | Address) -> tuple[str, dict[str, str] | None, Callable[[str], str]]:
    """Returns its place and options for deltalake, and what takes secrets out of a message."""
    if isinstance(folder, Path):
        return str(folder.resolve()), None, str
    from ..base import buckets

    return str(folder), buckets.delta_options(folder), buckets.without_credentials
