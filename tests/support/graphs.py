"""Real graphs, and rules over them whose results are known."""

import itertools

from .outside import SHARED

GRAPHS = SHARED / "graphs"

UNDIRECTED = "u(X,Y) :- e(X,Y), X != Y. u(Y,X) :- e(X,Y), X != Y. up(X,Y) :- u(X,Y), X < Y."
CLOSURE = "out(X,Y) :- e(X,Y). out(X,Z) :- out(X,Y), e(Y,Z)."
SAME_GENERATION = "out(X,Y) :- e(P,X), e(P,Y), X != Y. out(X,Y) :- e(A,X), out(A,B), e(B,Y)."
FOUR_CYCLE = "u(A,B), u(B,C), u(C,D), u(D,A), A < B, A < C, B < D"


def graph_file(name):
    return GRAPHS / f"{name}.csv.gz"


def clique(size, edge="up"):
    """Its variables, and its body over edges that go from the lesser node to the greater."""
    names = "ABCDEFGH"[:size]
    return ",".join(names), ", ".join(
        f"{edge}({a},{b})" for a, b in itertools.combinations(names, 2)
    )


def listing(names, body):
    return f"out({names}) :- {body}."


def counting(names, body):
    return f"out(N) :- N = #count {{ {names} : {body} }}."
