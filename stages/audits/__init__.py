"""Holds the built-in audits. Each `.sql` file here selects the trace rows that break a rule.

Beside the trace tables they see `steps`, the rows of a round's first four tables together, and
`files_on_disk`, the digest that each recorded file has now.
"""
