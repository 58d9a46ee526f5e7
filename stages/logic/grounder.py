"""Grounds a program with clingo, into the planner's flat form."""

import re
import tempfile
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import clingo
import numpy as np
from numpy.typing import NDArray

from ...schemas.errors import InputError
from ...schemas.solve_settings import SEMANTICS
from ..planner import native
from ..planner.program import Program
from ..waiting import interruptibly
from ..xlog.checks import Declarations, symbol_definitions
from .diagnostics import MOST_MESSAGES, Diagnostics
from .names import HIDDEN, MARKERS, SETTLED, Signature
from .rewriting import Rewriter, Rewritten
from .source import Source
from .staging import Staging


class Bridges(NamedTuple):
    """The ground subjective atoms that occur in rules, by the names of their bridges."""

    text: NDArray[np.uint8]
    offsets: NDArray[np.int64]
    atoms: NDArray[np.int32]
    """What each is about, as in `shown_atoms`."""


class GroundProgram(NamedTuple):
    program: Program
    shown_text: NDArray[np.uint8]
    shown_offsets: NDArray[np.int64]
    shown_atoms: NDArray[np.int32]
    """For each shown name: a watched atom, 0 for a fact, or -1 if no rule mentions it."""
    shown_signatures: list[Signature]
    """Each has a result table, even if none of its atoms holds."""
    bridges: Bridges | None
    """Only where no `#show` and no table narrows what is shown."""


class Grounder:
    """Checks the rules when it is made. Add facts, then ground, once."""

    def __init__(
        self,
        sources: Sequence[Source],
        constants: Mapping[str, str],
        semantics: str,
        staging: Staging | None = None,
        over_tables: bool = False,
    ) -> None:
        self.sources = sources
        self._semantics = semantics
        self.declarations = Declarations(sources)
        self.declarations.check_rules()
        self.table_signatures: list[Signature] = []
        shows = [signature for source in sources for signature in source.shown_signatures()]
        self.shown_signatures = [signature for signature in shows if signature] if shows else None
        """None while every atom is shown."""
        self._constant_names = list(constants)
        self._diagnostics = Diagnostics()
        # A file with no name is gone however the process ends.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._aspif = f"/dev/fd/{self._file.fileno()}"
        weakref.finalize(self, self._file.close)
        options = [_constant_option(name, text) for name, text in constants.items()]
        self._control = clingo.Control(options, self._diagnostics.log, MOST_MESSAGES)
        self._control.register_backend(clingo.BackendType.Aspif, self._aspif, True)

        rewriter = Rewriter(sources, semantics, staging)
        self.rewritten: list[Rewritten] = [rewriter.rewrite(source) for source in sources]
        self.bridged = rewriter.bridged
        self.late = rewriter.late
        try:
            for file in self.rewritten:
                self._control.add(self._diagnostics.register(file))
            self.add("".join(f"#external {marker}." for marker in MARKERS.values()))
            self.add(f"#defined {SETTLED}/0.{symbol_definitions(sources, over_tables)}")
            self._control.ground([])  # checks safety, and grounds nothing
        except RuntimeError as error:
            raise self._diagnostics.error(error) from None

    def add(self, text: str) -> None:
        self._control.add(text)

    def constant(self, name: str) -> clingo.Symbol | None:
        return self._control.get_const(name)

    def ground(self, warn: Callable[[str], None], progress: Callable[[str], None]) -> GroundProgram:
        with self._file:
            try:
                interruptibly(self._write_aspif, lambda took: progress(f"grounding, {took:.0f} s"))
            except RuntimeError as error:
                raise self._diagnostics.error(error) from None
            markers, signatures = self._inspect()
            # Freeing a large grounding takes a while, and nothing has to wait for it.
            last_reference = [self._control]
            del self._control
            threading.Thread(target=last_reference.clear, daemon=True).start()
            words, text, offsets, atoms, *bridged = native.call(
                "read_aspif", self._aspif.encode(), *markers, SEMANTICS.index(self._semantics)
            )
        bridges = Bridges(bridged[0], bridged[1].view(np.int64), bridged[2].view(np.int32))
        for warning in self._warnings(signatures):
            warn(warning)
        return GroundProgram(
            Program(words.view(np.int32)),
            text,
            offsets.view(np.int64),
            atoms.view(np.int32),
            list(signatures) if self.shown_signatures is None else self.shown_signatures,
            bridges if self.shown_signatures is None else None,
        )

    def _write_aspif(self) -> None:
        self._control.ground([("base", [])])
        self._control.enable_cleanup = False
        self._control.solve()  # only completes the file: the backend has replaced the solver

    def _inspect(self) -> tuple[list[int], dict[Signature, bool]]:
        """The markers' numbers, and whether each of the user's predicates has any atom."""
        atoms = self._control.symbolic_atoms
        markers = [
            atom.literal for name in MARKERS.values() for atom in atoms.by_signature(name, 0)
        ]
        signatures = {
            Signature(name if positive else f"-{name}", arity): any(
                atoms.by_signature(name, arity, positive)
            )
            for name, arity, positive in atoms.signatures
            if not name.startswith((HIDDEN, "#"))
        }
        return markers, signatures

    def _warnings(self, signatures: Mapping[Signature, bool]) -> list[str]:
        defined = [signature for signature, has_atoms in signatures.items() if has_atoms]
        warnings = self._diagnostics.warnings(defined + self.table_signatures)
        for name in self._constant_names:
            word = re.compile(rf"(?<![\w']){name}(?![\w'])")
            if not any(word.search(source.skeleton) for source in self.sources):
                warnings.append(f"No rule uses the constant `{name}`. Check its spelling.")
        for source in self.sources:
            if found := re.search(r"#(?:heuristic|project)\b", source.skeleton):
                warnings.append(
                    f"{source.place(found.start())}: {found[0]} changes no world view, "
                    "and is not used. Remove it."
                )
        return warnings


def _constant_option(name: str, text: str) -> str:
    definition = f"#const {name}={text}."
    try:
        is_one_statement = Source.parse(Path(name), definition.encode()).skeleton.count(".") == 1
        trial = clingo.Control(logger=lambda _code, _message: None)
        trial.add(f"{definition} value({name})." if is_one_statement else "")
        trial.ground([("base", [])])
        has_a_value = len(trial.symbolic_atoms) == 1
    except (InputError, RuntimeError):
        has_a_value = False
    if not has_a_value:
        raise InputError(
            f"The constant `{name}` cannot be `{text}`. Give a 32-bit integer, a name that starts "
            'with a lower-case letter, or text in double quotes, such as "North".',
            ("constants", name),
        )
    return f"--const={name}={text}"
