"""A kind of stage that says how much of each column is blank."""

from collections.abc import Mapping

import pyarrow as pa

import kenflow  # pyright: ignore[reportMissingImports]


class Settings(kenflow.StageSettings):
    input: kenflow.TableName
    warn_above: int = 100


def count_blanks(
    settings: Settings, inputs: Mapping[str, pa.Table], context: kenflow.StageContext
) -> pa.Table:
    table = inputs[settings.input]
    rows = []
    for name in table.column_names:
        context.progress(f"counting {name}")
        blanks = table[name].null_count
        percent = 100 * blanks // max(1, len(table))
        if percent > settings.warn_above:
            context.warn(f"{percent}% of `{name}` is blank.")
        rows.append({"name": name, "blanks": blanks, "percent": percent})
    return pa.Table.from_pylist(rows)


profile = kenflow.StageKind(Settings, count_blanks)
