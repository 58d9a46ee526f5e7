"""Applies the shortcuts to each view that is published."""

from collections.abc import Sequence

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.relations import Relation, View
from ...engine.language.sql.walking import walk
from ..data import Data
from ..reach import Reach

_LARGEST_TREE = 5000


def shortened(views: Sequence[View], data: Data) -> list[View]:
    """Returns views that publish the same tables. Nothing else may read them.

    A shortcut keeps which rows of one view are known and which are possible, but not how they go
    together, with each other or with those of another view. Evidence would tie their blanks.
    """
    reach = Reach(data)
    return [
        view._replace(relation=_shortened(view.relation, data))
        if _may_gain(view.relation) and not reach.relation(view.relation).is_certain
        else view
        for view in views
    ]


def _may_gain(relation: Relation) -> bool:
    """What rules derive may rest on any blank."""
    nodes = list(walk(relation))
    has_any = any(
        isinstance(node, r.Join | r.Group | r.Compared | e.Exists | e.In) for node in nodes
    )
    return has_any and not any(isinstance(node, r.Derived) for node in nodes)


def _shortened(relation: Relation, data: Data) -> Relation:
    """Each step leaves one test, join or group less that an unknown reaches, so this ends."""
    # These import DuckDB, which a policy that goes row by row never needs.
    from .blank_keys import blank_key_shortcuts
    from .plain_forms import plain_form
    from .totals import total_shortcuts
    from .trees import InapplicableError, Tree
    from .unfolding import tree_size, unfolded

    def step(tree: Tree) -> Tree | None:
        for shortcut in (*blank_key_shortcuts(tree), *total_shortcuts(tree)):
            try:
                return shortcut()
            except InapplicableError:
                continue
        return None

    if tree_size(relation) > _LARGEST_TREE or tree_size(unfolded(relation)) > _LARGEST_TREE:
        return relation
    tree = plain_form(relation, data)
    while tree := step(tree):
        relation = tree.root
    return relation
