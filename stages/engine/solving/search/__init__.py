"""Searches with clasp, on the host, for the components that the kernels do not take.

A true `&k{a}` claims that every belief set has `a`, and a false `&m{a}` that none has. The
generator proposes a candidate with one belief set that upholds its claims. The checker looks for a
belief set that refutes one, a counter-model. These techniques prune, and lose no world view:

- A rigid atom, which stratified rules derive from the guess alone, is tied to its `&k` and `&m`.
- An atom that only constraints on rigid atoms mention is left out, since it changes no belief set.
- Refinement copies the rules with a counter-model's choices fixed, and holds every claim against
  the copy. The copy binds only where it is a belief set.
- clasp's unsatisfiable core proves which guesses force a claim that a candidate missed.
- A claim that follows without any choice is demanded, since it holds in every belief set.
- Under faeel, a subjective atom may hold only if rules could found it.

After the first counter-model, three tactics take turns under a growing budget: a three-valued
approximation with a greedy order, the exact generator, and the approximation alone. Only the exact
generator may conclude that nothing is left. Under s16, search climbs from each world view to one
with fewer claims. Small shapes are searched many at a time in one instance of clasp.

Two faults of clingo 5.8 are worked around, and each has a test. Equivalence preprocessing gets some
disjunctive programs wrong, so it is off. And clasp numbers its own atoms from the last that it
kept, so every step ends with a fact.
"""
