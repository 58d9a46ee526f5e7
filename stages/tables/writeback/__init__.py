"""Writes a run's exports into DuckDB, SQLite and PostgreSQL, in one transaction for each."""
