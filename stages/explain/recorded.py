"""Looks atoms up in a run's result tables, to check explanations and tell world views apart."""

import functools
from collections.abc import Sequence

from ..engine.answers.answer import table_names
from ..engine.core.names import HIDDEN, Constant, Signature
from ..engine.language.constants import read_value
from ..engine.language.tree import SHOWN, Function, Operation, Variable
from ..engine.language.values import Atom, Value, signature_of, spell
from ..store.solves import StoredSolve
from .demand import Demand
from .lookup import Cells


class Recorded:
    """The stored results of one solve. Each column is read when it is first asked for."""

    def __init__(self, solve: StoredSolve, demand: Demand) -> None:
        self._solve = solve
        self._demand = demand
        self._headers = functools.cache(lambda name: solve.results[name].headers())
        self._column = functools.cache(self._read_column)
        sources = solve.sources()
        self._has_strings = bool(solve.inputs) or any('"' in source.file.text for source in sources)
        shows = [signature for source in sources for signature in source.shown_signatures()]
        definitions = demand.index.definitions
        # With no `#show`, a table's rows are left out, even of a predicate that rules also derive.
        self._listed = set(shows) if shows else definitions.keys() - demand.tables.keys()
        self._all_shown = set(shows) if shows else definitions.keys()
        self._terms = [
            head.atom.arguments[0] for _, head in definitions.get(Signature(SHOWN, 1), ())
        ]

    def status(self, atom: Atom, world_view: int) -> str | None:
        """Returns None where the results do not tell: the atom is hidden, or may be confused."""
        shown = atom[1] if atom[0] == SHOWN else atom
        if not isinstance(shown, tuple) or not shown[0] or shown[0].startswith(HIDDEN):
            return None
        signature = signature_of(shown)
        if atom[0] == SHOWN:
            is_alone = signature not in self._all_shown
        else:
            is_alone = signature in self._listed and not self._may_be_a_term(signature)
        name = self._table_of(signature) if is_alone else None
        if name is None:
            return None
        rows: Sequence[int] | None = None
        for position, value in (*enumerate(shown[1:]), (signature.arity + 1, world_view)):
            cells = self._column(name, position)
            held = value if isinstance(value, str) or not cells.is_text else spell(value)
            if isinstance(held, tuple):
                return "false"
            if rows is None:
                rows = cells.rows_with(held)
            else:
                rows = [row for row, got in zip(rows, cells.at(rows), strict=True) if got == held]
        statuses = self._column(name, signature.arity).at(rows or [])
        found = [status for status in statuses if status != "no"] or ["false"]
        has_text = any(self._column(name, n).is_text for n in range(signature.arity))
        may_be_another = found != ["false"] and has_text and self._has_strings
        if may_be_another and any(map(self._demand.is_derivable, look_alikes(shown))):
            return None
        return found[0] if len(found) == 1 else None

    def is_shown(self, signature: Signature) -> bool:
        return signature in self._all_shown or self._may_be_a_term(signature)

    def _may_be_a_term(self, signature: Signature) -> bool:
        return any(
            isinstance(term, Variable | Operation)
            or (isinstance(term, Function) and term.signature == signature)
            or (isinstance(term, Constant) and term.bare and signature == (term.value, 0))
            for term in self._terms
        )

    def _table_of(self, signature: Signature) -> str | None:
        plain = table_names([signature])[signature]
        for name in (f"{plain}_{signature.arity}", plain):
            is_taken = name != plain and any(s and s.name == name for s in self._all_shown)
            headers = self._headers(name) if name in self._solve.results and not is_taken else []
            if headers[signature.arity :][:2] == ["status", "world_view"]:
                return name
        return None

    def _read_column(self, name: str, position: int) -> Cells:
        return Cells(self._solve.results[name].read([self._headers(name)[position]])[0])


def look_alikes(atom: Atom) -> list[Atom]:
    """Returns the atoms that differ only in quotes, which a result table or a shell drops."""
    atoms: list[Atom] = [atom[:1]]
    for value in atom[1:]:
        atoms = [(*start, last) for start in atoms[:32] for last in (value, *_requoted(value))]
    return atoms[1:]


def _requoted(value: Value) -> list[Value]:
    if not isinstance(value, str):
        return [spell(value)]
    bare = read_value(value)
    return [bare] if bare is not None and spell(bare) == value and not isinstance(bare, str) else []
