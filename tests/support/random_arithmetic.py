"""Makes seeded random programs that compute, in every place where a term can stand."""

import random

SMALL = (-3, -2, -1, 0, 1, 2, 3, 4, 7)
LARGE = (*SMALL, -(2**31), 1 - 2**31, 2**31 - 1, 2**31 - 2, 2**31, 2**30, 65536, 46341, -(10**10))

_FORMS = (
    "{h}({t}) :- {a}(X), {b}(Y).",
    "{h}({t}) :- {a}(X), {b}(Y), {t} {r} {t}.",
    "{h}(Z) :- {a}(X), {b}(Y), Z = {t}, not Z {r} {n}.",
    "{h}(X) :- {a}(X), {b}(Y), {t} {r} {t} {r} {t}.",
    "{h}(X) :- {a}(X), {b}(Y), not X/Y {r} Y*{n} {r} {n}.",
    "{h}(Y) :- {a}(X), {b}(Y), {a}({t}).",
    "{h}(Y) :- {a}(X), {b}(Y), not {a}({t}).",
    "{h}(X) :- {a}({l}).",
    "{h}(X) :- {a}(Y), {l} = Y.",
    "{h}(X) :- {a}(X), {b}(Y), X = Y-1..Y+1.",
    "{h}(Y..Y+1) :- {a}(X), {b}(Y), X {r} Y.",
    "{h}(X*{n}) :- -2 < X <= 2.",
    "{h}(X) :- {a}(X), {b}(Y), Y {r} #count{{ Z : {a}(Z), Z {r} {t} }}.",
    "{h}(Z*{n}) :- {b}(Y), Z = #count{{ X : {a}(X), {t} {r} {n} }}.",
    "{h}(Z) :- {b}(Y), Z = #sum{{ {t},X : {a}(X) }}.",
    "{h}(X) :- {b}(Y), {l} = #max{{ Z : {a}(Z), Z {r} Y }}.",
    "{h}(Y) :- {b}(Y), #sum{{ X : {a}(X) }} {r} Y+{n}.",
    "{h}({t}) :- {a}(X), {h}(Y), -20 < Y, Y < 20, -9 < X, X < 9.",
)
_CLINGO_FORMS = (
    "{h}(f({t})) :- {a}(X), {b}(Y).",
    "{h}({t}) :- {a}(f(X)), {b}(Y).",
    "{h}(X) :- {a}(Y), f({l}) = Y.",
    "{h}(Y) :- {b}(Y), {a}({t}) : {a}(X), X {r} Y.",
    "{h}(Y) :- {b}(Y), {t} {r} {t} : {a}(X).",
    "{h}(Y) :- {b}(Y), 1 {{ {a}({t}) : {b}(X) }}.",
    "{h}(Y) :- {b}(Y), 1 {{ {a}({l}) }}.",
    "{h}(({t};{t})) :- {a}(X), {b}(Y), not {h}(_,_).",
    "{{ g({t}) : {a}(X) }} Y :- {b}(Y), Y {r} {n}.",
    "g({t}) ; g(X) :- {a}(X), {b}(Y), X = Y.",
    "#show ({t},X) : {a}(X), {b}(Y).",
)


def program(seed, numbers, is_flat):
    """A flat one has no compound term or other form that only clingo's grounder takes."""
    pick = random.Random(seed).choice

    def number():
        return f"({pick(numbers)})"

    def term(depth=2):
        if not depth or pick([0, 0, 1]):
            return pick(["X", "Y", "X", "Y", number(), "k"])
        first, last = term(depth - 1), term(depth - 1)
        sign = pick(["+", "-", "*", "+", "-", "*", "/", "\\", "&", "?", "^"])
        others = [f"-{first}", f"|{first}|", f"~{first}", f"({first}**{pick([-1, 0, 2, 3])})"]
        return pick([f"({first}{sign}{last})"] * 10 + others)

    def linear():
        factor = pick([number for number in numbers if number])
        return pick(["-X", f"X+{number()}", f"{number()}-X", f"({factor})*X+{number()}"])

    lines = [f"#const k = {number()}."]
    lines += [f"p{level}({pick(numbers)})." for level in (0, 0, 0, 1, 1)]
    lines += pick([[], [], ["p0(a)."], ["{ p1(2) }."], [] if is_flat else [f"p0(f({number()}))."]])
    for level in range(2, 5):
        form = pick(_FORMS if is_flat else _FORMS + _CLINGO_FORMS)
        for name, make in (("t", term), ("n", number), ("l", linear)):
            while f"{{{name}}}" in form:
                form = form.replace(f"{{{name}}}", make(), 1)
        while "{r}" in form:
            form = form.replace("{r}", pick(["<", "<=", ">", ">=", "=", "!="]), 1)
        lines.append(form.format(h=f"p{level}", a=f"p{pick(range(level))}", b=f"p{level - 1}"))
    return "\n".join(lines)
