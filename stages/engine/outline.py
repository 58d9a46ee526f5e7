"""Lists a program's rules by what they define and read, for those who take it apart."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from .analysis.analysis import Analysis
from .core.names import HIDDEN, Constant, Signature
from .language.dependencies import Dependencies
from .language.diagnostics import undefined_predicate
from .language.tree import Declaration, Function, Literal, Rule, is_plain_fact
from .language.values import opposite


class Written(NamedTuple):
    """A rule as the user wrote it. It goes to an engine as a whole."""

    rule: Rule
    instances: list[Rule]
    """Its expanded rules."""
    heads: list[Signature]
    """A constraint has none, and nor has a directive other than `#external`."""
    reads: list[Literal]

    @property
    def is_fact(self) -> bool:
        """Whether it only states atoms whose arguments are constants."""
        return all(
            rule.is_definite
            and not (rule.body or rule.directive)
            and all(isinstance(term, Constant) for term in rule.heads[0].atom.arguments)
            for rule in self.instances
        )


class Outline:
    """Holds the rules of an analysed program. Its sources have no unread stretch."""

    def __init__(self, analysis: Analysis) -> None:
        self._rules = program = analysis.rules
        self.feeds = {feed.signature: feed for feed in analysis.feeds}
        statements = [found for source in program.sources for found in source.statements]
        rules = (rule for rule in statements if isinstance(rule, Rule) and not is_plain_fact(rule))
        self.written = [_written(rule, program.instances(rule)) for rule in rules]
        """All but the plain facts."""
        places = {found.rule.place for found in self.written}
        facts = (rule for rule in program.expanded if not rule.body and rule.place not in places)
        self.stated = {rule.heads[0].atom.signature for rule in facts if not rule.directive}
        """The predicates of those."""
        self.defining: dict[Signature, list[Written]] = defaultdict(list)
        for found in self.written:
            for head in found.heads:
                self.defining[head].append(found)
        self.graph = Dependencies(
            (found.heads, (read.atom.signature for read in found.reads)) for found in self.written
        )
        objective = Dependencies(
            (found.heads, (read.atom.signature for read in found.reads if not read.modality))
            for found in self.written
        )
        self.guessed = {
            head
            for found in self.written
            if found.rule.directive or not all(rule.is_definite for rule in found.instances)
            for head in found.heads
        }
        given = {*self.defining, *self.stated, *self.feeds}
        self.contradictory = sorted(s for s in given if s._replace(name=opposite(s.name)) in given)
        """Those of which both `p` and `-p` can have atoms."""
        self.blank = {signature for signature, feed in self.feeds.items() if feed.is_uncertain}
        self.uncertain = objective.above(self.blank | self.guessed)
        """Of the predicates that stratified rules define, those that may have a possible atom."""

    @property
    def shown(self) -> list[Signature]:
        """The predicates that are result tables."""
        named = self._rules.shown_signatures
        return self._rules.derived if named is None else named

    def has_shown_terms(self, signature: Signature) -> bool:
        """Whether a `#show term : body.` may add rows to a predicate's table."""
        shows = (own.instances for own in self.written if own.rule.directive == "#show")
        terms = (rule.heads[0].atom.arguments[0] for rules in shows for rule in rules)
        return any(not isinstance(t, Function) or t.signature == signature for t in terms)

    def undefined(self, offered: Collection[Signature]) -> Iterator[str]:
        """Yields a warning for each statement that reads what nothing defines."""
        declarations = [own for own in self._rules.statements if isinstance(own, Declaration)]
        defined = [*self._rules.derived, *(s for s in offered if not s.name.startswith(HIDDEN))]
        known = {*defined, *(own.signature for own in declarations if own.directive == "#defined")}
        places = {}
        for rule in self._rules.expanded:
            projected = (atom for atom, _ in rule.heads if rule.directive == "#project")
            for atom in (*(read.atom for read in rule.literals()), *projected):
                if atom.signature not in known and not rule.place.implied:
                    places.setdefault((rule.place, atom.signature), rule.place.at(atom.offset))
        for own in declarations:
            if own.directive == "#show" and own.signature and own.signature not in known:
                places[None, own.signature] = own.place
        for (_, signature), place in places.items():
            if not signature.name.startswith(HIDDEN):
                yield f"{place}: {undefined_predicate(signature, defined)}"

    def is_derived(self, signature: Signature) -> bool:
        """Whether a rule or a fact has it in its head."""
        return signature in self.defining or signature in self.stated

    def is_stated(self, signature: Signature) -> bool:
        """Whether facts in the files are all that gives it atoms."""
        written = self.defining.get(signature, ())
        return signature not in self.feeds and all(own.is_fact for own in written)

    def rules_for(self, signatures: Collection[Signature]) -> dict[Rule, Rule]:
        """Returns those that define these predicates, as an `Excerpt` takes them."""
        found = (own for signature in signatures for own in self.defining.get(signature, ()))
        return {own.rule: own.rule for own in found}

    def readers(self, signatures: Collection[Signature]) -> Iterable[Written]:
        return (
            found
            for found in self.written
            if any(read.atom.signature in signatures for read in found.reads)
        )


def _written(rule: Rule, instances: list[Rule]) -> Written:
    atoms = [head.atom for instance in instances for head in instance.heads]
    reads = [read for instance in instances for read in instance.literals()]
    if rule.directive == "#project":
        reads += map(Literal, atoms)
    heads = [atom.signature for atom in atoms] if rule.directive in ("", "#external") else []
    return Written(rule, instances, list(dict.fromkeys(heads)), reads)
