"""Orders predicates so that each depends only on itself and those before it."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from ..core.names import Signature
from .syntax import Aggregate, Body, Rule, bound_by, variables_in

Node = TypeVar("Node", bound=Hashable)


class Stratum(NamedTuple):
    predicates: frozenset[Signature]
    rules: list[Rule]

    def negates_itself(self, rule: Rule) -> bool:
        atoms = rule.body.negative + rule.body.doubly_negative
        return any(atom.signature in self.predicates for atom in atoms)


def stratify(rules: Sequence[Rule]) -> list[Stratum]:
    """The constraints come last, as a stratum with no predicate."""
    needs: dict[Signature, dict[Signature, None]] = defaultdict(dict)
    for rule in rules:
        heads = [atom.signature for atom in rule.heads]
        for head, other in zip(heads, heads[1:] + heads[:1], strict=True):
            needs[head] |= dict.fromkeys([other, *sorted(rule.reads)])
    strata = [Stratum(frozenset(group), []) for group in strong_components(needs)]
    stratum_of = {predicate: stratum for stratum in strata for predicate in stratum.predicates}
    constraints = Stratum(frozenset(), [])
    for rule in rules:
        (stratum_of[rule.heads[0].signature] if rule.heads else constraints).rules.append(rule)
    return [stratum for stratum in (*strata, constraints) if stratum.rules]


def strong_components(needs: Mapping[Node, Iterable[Node]]) -> Iterator[list[Node]]:
    """Tarjan's algorithm, without recursion. What is needed comes first."""
    lowest: dict[Node, float] = {}
    open_nodes: list[Node] = []
    for root in list(needs):
        path: list[tuple[Node, int, Iterator[Node]]] = []
        step: Node | None = None if root in lowest else root
        while step is not None or path:
            if step is not None:
                lowest[step] = len(open_nodes)
                path.append((step, len(open_nodes), iter(needs.get(step, ()))))
                open_nodes.append(step)
            node, position, onwards = path[-1]
            step = next((other for other in onwards if other not in lowest), None)
            if step is not None:
                continue
            path.pop()
            lowest[node] = min([lowest[node], *(lowest[other] for other in needs.get(node, ()))])
            if lowest[node] == position:
                yield open_nodes[position:]
                lowest |= dict.fromkeys(open_nodes[position:], float("inf"))
                del open_nodes[position:]


def aggregate_order(
    rule: Rule, recursive: Collection[Signature]
) -> list[tuple[Aggregate, Body | None]] | None:
    """Each aggregate, with the part of the body that says which groups it is wanted for.

    None if one cannot be computed before the rule's recursion starts.
    """
    fixed = tuple(atom for atom in rule.body.positive if atom.signature not in recursive)
    pending, ordered = list(rule.body.aggregates), []
    while pending:
        done = tuple(aggregate for aggregate, _ in ordered)
        around = Body(fixed, (), (), rule.body.comparisons, rule.body.intervals, done)
        bound = bound_by(around)
        done = tuple(aggregate for aggregate in done if aggregate.result in bound)
        comparisons = tuple(one for one in around.comparisons if variables_in(one[1:]) <= bound)
        intervals = tuple(one for one in around.intervals if variables_in(one) <= bound)
        around = Body(fixed, (), (), comparisons, intervals, done)
        wanted = (one for one in pending if not one.binds_group and bound.issuperset(one.group))
        aggregate = next(wanted, None)
        if aggregate:
            ordered.append((aggregate, around if aggregate.group else None))
        elif aggregate := next(filter(_binds_itself, pending), None):
            ordered.append((aggregate, None))
        else:
            return None
        pending = [one for one in pending if one is not aggregate]
    return ordered


def _binds_itself(aggregate: Aggregate) -> bool:
    return all(
        bound_by(condition) >= condition.variables() | variables_in(terms) | set(aggregate.group)
        for terms, condition in aggregate.elements
    )
