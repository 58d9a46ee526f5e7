"""Seeded random programs in the relational fragment, and a few steps outside it."""

import itertools

import clingo

VALUES = [0, 1, 2, 3, 4, -2, 40000, "a", "b", '"a"', '"Zoë"']
VARIABLES = "ABCD"
OPERATORS = ["+", "-", "*", "/", "\\", "&", "?", "^"]
RELATIONS = ["<", "<=", ">", ">=", "=", "!="]


def only_model(text):
    """By plain clingo."""
    control = clingo.Control(logger=lambda _code, _message: None)
    control.add(text)
    control.ground([("base", [])])
    with control.solve(yield_=True) as models:
        return sorted(map(str, next(iter(models)).symbols(shown=True)))


def atom(name, terms):
    return f"{name}({','.join(map(str, terms))})" if terms else name


def random_facts(rng, name, arity, values):
    """Empty relations, self-loops, duplicates and hubs all turn up."""
    hub = rng.choice(values)
    rows = [
        [hub if rng.random() < 0.3 else rng.choice(values) for _ in range(arity)]
        for _ in range(rng.choice([0, 2, 5, 9, 14]))
    ]
    return [f"#defined {name}/{arity}.", *(f"{atom(name, row)}." for row in rows)]


class _RuleMaker:
    def __init__(self, rng, values):
        self.rng, self.values = rng, values

    def term(self, bound, fresh=""):
        chance = self.rng.random()
        if chance < 0.12 or not bound + list(fresh):
            return self.rng.choice(self.values)
        return self.rng.choice(bound + list(fresh))

    def expression(self, bound):
        rng = self.rng
        if not bound or rng.random() < 0.6:
            return self.term(bound)
        left = rng.choice(bound)
        form = rng.choice(["{}{}{}"] * 5 + ["-{}", "|{}|", "~{}"])
        return "(" + form.format(left, rng.choice(OPERATORS), rng.choice([*bound, 1, 2, 3])) + ")"

    def positive(self, predicates, count, names=VARIABLES):
        atoms, bound = [], []
        for name, arity in self.rng.choices(predicates, k=count):
            terms = ["_" if self.rng.random() < 0.1 else self.term([], names) for _ in range(arity)]
            atoms.append(atom(name, terms))
            bound += [term for term in terms if term in list(names)]
        return atoms, sorted(set(bound))

    def tests(self, negated, bound, signs=("not ",)):
        rng, parts = self.rng, []
        for _ in range(rng.choice([0, 0, 1, 1, 2])):
            name, arity = rng.choice(negated)
            kind = rng.random()
            if kind < 0.45:
                parts.append(f"{self.expression(bound)} {rng.choice(RELATIONS)} {self.term(bound)}")
            elif kind < 0.6:
                parts.append(atom(name, [self.expression(bound) for _ in range(arity)]))
            else:
                terms = ["_" if rng.random() < 0.15 else self.term(bound) for _ in range(arity)]
                parts.append(rng.choice(signs) + atom(name, terms))
        return parts

    def aggregate(self, below, bound):
        rng, elements = self.rng, []
        for _ in range(rng.choice([1, 1, 1, 2])):
            atoms, local = self.positive(below, rng.choice([1, 1, 2]), "XY" + "".join(bound[:1]))
            terms = [self.term(local) for _ in range(rng.choice([1, 2, 2]))]
            condition = atoms + self.tests(below, sorted({*local, *bound}))
            elements.append(f"{','.join(map(str, terms))} : {', '.join(condition)}")
        function = rng.choice(["count", "count", "sum", "sum", "sum+", "min", "max"])
        return f"#{function} {{ {'; '.join(elements)} }}"

    def rule(self, head, below, same):
        rng = self.rng
        recursive = rng.random() < 0.5
        body, bound = self.positive(below + same * 2 * recursive, rng.choice([1, 2, 2, 3, 4]))
        body += self.tests(below, bound, ("not ", "not ", "not not "))
        kind = rng.random()
        if kind < 0.2:
            body.append(f"N = {self.aggregate(below, bound)}")
            bound = bound if recursive else [*bound, "N", "N"]
        elif kind < 0.27:
            sign = rng.choice(["", "not "])
            body.append(f"{sign}{self.aggregate(below, bound)} {rng.choice(RELATIONS)} 2")
        elif kind < 0.34:
            body.append(f"N = {rng.choice([0, *bound[:1]])}..3" + ", N > -3")
            bound = [*bound, "N"]
        elif kind < 0.5 and bound:
            body += [f"N = {self.expression(bound)}", "N < 9", "N > -9"]
            bound = [*bound, "N", "N"]
        rng.shuffle(body)
        return f"{atom(head[0], [self.term(bound) for _ in range(head[1])])} :- {'; '.join(body)}."


