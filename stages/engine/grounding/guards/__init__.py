"""Keeps from clingo's grounder all that its 32-bit integers and its stack cannot take."""
