"""Grounds a program with clingo, into the planner's flat form."""

import os
import re
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import clingo
import numpy as np
from numpy.typing import NDArray

from ...schemas.errors import InputError
from ..planner import native
from ..planner.program import Program
from .diagnostics import Diagnostics
from .names import HIDDEN, MARKERS, Signature
from .rewriting import Rewriter, Rewritten
from .source import Source

MOST_MESSAGES = 1000
POLL_SECONDS = 0.2


@dataclass(frozen=True)
class GroundProgram:
    program: Program
    shown_text: NDArray[np.uint8]
    shown_offsets: NDArray[np.int64]
    shown_atoms: NDArray[np.int32]
    """For each shown name: a watched atom, 0 for a fact, or -1 if no rule mentions it."""
    shown_signatures: list[Signature]
    """Each has a result table, even if none of its atoms holds."""


class Grounder:
    """Checks the rules when it is made. Add facts, then ground, once."""

    def __init__(self, sources: Sequence[Source], constants: Mapping[str, str]) -> None:
        self.sources = sources
        self.table_signatures: list[Signature] = []
        shows = [signature for source in sources for signature in source.shown_signatures()]
        self.shown_signatures = [signature for signature in shows if signature] if shows else None
        """None while every atom is shown."""
        self._diagnostics = Diagnostics()
        self._folder = tempfile.TemporaryDirectory(prefix="kenflow-")
        self._aspif = Path(self._folder.name) / "program.aspif"
        options = [f"--const={name}={_constant(name, text)}" for name, text in constants.items()]
        self._control = clingo.Control(options, self._diagnostics.log, MOST_MESSAGES)
        self._control.register_backend(clingo.BackendType.Aspif, str(self._aspif), True)

        rewriter = Rewriter(sources)
        self.rewritten: list[Rewritten] = [rewriter.rewrite(source) for source in sources]
        self.bridged = rewriter.bridged
        try:
            for file in self.rewritten:
                self._control.add(self._diagnostics.register(file))
            self.add("".join(f"#external {marker}." for marker in MARKERS.values()))
            self._control.ground([])  # checks safety, and grounds nothing
        except RuntimeError as error:
            raise self._diagnostics.error(error) from None

    def add(self, text: str) -> None:
        self._control.add(text)

    def constant(self, name: str) -> clingo.Symbol | None:
        return self._control.get_const(name)

    def ground(self, warn: Callable[[str], None], progress: Callable[[str], None]) -> GroundProgram:
        with self._folder:
            try:
                _interruptibly(self._write_aspif, progress)
            except RuntimeError as error:
                raise self._diagnostics.error(error) from None
            markers, signatures = self._inspect()
            # Freeing a large grounding takes a while, and nothing has to wait for it.
            last_reference = [self._control]
            del self._control
            threading.Thread(target=last_reference.clear, daemon=True).start()
            words, text, offsets, atoms = native.call(
                "read_aspif", os.fsencode(self._aspif), *markers
            )
        for warning in self._warnings(signatures):
            warn(warning)
        return GroundProgram(
            Program(words.view(np.int32)),
            text,
            offsets.view(np.int64),
            atoms.view(np.int32),
            signatures if self.shown_signatures is None else self.shown_signatures,
        )

    def _write_aspif(self) -> None:
        self._control.ground([("base", [])])
        self._control.enable_cleanup = False
        self._control.solve()  # only completes the file: the backend has replaced the solver

    def _inspect(self) -> tuple[list[int], list[Signature]]:
        atoms = self._control.symbolic_atoms
        markers = [
            atom.literal for name in MARKERS.values() for atom in atoms.by_signature(name, 0)
        ]
        signatures = [
            Signature(name if positive else f"-{name}", arity)
            for name, arity, positive in atoms.signatures
            if not name.startswith((HIDDEN, "#"))
        ]
        return markers, signatures

    def _warnings(self, signatures: list[Signature]) -> list[str]:
        warnings = self._diagnostics.warnings(signatures + self.table_signatures)
        for source in self.sources:
            if found := re.search(r"#(?:heuristic|project)\b", source.skeleton):
                warnings.append(
                    f"{source.place(found.start())}: {found[0]} changes no world view, "
                    "and is not used. Remove it."
                )
        return warnings


def _constant(name: str, text: str) -> str:
    try:
        Source.parse(Path(name), text.encode())
        return str(clingo.parse_term(text, lambda _code, _message: None))
    except (InputError, RuntimeError):
        raise InputError(
            f"The constant `{name}` cannot be `{text}`. Give a 32-bit integer, a name that starts "
            'with a lower-case letter, or text in double quotes, such as "North".',
            ("constants", name),
        ) from None


def _interruptibly(work: Callable[[], None], progress: Callable[[str], None]) -> None:
    """clingo's grounder cannot be stopped, but this thread can stop waiting for it."""
    failures: list[BaseException] = []

    def guarded() -> None:
        try:
            work()
        except BaseException as failure:
            failures.append(failure)

    start = time.monotonic()
    thread = threading.Thread(target=guarded, daemon=True)
    thread.start()
    while thread.is_alive():
        progress(f"grounding, {time.monotonic() - start:.0f} s")
        thread.join(POLL_SECONDS)
    if failures:
        raise failures[0]
