"""Turns world views into what users read: named atoms, result tables and bounds."""
