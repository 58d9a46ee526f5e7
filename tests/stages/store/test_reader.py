"""The views of the trace tables."""

from kenflow.schemas.traces.arrow import trace_schema
from kenflow.schemas.traces.catalog import TRACE_TABLES
from kenflow.stages.store.layout import Store
from kenflow.stages.store.reader import open_traces


def test_a_table_with_no_files_has_the_columns_and_types_of_its_record():
    with open_traces(Store.open(None, create=True)) as connection:
        for table, record in TRACE_TABLES.items():
            ours = connection.sql(f"from {table}")
            expected = connection.from_arrow(trace_schema(record).empty_table())
            assert (ours.columns, ours.types) == (expected.columns, expected.types), table
