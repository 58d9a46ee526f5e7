"""Cuts a ground program up, and gives each part to an engine."""
