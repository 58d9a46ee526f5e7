"""Allocates, copies and launches, on the host or a GPU, and counts all of it in a ledger."""