def random_datalog(rng):
    """Stratified, so it has one stable model."""
    values = VALUES[: rng.choice([4, 6])] + rng.sample(VALUES[7:], rng.choice([0, 0, 2, 4]))
    maker = _RuleMaker(rng, values)
    below = [("e", 2), ("f", 2), ("g", rng.choice([1, 3]))]
    lines = [line for name, arity in below for line in random_facts(rng, name, arity, values)]
    for level in range(rng.choice([1, 2, 3])):
        same = [(f"p{level}{n}", rng.choice([0, 1, 2, 2, 2, 3])) for n in range(rng.choice([1, 2]))]
        lines += [maker.rule(head, below, same) for head in same for _ in range(rng.randint(1, 3))]
        below = below + same
    return "\n".join(lines)


def random_ranges(rng):
    """Joins by inequalities with arithmetic, and aggregates over them. Most intervals are short."""
    lines = []
    for name in "pq":
        starts = [rng.randint(-30, 30) for _ in range(rng.choice([1, 6, 14]))]
        starts += rng.choices(starts, k=2)
        rows = [[key, start, start + rng.randint(-1, 6)] for key, start in enumerate(starts)]
        if rng.random() < 0.3:
            rng.choice(rows)[rng.randrange(3)] = rng.choice([0, 0, 900, "a", "#inf", '"a"'])
        lines += [f"{atom(name, row)}." for row in rows]

    def comparisons():
        forms = ["{0} < {1}", "{1} <= {0}", "{0} <= {1}+{2}", "{1} < {0}+{2}", "{0}-{1} < {2}"]
        forms += ["|{0}-{1}| <= {2}", "|{1}-{2}| > {0}", "-{0} > {2}-{1}", "{2}*{0} >= {1}"]
        forms += ["D = {1}-{0}, D < {2}", "D = |{1}-{0}|, {2} >= D", "{0} != {1}", "{1} > {2}"]
        terms = lambda: (rng.choice("SSEA"), rng.choice("TTFB"), rng.randint(-3, 9))  # noqa: E731
        chosen = [form.format(*terms()) for form in rng.choices(forms, k=rng.choice([1, 2, 2, 3]))]
        return ", ".join(rng.choice([chosen, chosen, ["S < F", "T <= E"], ["T < S"], ["S <= T"]]))

    other = f"{rng.choice('pq')}(B,T,F)"
    lines.append(f"pair({rng.choice(['A,B', 'A', 'S,F'])}) :- p(A,S,E), {other}, {comparisons()}.")
    lines.append(f"on(0,0,3). on(B,T,F) :- on(A,S,E), {other}, {comparisons()}.")
    for function in ("count", "count", "sum", "min", "max"):
        element = f"{rng.choice(['B', 'T', 'T', 'F,B', 'B,T,F'])} : {other}, {comparisons()}"
        lines.append(f"total({len(lines)},A,N) :- p(A,S,E), N = #{function} {{ {element} }}.")
    return "\n".join(lines)


