"""Components too wide for the reference solver. clasp is the judge of these."""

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
