"""Allocation, copies and launches, on the host or a GPU, and the ledger that counts them."""
