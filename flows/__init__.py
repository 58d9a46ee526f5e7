"""Turns pipeline files into runs, for the command line, for Python and for Prefect's schedules."""
