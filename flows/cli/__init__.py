"""Defines the commands and the text that they print."""
