"""Seeded synthetic inputs for the benchmark."""

import random


def filtering_component(choices=24, rules=200, seed=1):
    """One component: free choices, then rules of two or three literals, some of them recursive."""
    rng = random.Random(seed)
    atoms = [f"x({number})" for number in range(choices)]
    lines = [f"{{ {atom} }}." for atom in atoms]
    unused = list(atoms)

    def body(length):
        chosen = [unused.pop(0) if unused else atoms[-1]]
        chosen += rng.sample([atom for atom in atoms if atom not in chosen], length - 1)
        return ", ".join(("not " if rng.random() < 0.35 else "") + atom for atom in chosen)

    while len(lines) < rules:
        heads = [f"y({len(atoms) + offset})" for offset in range(rng.choice([1, 1, 1, 1, 2]))]
        for head in heads:
            lines += [f"{head} :- {body(rng.randint(2, 3))}." for _ in range(rng.randint(1, 2))]
        if len(heads) == 2:
            lines += [f"{one} :- {other}, {body(1)}." for one, other in (heads, heads[::-1])]
        atoms += heads
        unused += heads
    return "\n".join(lines[:rules]) + "\n"


def students(count, seed=1):
    """Facts and disjunctions in the style of the `eligible` instances."""
    rng = random.Random(seed)
    profiles = [
        "highGPA(S).",
        "fairGPA(S).",
        "fairGPA(S). minority(S).",
        "fairGPA(S), highGPA(S).",
        "fairGPA(S), highGPA(S). minority(S).",
        "fairGPA(S), -fairGPA(S). -highGPA(S). minority(S).",
        "fairGPA(S), highGPA(S). minority(S), highGPA(S).",
        "-fairGPA(S). -highGPA(S).",
    ]
    return "".join(
        f"student(S). {rng.choice(profiles)}\n".replace("(S)", f"(s{number})")
        for number in range(count)
    )
