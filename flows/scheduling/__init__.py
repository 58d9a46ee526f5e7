"""Runs as Prefect flows, and schedules. No other folder imports Prefect."""
