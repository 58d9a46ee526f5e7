"""Seeded random programs for the reference solver, and their text for kenflow."""

import random
from dataclasses import replace

from .reference import COMPARISONS, Literal, Rule, Subjective, Sum


def program(seed):
    family = (_tangled, _tangled, _layered, _choosing)[seed % 4]
    return family(random.Random(seed))


def contested_program(seed):
    """One on which the four semantics are likely to differ."""
    family = (_circular, _rivals, _entangled, _tangled, _rivals, _layered)[seed % 6]
    return family(random.Random(seed))


def shrunk(rules, fails):
    """Drops rules and parts of rules for as long as the program still fails."""

    def without_one(items):
        return [items[:index] + items[index + 1 :] for index in range(len(items))]

    def simpler(rules):
        yield from without_one(rules)
        for index, rule in enumerate(rules):
            for part in ("head", "body", "subjective"):
                for rest in without_one(getattr(rule, part)):
                    smaller = replace(rule, **{part: rest})
                    if smaller.head or (not rule.head and smaller.body + smaller.subjective):
                        yield [*rules[:index], smaller, *rules[index + 1 :]]

    while (smaller := next(filter(fails, simpler(rules)), None)) is not None:
        rules = smaller
    return rules


def wide_program(seed):
    """One component with more lanes than a word, and often than a tile, holds."""
    rng = random.Random(seed)
    free, derived = list("abcde")[: rng.randint(3, 5)], list("pqr")
    rules = [Rule((atom,), choice=(0, 1)) for atom in free[3:]]
    rules.append(Rule(tuple(free[:3]), choice=rng.choice([(0, 3), (1, 1), (0, 1)])))
    rules.append(Rule(("r",), tuple(_literal(rng, [atom]) for atom in [*free, "p", "q"])))
    atoms = free + derived
    for _ in range(rng.randint(5, 8)):
        body = _body(rng, atoms, rng.randint(0, 2), sums=0.15)
        rules.append(Rule((rng.choice(derived),), body, (_subjective(rng, atoms),)))
    return rules


def _literal(rng, atoms):
    return Literal(rng.choice(atoms), rng.choice([0, 0, 0, 1, 1, 2]))


def _subjective(rng, atoms):
    return Subjective(rng.choice("km"), _literal(rng, atoms), rng.choice([0, 0, 1, 1, 2]))


def _body(rng, atoms, length, sums):
    def part():
        if rng.random() >= sums:
            return _literal(rng, atoms)
        weights = rng.choice([[1], [1, 2, 3, 5], [-2, -1, 1, 3]])
        elements = [(rng.choice(weights), _literal(rng, atoms)) for _ in range(rng.randint(2, 4))]
        comparison = rng.choice([">=", *COMPARISONS])
        return Sum(tuple(elements), comparison, rng.randint(0, 4), rng.choice([0, 0, 0, 1]))

    return tuple(part() for _ in range(length))


def _rule(rng, heads, objective, braced, subjective_share):
    subjective = [_subjective(rng, braced) for _ in range(2) if rng.random() < subjective_share]
    kind = rng.choices(["normal", "disjunction", "choice", "constraint"], [6, 2, 2, 1])[0]
    least = 1 if kind == "constraint" and not subjective else 0
    body = _body(rng, objective, max(least, rng.choice([0, 0, 1, 1, 2])), sums=0.2)
    size = {"normal": 1, "constraint": 0}.get(kind, rng.randint(1, 3))
    head = tuple(rng.sample(heads, min(size, len(heads))))
    bounds = rng.choice([(0, 3), (0, 3), (1, 1), (0, 1), (1, 2)]) if kind == "choice" else None
    return Rule(head, body, tuple(subjective), bounds)


def _few_subjective_literals(draw):
    while True:
        rules = draw()
        if len({literal for rule in rules for literal in rule.subjective}) <= 7:
            return rules


def _tangled(rng):
    atoms = ["a", "b", "c", "d", rng.choice(["-a", "e"])][: rng.randint(2, 5)]
    return _few_subjective_literals(
        lambda: [_rule(rng, atoms, atoms, atoms, 0.3) for _ in range(rng.randint(1, 7))]
    )


