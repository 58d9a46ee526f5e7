"""Divides a program between the join engine and clingo, and joins their ground rules."""
