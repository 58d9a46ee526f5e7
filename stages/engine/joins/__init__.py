"""Holds the join engine, which evaluates Datalog and grounds rules by joins over columns."""
