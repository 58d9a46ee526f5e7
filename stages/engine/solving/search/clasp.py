"""Wraps clasp, clingo's solver, so that it takes rules as arrays and can be interrupted."""

import ctypes
import functools
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import clingo
import numpy as np
from clingo._internal import _ffi, _lib  # pyright: ignore[reportAttributeAccessIssue]
from numpy.typing import ArrayLike, NDArray

from ....base.waiting import interruptibly
from ...core import native
from ...core.program import FALSE, KNOWN, POSSIBLE, Statuses
from ..views import TrialEndedError

Words = NDArray[np.int32]
Model = NDArray[np.bool_]
"""Indexed by atom."""
Result = TypeVar("Result")

# In the order of `Clingo` in native/clingo_calls.h.
_FUNCTIONS = (
    "error_message",
    "backend_add_atom",
    "backend_rule",
    "backend_weight_rule",
    "model_is_true",
    "model_context",
    "solve_control_add_clause",
)
_QUICK_WORDS, _QUICK_CONFLICTS = 2**18, 500
_MOST_CONFLICTS = 2**32 - 1
_FEW_ATOMS, _FEW_DISJUNCTIVE_ATOMS = 2000, 64
_STATUS_OF_SEEN = np.array([FALSE, FALSE, KNOWN, POSSIBLE], np.uint8)

# Each belief set should differ from the last in as many atoms as it can.
SWEEPING = (
    "--heuristic=Domain,92",
    "--save-progress=0",
    "--restart-on-model",
    "--enum-mode=record",
)


def _address(pointer: Any) -> int:
    return int(_ffi.cast("uintptr_t", pointer))


@functools.cache
def _functions() -> NDArray[np.uint64]:
    library = ctypes.CDLL(
        getattr(sys.modules[_lib.__name__.removesuffix(".lib")], "__file__", None)
    )
    pointers = (ctypes.cast(library[f"clingo_{name}"], ctypes.c_void_p) for name in _FUNCTIONS)
    return np.array([pointer.value for pointer in pointers], np.uint64)


def read_model(model: clingo.Model, last_atom: int) -> Model:
    (values,) = native.call("read_model", _functions(), _address(model._rep), last_atom)
    return values.view(np.bool_)


def choices(atoms: ArrayLike) -> Words:
    return rules(atoms, choice=True)


def rules(heads: ArrayLike | None, *body: ArrayLike, choice: bool = False) -> Words:
    """A rule for each row of these columns, or a constraint. A number stands for a whole column."""
    head = [] if heads is None else [heads]
    columns = np.broadcast_arrays(int(choice), len(head), len(body), len(body), *head, *body)
    return np.stack(columns, axis=-1).astype(np.int32).ravel()


def constraint(*parts: ArrayLike) -> Words:
    """One constraint, on all these literals together."""
    body = np.concatenate([np.ravel(part) for part in parts])
    return np.concatenate([[0, 0, len(body), len(body)], body]).astype(np.int32)


def signed(atoms: NDArray[Any], truth: NDArray[np.bool_]) -> NDArray[Any]:
    return np.where(truth, atoms, -atoms)


@dataclass
class Oversight:
    """Lets the caller stop a search: at any time, or after too many conflicts."""

    watch: Callable[[], None]
    """Called a few times a second. It raises to stop the work."""
    most_conflicts: float = math.inf
    """A call that needs more raises TrialEndedError."""


