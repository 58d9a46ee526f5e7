"""Grounds with clingo, and merges that with the join engine's rules into one flat program."""

import ctypes
import tempfile
import threading
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import clingo._internal
import numpy as np

from ....schemas.settings.solve import SEMANTICS
from ...base.waiting import interruptibly
from ..core import native
from ..core.ground_program import Atoms, Names
from ..core.names import HIDDEN, MARKERS, Signature
from ..core.program import Program
from ..language.places import Place
from ..language.rules import Rules
from ..language.tree import Statement
from .growth import likeliest_to_grow
from .guards.callbacks import Callbacks
from .guards.program import Given, guarded
from .guards.symbols import Symbols
from .job import Job

_internal: Any = clingo._internal


class ColumnarPart(NamedTuple):
    """The rules that the join engine has ground, laid out as native/planner.h describes."""

    words: Atoms = np.empty(0, np.int32)
    last_atom: int = len(MARKERS)
    watched: Atoms = np.empty(0, np.int32)


class Flat(NamedTuple):
    """The merged ground program, with the names of its shown and its subjective atoms."""

    program: Program
    named: Names
    bridges: Names
    renamed: Atoms
    """What has become of each of the join engine's atoms."""


class Grounder:
    """One run of clingo's grounder. It checks its rules when made; add facts, then ground once."""

    def __init__(
        self,
        rules: Rules,
        statements: Sequence[Statement],
        given: Given | None = None,
        callbacks: Callbacks | None = None,
    ) -> None:
        """`given` has the spans of the facts that will be added."""
        self._callbacks = callbacks or Callbacks(rules.constants.values, Symbols())
        statements = guarded(statements, rules, given or {}, self._callbacks)
        # A file with no name is gone however the process ends.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._aspif = f"/dev/fd/{self._file.fileno()}"
        weakref.finalize(self, self._file.close)
        self._rules = rules
        self._control, self._diagnostics = rules.load(statements, self._aspif)
        self._stop = ctypes.c_bool()
        self.signatures: list[Signature] = []
        """Once it is ground: the user's predicates."""
        self.defined: list[Signature] = []
        """Those of them that have an atom."""

    def add(self, text: str) -> None:
        self._control.add(text)

    def warnings(self, defined: Collection[Signature]) -> list[str]:
        return [*self._diagnostics.warnings(defined), *self._callbacks.warnings]

    def ground(
        self, job: Job, columnar: Callable[[], ColumnarPart], is_given: Callable[[Place], bool]
    ) -> Flat:
        """Asks for the join engine's part last, since clingo's rules can bring it new tests.

        Out of memory, it blames one of the rules for which `is_given` is true.
        """

        def tick(seconds: float) -> None:
            job.progress(f"grounding, {seconds:.0f} s")
            if job.memory.left() < 0:
                culprit = likeliest_to_grow(self._rules.sources, is_given)
                raise job.memory.refusal(culprit, "probably needs more")

        self._observe()
        with self._file:
            try:
                interruptibly(self._write_aspif, tick)
            except RuntimeError as error:
                raise self._callbacks.error or self._diagnostics.error(error) from None
            finally:
                self._stop.value = True
            markers = self._inspect()
            # Freeing a large grounding takes a while, and nothing has to wait for it.
            last_reference = [self._control]
            del self._control
            threading.Thread(target=last_reference.clear, daemon=True).start()
            return flatten(columnar(), self._rules.semantics, self._aspif, markers)

    def _observe(self) -> None:
        """clingo has no way to interrupt its grounder, but an observer's refusal ends it."""
        ffi, observer = _internal._ffi, _internal._ffi.new("clingo_ground_program_observer_t*")
        for field, function in (
            ("rule", "goes_on_after_rule"),
            ("output_atom", "goes_on_after_atom"),
        ):
            kind = ffi.typeof(getattr(observer, field))
            setattr(observer, field, ffi.cast(kind, native.address(function)))
        stop = ffi.cast("void*", ctypes.addressof(self._stop))
        _internal._lib.clingo_control_register_observer(self._control._rep, observer, False, stop)

    def _write_aspif(self) -> None:
        self._control.ground([("base", [])], self._callbacks.context())
        self._callbacks.require_no_fault(self._control.symbolic_atoms)
        self._control.enable_cleanup = False
        self._control.solve()  # only completes the file: the backend has replaced the solver

    def _inspect(self) -> list[int]:
        """Returns the markers' numbers."""
        atoms = self._control.symbolic_atoms
        for name, arity, positive in atoms.signatures:
            if not name.startswith((HIDDEN, "#")):
                self.signatures.append(Signature(name if positive else f"-{name}", arity))
                if any(atoms.by_signature(name, arity, positive)):
                    self.defined.append(self.signatures[-1])
        return [atom.literal for name in MARKERS.values() for atom in atoms.by_signature(name, 0)]


def flatten(
    columnar: ColumnarPart, semantics: str, aspif: str = "", markers: Sequence[int] = (1, 2)
) -> Flat:
    words, last_atom, watched = columnar
    own = words, len(words), last_atom, watched, len(watched)
    program, *lists, renamed = native.call(
        "read_aspif", aspif.encode(), *markers, SEMANTICS.index(semantics), *own
    )
    named, bridges = (
        Names(text, offsets.view(np.int64), atoms.view(np.int32))
        for text, offsets, atoms in (lists[:3], lists[3:])
    )
    return Flat(Program(program.view(np.int32)), named, bridges, renamed.view(np.int32))
