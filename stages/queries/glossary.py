"""Says what each predicate that a query became stands for, so that no user need read its name."""

from typing import Literal, NamedTuple

from ..engine.language.places import Place

GlossKind = Literal["row", "holds", "fails", "matches", "value", "total", "result", "step"]


class Argument(NamedTuple):
    """One argument of a made-up predicate.

    A `key` is the key column `name` of `table`. A `value` is that of the column or expression
    `name`. What is `internal`, such as a branch's number or a flag for NULL, is not for users.
    """

    kind: Literal["key", "value", "internal"]
    name: str = ""
    table: str = ""


INTERNAL = Argument("internal")
NULL_FLAG = Argument("internal", "null")
"""It is 1 if the value after it is NULL."""


class Gloss(NamedTuple):
    """The meaning of a predicate. `place` spans the clause, condition or value that it comes from.

    | kind | an atom says that |
    |---|---|
    | `row` | this row is in the view, group or join `name` |
    | `holds`, `fails` | the condition is true, or is false, in this row |
    | `matches` | the IN, the outer join or the set operation finds a match for this row |
    | `value` | the expression has this value, which is the last argument, in this row |
    | `total` | this row is in this group, and gives the aggregate the value in the last argument |
    | `result` | the view `name` publishes this row |
    | `step` | its body holds, and no more |

    An atom about a row means nothing in an outcome that lacks the row.
    """

    kind: GlossKind
    place: Place
    name: str
    arguments: tuple[Argument, ...]
