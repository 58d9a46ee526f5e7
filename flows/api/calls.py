"""Defines `kenflow.solve` and `kenflow.run`, which do what the commands of those names do."""

import contextlib
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, Literal

from ...schemas.errors import InputError, Setting, StoppedError, suggest
from ...schemas.settings.solve import SolveSettings
from ...schemas.settings.stage import StageSettings, as_text
from ...schemas.settings.tables import LoadSettings, TableSettings
from ...schemas.traces.plain_sql import by_view
from ...schemas.traces.runs import DevicePolicy
from ...stages.base.files import shipped_files
from ...stages.store.layout import Store
from ..pipeline.narrowing import with_fewer_columns_fetched
from ..pipeline.pipeline import SOLVE_STAGE, GivenParams, Pipeline, Stage, full_name, references_in
from ..pipeline.validation import validate
from ..runner.run import Run
from .inputs import RulesAsText, TableLike, given_table, program_of
from .reporting import StrPath, reporting, store_path
from .results import Results, Solution


def solve(
    rules: StrPath | Sequence[StrPath] | None = None,
    facts: Mapping[str, TableLike | StrPath] | None = None,
    *,
    sql: str | None = None,
    params: Mapping[str, object] | None = None,
    keys: Mapping[str, str | Sequence[str]] | None = None,
    domains: Mapping[str, Any] | None = None,
    load: Mapping[str, Mapping[str, Any]] | None = None,
    constants: Mapping[str, object] | None = None,
    semantics: Literal["g94", "k15", "s16", "faeel"] | None = None,
    world_views: int | Literal["unique", "all"] | None = None,
    outputs: Mapping[str, Mapping[str, Any]] | None = None,
    bounds: Mapping[str, Mapping[str, Any]] | None = None,
    verify: bool = False,
    why: bool = False,
    decisive_blanks: bool = False,
    evidence: bool = False,
    plain_sql: bool = True,
    device: DevicePolicy = "auto",
    engine: Literal["auto", "rows", "kernel", "search"] = "auto",
    threads: int | None = None,
    time_limit: float | None = None,
    memory_limit: int | str | None = None,
    store: StrPath | Literal[False] | None = None,
) -> Solution:
    """Finds what is known, and what is only possible, by some SQL or rules over some tables.

    `sql` is text: views, or one SELECT, whose table is `result`. `params` has its `${values}`.
    `rules` is the text of rules, a path, or a list of them. `facts` names the tables. `keys` loads
    a table by key, which rules need for its blanks to be unknowns; `domains` says what blanks may
    hold, by "table.column"; `load` has any other setting of the `load` stage, by table. The rest
    are the settings of the `solve` stage. The run is recorded in the store, unless that is False.
    """
    texts, program = program_of(rules, sql)
    tables = _mapping("facts", facts)
    loads = _load_settings(tables, keys, domains, load)
    stage_of = {name: f"_{name}" if name == SOLVE_STAGE else name for name in tables}
    defined = {name: _plain(value) for name, value in _mapping("constants", constants).items()}
    options = {"semantics": semantics, "engine": engine, "threads": threads, "verify": verify}
    options |= {"decisive_blanks": decisive_blanks, "evidence": evidence, "why": why}
    options |= {"constants": defined, "outputs": outputs or {}, "bounds": bounds or {}}
    options |= {"world_views": 1 if world_views is None else world_views, "time_limit": time_limit}
    options |= {"memory_limit": memory_limit, "plain_sql": plain_sql}
    options |= {"params": {name: _plain(v) for name, v in _mapping("params", params).items()}}
    options |= {"uses": "solve", "program": program, "facts": stage_of, "device": device}
    settings = validate(SolveSettings, options, lambda _setting, text: InputError(text))
    stages = {stage_of[name]: _stage(stage_of[name], loads[name], stage_of) for name in tables}
    try:
        order = [*TopologicalSorter({n: s.needs for n, s in stages.items()}).static_order()]
    except CycleError:
        raise InputError("Some tables take their domains from each other. List one.") from None
    last = _stage(SOLVE_STAGE, settings.model_copy(update={"device": None}), stage_of)
    pipeline = Pipeline(SOLVE_STAGE, device, [*map(stages.__getitem__, order), last])
    token = shipped_files.set(RulesAsText(texts) if texts else None)
    try:
        pipeline = replace(pipeline, stages=with_fewer_columns_fetched(pipeline))
    finally:
        shipped_files.reset(token)
    stages = {stage.name: stage for stage in pipeline.stages}

    with reporting() as reporter, _interruptible(), _store(store) as opened:
        current = Run(pipeline, opened, reporter)
        with current.recording():
            for name in sorted(tables, key=lambda name: order.index(stage_of[name])):
                if isinstance(loads[name], LoadSettings):
                    current.execute(stages[stage_of[name]])
                else:
                    current.take(
                        stages[stage_of[name]], given_table(name, tables[name], loads[name])
                    )
            token = shipped_files.set(RulesAsText(texts) if texts else None)
            try:
                current.execute(last)
            finally:
                shipped_files.reset(token)
            current.verify()
        result = current.results[SOLVE_STAGE]
        if world_views is None and result.detail.more:
            reporter.warn(
                "The rules have other world views, and this one is no more right than they are. "
                'Give world_views="all", or a number.'
            )
        plain = by_view(current.finished[SOLVE_STAGE].rows)
        return Solution(current.recorder.run_id, result.tables, plain, result.detail)


