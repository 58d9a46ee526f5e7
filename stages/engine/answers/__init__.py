"""Turns world views into result tables and bounds."""
