"""Exact numbers in columns, and the outcomes that tests on blank numbers can have together."""