def run(
    pipeline: StrPath,
    params: Mapping[str, object] | None = None,
    *,
    force: bool = False,
    resume: str | None = None,
    store: StrPath | None = None,
) -> Results:
    """Runs a pipeline file, audits it and publishes its exports, as `kenflow run --local` does."""
    from ..runner.graph import run_locally
    from ..runner.resuming import read_for_run
    from ..runner.reuse import Reuse

    if resume is not None and force:
        raise InputError("`resume` keeps a run's results and `force` keeps none. Give one.")
    given = GivenParams({n: str(as_text(value)) for n, value in _mapping("params", params).items()})
    path, root = Path(pipeline).expanduser(), store_path(store)
    with reporting() as reporter, _interruptible():
        checked, resume = read_for_run(path, given, root, resume, reporter)
        opened = Store.open(root, create=True)
        current = Run(checked, opened, reporter, Reuse(opened, checked, force, resume))
        try:
            with current.recording(resumed_from=resume):
                checked.check_inputs(patient=True)
                with current.equipped():
                    run_locally(current)
        except Exception as error:
            if current.finished:
                error.add_note(f"To go on, give resume={current.recorder.run_id!r}.")
            raise
    plain = {
        full_name(stage, view): row
        for stage, finished in current.finished.items()
        for view, row in by_view(finished.rows).items()
    }
    views = {
        full_name(stage, output): finished.row.world_views
        for stage, finished in current.finished.items()
        for output in finished.result.tables
    }
    return Results(current.recorder.run_id, current.tables, plain, views)


def _stage(name: str, settings: StageSettings, stage_of: Mapping[str, str]) -> Stage:
    references = references_in(settings)
    for reference in references:
        _require_table(str(reference.setting[0]), reference.text, stage_of.values())
    return Stage(name, settings, references)


def _mapping(argument: str, value: object) -> dict[str, Any]:
    if value is not None and not (
        isinstance(value, Mapping) and all(isinstance(name, str) for name in value)
    ):
        raise InputError(f'`{argument}` must be a dict by name, as in {argument}={{"name": ...}}.')
    return dict(value or {})


def _require_table(argument: str, name: str, tables: Collection[str]) -> None:
    if name not in tables:
        hint = suggest(name, tables, "tables")
        raise InputError(f"`{argument}`: `facts` has no table `{name}`. {hint}")


def _load_settings(
    tables: Mapping[str, object], keys: object, domains: object, load: object
) -> dict[str, TableSettings]:
    loads: dict[str, dict[str, Any]] = {name: {} for name in tables}
    for name, settings in _mapping("load", load).items():
        _require_table("load", name, tables)
        loads[name] = _mapping("load", settings)
    for name, key in _mapping("keys", keys).items():
        _require_table("keys", name, tables)
        loads[name]["key"] = key
    for target, domain in _mapping("domains", domains).items():
        name, _, column = target.partition(".")
        if not column:
            raise InputError(f'`domains`: write `{target}` as "table.column".')
        _require_table("domains", name, tables)
        columns = _mapping("columns", loads[name].get("columns"))
        own = _mapping("columns", columns.get(column)) | {"domain": _as_domain(domain)}
        loads[name]["columns"] = columns | {column: own}

    def checked(name: str, table: object) -> TableSettings:
        def refusal(_setting: Setting, text: str) -> InputError:
            return InputError(f"table `{name}`: {text}")

        settings = loads[name] | {"uses": "load"}
        if isinstance(table, str | os.PathLike):
            return validate(LoadSettings, settings | {"path": os.fspath(table)}, refusal)
        return validate(TableSettings, settings, refusal)

    return {name: checked(name, table) for name, table in tables.items()}


def _as_domain(domain: Any) -> Any:
    if isinstance(domain, range) and domain.step == 1 and domain:
        return {"min": domain[0], "max": domain[-1]}
    if isinstance(domain, range | tuple | set | frozenset):
        return list(domain)
    return _plain(domain)


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays, and pandas' columns, as Python's own."""
    if getattr(value, "dtype", None) in ("float16", "float32"):
        value = value.astype(str).astype(float)  # 0.3 stays 0.3
    return value.tolist() if hasattr(value, "tolist") else value


@contextlib.contextmanager
def _store(root: StrPath | Literal[False] | None) -> Iterator[Store]:
    if root is False:
        with tempfile.TemporaryDirectory(prefix="kenflow-") as folder:
            yield Store.open(Path(folder), create=True)
    else:
        yield Store.open(store_path(root), create=True)


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """A run turns Ctrl-C into an error, which a caller's `except Exception` would swallow."""
    try:
        yield
    except StoppedError as stop:
        if isinstance(stop.__cause__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
