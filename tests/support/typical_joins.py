"""Rules and synthetic graphs that are typical of each join kernel."""

import numpy as np
import pyarrow as pa

from kenflow.stages.engine.solving.engines import Limits

from . import graphs

COLUMNS = Limits(grounder="columns")
TRIANGLES = graphs.counting(*graphs.clique(3, "e"))
PATHS = "p(X,Z) :- e(X,Y), e(Y,Z), X < Z. " + graphs.counting("X", "p(X,Z), Z < X + 9")
CLOSURE = graphs.CLOSURE.replace("out", "r") + graphs.counting("X,Y", "r(X,Y)")
REACHED = "r(X) :- e(X,_), X < 99. r(Y) :- r(X), e(X,Y). " + graphs.counting("X", "r(X)")
ODD_WALKS = "r(Y,1) :- e(X,Y), X < 9. r(Z,1-P) :- r(Y,P), e(Y,Z). " + graphs.counting("X", "r(X,1)")


def uniform(nodes, edges):
    return np.random.default_rng(0).integers(nodes, size=(2, edges))


def with_hubs(nodes, edges):
    """A few nodes have hundreds of neighbours, and most have one or two."""
    return (nodes * np.random.default_rng(0).random((2, edges)) ** 5).astype(np.int64)


def table(edges):
    return {"e": pa.table(dict(zip("xy", edges, strict=True)))}


# A kernel, the rules and the synthetic graph that it is given, and the least share of its lanes.
TYPICAL = {
    "triangles": ("join_graph", TRIANGLES, uniform(1000, 8000), 0.8),
    "triangles among hubs": ("join_graph", TRIANGLES, with_hubs(2000, 4000), 0.75),
    "5-cliques": ("join_graph", graphs.counting(*graphs.clique(5, "e")), uniform(50, 900), 0.8),
    "paths": ("join_tries", PATHS, uniform(1000, 4000), 0.9),
    "paths through hubs": ("join_tries", PATHS, with_hubs(1000, 1000), 0.9),
    "4-cliques": ("join_tries", graphs.counting(*graphs.clique(4, "e")), uniform(150, 2000), 0.7),
    "large rounds": ("join_tries", REACHED, uniform(4000, 16000), 0.85),
    "small rounds": ("follow_delta", REACHED, uniform(600, 3000), 0.8),
    "a closure": ("close_keys", CLOSURE, uniform(100, 400), 0.75),
    "bitmaps": ("fill_bitmaps", TRIANGLES, with_hubs(2000, 4000), 0.75),
    "a growing hash table": ("index_rows", ODD_WALKS, uniform(2000, 6000), 0.75),
}
