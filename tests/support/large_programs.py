"""Components too wide for the reference solver. clasp is the judge of these."""

import itertools
import random


def many_lanes(seed):
    """Choices, guesses of several values, loops, weights and up to 12 subjective atoms, welded."""
    rng = random.Random(seed)
    atoms, lines = [], []
    for group in range(rng.randint(2, 4)):
        values = [f"v({group},{value})" for value in range(rng.randint(2, 9))]
        form = rng.choice(["%s.", "1 { %s } 1.", "{ %s } 1."])
        lines.append(form % "; ".join(values))
        atoms += values
    free = [f"x({number})" for number in range(rng.randint(1, 6))]
    lines.append(f"{{ {'; '.join(free)} }}.")
    derived = [f"d({number})" for number in range(8)]
    atoms += free + derived

    def literal():
        return rng.choice(["", "", "not "]) + rng.choice(atoms)

    for _ in range(14):
        lines.append(f"{rng.choice(derived)} :- {literal()}, {rng.choice(atoms[: -len(derived)])}.")
    for _ in range(rng.choice([0, 3, 7, 12])):
        braces = f"{rng.choice(['', 'not '])}&{rng.choice('km')}{{ {literal()} }}"
        lines.append(f"{rng.choice(derived)} :- {braces}, {rng.choice(atoms[: -len(derived)])}.")
    weights = "; ".join(f"{rng.randint(1, 1000)},{atom}: {atom}" for atom in atoms)
    lines.append(f"heavy :- #sum {{ {weights} }} > {rng.randint(1000, 5000)}.")
    lines.append(f":- heavy, {literal()}, {literal()}.")
    return "\n".join(lines)


def different_shapes(count, subjective=True):
    """Small components, no two alike, each with a world view and with nothing that is certain."""
    rng, drawn = random.Random(count), {}

    def literal(atoms):
        return rng.choice(["", "not "]) + rng.choice(atoms) + "(#)"

    while len(drawn) < count:
        rules = ["a(#); b(#); c(#).", "{ d(#) } :- a(#)."]
        for head, atoms in (("p", "cd"), ("p", "d"), ("q", "cdp"), ("q", "dp"), ("r", "pq")):
            rules.append(f"{head}(#) :- {literal('ab')}, {literal(atoms)}.")
        for head, atoms in (("s", "pqr"), ("t", "pqr")):
            braces = f"{rng.choice(['', 'not '])}&{rng.choice('km')}{{ {rng.choice(atoms)}(#) }}, "
            rules.append(f"{head}(#) :- {braces * subjective}{literal('d')}.")
        drawn[" ".join(rules)] = None
    return "\n".join(rules.replace("#", str(number)) for number, rules in enumerate(drawn))


def welded_chain(length, choices):
    """One component with a slot for each link of a chain, and with `2 ** choices` guesses."""
    return f"""{{ x({length},0..{choices - 1}) }}. link({length},0) :- x({length},0).
    link({length},N+1) :- not link({length},N), x({length},N \\ {choices}), N = 0..{length}.
    :- link({length},{length}), 3 {{ x({length},_) }}."""


def conformant_plan(seed, states=5, steps=4):
    """A random machine in an unknown state, and each plan that surely ends in a good one."""
    rng = random.Random(seed)
    starts, good = rng.sample(range(states), 3), set(rng.sample(range(states), 2))
    after = {
        (state, action): rng.sample(range(states), rng.choice([1, 1, 1, 2]))
        for state in range(states)
        for action in "abc"
    }
    one_of = rng.choice(["%s", "1 { %s } 1"])
    lines = [
        one_of % "; ".join(f"at({state},0)" for state in starts) + ".",
        f"step(0..{steps - 1}). action(a;b;c). #show do/2.",
        "do(T,A) :- step(T), action(A), &m{do(T,A)}. :- step(T), not 1 { do(T,A) } 1.",
        *(f"goal :- at({state},{steps})." for state in sorted(good)),
        ":- not &k{goal}.",
    ]
    for (state, action), targets in after.items():
        head = one_of % "; ".join(f"at({target},T+1)" for target in targets)
        lines.append(f"{head} :- at({state},T), do(T,{action}), step(T).")

    def works(plan):
        reached = set(starts)
        for action in plan:
            reached = {target for state in reached for target in after[state, action]}
        return reached <= good

    plans = filter(works, itertools.product("abc", repeat=steps))
    return "\n".join(lines), [[f"do({t},{action})" for t, action in enumerate(p)] for p in plans]
