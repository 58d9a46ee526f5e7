"""A whole program, with its constants worked out and its subjective literals bridged."""

import difflib
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import clingo

from ....schemas.errors import InputError
from ..core.names import HIDDEN, MARKERS, SETTLED, Constant, Signature, is_wide
from .bridges import Bridged
from .constants import Constants
from .diagnostics import MOST_MESSAGES, Diagnostics
from .expansion import expand
from .parser import Parser
from .places import RuleFile
from .printer import Printed
from .source import Source, read_out
from .staging import Staging
from .tree import Declaration, PlainFacts, Rule, Statement, Term, subterms
from .xlog.checks import Declarations


class Rules:
    """What the analyses and both grounders start from."""

    def __init__(
        self,
        sources: Sequence[Source],
        constants: Mapping[str, str],
        semantics: str,
        staging: Staging | None = None,
        over_tables: bool = False,
        check: bool = True,
    ) -> None:
        """Without `check`, unsafe variables are refused only by `check` or `load`."""
        self.sources = sources
        self.semantics = semantics
        self.staging = staging
        self.declarations = Declarations(sources)
        shows = [signature for source in sources for signature in source.shown_signatures()]
        self.shown_signatures = [*dict.fromkeys(filter(None, shows))] if shows else None
        """None while every atom is shown."""
        self.constants = Constants(sources, constants, over_tables)
        self.bridged = Bridged(sources, semantics, staging)
        self.statements = self.bridged.statements + self.constants.symbols
        self._is_checked = False
        self._instances: dict[Rule, list[Rule]] = {}
        if check:
            self.check()

    def add(self, text: str) -> None:
        """Adds statements of our own, which have no subjective literal."""
        self.statements += Parser(RuleFile(Path("<added>"), text).whole, is_own=True).statements()

    @functools.cached_property
    def expanded(self) -> list[Rule]:
        """Every rule and fact. This parses the plain facts too, which is slow if they are many."""
        rules = (rule for rule in read_out(self.statements, facts=True) if isinstance(rule, Rule))
        return [new for rule in rules for new in self.instances(rule)]

    def instances(self, rule: Rule) -> list[Rule]:
        """Returns the expanded rules that one rule stands for."""
        if not rule.body:
            return expand(rule, self.constants.values)
        if rule not in self._instances:
            self._instances[rule] = expand(rule, self.constants.values)
        return self._instances[rule]

    @property
    def derived(self) -> list[Signature]:
        """The user's predicates that stand in some head."""
        heads = {head.atom.signature for rule in self.expanded for head in rule.heads}
        return sorted(head for head in heads if not head.name.startswith(HIDDEN))

    @property
    def has_wide_integers(self) -> bool:
        words = [word for source in self.sources for word in source.file.words]
        return any(map(is_wide, words + _values_in(self.constants.values.values())))

    @functools.cached_property
    def has_exact_syntax(self) -> bool:
        """Whether it has a decimal or a built-in function, or may compute with a date."""
        files = [*(source.file for source in self.sources), *self.constants.files]
        if any(file.has_decimals for file in files):
            return True
        return any(file.has_arithmetic for file in files) and any(
            re.search(r"-\d\d-\d\d", file.text) for file in files
        )

    def check(self) -> None:
        """Has clingo look for unsafe variables, and for constants that are defined twice."""
        if not self._is_checked:
            self.load(found for found in self.statements if not isinstance(found, PlainFacts))
            self._is_checked = True

    def load(
        self, statements: Iterable[Statement], aspif: str | None = None
    ) -> tuple[clingo.Control, Diagnostics]:
        """Gives clingo some of the statements, and checks them.

        With a path for `aspif`, the caller goes on to ground them, and the result is written there.
        It must then have guarded them.
        """
        defined = self.constants.for_clingo
        statements = (defined(s) if isinstance(s, Declaration) else s for s in statements)
        printed = Printed(statements, fold=None if aspif else self.constants.folded)
        diagnostics = Diagnostics(printed)
        control = clingo.Control(self.constants.options, diagnostics.log, MOST_MESSAGES)
        if aspif:
            control.register_backend(clingo.BackendType.Aspif, aspif, True)
        try:
            control.add(printed.text)
            control.add("".join(f"#external {marker}." for marker in MARKERS.values()))
            control.add(f"#defined {SETTLED}/0.")
            control.ground([])  # checks safety, and grounds nothing
        except RuntimeError as error:
            raise diagnostics.error(error) from None
        return control, diagnostics

    def unused_parts(self) -> list[str]:
        """A warning for each constant and statement that changes nothing. A typo is refused."""
        given, sources = self.constants.given, self.sources
        unused = [name for name in given if not any(source.mentions(name) for source in sources)]
        defaults = {own.name for source in sources for own in source.declared("#const")} - {*given}
        for name in unused:
            for meant in difflib.get_close_matches(name, defaults, 1, 0.85):
                raise InputError(
                    f"No rule uses the constant `{name}`, and `{meant}` would keep its default. "
                    f"Write `{meant}` if that is meant, or else remove `{name}`."
                )
        warnings = [f"No rule uses the constant `{name}`. Check its spelling." for name in unused]
        return warnings + [
            f"{found.place}: {found.directive} changes no world view, and is not used. Remove it."
            for source in self.sources
            for found in source.declared("#heuristic", "#project")[:1]
        ]


def _values_in(terms: Iterable[Term]) -> list[object]:
    return [term.value for term in subterms(terms) if isinstance(term, Constant)]
