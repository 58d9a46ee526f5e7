"""How a program's predicates depend on each other, and which rules can rule a belief set out."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from ..engine.core.names import Signature, variables
from .rules import Head, Literal, Rule
from .terms import Atom, Function, Operation, Variable, opposite, signature_of

Definition = tuple[Rule, Head]


class Dependencies:
    def __init__(self, rules: Sequence[Rule], fed: Collection[Signature]) -> None:
        self.definitions: dict[Signature, list[Definition]] = defaultdict(list)
        for rule in rules:
            for head in rule.heads:
                self.definitions[head.atom.signature].append((rule, head))
        self.definitions = dict(self.definitions)
        self.defined = [*self.definitions, *fed]
        self.rules = [*rules, *_exclusions(self.defined)]
        self._indexes: dict[tuple[Signature, int], dict[object, list[Definition]]] = {}

        below: dict[Signature, list[Signature]] = {signature: [] for signature in self.defined}
        proper = [rule for rule in self.rules if rule.body or not rule.is_definite]
        for rule in proper:
            heads = [head.atom.signature for head in rule.heads]
            used = [literal.atom.signature for literal in rule.literals()]
            for signature in used:
                below.setdefault(signature, [])
            for head, other in zip(heads, heads[1:] + heads[:1], strict=True):
                below[head] += [*used, other]
        self.level = _cycles(below)
        """Predicates that depend on each other have the same."""
        self.derived = {head.atom.signature for rule in proper if rule.body for head in rule.heads}
        self.recursive = {
            rule
            for rule in proper
            if any(self.level[one.atom.signature] == self.level_of(rule) for one in rule.literals())
        }
        self.unstratified = {
            self.level_of(rule) for rule in self.recursive if self._is_unstratified(rule)
        }

        # Any other rule has a stable model over whatever holds below it.
        self.conflicting = [
            rule for rule in proper if not rule.heads or self.level_of(rule) in self.unstratified
        ]
        fringe = [
            literal.atom.signature for rule in self.conflicting for literal in rule.literals()
        ]
        constrained = set(fringe)
        while fringe:
            new = set(below[fringe.pop()]) - constrained
            constrained |= new
            fringe += new
        self.uses = _uses(proper)
        self.constraining_uses = _uses(
            rule for rule in proper if not rule.heads or rule.heads[0].atom.signature in constrained
        )
        """The uses through which a constraint, or a cycle through negation, may feel an atom."""

    def level_of(self, rule: Rule) -> int | None:
        return self.level[rule.heads[0].atom.signature] if rule.heads else None

    def _is_unstratified(self, rule: Rule) -> bool:
        plain = [p for p in rule.body if isinstance(p, Literal) and not p.nots and not p.modality]
        return any(
            self.level[literal.atom.signature] == self.level_of(rule)
            and not any(literal is one for one in plain)
            for literal in rule.literals()
        )

    def definitions_of(self, call: Atom) -> Sequence[Definition]:
        """Those that may match. An argument of None stands for any."""
        every = self.definitions.get(signature := signature_of(call), [])
        position = next((n for n, value in enumerate(call[1:]) if value is not None), None)
        if position is None or len(every) < 16:
            return every
        if (index := self._indexes.get((signature, position))) is None:
            index = self._indexes[signature, position] = defaultdict(list)
            for definition in every:
                term = definition[1].atom.arguments[position]
                is_open = isinstance(term, Variable | Function | Operation)
                index[None if is_open else term].append(definition)
        return index.get(call[position + 1], []) + index.get(None, [])


def _exclusions(defined: Collection[Signature]) -> list[Rule]:
    rules = []
    for name, arity in defined:
        if name.startswith("-") and Signature(opposite(name), arity) in defined:
            terms = tuple(map(Variable, variables(arity)))
            body = [Literal(Function(one, terms)) for one in (opposite(name), name)]
            rules.append(Rule((), body, None))
    return rules


def _uses(rules: Iterable[Rule]) -> dict[Signature, list[tuple[Rule, Literal]]]:
    uses = defaultdict(list)
    for rule in rules:
        for literal in rule.literals():
            uses[literal.atom.signature].append((rule, literal))
    return dict(uses)


def _cycles(below: Mapping[Signature, Sequence[Signature]]) -> dict[Signature, int]:
    """Numbers the strongly connected components, by Gabow's path-based method."""
    found: dict[Signature, int] = {}
    position: dict[Signature, int] = {}
    path: list[Signature] = []
    starts: list[int] = []

    def visit(node: Signature) -> None:
        position[node] = len(path)
        starts.append(len(path))
        path.append(node)
        for other in below[node]:
            if other not in position:
                visit(other)
            elif other not in found:
                while starts[-1] > position[other]:
                    starts.pop()
        if starts[-1] == position[node]:
            found.update(dict.fromkeys(path[starts.pop() :], len(found)))
            del path[position[node] :]

    for node in below:
        if node not in position:
            visit(node)
    return found
