"""Turns a program's SQL and its tables into rules, and the engine's answer into the views' rows."""
