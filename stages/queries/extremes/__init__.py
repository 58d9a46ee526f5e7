"""Finds `lowest` and `highest` by solves of their own, and puts a certain table in their place.

A row's value has the ends of its formula, and a sum or a count is a bound. An average or a quotient
takes a few bounds, each on how far the top lies from the best quotient so far times the divisor.
`min` and `max` take the members' own ends, and a binary search. Anything else is listed.
"""
