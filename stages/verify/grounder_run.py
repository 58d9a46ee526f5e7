"""Runs clingo's grounder once over a rewritten program, a level at a time."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from fractions import Fraction

import clingo
from clingo import Symbol

from ..engine.core.names import HIDDEN, MARKERS
from ..engine.language.tree import Statement
from .arithmetic import PLACES
from .callbacks import FAILS, Callbacks
from .conditions import Conditions
from .fact_text import statements
from .fillings import Fillings
from .formulas import HOLDS, NOT, Formula, Truth, all_of, any_of, negation
from .kinds import PENDING
from .limits import CannotCheckError, TooLargeError
from .observer import Observer
from .program_text import Problem, SpeltOut
from .rewritten_program import RewrittenProgram
from .rule_rewriting import CONTEXT
from .totals import Member
from .values import BLANK, FORMULA, Symbols

_BRIDGES = (*MARKERS.values(), f"{HIDDEN}some")


class GrounderRun:
    """Holds the ground rules. It raises WideError or NoRoomError if it must be done again."""

    def __init__(
        self,
        problem: Problem,
        rules: Sequence[Statement],
        wide: Collection[int],
        room: int,
        most: float,
        progress: Callable[[str], None],
    ) -> None:
        self.program = program = RewrittenProgram(rules, problem.definitions(), problem.facts, wide)
        self.seen, self._symbols = Observer(most, progress), Symbols()
        self.fillings = Fillings(lambda: progress("asking z3 about the blanks"))
        self._calls = Callbacks(program.sites, self._symbols, self.fillings, most)
        self._calls.recursive = program.recursive
        self._calls.comparisons_left = problem.most_comparisons
        self._calls.room = room = room * program.has_exact_values
        if room > 8 * max(most, 1000):
            raise TooLargeError("there are too many comparisons of blanks; --all goes on")
        self._control = control = clingo.Control([], lambda _code, _message: None)
        control.register_observer(self.seen, True)  # pyright: ignore[reportArgumentType]
        rows = [line for facts in problem.facts for line in statements(facts, self._symbols)]
        externals = (f"#external {atom}." for atom in (*MARKERS.values(), f"{FAILS}(1..{room})"))
        self._ground("\n".join([*rows, problem.more_facts, *externals]))
        self.markers = {
            atom.literal: modality == "k"
            for modality, name in MARKERS.items()
            for atom in control.symbolic_atoms.by_signature(name, 0)
        }
        self.pending_bridges = {
            atom.literal
            for name, arity in program.arguments.holding(PENDING)
            if name.startswith(_BRIDGES)
            for atom in control.symbolic_atoms.by_signature(name, arity)
            if FORMULA in str(atom.symbol)
        }
        self.doubts: list[int] = []
        if self._calls.truths or self._symbols.has_formulas:
            conditions = Conditions(self.seen, self.fillings)
            self._define_truths(conditions)
            self._merge_shown(conditions, problem.spelt_out)
            conditions.finish()
            self.doubts = conditions.doubts

    def _ground(self, facts: str) -> None:
        try:
            self._control.add(facts)
            for level, text in enumerate(self.program.levels):
                self._control.add(f"level{level}" if level else "base", [], text)
            for level, names in enumerate(self.program.gathered):
                self._control.ground([(f"level{level}" if level else "base", [])], self._calls)
                self._calls.members |= {name: self._members(name) for name in names}
        except RuntimeError as error:
            raise CannotCheckError(f"clingo could not ground the rules ({error})") from None

    def _members(self, name: str) -> dict[Symbol, list[Member]]:
        """A tuple that needs only its group's context is certain where the aggregate matters."""
        atoms = self._control.symbolic_atoms
        arities = (arity for other, arity, _ in atoms.signatures if other == name + CONTEXT)
        contexts = {(a.literal,) for n in arities for a in atoms.by_signature(name + CONTEXT, n)}
        rules = self.seen.rules if contexts else ()
        certain = {rule.head for rule in rules if rule.body in contexts}
        groups = defaultdict[Symbol, list[Member]](list)
        for atom in atoms.by_signature(name, 2):
            group, terms = atom.symbol.arguments
            if atom.is_fact or (atom.literal,) in certain:
                groups[group].append(Member(terms.arguments, True))
            elif atom.literal:
                groups[group].append(Member(terms.arguments, Formula(HOLDS, (atom.literal,))))
        return groups

    def _define_truths(self, conditions: Conditions) -> None:
        atoms, truths = self._control.symbolic_atoms, {}
        for truth, number in self._calls.truths.items():
            atom = atoms[clingo.Function(FAILS, [clingo.Number(number)])]
            assert atom
            truths[atom.literal] = truth
        for atom in conditions.turn_round(truths.keys()):
            if isinstance(truth := truths[atom], tuple):
                truth = self._calls.truth_of(*truth)
            conditions.define(atom, truth)

    def _merge_shown(self, conditions: Conditions, spelt_out: Mapping[Symbol, SpeltOut]) -> None:
        """Gives the atoms that differ only in their blanks one row, apart from any spelt out."""
        merged = defaultdict[Symbol, list[tuple[int, ...]]](list)
        readings, certain = [], defaultdict[Symbol, set[Symbol]](set)
        for symbol, bodies in self.seen.shown.items():
            blanked = self._symbols.shown(symbol)
            rows, has_null_row = spelt_out.get(blanked, ((), False))
            firm = dict(self._as_row(symbol, blanked, cells) for cells in rows)
            readings.append((symbol, bodies, blanked, firm))
            for row, truth in firm.items() if has_null_row else ():
                if self._is_certain(truth):
                    certain[row].add(symbol)
        for symbol, bodies, blanked, equal in readings:
            # A null row keeps each atom that can have another value. But if no atom is sure to
            # have a row's value, the run told cases apart that are one formula here.
            firm = {
                row: row in certain or truth
                for row, truth in equal.items()
                if row not in certain or symbol in certain[row]
            }
            for row, truth in (*firm.items(), (blanked, negation(any_of(firm.values())))):
                more = () if truth is True else (conditions.atom(truth),)
                merged[row] += [body + more for body in bodies]
        self.seen.shown = merged

    def _is_certain(self, truth: Truth) -> bool:
        if isinstance(truth, bool):
            return truth
        return not self.fillings.may_hold([Formula(NOT, (truth,))])

    def _as_row(
        self, symbol: Symbol, blanked: Symbol, cells: Sequence[str | None]
    ) -> tuple[Symbol, Truth]:
        """Returns the atom with these cells in place of its blanks, and when it equals that."""
        symbols, arguments, truths = self._symbols, blanked.arguments, []
        for at, cell in enumerate(cells[: len(arguments)]):
            if cell is None or not arguments[at].match(BLANK, 0):
                continue
            value = symbols.value(symbol.arguments[at])
            if not (number := re.fullmatch(r"-?\d+(?:\.(\d+))?", cell)):
                arguments[at] = clingo.String(cell)
                truths.append(symbols.compare(value, "=", cell))
                continue
            arguments[at] = symbols.symbol(exact := Fraction(cell) if number[1] else int(cell))
            # Only a number with nearly all of its twelve places can have been rounded.
            slack = Fraction(PLACES - 4 <= len(number[1] or "") <= PLACES, 2 * 10**PLACES)
            truths.append(symbols.compare(value, ">=", exact - slack))
            truths.append(symbols.compare(value, "<=", exact + slack))
        return clingo.Function(blanked.name, arguments, blanked.positive), bool(truths) and all_of(
            truths
        )
