"""Writes a program for clingo, with calls in place of the arithmetic that clingo would get wrong.

An aggregate of exact numbers needs all its tuples first, so the rules are ground in *levels*.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from ..engine.core.names import Constant, Signature
from ..engine.core.table_facts import Facts
from ..engine.language.dependencies import Dependencies
from ..engine.language.expansion import expand
from ..engine.language.printer import Printer
from ..engine.language.source import read_out
from ..engine.language.tree import (
    Aggregate,
    Declaration,
    Function,
    Operation,
    PlainFacts,
    Rule,
    Statement,
    Term,
    Unread,
    Variable,
    contradiction,
    subterms,
)
from .callbacks import Gathering, Site
from .kinds import MOMENT, MOMENT_START, PENDING, Arguments, kinds_of
from .rule_rewriting import CONTEXT, RuleRewriter
from .values import number_text

_MAY_BE_MISREAD = re.compile(rf'"{MOMENT_START}|2147483648')
_MAY_GROW = re.compile(r"""[\w'")|]\s*[-+*&?^]|[~@]|#sum|[0-9]{10}""")

Node = Signature | int
"""A predicate, or the number of a rule that derives none."""


class RewrittenProgram:
    """Holds the text of each level, and the sites that it calls.

    `wide` has the numbers of the rules whose integers were found to pass 32 bits.
    """

    def __init__(
        self,
        statements: Sequence[Statement],
        constants: Mapping[str, Term],
        tables: Sequence[Facts],
        wide: Collection[int],
    ) -> None:
        self.sites: list[Site] = []
        self.arguments = arguments = Arguments()
        for facts in tables:
            arguments.add_facts(facts)
        self._wide, self._constants = wide, constants
        self._expanded: dict[Rule, list[Rule]] = {}
        self._texts = [_definition(name, term) for name, term in constants.items()]
        has_odd_constant = any(kinds_of(term, {}) for term in constants.values())
        unread = list(self._read(statements, has_odd_constant))
        rules = self._rewritten()
        if unread and (arguments.changes or any(isinstance(x, Gathering) for x in self.sites)):
            unread = list(self._read(read_out(unread), has_odd_constant))
            rules = self._rewritten()
        self._texts += map(_Writer().statement, unread)
        self.levels: list[str] = []
        self.gathered: list[list[str]] = []
        """For each level, the aggregates whose tuples are all there once it is ground."""
        self.recursive: set[str] = set()
        """The aggregates whose tuples may rest on the aggregate itself."""
        self._arrange(rules)

    @property
    def has_exact_values(self) -> bool:
        """Whether clingo alone could give it another meaning."""
        are_plain = (not isinstance(x, Gathering) and x.narrow_rule is not None for x in self.sites)
        return bool(self._wide or self.arguments.changes or not all(are_plain))

    def _read(self, statements: Iterable[Statement], all_facts: bool) -> Iterator[Unread]:
        """Parsing is slow, so this yields the stretches of rules that have no arithmetic."""
        for statement in statements:
            if isinstance(statement, Rule):
                self._expanded[statement] = expand(statement, self._constants)
                continue
            text = _Writer().statement(statement)
            if isinstance(statement, Declaration):
                self._texts += [text] * (statement.directive != "#const")
            elif (
                all_facts
                or _MAY_BE_MISREAD.search(text)
                or (isinstance(statement, Unread) and _MAY_GROW.search(text))
            ):
                yield from self._read(read_out([statement], facts=True), all_facts)
            elif isinstance(statement, PlainFacts):
                self._texts.append(text)
            else:
                yield statement

    def _rewritten(self) -> list[Rule]:
        rules = dict(enumerate(rule for own in self._expanded.values() for rule in own))
        done: dict[Rule, RuleRewriter] = {}
        # While no predicate holds an exact value, only the rules that compute need a look.
        if not self.arguments.changes:
            done = self._settled({n: rule for n, rule in rules.items() if _computes(rule)})
        if self.arguments.changes:
            done = self._settled(rules)
        found = []
        for written, instances in self._expanded.items():
            if any(done[rule].is_changed for rule in instances if rule in done):
                found += (
                    x for rule in instances for x in (done[rule].rules if rule in done else [rule])
                )
            else:
                found.append(written)
        # clingo finds only those contradictions that are written alike.
        odd = self.arguments.holding(PENDING | MOMENT)
        for name, arity in sorted({(name.lstrip("-"), arity) for name, arity in odd}):
            rule = contradiction(Signature(f"-{name}", arity))
            if (rewriter := self._rewriter(rule, len(rules) + len(found))).is_changed:
                found += rewriter.rules
        return found

    def _settled(self, rules: Mapping[int, Rule]) -> dict[Rule, RuleRewriter]:
        """Rewrites what each rule needs before it, and a recursion until its kinds are settled."""
        graph, nodes = self._graph(list(rules.values()))
        in_order = defaultdict[int, list[int]](list)
        for number, node in zip(rules, nodes, strict=True):
            in_order[graph.level[node]].append(number)
        done = {}
        for _, numbers in sorted(in_order.items()):
            changes = None
            while changes != self.arguments.changes:
                changes = self.arguments.changes
                done |= {rules[number]: self._rewriter(rules[number], number) for number in numbers}
        return done

    def _rewriter(self, rule: Rule, number: int) -> RuleRewriter:
        return RuleRewriter(rule, number, number in self._wide, self.arguments, self.sites)

    def _graph(self, rules: Sequence[Rule]) -> tuple[Dependencies[Node], list[Node]]:
        """Returns what each predicate needs, and one node of each rule."""
        edges: list[tuple[list[Node], list[Node]]] = []
        for number, rule in enumerate(rules):
            heads = rule.heads if rule.directive in ("", "#external") else ()
            read = (literal.atom for literal in rule.literals())
            edges.append((
                [name for head in heads for name in head.atom.signatures] or [number],
                [*(name for atom in read for name in atom.signatures), *self._tuples_of(rule)],
            ))  # fmt: skip
        return Dependencies(edges), [heads[0] for heads, _ in edges]

    def _tuples_of(self, rule: Rule) -> Iterator[Signature]:
        for term in rule.terms() if self.sites else ():
            match term:
                case Function("@meets" | "@totals", (Constant(int(number)), *_)):
                    site = self.sites[number]
                    assert isinstance(site, Gathering)
                    yield Signature(site.name, 2)

    def _arrange(self, rules: Sequence[Rule]) -> None:
        tuples = {Signature(x.name, 2) for x in self.sites if isinstance(x, Gathering)}
        levels, nodes = defaultdict[Node, int](int), [0] * len(rules)
        if tuples:
            graph, nodes = self._graph(rules)
            for members in graph.components():
                below = {node for member in members for node in graph.needs.get(member, ())}
                steps = (levels[node] + (node in tuples) for node in below.difference(members))
                levels |= dict.fromkeys(members, max(steps, default=0))
                for node in tuples.intersection(members):
                    read = (x for x in graph.needs[node] if x != node and x in members)
                    if any(not str(x).startswith(f"{node.name}{CONTEXT}/") for x in read):
                        self.recursive.add(node.name)
        texts = [self._texts, *([] for _ in range(max(levels.values(), default=0)))]
        for rule, node in zip(rules, nodes, strict=True):
            texts[levels[node]].append(rule_text(rule))
        self.levels = ["\n".join(lines) for lines in texts]
        self.gathered = [
            [node.name for node in sorted(tuples) if levels[node] == level]
            for level in range(len(texts))
        ]


def _computes(rule: Rule) -> bool:
    return any(isinstance(part, Aggregate) for part in (rule.head, *rule.body)) or any(
        isinstance(term, Operation) or (isinstance(term, Constant) and kinds_of(term, {}))
        for term in rule.terms()
    )


def _definition(name: str, term: Term) -> str:
    """A rule that has an irrational constant is rewritten, and so needs no definition."""
    has_operation = any(isinstance(inner, Operation) for inner in subterms([term]))
    return "" if has_operation else f"#const {name} = {term_text(term)}."


class _Writer(Printer):
    """Writes exact numbers as `values.py` reads them, and the variables of an expanded rule."""

    def __init__(self, anonymous: Collection[str] = ()) -> None:
        super().__init__()
        self._anonymous = anonymous

    def term(self, term: Term) -> str:
        if isinstance(term, Constant) and not isinstance(term.value, str):
            return number_text(term.value)
        if isinstance(term, Variable) and "#" in term.name:
            return "_" if term.name in self._anonymous else "__V" + term.name.replace("#", "'")
        return super().term(term)


term_text = _Writer().term


def rule_text(rule: Rule) -> str:
    uses = Counter(term.name for term in rule.terms() if isinstance(term, Variable))
    return _Writer({n for n, count in uses.items() if count == 1 and n[:2] == "_#"}).statement(rule)
