"""Finds the kind of stage that `uses:` names."""

from importlib import import_module

from .built_in import BUILT_IN_KINDS
from .kinds import StageKind


def find_kind(uses: str) -> StageKind:
    return import_module(BUILT_IN_KINDS[uses], __package__).KIND
