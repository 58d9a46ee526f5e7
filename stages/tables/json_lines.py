"""Reads JSON Lines. The cells come out as text, so that a number keeps every digit."""

import io
import json
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any

import pyarrow as pa

from ...schemas.errors import InputError
from .description import Description
from .intake import Intake
from .limits import require_few_columns, require_modest_table

_BATCH_ROWS = 2**13
_FORM = 'Write one object on each line, as in {"id": 1, "name": "Ann"}.'

Record = dict[str, Any]


def read_json_lines(content: bytes, intake: Intake) -> tuple[pa.Table, Description]:
    intake.settle_format("JSON Lines", "encoding")
    empty_rows: list[int] = []
    records = _records(content, intake.source, empty_rows)
    names: dict[str, None] = {}
    batches, rows = [], 0
    while batch := list(islice(records, _BATCH_ROWS)):
        for record in batch:
            if not record.keys() <= names.keys():
                names |= dict.fromkeys(record)
        rows += len(batch)
        require_few_columns(len(names), intake.source)
        require_modest_table(8 * rows * len(names), len(content), intake.source)
        try:
            batches.append(
                pa.table(
                    {name: pa.array([r.get(name) for r in batch], pa.string()) for name in names}
                )
            )
        except UnicodeError:
            raise InputError(
                f"{intake.source} has half of a character, such as \\ud83d alone. Remove it."
            ) from None
        if batches[-1].num_rows < len(batch):
            raise InputError(f"{intake.source}:1: the objects have no keys. {_FORM}")
    if not batches:
        raise InputError(f"{intake.source}:1: the file is empty. {_FORM}")
    table = pa.concat_tables(batches, promote_options="default")
    return table, Description(intake.source, 1, empty_rows)


def _object(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        keys = sorted(key for key, _ in pairs)
        raise KeyError(next(key for key, after in pairwise(keys) if key == after))
    return record


def _records(content: bytes, source: str, empty_rows: list[int]) -> Iterator[Record]:
    as_text = json.JSONDecoder(
        object_pairs_hook=_object, parse_int=str, parse_float=str, parse_constant=str
    )
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(content), "utf-8"), 1):
        if line.isspace():
            empty_rows.append(number)
            continue
        try:
            record = as_text.decode(line)
            if not isinstance(record, dict):
                raise InputError(f"{source}:{number}: this is not an object. {_FORM}")
            for name, value in record.items():
                if isinstance(value, bool):
                    record[name] = "true" if value else "false"
                elif isinstance(value, dict | list):
                    record[name] = json.dumps(json.loads(line)[name], ensure_ascii=False)
        except KeyError as key:
            raise InputError(f"{source}:{number}: the key {key} is repeated. Remove one.") from None
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", "it is too deep or too long")
            raise InputError(f"{source}:{number}: this is not JSON ({reason}). {_FORM}") from None
        yield record
