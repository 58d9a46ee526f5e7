"""A program that has been read, rewritten for a grounder, and checked by clingo."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import clingo

from ..core.names import MARKERS, SETTLED, WIDE_INTEGER
from .constants import constant_option, refuse_wrapping
from .diagnostics import MOST_MESSAGES, Diagnostics
from .rewriting import Rewriter, Rewritten
from .source import Source, wide_integers
from .staging import Staging
from .xlog.checks import Declarations, symbol_definitions

_ADDING = re.compile(r"[\w)|]\s*[-+]|#sum")
_LARGE_NUMBER = re.compile(r"[0-9](?<![\w'][0-9])[0-9]{4}")


class Loaded(NamedTuple):
    control: clingo.Control
    diagnostics: Diagnostics


class Rules:
    def __init__(
        self,
        sources: Sequence[Source],
        constants: Mapping[str, str],
        semantics: str,
        staging: Staging | None = None,
        over_tables: bool = False,
        check: bool = True,
    ) -> None:
        """Without `check`, call `load` before anything else."""
        self.sources = sources
        self.semantics = semantics
        self.declarations = Declarations(sources)
        self.declarations.check_rules()
        shows = [signature for source in sources for signature in source.shown_signatures()]
        self.shown_signatures = [signature for signature in shows if signature] if shows else None
        """None while every atom is shown."""
        self._constant_names = list(constants)
        self._options = [constant_option(name, text) for name, text in constants.items()]
        refuse_wrapping(sources, constants)
        self._symbols = symbol_definitions(sources, over_tables)
        rewriter = Rewriter(sources, semantics, staging)
        self.rewritten: list[Rewritten] = [rewriter.rewrite(source) for source in sources]
        self.bridged = rewriter.bridged
        self.late = rewriter.late
        self.binds_recursively = rewriter.binds_recursively
        self._definitions: clingo.Control | None = None
        if check:
            self.load()

    @property
    def has_wide_integers(self) -> bool:
        in_files = any(wide_integers(source.skeleton) for source in self.sources)
        return in_files or any(WIDE_INTEGER in option for option in self._options)

    def might_pass_32_bits(self, text: str) -> bool:
        """Whether some of its statements multiply, or add where there are large numbers to add."""
        numbers = (*self._options, *(source.skeleton for source in self.sources))
        return "*" in text or bool(_ADDING.search(text) and any(map(_LARGE_NUMBER.search, numbers)))

    def add(self, text: str) -> None:
        """Statements of our own, which need no rewriting."""
        self.rewritten.append(file := Rewritten(Source(Path("<added>"), b"", text, text, "")))
        file.copy(0, len(text))

    def load(self, texts: Sequence[str] | None = None, aspif: str | None = None) -> Loaded:
        """Gives clingo the files, or these texts in their place, and checks them.

        With a path for `aspif`, the caller goes on to ground them, and owns the result.
        """
        diagnostics = Diagnostics()
        control = clingo.Control(self._options, diagnostics.log, MOST_MESSAGES)
        if aspif:
            control.register_backend(clingo.BackendType.Aspif, aspif, True)
        try:
            for index, file in enumerate(self.rewritten):
                control.add(diagnostics.register(file, texts[index] if texts else file.text))
            control.add("".join(f"#external {marker}." for marker in MARKERS.values()))
            control.add(f"#defined {SETTLED}/0.{self._symbols}")
            control.ground([])  # checks safety, and grounds nothing
        except RuntimeError as error:
            raise diagnostics.error(error) from None
        if not aspif:
            self._definitions = control
        return Loaded(control, diagnostics)

    def constant(self, name: str) -> clingo.Symbol | None:
        assert self._definitions is not None
        return self._definitions.get_const(name)

    def unused_parts(self) -> list[str]:
        """A warning for each constant and statement that changes nothing."""
        warnings = []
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
