"""Prepares a program for grounding: lists its statements, and says which grounder has each."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from ..core.names import HIDDEN, SETTLED, Constant, Signature
from ..core.numbers import Kind
from ..core.table_facts import Facts
from ..joins.inputs import read_plain_facts
from ..joins.lowering import SHOWN, Lowering, shown_as
from ..joins.step_lowering import StepLowering
from ..language import tree
from ..language.diagnostics import undefined_predicate
from ..language.places import Place
from ..language.printer import statement_text
from ..language.rules import Rules
from ..language.source import read_out
from ..language.tree import Declaration, Literal, Rule, contradiction, general_atom, is_plain_fact
from .division import Division
from .statements import ANY_SHOWN, Statement, lowered, with_fused_aggregates

if TYPE_CHECKING:
    from .exactness import Exactness


class DividedProgram:
    """Lowers every rule that it can, adds those that are only implied, and divides them all."""

    def __init__(
        self, rules: Rules, facts: Sequence[Facts] | None, needs_atoms: bool, to_clingo: bool
    ) -> None:
        """`facts` is None where there are no tables. `needs_atoms` is as in `Division`."""
        self.rules = rules
        self.shows_everything = rules.shown_signatures is None and facts is None
        """Then clingo also lists the subjective atoms, for eclingo's format."""
        rules.check()
        written = list(read_out(rules.statements))
        self.plain_facts = list(filter(is_plain_fact, written))
        self.plain = read_plain_facts(self.plain_facts)
        self.declarations = [found for found in written if isinstance(found, Declaration)]
        self.declared = {settled := Signature(SETTLED, 0), *self._named_by("#defined")}
        others = [rule for rule in written if isinstance(rule, Rule) and not is_plain_fact(rule)]
        defined = rules.constants.values
        self._others, self._facts = others, facts
        self.exactness = self._exactness()
        self.lowering = StepLowering() if self.exactness else Lowering()
        every = with_fused_aggregates(
            lowered(rule, defined, self.lowering, self.exactness) for rule in others
        )
        self.statements: list[Statement] = []
        for found in every:
            # Once a lower layer is solved, facts take the place of the bridges that ask about it.
            if settled in self.plain.rows and settled in found.reads:
                self.declared |= found.heads
            else:
                self.statements.append(found)
        self._derived = set(self.plain.rows).union(*(found.heads for found in self.statements))
        self.fed = {self._rows_of(given.signature): given for given in facts or ()}
        self._start = rules.sources[0].file.at(0)._replace(implied="(the facts)")
        self._add_implied_statements()
        self.constants: dict[str, Constant] = {}
        """What `#const` makes of the constants in plain facts."""
        self.compound_constant: str | None = None
        """One of those that it makes a compound term of, which only clingo can hold."""
        for name in self.plain.constants.dictionary(in_order=False)[0].strings() if defined else ():
            if isinstance(value := defined.get(name), Constant):
                self.constants[name] = value
            elif value:
                self.compound_constant = name
        if self.compound_constant:
            self.statements.append(Statement(self._start, set(self.plain.rows)))
        self.division = self._divide(needs_atoms, to_clingo)

    def _exactness(self) -> "Exactness | None":
        """None for a program of integers and text that has no sum."""
        written, tables = self._others, self._facts or ()
        has_exact_values = self.rules.has_exact_syntax or any(
            facts.ranges or any(terms.kind not in ("integer", "text") for terms in facts.arguments)
            for facts in tables
        )
        aggregates = (
            part for rule in written for part in rule.body if isinstance(part, tree.Aggregate)
        )
        if not has_exact_values and not any("#sum" in part.function for part in aggregates):
            return None
        return self._with_kinds(has_exact_values)

    def _with_kinds(self, follows_kinds: bool) -> "Exactness":
        from .exactness import Exactness

        fed = {facts.signature: facts for facts in self._facts or ()}
        fed |= {_row_predicate(signature): facts for signature, facts in fed.items()}
        return Exactness(self._others, self.rules.constants.values, fed, self.plain, follows_kinds)

    def kinds_of(self, shown: Collection[Signature]) -> dict[Signature, list[Kind | None]]:
        """Returns the types of these predicates' tables, where there are tables or exact values.

        They follow from the rules, so an empty result has them too.
        """
        if self.exactness and self.exactness.flow:
            return self.exactness.of_results(shown)
        return {} if self._facts is None else self._with_kinds(True).of_results(shown)

    def _named_by(self, directive: str) -> dict[Signature, Place]:
        named = (found for found in self.declarations if found.directive == directive)
        return {found.signature: found.place for found in named if found.signature}

    def _rows_of(self, signature: Signature) -> Signature:
        """Where rules derive what a table feeds, the rows keep a predicate of their own.

        Otherwise the rules could stand in for a blank.
        """
        return _row_predicate(signature) if signature in self._derived else signature

    def _add_implied_statements(self) -> None:
        """Adds what the tables, `#show` and `-p` imply, and lists what is shown."""
        place, statements, shows = self._start, self.statements, self._named_by("#show")
        mentioned = self._derived.union(*(s.reads for s in statements if self.shows_everything))
        fed = self.fed.items()
        both = {facts.signature: rows for rows, facts in fed if rows != facts.signature}
        for signature, rows in both.items():
            self._imply(Rule(general_atom(signature), [Literal(general_atom(rows))], place))
        if self.rules.shown_signatures is None:
            self.tables = visible(sorted(mentioned))
            shown = [signature for signature in self.tables if signature not in both]
            for signature, rows in both.items():
                self._imply(_showing(signature, place, Literal(general_atom(rows), 1)))
        else:
            self.tables, shown = self.rules.shown_signatures, list(shows)
        defined = self._derived | self.fed.keys()
        for signature in sorted(defined):
            if (negated := signature._replace(name=f"-{signature.name}")) in defined:
                self._imply(contradiction(negated, place), written=[])  # clingo knows this itself
        # Terms of one form make one table, so those of a shown predicate must join the others.
        heads = {head for statement in statements for head in statement.heads}
        for signature in shown:
            if shown_as(signature) in heads or ANY_SHOWN in heads:
                written = Declaration("#show", shows.get(signature, place), signature)
                self._imply(_showing(signature, place), [written])
        heads.update(*(statement.heads for statement in statements))
        terms = {head for head in heads if head.name.startswith(SHOWN)}
        for statement in statements if ANY_SHOWN in heads else ():
            if statement.heads & terms:
                statement.reason = statement.reason or "a `#show` gives terms of any form"
        self.shown = [name for name in shown if shown_as(name) not in terms] + sorted(terms)

    def _imply(self, rule: Rule, written: list[Rule | Declaration] | None = None) -> None:
        """Adds a rule that stands in no file. clingo would get `written` in its place."""
        text = statement_text(written[0] if written else rule).strip().replace(";", ", ")
        rule.place = rule.place._replace(implied=text)
        self.statements.append(statement := lowered(rule, {}, self.lowering, self.exactness))
        statement.written = [rule] if written is None else written

    def _divide(self, needs_atoms: bool, to_clingo: bool) -> Division:
        """Finds any reason to give clingo everything, every bridge, or every uncertain rule."""
        everything = "clingo's grounder was asked for" if to_clingo else None
        if self.compound_constant:
            everything = f"the constant `{self.compound_constant}` is a compound term"
        if self.shows_everything and any(shown.name.startswith(SHOWN) for shown in self.shown):
            everything = "terms are shown besides every atom"
        subjective = uncertain = None
        if self.shows_everything:
            subjective = "there is no table and no `#show`"
        if self.rules.bridged.binds_recursively:
            uncertain = "a subjective literal binds a recursion"
        if self.rules.semantics == "s16" and any(found.is_bridge for found in self.statements):
            subjective = uncertain = "s16 counts the instances that clingo's grounder finds"
        for found in self.statements:
            found.reason = found.reason or everything or (subjective if found.is_bridge else None)
        return Division(self.statements, self.fed, needs_atoms, uncertain)

    def on_clingo(self) -> Callable[[Place], bool]:
        """Returns a test of whether the statement around a place goes to clingo's grounder."""
        places = (found.place for found in self.division.for_clingo if not found.is_bridge)
        starts = {(place.file, place.start) for place in places if not place.implied}
        return lambda place: (place.file, place.start) in starts

    def undefined(self, defined: Collection[Signature]) -> Iterator[str]:
        """Warns of undefined predicates in the statements that clingo does not see."""
        known = self._derived | self.declared | {given.signature for given in self.fed.values()}
        theirs = set(self.division.for_clingo)
        own = (found for found in self.statements if not (found.place.implied or found in theirs))
        reads = [*(found.reads for found in own), self._named_by("#show")]
        for signature, place in (use for uses in reads for use in uses.items()):
            if signature not in known and not signature.name.startswith(HIDDEN):
                yield f"{place}: {undefined_predicate(signature, visible(defined))}"


def visible(signatures: Collection[Signature]) -> list[Signature]:
    return [found for found in signatures if not found.name.startswith((HIDDEN, SHOWN))]


def _row_predicate(signature: Signature) -> Signature:
    return signature._replace(name=f"{HIDDEN}row_{signature.name}")


def _showing(signature: Signature, place: Place, *more: Literal) -> Rule:
    atom = general_atom(signature)
    return Rule(tree.Function(tree.SHOWN, (atom,)), [Literal(atom), *more], place, "#show")
