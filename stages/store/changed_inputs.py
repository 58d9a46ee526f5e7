"""Finds the rules, data, settings and code that differ between two runs, for `kenflow diff`."""

import difflib
import itertools
import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ..base.files import to_text
from .solves import Row, StoredRun
from .stored_files import StoredFile

_DESCRIBED_ELSEWHERE = ("uses", "program", "path")


class Change(NamedTuple):
    kind: Literal["rules", "data", "settings", "code"]
    stage: str | None
    name: str
    before: Any = None
    after: Any = None
    """None where it is absent, or left at its default."""
    lines: list[str] | None = None
    """Of rules, those that were removed and added."""


def paired_stages(before: StoredRun, after: StoredRun) -> dict[str, str]:
    """By the later run's names. Where each run has one `solve`, its name does not matter."""
    pairs = {name: name for name in after.stages if name in before.stages}
    old, new = (
        [name for name, row in run.stages.items() if row["kind"] == "solve" and name not in pairs]
        for run in (before, after)
    )
    return pairs | ({new[0]: old[0]} if len(old) == len(new) == 1 else {})


def changed_inputs(before: StoredRun, after: StoredRun) -> Iterator[Change]:
    pairs = paired_stages(before, after)
    old, new = (dict(run.row["params"] or {}) for run in (before, after))
    # Every run has a date, and few use it.
    params = [name for name in old | new if name != "run_date" and old.get(name) != new.get(name)]
    for name in params:
        yield Change("settings", None, f"params.{name}", old.get(name), new.get(name))
    # A `solve` stage has those that its queries name among its settings too.
    said = {f"params.{name}" for name in [*params, "run_date"]}
    yield from _lone_stages(before, after, pairs.values(), "present", "absent")
    yield from _lone_stages(after, before, pairs, "absent", "present")
    for name, earlier in pairs.items():
        changes = _of_stage(before, earlier, after, name)
        yield from (c for c in changes if c.kind != "settings" or c.name not in said)
    versions = [run.row["versions"].get("kenflow") for run in (before, after)]
    if versions[0] != versions[1]:
        yield Change("code", None, "kenflow", *versions)


def _lone_stages(
    run: StoredRun, other: StoredRun, paired: Collection[str], before: str, after: str
) -> Iterator[Change]:
    for name in run.row.get("graph") or run.stages:
        if name not in paired and name not in (other.row.get("graph") or other.stages):
            kind = run.stages[name]["kind"] if name in run.stages else None
            what = "rules" if kind == "solve" else "data" if kind == "load" else "settings"
            yield Change(what, name, "the stage", before, after)


def _of_stage(before: StoredRun, earlier: str, after: StoredRun, name: str) -> Iterator[Change]:
    old, new = before.stages[earlier], after.stages[name]
    was, now = (row.get("input_parts") or {} for row in (old, new))
    if old["kind"] != new["kind"]:
        yield Change("settings", name, "uses", old["kind"], new["kind"])
        return
    settings = list(_settings(name, old, new))
    settings += [
        Change("settings", name, part)
        for part in was.keys() & now.keys()
        if part in ("device", "parameter run_date") and was[part] != now[part]
    ]
    yield from settings
    if was and now and was["code"] != now["code"]:
        yield Change("code", name, new["kind"])
    if new["kind"] == "solve":
        yield from _rules(name, before.files_of(earlier, "rules"), after.files_of(name, "rules"))
        return
    files = [{p[5:]: d for p, d in parts.items() if p.startswith("file ")} for parts in (was, now)]
    has_sources = any(part.startswith(("file ", "table ")) for part in was | now)
    made = [row["output_digest"] for row in (old, new)]
    if files[0] and files[1]:
        is_new = sorted(files[0].values()) != sorted(files[1].values())
    else:  # a database, a table from Python, or SQL that reads nothing
        tables = (list(run.tables_of(s).values()) for run, s in ((before, earlier), (after, name)))
        is_source = new["kind"] == "load" or (not has_sources and not settings)
        is_new = is_source and None not in made and not _have_same_cells(*tables)
    if is_new:
        had, has = (None if row["error"] else f"{row['rows_out']:,} rows" for row in (old, new))
        yield Change("data", name, ", ".join(files[1]) or "its table", had, has)


def _have_same_cells(before: list[StoredFile], after: list[StoredFile]) -> bool:
    def are_same(old: StoredFile, new: StoredFile) -> bool:
        pairs = itertools.zip_longest(old.pieces(), new.pieces())
        return old.schema() == new.schema() and all(was == now for was, now in pairs)

    return len(before) == len(after) and all(map(are_same, before, after))


def _settings(stage: str, old: Row, new: Row) -> Iterator[Change]:
    parts = [row.get("input_parts") or {} for row in (old, new)]
    digests = [own.get("settings") for own in parts]
    params = [{p: d for p, d in own.items() if p.startswith("parameter ")} for own in parts]
    if (
        digests[0]
        and digests[0] == digests[1]
        and (new["kind"] != "solve" or params[0] == params[1])
    ):
        return  # though paths may be spelt from another folder
    if old.get("settings") and new.get("settings"):
        was, now = (_flat(json.loads(row["settings"])) for row in (old, new))
        for name in was | now:
            if name not in _DESCRIBED_ELSEWHERE and was.get(name) != now.get(name):
                yield Change("settings", stage, name, was.get(name), now.get(name))
    elif all(digests):
        yield Change("settings", stage, "some of its settings")


def _flat(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for name, value in settings.items():
        is_nested = isinstance(value, dict) and name != "domain"
        flat |= _flat(value, f"{prefix}{name}.") if is_nested else {prefix + name: value}
    return flat


def _rules(stage: str, before: list[StoredFile], after: list[StoredFile]) -> Iterator[Change]:
    """A file that only moved has not changed."""
    if not before or not after:
        return  # the stage failed before it had read them
    gone = [file for file in before if file.digest not in {new.digest for new in after}]
    come = [file for file in after if file.digest not in {old.digest for old in before}]
    for new in come:
        alike = [old for old in gone if Path(old.name).name == Path(new.name).name]
        old = next(iter(gone if len(gone) == len(come) == 1 else alike), None)
        gone = [file for file in gone if file is not old]
        yield Change("rules", stage, new.name, old and old.digest, new.digest, _edits(old, new))
    for old in gone:
        yield Change("rules", stage, old.name, old.digest, None, _edits(old, None))


def _edits(old: StoredFile | None, new: StoredFile | None) -> list[str]:
    was, now = (to_text(f.content(), f.path).splitlines() if f else [] for f in (old, new))
    return [line for line in list(difflib.unified_diff(was, now, n=0))[2:] if line[0] in "+-"]