def random_guessing(rng):
    """With choices, disjunctions, loops through negation, constraints and subjective literals."""
    values = rng.sample([1, 2, "a", '"x"'], 2)
    maker = _RuleMaker(rng, values)
    given = [("d", 1), ("e", 2)]
    own = [("p", 1), ("q", 1), ("r", rng.choice([0, 1, 2])), (rng.choice(["-p", "s"]), 1)]
    lines = [f"d({value})." for value in values] + random_facts(rng, "e", 2, values)
    lines += [f"#defined {name}/{arity}. #show {name}/{arity}." for name, arity in own]
    for number in range(rng.randint(2, 6)):
        body, bound = maker.positive(given + own * (number > 0), rng.choice([1, 1, 2]), "AB")

        def some(bound=bound):
            name, arity = rng.choice(own)
            return atom(name, [maker.term(bound) for _ in range(arity)])

        if rng.random() < 0.35:
            body.append(rng.choice(["not ", "not ", "not not "]) + some())
        if rng.random() < 0.35:
            inner = rng.choice(["", "", "not "]) + some()
            body.append(f"{rng.choice(['', 'not '])}&{rng.choice('km')}{{{inner}}}")
        if rng.random() < 0.08:
            body.append(f"#count {{ X : {rng.choice('pqd')}(X) }} {rng.choice(RELATIONS)} 1")
        forms = ["{}"] * 6 + [
            "{{{}}}",
            "{{{}}}",
            "{};{}",
            "",
            "1 {{{};{}}} 1",
            "{{{}; q(X) : d(X); p(X) : e(X,_)}} = 2",
            "0 < {{p(X) : d(X)}}",
            "{{{}; q(X) : p(X)}} 1",
            "2 > {{{}; d(X) : d(X); {}}}",
            "{{{}; q(X) : d(X)}}",
        ]
        form = rng.choice(forms)
        if rng.random() < 0.06:
            lines.append(
                f"#show {rng.choice(['t', 'q'])}({maker.term(bound)}) : {', '.join(body)}."
            )
        else:
            lines.append(f"{form.format(some(), some())} :- {', '.join(body)}.")
    return "\n".join(lines)


SHAPES = {
    "triangle": list(itertools.combinations(range(3), 2)),
    "4cycle": [(0, 1), (1, 2), (2, 3), (3, 0)],
    **{f"clique{size}": list(itertools.combinations(range(size), 2)) for size in range(5, 9)},
}


def random_pattern(rng, shape):
    """A shape under any names, atom order and argument order, with filters and any kind of head."""
    size = 1 + max(map(max, SHAPES[shape]))
    names = rng.sample("ABCDEFGHIJ", size)
    scale = rng.choice([1, 1, 50, 20_000])  # with more, a sum can wrap in clingo
    nodes = [scale * number for number in range(-2, rng.choice([size, size + 2]))]
    nodes += ['"x"', "y"] * (rng.random() < 0.2)
    pairs = list(itertools.product(nodes, repeat=2))
    lines = [f"v({node})." for node in nodes if rng.random() < 0.9] + ["#defined v/1."]
    for name in "ef":
        share = rng.choice([0.5, 0.9]) if size < 6 else 0.93
        kept = [pair for pair in pairs if rng.random() < share]
        rng.shuffle(kept)
        lines += [f"{atom(name, pair)}." for pair in kept]
    body = [
        atom(rng.choice("eeef"), rng.sample([names[one], names[other]], 2))
        for one, other in SHAPES[shape]
    ]
    body += [f"{a} < {b}" for a, b in itertools.pairwise(names) if size > 5 or rng.random() < 0.5]
    for _ in range(rng.choice([0, 1, 2])):
        one, other = rng.sample(names, 2)
        body.append(
            rng.choice(
                [
                    f"{one} {rng.choice(['<', '<=', '>=', '!=', '!='])} {other}",
                    f"{one} {rng.choice(['<', '<=', '>', '>=', '!='])} {rng.choice(nodes)}",
                    f"v({one})",
                    f"not f({one},{other})",
                    f"{one} + {other} > 1",
                ]
            )
        )
    rng.shuffle(body)
    some, text = rng.sample(names, rng.randint(0, size)), ", ".join(body)
    every = ",".join(rng.sample(names, size))
    heads = [
        f"out({every}) :- {text}.",
        f"{atom('out', some)} :- {text}.",
        f"out(N) :- N = #count {{ {every} : {text} }}.",
        f"out({names[0]},N) :- v({names[0]}), N = #count {{ {every} : {text} }}.",
        f"out(N) :- N = #{rng.choice(['sum', 'min', 'max'])} {{ {every} : {text} }}.",
    ]
    return "\n".join([*lines, rng.choice(heads)])
