"""Words the refusal of what only DuckDB can run, where an unknown reaches it."""

from collections.abc import Iterator, Sequence

from ....schemas.errors import InputError
from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.walking import Node, walk
from ..companions import feeding, makers_of
from ..data import Data

_LATER = "use it in a later `sql` stage, on the result"


def refusal(
    node: e.Foreign | e.Like | r.ForeignQuery, views: Sequence[r.View], data: Data
) -> InputError:
    """Names the construct, an unknown that reaches it, and a way to write it."""
    name = "LIKE" if isinstance(node, e.Like) else node.name
    found = next(_unknowns(node, views, data), ("it reads a value that is unknown", _LATER))
    return node.place.error(
        f"`{name}` is not supported over an unknown, and {found[0]}.\nInstead, {found[1]}."
    )


def _unknowns(node: Node, views: Sequence[r.View], data: Data) -> Iterator[tuple[str, str]]:
    """Yields what may be at fault, each with its cure, the nearest first."""
    makers, seen, waiting = makers_of(views), set[e.Field](), [node]
    for own in waiting:
        for part in walk(own):
            if isinstance(part, r.Derived):
                yield f"it reads `{part.signature}`, which rules derive", _LATER
            if isinstance(part, r.Recurrence):
                yield f"it reads `{part.name}`, a recursion that an unknown reaches", _LATER
            if isinstance(part, r.Measured):
                yield "it reads `known` or `possible`, which only the solve finds", _LATER
            if isinstance(part, r.Scan) and (table := data[part.table]).has_uncertain_rows:
                yield f"{table.description.source} has uncertain rows", _LATER
            if not isinstance(part, e.Read) or part.field in seen:
                continue
            seen.add(field := part.field)
            for maker in makers[field]:
                if isinstance(maker, r.Project | r.Use | r.UnionAll):
                    waiting += feeding(maker, field)
                elif not isinstance(maker, r.Scan):
                    waiting.append(maker)
                elif data.column(maker, field).has_unknowns:
                    yield (
                        f"`{field.name}` of {data[maker.table].description.source} has blanks",
                        f"say it with comparisons, CASE and arithmetic; or keep the blanks from "
                        f"it, with `{field.name} is not null` or `coalesce`; or {_LATER}",
                    )
