"""Runs a pipeline of tensor stages in this process."""

import json
from pathlib import Path

import pyarrow.parquet as pq

from kenflow.flows.pipeline.pipeline import GivenParams
from kenflow.flows.pipeline.pipeline_file import read_pipeline
from kenflow.flows.runner.graph import run_locally
from kenflow.flows.runner.run import Run
from kenflow.stages.store.layout import Store

from .solving import Listener


def run_stages(audits=None, listener=None, **stages):
    """Runs a pipeline with these stages, and returns their results."""
    file = Path("pipeline.yaml")
    content = {"name": "tensors", "stages": stages, "audits": audits or {}}
    file.write_text(json.dumps(content, indent=1))
    pipeline = read_pipeline(file, GivenParams())
    pipeline.check_inputs()
    run = Run(pipeline, Store.open(None, create=True), listener or Listener())
    with run.recording():
        run_locally(run)
    return {name: result.tables for name, result in run.results.items()}


def traced(table):
    files = Store.open(None).trace_files(table)
    return [row for file in files for row in pq.read_table(file).to_pylist()]


def tensor(table, column):
    return table[column].combine_chunks().to_numpy_ndarray()
