"""Analyses rules against tables, without solving them."""

from pathlib import Path

from kenflow.schemas.settings.solve import SolveOptions
from kenflow.stages.engine.analysis.analysis import Analysis, feeds_for
from kenflow.stages.engine.analysis.typed_rules import typed_sources
from kenflow.stages.engine.language.rules import Rules
from kenflow.stages.engine.language.source import Source


def analysed(text, tables, **options):
    sources = typed_sources([Source.parse(Path("rules.lp"), text.encode())], tables, {})
    rules = Rules(sources, {}, "g94", over_tables=True)
    return Analysis(rules, feeds_for(sources, tables), SolveOptions(**options))
