"""Checks the tables that a program's queries published, in two ways that share little.

`encoded_results.py` turns them into atoms of the plain rules, for clingo to prove. `outcomes.py`
has DuckDB run the queries on filled tables, and needs no rules.
"""
