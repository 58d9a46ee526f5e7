"""Answers questions about rules and tables before grounding: types, value flow and domains."""