class Clasp:
    """Holds one solver. Rules can be added between calls, and what it has learnt is kept."""

    def __init__(self, options: Sequence[str], oversight: Oversight) -> None:
        # With its equivalence preprocessing on, clasp gets about one random program in 4,000 wrong.
        self._control = clingo.Control(["--eq=0", "--models=0", *options])
        self._control.enable_cleanup = False
        self._oversight = oversight
        self._is_disjunctive = False
        self._limit: int | None = None
        self.last_atom = self._last_fact = 0
        self.core: list[int] = []
        """After a call that found no model: assumptions that are to blame."""
        self.gave_up = False
        """Whether the last call ended before it had ruled out all other models."""

    def add(self, *parts: Words) -> None:
        """An atom gets all its rules before the next solving."""
        words = np.concatenate(parts)

        def feed() -> None:
            with self._control.backend() as backend:
                target = _functions(), _address(backend._rep)
                (state,) = native.call("add_rules", *target, words, len(words), self.last_atom)
            self.last_atom, disjunctive = state.view(np.int32).tolist()
            self._is_disjunctive |= bool(disjunctive)

        feed() if len(words) < _QUICK_WORDS else self._watched(feed)

    def fresh_atom(self) -> int:
        """One that is free to be assumed."""
        self.add(choices(self.last_atom + 1))
        return self.last_atom

    def prefer(self, literals: list[int], levels: list[int], condition: Sequence[int] = ()) -> None:
        """Has these decided first, the highest level before all. It needs `--heuristic=Domain`."""
        with self._control.backend() as backend:
            for literal, level in zip(literals, levels, strict=True):
                kind = clingo.HeuristicType.True_ if literal > 0 else clingo.HeuristicType.False_
                backend.add_heuristic(abs(literal), kind, level, 0, condition)

    def model(
        self, assumptions: ArrayLike, last_atom: int, conflicts: int | None = None
    ) -> Model | None:
        found: list[Model] = []

        def note(model: clingo.Model) -> bool:
            found.append(read_model(model, last_atom))
            return False

        self._solve(assumptions, note, conflicts)
        return found[0] if found else None

    def statuses(
        self, assumptions: ArrayLike, atoms: ArrayLike, conflicts: int | None = None
    ) -> Statuses | None:
        """How the atoms stand over all models; None if there is none."""
        swept = np.ascontiguousarray(atoms, np.int32)
        seen = np.zeros(len(swept), np.uint8)

        def note(model: clingo.Model) -> bool:
            native.call("sweep_model", _functions(), _address(model._rep), swept, len(swept), seen)
            return not (seen == 3).all()

        return _STATUS_OF_SEEN[seen] if self._solve(assumptions, note, conflicts) else None

    def models(self, assumptions: ArrayLike, last_atom: int) -> set[bytes]:
        found: set[bytes] = set()

        def note(model: clingo.Model) -> bool:
            found.add(read_model(model, last_atom).tobytes())
            return True

        self._solve(assumptions, note, None, may_be_quick=False)
        return found

    def _solve(
        self,
        assumptions: ArrayLike,
        note: Callable[[clingo.Model], bool],
        conflicts: int | None,
        may_be_quick: bool = True,
    ) -> bool:
        if self.last_atom > self._last_fact:
            # clasp numbers atoms of its own from the last that it kept, and it drops some rules.
            self.add(rules(self.last_atom + 1))
            self._last_fact = self.last_atom
        literals, has_enough = np.asarray(assumptions, np.int64).tolist(), False

        def on_model(model: clingo.Model) -> bool:
            nonlocal has_enough
            has_enough = not note(model)
            return not has_enough

        def attempt(limit: int | None) -> bool:
            if limit != self._limit:
                self._limit = limit
                cast(Any, self._control.configuration.solve).solve_limit = str(limit or "umax")
            self.core = []
            result = self._control.solve(literals, on_model=on_model, on_core=self.core.extend)
            self.gave_up = not result.exhausted
            return bool(result.satisfiable)

        # Most calls are over sooner than a thread starts. No limit bounds a check of minimality.
        few = _FEW_DISJUNCTIVE_ATOMS if self._is_disjunctive else _FEW_ATOMS
        if may_be_quick and self.last_atom <= few:
            self._oversight.watch()
            satisfiable = attempt(min(conflicts or _QUICK_CONFLICTS, _QUICK_CONFLICTS))
            if has_enough or not self.gave_up:
                return satisfiable
        if (most := self._oversight.most_conflicts) >= (conflicts or _MOST_CONFLICTS):
            return self._watched(lambda: attempt(conflicts))
        satisfiable = self._watched(lambda: attempt(max(int(most), _QUICK_CONFLICTS)))
        if self.gave_up and not has_enough:
            raise TrialEndedError
        return satisfiable

    def _watched(self, work: Callable[[], Result]) -> Result:
        # Not clingo's own background solving, which first prepares the program in this thread.
        try:
            return interruptibly(work, lambda _seconds: self._oversight.watch())
        except BaseException:
            self._control.interrupt()
            raise
