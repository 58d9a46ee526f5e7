"""Finds the columns that rules could use, so that a load need not read the others."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ...schemas.errors import InputError
from ...schemas.settings.addresses import Address
from ...schemas.settings.solve import SolveSettings
from ...stages.base.files import shipped_files
from ...stages.engine.language.source import read_sources, rules_in
from ...stages.engine.language.tree import Function
from .pipeline import Pipeline, Stage


def predicate_names(files: Sequence[Path]) -> frozenset[str] | None:
    """Every name in the rules that could be a column's. None if that cannot be told."""
    if shipped_files.get() is None and not all(map(os.path.isfile, files)):
        return None  # a pipe can be read only once
    try:
        sources = read_sources(files)
    except InputError:
        return None  # the stage says why, in the run's record
    scripts = [source.sql for source in sources if source.sql]
    if any(script.has_star for script in scripts):
        return None
    rules = rules_in(sources, facts=True)
    names = {term.name for rule in rules for term in rule.terms() if isinstance(term, Function)}
    names |= {
        found.signature.name
        for source in sources
        for found in source.declarations
        if found.signature
    }
    if scripts:
        from ...stages.tables.description import snake_case

        names |= {snake_case(name) for script in scripts for name in script.columns}
    return frozenset(name.lstrip("-") for name in names)


def with_fewer_columns_fetched(pipeline: Pipeline) -> list[Stage]:
    """Returns its stages, with each load of remote Parquet kept to what its `solve` stages name."""
    return [_narrowed(stage, pipeline) for stage in pipeline.stages]


def _narrowed(stage: Stage, pipeline: Pipeline) -> Stage:
    load: Any = stage.settings
    if load.uses != "load" or not isinstance(getattr(load, "path", None), Address):
        return stage
    from ...stages.tables.description import snake_case

    is_audited = any(r.stage == stage.name for audit in pipeline.audits for r in audit.references)
    readers = [other.settings for other in pipeline.stages if stage.name in other.needs]
    # Conditions and prefixes use columns that the rules do not name.
    uses_more = is_audited or load.prefix or any(load.conditions())
    if load.path.suffix.lower() not in ("", ".parquet") or uses_more or not readers:
        return stage
    names = set[str]()
    for solve in readers:
        if not isinstance(solve, SolveSettings):
            return stage
        # Rules read a table with no key by position, and SQL by name.
        is_by_name = load.key or all(file.suffix.lower() == ".sql" for file in solve.program)
        if not is_by_name or (own := predicate_names(solve.program)) is None:
            return stage
        texts = [*_texts(solve.model_dump(exclude={"program", "params"}, exclude_defaults=True))]
        names |= own | {
            snake_case(part) for text in texts for part in (text, *re.split(r"\W", text))
        }
    return stage._replace(settings=load.for_rules(frozenset(names - {""})))


def _texts(value: object) -> Iterator[str]:
    """Settings such as `carry` and `bounds` name columns too."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _texts(item)