def _circular(rng):
    """Beliefs that may rest on each other, through disjunctions, choices and sums."""
    atoms = list("abcd")[: rng.randint(2, 4)]

    def support():
        literal = Subjective(rng.choice("km"), Literal(rng.choice(atoms)))
        return replace(_rule(rng, atoms, atoms, atoms, 0.1), subjective=(literal,))

    def draw():
        rules = [support() for _ in range(rng.randint(1, 4))]
        if rng.random() < 0.5:
            rules.append(Rule(tuple(rng.sample(atoms, 2))))
        return rules + [_rule(rng, atoms, atoms, atoms, 0.3) for _ in range(rng.randint(0, 2))]

    return _few_subjective_literals(draw)


def _entangled(rng):
    """Disjunctions whose atoms support each other through the braces."""
    atoms = list("abcd")[: rng.randint(3, 4)]

    def rule(head_size, subjective):
        body = _body(rng, atoms, rng.choice([0, 0, 1]), sums=0.1)
        return Rule(tuple(rng.sample(atoms, head_size)), body, subjective)

    rules = [rule(rng.randint(2, 3), ()) for _ in range(rng.randint(1, 2))]
    for _ in range(rng.randint(2, 4)):
        literal = Subjective(rng.choice("kmm"), Literal(rng.choice(atoms)))
        rules.append(rule(rng.choice([1, 1, 1, 2]), (literal,)))
    return rules


def _rivals(rng):
    """Two world views of which one knows less, and rules that may or may not change that."""
    atoms = ["p", "q", "r", "s"]
    rivals = [
        Rule((one,), (Literal(other, 1),), (Subjective("m", Literal(other)),))
        for one, other in ("pq", "qp")
    ]
    return _few_subjective_literals(
        lambda: (
            rivals
            + [
                _rule(rng, rng.choice([atoms, atoms[2:]]), [*atoms, "never"], atoms, 0.4)
                for _ in range(rng.randint(1, 5))
            ]
        )
    )


def _layered(rng):
    """Groups of atoms that see each other only through braces, and often leave a choice."""
    groups = [["a", "b"], ["c"], ["d", "e"], ["f"]]

    def draw():
        rules = []
        for level, atoms in enumerate(groups):
            visible = [atom for group in groups[: level + 1] for atom in group]
            if rng.random() < 0.5:
                atom = rng.choice(atoms)
                rules.append(Rule((atom,), (), (Subjective(rng.choice("km"), Literal(atom)),)))
            rules += [_rule(rng, atoms, atoms, visible, 0.4) for _ in range(rng.randint(0, 2))]
        if rng.random() < 0.4:
            rules.append(Rule((), (), tuple(_subjective(rng, visible) for _ in range(2))))
        return rules

    return _few_subjective_literals(draw)


def _choosing(rng):
    """One of several values, as a blank cell is, and rules about it."""
    values, derived = ["a", "b", "c", "d", "e"][: rng.randint(2, 5)], ["p", "q"]
    condition = _body(rng, derived, rng.choice([0, 0, 1]), sums=0)
    first = Rule(tuple(values), condition, choice=rng.choice([None, (1, 1), (0, 1)]))
    atoms = values + derived
    return _few_subjective_literals(
        lambda: [first, *(_rule(rng, derived, atoms, atoms, 0.3) for _ in range(rng.randint(1, 5)))]
    )


def text(rules, copies=None, suffix=""):
    """In clingo's language. With `copies`, every atom takes a variable over that many values."""
    suffix = "(X)" if copies else suffix

    def part(item):
        nots = "not " * item.nots
        if isinstance(item, Literal):
            return f"{nots}{item.atom}{suffix}"
        if isinstance(item, Subjective):
            return f"{nots}&{item.modality}{{ {part(item.literal)} }}"
        elements = (f"{weight},{n}: {part(one)}" for n, (weight, one) in enumerate(item.elements))
        return f"{nots}#sum {{ {'; '.join(elements)} }} {item.comparison} {item.bound}"

    lines = []
    for rule in rules:
        head = "; ".join(atom + suffix for atom in rule.head)
        if rule.choice:
            head = f"{rule.choice[0]} {{ {head} }} {rule.choice[1]}"
        body = [*map(part, rule.body + rule.subjective), *([f"X = 1..{copies}"] if copies else [])]
        lines.append(f"{head} :- {', '.join(body)}." if body else f"{head}.")
    return "\n".join(lines)
