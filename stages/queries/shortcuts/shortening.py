"""Applies the shortcuts to each view that is published."""

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Field
from ...engine.language.sql.relations import Relation, View
from ...engine.language.sql.walking import walk
from ..data import Data
from ..reach import Reach
from ..results import PublishedView, Slot

_LARGEST_TREE = 5000
_ACROSS_ROWS = r.Join | r.Group | r.Compared | e.Exists | e.In


class Shortcuts:
    """Rewrites views into ones that publish the same tables. Nothing else may read those.

    A shortcut keeps which rows of one view are known and which are possible, but not how they go
    together, with each other or with those of another view. Evidence would tie their blanks.
    """

    def __init__(self, data: Data, are_allowed: bool) -> None:
        self._data, self._are_allowed, self._reach = data, are_allowed, Reach(data)
        self._untold: set[Field] = set()

    def taken(self, view: View, of_totals: bool = True) -> View:
        """Totals are left for a second call if their `lowest` or `highest` is still to be found."""
        if not self._are_allowed or not self._may_gain(view.relation):
            return view
        return view._replace(relation=self._shortened(view.relation, of_totals))

    def marked(self, view: PublishedView) -> PublishedView:
        """Says of the nulls that a shortcut has selected that they may stand for blanks."""
        if self._untold.isdisjoint(view.fields):
            return view
        slots = zip(view.fields, view.slots or map(Slot, range(len(view.fields))), strict=True)
        marked = (s._replace(may_be_untold=s.may_be_untold or f in self._untold) for f, s in slots)
        return view._replace(slots=tuple(marked))

    def _may_gain(self, relation: Relation) -> bool:
        """What rules derive may rest on any blank."""
        nodes = list(walk(relation))
        return (
            any(isinstance(node, _ACROSS_ROWS) for node in nodes)
            and not any(isinstance(node, r.Derived) for node in nodes)
            and not self._reach.relation(relation).is_certain
        )

    def _shortened(self, relation: Relation, of_totals: bool) -> Relation:
        """Each step leaves the unknowns fewer tests, joins or groups to reach, or fewer values."""
        # These import DuckDB, which a policy that goes row by row never needs.
        from .blank_keys import blank_key_shortcuts
        from .fewer_values import value_shortcuts
        from .match_counts import count_shortcuts
        from .own_totals import own_total_shortcuts
        from .plain_forms import plain_form
        from .published_keys import measured_key_shortcuts, published_key_shortcuts
        from .totals import total_shortcuts
        from .trees import InapplicableError, Tree
        from .unfolding import tree_size, unfolded

        kinds = [blank_key_shortcuts, count_shortcuts, value_shortcuts]
        late = [published_key_shortcuts, total_shortcuts, own_total_shortcuts]
        kinds += late if of_totals else [measured_key_shortcuts]

        def step(tree: Tree) -> Tree | None:
            for shortcut in (shortcut for kind in kinds for shortcut in kind(tree)):
                try:
                    return shortcut()
                except InapplicableError:
                    continue
            return None

        if tree_size(relation) > _LARGEST_TREE or tree_size(unfolded(relation)) > _LARGEST_TREE:
            return relation
        tree, untold = plain_form(relation, self._data)
        while tree := step(tree):
            relation = tree.root
            self._untold |= untold
        return relation
