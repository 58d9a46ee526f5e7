"""Writes small pipelines, and runs their stages in this process with no store."""

from pathlib import Path

import yaml

from kenflow.flows.pipeline.pipeline import GivenParams, full_name
from kenflow.flows.pipeline.pipeline_file import read_pipeline
from kenflow.flows.runner.attempt import Job, Surroundings, attempt
from kenflow.flows.runner.checking import check_tables
from kenflow.flows.runner.upstream import earlier_stages
from kenflow.schemas.traces.runs import RowKey

from .solving import Listener

_LOADED = {}
"""Many tests load the same table."""


def load(rows, **settings):
    """`rows` is CSV, with `/` between the lines."""
    return {"uses": "load", "rows": rows.replace(" / ", "\n") + "\n", **settings}


def sql(query, **settings):
    return {"uses": "sql", "query": query, **settings}


def solve(*texts, **settings):
    """Each text is a file of rules, or of SQL if it starts like that."""
    return {"uses": "solve", "texts": texts, **settings}


def write_pipeline(params=None, **stages):
    written = {}
    for name, given in stages.items():
        stage = written[name] = dict(given)
        if "rows" in stage:
            Path(stage.setdefault("path", f"{name}.csv")).write_text(stage.pop("rows"))
        for number, text in enumerate(stage.pop("texts", ())):
            suffix = "sql" if text.startswith("create") else "xlog" if "pred " in text else "lp"
            stage.setdefault("program", []).append(f"{name}{number or ''}.{suffix}")
            Path(stage["program"][-1]).write_text(text)
    path = Path("pipeline.yaml")
    file = {"name": "chain", "device": "cpu", "params": params or {}, "stages": written}
    path.write_text(yaml.safe_dump(file, sort_keys=False))
    return path


def checked(**stages):
    return check_tables(read_pipeline(write_pipeline(**stages), GivenParams()), Listener())


def run_stages(**stages):
    """Returns every table by its full name, and the warnings under `warnings`."""
    pipeline = read_pipeline(write_pipeline(**stages), GivenParams())
    tables, made, listener = {}, {}, Listener()

    def tables_of(references):
        return {reference.text: tables[reference.text] for reference in references}

    for stage in pipeline.stages:
        job = Job(RowKey(run_id="run", stage=stage.name), stage.settings, "cpu", stage.params, {})
        job = job._replace(
            inputs=tables_of(stage.references),
            feeds_a_solve=pipeline.feeds_a_solve(stage),
            upstream=earlier_stages(pipeline, stage, tables_of, made.__getitem__),
        )
        rows = stages[stage.name].get("rows")
        alike = repr([stage.name, stages[stage.name]])
        outcome = _LOADED.get(alike) or attempt(job, Surroundings(listener))
        if rows and not listener.warnings:
            _LOADED[alike] = outcome
        if outcome.failure:
            raise outcome.failure
        made[stage.name] = outcome.result, outcome.rules
        tables |= {full_name(stage.name, n): own for n, own in outcome.result.tables.items()}
    return tables | {"warnings": listener.warnings}


def statuses(table):
    """Returns each row's status, by its only cell or by the tuple of its cells."""
    rows = [tuple(row.values()) for row in table.to_pylist()]
    return {row[0] if len(row) == 3 else row[:-2]: row[-2] for row in rows}
