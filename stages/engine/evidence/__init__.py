"""Refuses rules that rule out a filling of the blanks, unless they are meant as evidence."""
