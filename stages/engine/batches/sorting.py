"""Sorts a table that comes in pieces: in memory if it is small, and otherwise by DuckDB on disk."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ....schemas.errors import KenflowError
from ...tables.cells import pc
from ...tables.stored import ROWS_AT_ONCE


def sorted_pieces(
    pieces: Iterable[pa.Table], schema: pa.Schema, keys: Sequence[int], scratch: Path | None
) -> Iterator[pa.Table]:
    """Sorts by the columns at these positions, nulls last. With no `scratch`, it uses no disk."""
    if scratch is None:
        whole = pa.concat_tables([schema.empty_table(), *pieces]).combine_chunks()
        yield whole.take(pc.sort_indices(whole, [(at, "ascending") for at in keys]))
        return
    import duckdb

    from ...tables.database import connect_spilling, quote_text

    # DuckDB ignores the case of names, and the user's may differ in nothing else.
    numbered = pa.schema([(f"c{at}", kind) for at, kind in enumerate(schema.types)])
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        # A file, so that no thread of DuckDB's has to run the Python that makes the pieces.
        draft = Path(folder) / "unsorted.parquet"
        with pq.ParquetWriter(draft, numbered, use_dictionary=False) as writer:
            for piece in pieces:
                writer.write_table(piece.rename_columns(numbered.names))
        order = ", ".join(f"c{at} nulls last" for at in keys)
        try:
            with connect_spilling(Path(folder)) as connection:
                query = connection.sql(
                    f"from read_parquet({quote_text(str(draft))}) order by {order}"
                )
                for batch in query.to_arrow_reader(ROWS_AT_ONCE):
                    yield pa.Table.from_batches([batch]).rename_columns(schema.names).cast(schema)
        except (duckdb.IOException, duckdb.OutOfMemoryException) as failure:
            raise KenflowError(
                f"A large result could not be sorted in {scratch}: {failure}. "
                "Make room there, or use another --store."
            ) from failure
