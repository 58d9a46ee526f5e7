"""The built-in audits: each `.sql` file here returns the trace rows that offend.

Beside the trace tables they see `steps`, the rows of a round's first four tables together, and
`files_on_disk`, the digest that each recorded file has now.
"""
