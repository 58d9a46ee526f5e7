"""Runs pipelines as Prefect flows, and on schedules. No other folder imports Prefect."""
